"""Choosing the device, and sharing work among the processes of `accelerate launch` or torchrun.

Importing this does not import torch, which a dry run does without.
"""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING

from newscap_bench.errors import InputError, MissingRequirementError, NewscapError, quoted
from newscap_bench.system.progress import say

if TYPE_CHECKING:
    from accelerate import Accelerator
    from torch import Tensor

# NCCL's own ten minutes are too few when one process writes to a slow disk and the others wait.
_LONGEST_WAIT = timedelta(hours=2)
TRAIN_IN_LESS_MEMORY = (
    "Add --set gradient_checkpointing=true, which changes no result, or use --precision bf16 or "
    "more GPUs."
)
PREDICT_IN_LESS_MEMORY = "Add --set predict_batch_size=4 or less, or use --device cpu."


def require_model_extra() -> None:
    needed = ("torch", "transformers", "accelerate", "open_clip", "safetensors")
    if missing := [package for package in needed if find_spec(package) is None]:
        raise MissingRequirementError(
            f"The model needs {', '.join(missing)}. In a clone of newscap-bench, run: "
            'pip install ".[model]"'
        )


def start(device: str = "auto", precision: str = "fp32") -> "Accelerator":
    import torch
    from accelerate import Accelerator, InitProcessGroupKwargs
    from accelerate.state import AcceleratorState

    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"Unknown device {quoted(device)}. Choose from auto, cpu, cuda.")
    if device == "cuda" and not torch.cuda.is_available():
        raise MissingRequirementError("PyTorch finds no CUDA device. Use --device cpu.")
    on_cpu = device == "cpu" or not torch.cuda.is_available()
    if on_cpu and precision == "fp16":
        raise InputError("fp16 needs a GPU. On a CPU, use --precision bf16 or fp32.")
    # Accelerate keeps its first device and precision for good; we train many runs in one process.
    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator = Accelerator(
        cpu=on_cpu,
        mixed_precision="no" if precision == "fp32" else precision,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=_LONGEST_WAIT)],
    )
    if accelerator.num_processes > 1:
        atexit.register(_leave_group)
    return accelerator


@contextmanager
def out_of_memory_means(remedy: str) -> Iterator[None]:
    import torch

    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        raise NewscapError(f"The GPU ran out of memory. {remedy}") from error


def _leave_group() -> None:
    import torch

    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def is_main_process() -> bool:
    """Known from the launcher's environment, even before `start`."""
    return os.environ.get("RANK", "0") == "0"


def say_once(message: str) -> None:
    if is_main_process():
        say(message)


def gather_samples(accelerator: "Accelerator", local: "Tensor") -> "Tensor":
    """Every process's (samples, items, ...), padded with zeros and joined.

    Gradients reach the local samples only. As every process computes the same loss from the
    result, their gradients add up to that loss's whole gradient.
    """
    import torch

    if accelerator.num_processes == 1:
        return local
    padded = local.float()
    for dimension in (0, 1):
        padded = accelerator.pad_across_processes(padded, dim=dimension)
    parts = list(accelerator.gather(padded.detach().contiguous()).chunk(accelerator.num_processes))
    parts[accelerator.process_index] = padded
    return torch.cat(parts).to(local.dtype)
