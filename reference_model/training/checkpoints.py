"""Weights and optimiser state as safetensors files. Nothing is pickled."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import BartForConditionalGeneration

from newscap_bench.errors import InputError, first_few
from newscap_bench.neural.loading import quiet
from newscap_bench.system.storage import atomic_path, write_text
from reference_model.config.settings import Settings
from reference_model.modeling.authors import model_class
from reference_model.modeling.backbones import Tokeniser, load_config
from reference_model.modeling.captioner import CaptionModel
from reference_model.training.runs import COPY_OR_RETRAIN, RECORD, Run, checksum, verify
from reference_model.training.step import Trainer

_OPTIMISER = "optimiser/"


def save_tokeniser(run: Run, tokeniser: Tokeniser) -> None:
    """With BART's configuration, so that a run needs no BART but its own."""
    write_text(run.folder / "bart" / "config.json", tokeniser.config.to_json_string(use_diff=False))
    write_text(run.folder / "bart" / "tokenizer.json", tokeniser.backend.to_str())


def load_tokeniser(run: Run, settings: Settings) -> Tokeniser:
    folder = run.folder / "bart"
    try:
        backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # tokenizers raises no narrower class.
        raise InputError(f"{folder}: {error}. {COPY_OR_RETRAIN}") from error
    return Tokeniser(backend, load_config(str(folder), settings), settings.computation)


def save(
    run: Run,
    path: Path,
    model: CaptionModel,
    progress: dict[str, Any],
    trainer: Trainer | None = None,
) -> None:
    """Write the weights, and with a trainer also what it needs to go on."""
    tensors = _tensors(model)
    if trainer is not None:
        for name, weight in trainer.weights.items():
            state = trainer.optimiser.state.get(weight, {})
            tensors |= {f"{_OPTIMISER}{name}/{key}": value for key, value in state.items()}
        if trainer.accelerator.scaler is not None:
            progress = {**progress, "loss_scaler": trainer.accelerator.scaler.state_dict()}
    on_cpu = {name: tensors[name].detach().cpu().contiguous() for name in sorted(tensors)}
    total = checksum(progress, (tensor.numpy() for tensor in on_cpu.values()))
    record = {**run.to_dict(), "progress": progress, "checksum": total}
    try:
        with atomic_path(path) as draft:
            save_file(on_cpu, draft, {"newscap-bench": json.dumps(record)})
            # safetensors makes a private file, which nobody who shares the folder could read.
            shutil.copymode(run.folder / RECORD, draft)
    except SafetensorError as error:
        raise InputError(f"{path} cannot be written: {error}. Free some disk space.") from error


def load_model(run: Run, path: Path, settings: Settings) -> CaptionModel:
    verify(run, path)
    config = load_config(str(run.folder / "bart"), settings)
    # On the meta device no time goes into weights that are about to be replaced.
    with torch.device("meta"), quiet():
        bart = BartForConditionalGeneration(config)
        model = model_class(settings)(bart, settings, run.image_width, run.face_width)
    stored, expected = _read(path, optimiser=False), _tensors(model)
    wrong = [
        name
        for name in sorted(stored.keys() | expected.keys())
        if name not in stored or name not in expected or stored[name].shape != expected[name].shape
    ]
    if wrong:
        raise InputError(f"{path} does not fit its run's settings, at {first_few(wrong, 3)}.")
    # Tied weights are stored once, and must again be one object.
    loaded = {
        id(tensor): nn.Parameter(stored[name]) if isinstance(tensor, nn.Parameter) else stored[name]
        for name, tensor in expected.items()
    }
    state = model.state_dict(keep_vars=True)
    model.load_state_dict({name: loaded[id(tensor)] for name, tensor in state.items()}, assign=True)
    return model.eval()


def restore_optimiser(path: Path, trainer: Trainer, progress: dict[str, Any]) -> None:
    index = {name: position for position, name in enumerate(trainer.weights)}
    state = trainer.optimiser.state_dict()
    for stored_name, tensor in _read(path, optimiser=True).items():
        _, name, key = stored_name.split("/")
        state["state"].setdefault(index[name], {})[key] = tensor
    trainer.optimiser.load_state_dict(state)
    if trainer.accelerator.scaler is not None:
        trainer.accelerator.scaler.load_state_dict(progress["loss_scaler"])


def _tensors(model: CaptionModel) -> dict[str, Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def _read(path: Path, *, optimiser: bool) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        names = file.keys()
        # Copied out of the mapped file: alignment in memory can change a sum's last bits.
        return {
            name: file.get_tensor(name).clone()
            for name in names
            if name.startswith(_OPTIMISER) == optimiser
        }
