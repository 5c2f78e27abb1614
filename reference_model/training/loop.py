"""Training a run in its folder, from the start or from where it was killed."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from accelerate import Accelerator
from filelock import FileLock, Timeout

from newscap_bench.datasets import open_dataset
from newscap_bench.errors import InputError, NewscapError, counted
from reference_model.config.identity import with_absolute_folders
from reference_model.config.settings import Settings
from reference_model.config.usable import looking_once
from reference_model.features.splits import Examples, prefetched
from reference_model.modeling.authors import model_class
from reference_model.modeling.backbones import load_bart
from reference_model.modeling.batch import Batch, Example, collate
from reference_model.modeling.captioner import CaptionModel
from reference_model.training import checkpoints, processes, runs
from reference_model.training.log import TrainingLog, tensorboard_writer
from reference_model.training.preparation import PreparedRun, prepare_run
from reference_model.training.processes import say_once
from reference_model.training.runs import BEST, LAST, RECORD, RESUME, Run
from reference_model.training.step import Trainer, samples_of_step

_LOCK = ".lock"
# A large checkpoint takes so long to write that saving every minute would leave the GPU idle. The
# interval grows to keep saving under this share of the time, but at most tenfold.
_SAVING_SHARE, _LONGEST_STRETCH = 0.05, 10


@dataclass(frozen=True)
class TrialSteps:
    seconds_per_step: float
    weights: int
    peak_gpu_bytes: int | None
    model: CaptionModel
    batch: Batch
    """Of the size that `predict` decodes at once."""


@looking_once()
@processes.out_of_memory_means(processes.TRAIN_IN_LESS_MEMORY)
def train(
    settings: Settings,
    dataset: str,
    folder: Path | None = None,
    *,
    device: str = "auto",
    tensorboard: bool = False,
) -> Path:
    """Prepare features, then train or resume. Returns the run's folder."""
    settings = with_absolute_folders(settings)
    source = open_dataset(dataset)
    source.split("train")
    runs.require_trainable(settings, source)
    folder = folder or runs.default_folder(settings, dataset)
    begun = runs.begun_run(folder, settings, source)
    runs.require_sound(folder)
    if runs.is_finished(folder):
        return folder
    if begun is not None:
        settings = begun.settings
    if tensorboard:
        tensorboard_writer()
    accelerator = processes.start(device, settings.precision)
    with _only_trainer(folder) if accelerator.is_main_process else nullcontext():
        prepared = prepare_run(settings, source, folder, accelerator, begun)
        if accelerator.is_main_process:
            prepared.run.save()
            checkpoints.save_tokeniser(prepared.run, prepared.tokeniser)
        accelerator.wait_for_everyone()
        _fit(prepared, accelerator, tensorboard)
        accelerator.wait_for_everyone()
    accelerator.free_memory()
    return folder


@looking_once()
@processes.out_of_memory_means(processes.TRAIN_IN_LESS_MEMORY)
def trial_steps(
    settings: Settings, dataset: str, device: str = "auto", steps: int = 3
) -> TrialSteps:
    """Take a few real steps on the first samples, and write no run."""
    limit = min(settings.limit or math.inf, steps * settings.batch_size)
    settings = with_absolute_folders(settings).replace(limit=limit)
    accelerator = processes.start(device, settings.precision)
    prepared = prepare_run(settings, open_dataset(dataset), Path(), accelerator, None)
    on_gpu = accelerator.device.type == "cuda"
    if on_gpu:
        # Or the peak would include what the features, or an earlier row's trial, left reserved.
        accelerator.free_memory()
        torch.cuda.reset_peak_memory_stats()
    model, seconds = _new_model(prepared.run).to(accelerator.device), [0.0]
    if prepared.run.total_steps:
        trainer, seconds = Trainer(model, accelerator, steps), []
        for step, batch, _ in _batches(settings, prepared.examples, range(steps)):
            started = time.perf_counter()
            if not math.isfinite(loss := trainer.step(step, batch)["loss"]):
                raise NewscapError(
                    f"The loss became {loss} at step {step + 1}. {_steadier(settings)}"
                )
            seconds.append(time.perf_counter() - started)
    weights = sum(weight.numel() for weight in model.parameters())
    peak = torch.cuda.max_memory_reserved() if on_gpu else None
    first = prepared.examples[: settings.predict_batch_size]
    decoded = collate(first, settings.chain_length, prepared.tokeniser.pad).to(accelerator.device)
    accelerator.free_memory()
    # The first step also allocates the optimiser's state.
    return TrialSteps(mean(seconds[1:] or seconds), weights, peak, model.eval(), decoded)


@contextmanager
def _only_trainer(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another process is training in {folder}. Let it finish.") from error
    try:
        if (folder / RECORD).exists():
            # A kill in the middle of a save leaves gigabytes: our draft, or safetensors' own.
            for draft in (*folder.glob(".*.safetensors.*.partial"), *folder.glob(".tmp??????")):
                draft.unlink()
        yield
    finally:
        lock.release()


def _new_model(run: Run) -> CaptionModel:
    bart = load_bart(run.settings)
    torch.manual_seed(run.settings.seed)
    return model_class(run.settings)(bart, run.settings, run.image_width, run.face_width)


def _batches(
    settings: Settings, examples: Examples, steps: range
) -> Iterator[tuple[int, list[Example], float]]:
    """Each step with its samples, and the seconds that were spent waiting for them."""
    batches = prefetched(examples, (samples_of_step(settings, n, len(examples)) for n in steps))
    for step in steps:
        asked = time.monotonic()
        batch = next(batches)
        yield step, batch, time.monotonic() - asked


def _fit(prepared: PreparedRun, accelerator: Accelerator, tensorboard: bool) -> None:
    run, examples, validation = prepared.run, prepared.examples, prepared.validation
    settings, resume = run.settings, run.folder / RESUME
    progress: dict[str, Any] = {"step": 0, "best_validation_loss": None}
    if resume.is_file():
        progress = runs.read_progress(run, resume)
        model = checkpoints.load_model(run, resume, settings)
    else:
        model = _new_model(run)

    def save(name: str, trainer: Trainer | None = None) -> None:
        if accelerator.is_main_process:
            # A gradient can spoil the weights a step before any loss shows it.
            if not all(weight.sum().isfinite() for weight in model.parameters()):
                raise _diverged(run, f"The weights became NaN by step {progress['step']:,}")
            checkpoints.save(run, run.folder / name, model, progress, trainer)

    if run.total_steps:
        trainer = Trainer(model, accelerator, run.total_steps)
        if progress["step"]:
            checkpoints.restore_optimiser(resume, trainer, progress)
        _announce(run, trainer, len(examples), progress["step"])
    steps = range(progress["step"], run.total_steps)
    steps_per_epoch = math.ceil(len(examples) / settings.batch_size)
    next_save = time.monotonic() + seconds_between_saves(settings, 0)
    log = TrainingLog(run, progress["step"], tensorboard, active=accelerator.is_main_process)
    with closing(log):
        for done, batch, waited in _batches(settings, examples, steps):
            step, epoch = done + 1, done // steps_per_epoch + 1
            values = trainer.step(done, batch)
            if not math.isfinite(values["loss"]):
                raise _diverged(run, f"The loss became {values['loss']} at step {step:,}")
            progress["step"] = step
            log.step(step, epoch, values, len(batch), waited)

            ends_epoch = step % steps_per_epoch == 0 or step == run.total_steps
            if ends_epoch and validation:
                loss = progress["validation_loss"] = trainer.validate(validation)
                if not math.isfinite(loss):
                    raise _diverged(run, f"The validation loss became {loss} at step {step:,}")
                log.validation(step, epoch, loss)
                best = progress["best_validation_loss"]
                if best is None or loss < best:
                    progress["best_validation_loss"] = loss
                    save(BEST)
            if step < run.total_steps and (time.monotonic() >= next_save or ends_epoch):
                started = time.monotonic()
                save(RESUME, trainer)
                now = time.monotonic()
                next_save = now + seconds_between_saves(settings, now - started)
    save(LAST)
    if accelerator.is_main_process:
        resume.unlink(missing_ok=True)


def seconds_between_saves(settings: Settings, seconds_to_save: float) -> float:
    asked = settings.checkpoint_minutes * 60
    return min(max(asked, seconds_to_save / _SAVING_SHARE), asked * _LONGEST_STRETCH)


def _announce(run: Run, trainer: Trainer, samples: int, steps_done: int) -> None:
    settings, accelerator = run.settings, trainer.accelerator
    weights = sum(weight.numel() for weight in trainer.weights.values())
    hardware = f"{accelerator.device.type}, {settings.precision}"
    if accelerator.num_processes > 1:
        hardware += f", {accelerator.num_processes} processes"
    line = (
        f"Training {weights / 1e6:,.1f} million weights on {counted(samples, 'sample')} for "
        f"{counted(run.total_steps, 'step')} ({hardware}). Computation: {settings.computation}. "
        f"Face policy: {settings.face_policy or 'none, it reads no faces'}."
    )
    if steps_done:
        line += f" Resuming after step {steps_done:,}."
    say_once(line)


def _diverged(run: Run, event: str) -> NewscapError:
    return NewscapError(
        f"{event}, so the run in {run.folder} was stopped; no checkpoint holds NaN. "
        + _steadier(run.settings)
    )


def _steadier(settings: Settings) -> str:
    rate = settings.learning_rate
    return f"Try a lower learning rate than {rate:g}, clip_norm=0.1, or --precision fp32."
