"""Loading models from the hub or a folder, and choosing where and how exactly they run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from newscap_bench.errors import InputError, MissingRequirementError, NewscapError, check_choice


def choose_device(device: str, or_apple: bool = False) -> torch.device:
    """With `or_apple`, "auto" also takes the GPU of a Mac."""
    check_choice("device", device, ("auto", "cpu", "cuda"))
    if device == "cuda" and not torch.cuda.is_available():
        raise MissingRequirementError("PyTorch finds no CUDA device. Use --device cpu.")
    if device != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if device == "auto" and or_apple and torch.backends.mps.is_available():
        return torch.device("mps")
    return torch.device("cpu")


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Compute in true float32, so that a result does not depend on the device or on the caller.

    A GPU convolves in TF32 by default, and a program that scores while it trains may have switched
    on autocast, or TF32 for all products.
    """
    with tf32(allowed=False), torch.autocast(device.type, enabled=False):
        yield


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Whether a GPU may round float32 to TF32 meanwhile, in any thread of the process."""
    backends: Any = torch.backends
    operations = [backends.cuda.matmul, backends.mkldnn.matmul]
    if not allowed:
        operations.append(backends.cudnn.conv)
    before = [operation.fp32_precision for operation in operations]
    for operation in operations:
        operation.fp32_precision = "ieee"
    # PyTorch also has an older switch. Reading it raises if the two disagree, so both are set.
    older_switch = torch.get_float32_matmul_precision()
    backends.cuda.matmul.allow_tf32 = allowed
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(older_switch)
        for operation, earlier in zip(operations, before, strict=True):
            operation.fp32_precision = "none"  # It then follows torch.backends' own setting again.
            if operation.fp32_precision != earlier:
                operation.fp32_precision = earlier


@contextmanager
def quiet(bars: bool = False) -> Iterator[None]:
    """Keep transformers' advice, and unless asked for its progress bars, off the screen."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    if not bars:
        log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()


@contextmanager
def loading(name: str, option: str) -> Iterator[None]:
    """Turn the many ways in which loading fails into one message. `option` names another model."""
    try:
        with quiet(bars=sys.stderr.isatty() and not Path(name).is_dir()):
            yield
    except NewscapError:
        raise
    except Exception as error:
        if name.startswith((".", "/", "~")) and not Path(name).exists():
            raise InputError(f"There is no folder {name}. Name a model with {option}") from error
        raise MissingRequirementError(
            f"Cannot load {name}: {first_line(error)}\nCheck the name and the network, or name "
            f"another model or a local folder with {option}"
        ) from error


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
