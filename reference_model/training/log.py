"""What a run reports as it trains: lines on standard error, two files, and TensorBoard.

Timings stay out of metrics.jsonl, so that the file is the same whenever a run is repeated.
"""

import json
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, TextIO

from newscap_bench.errors import MissingRequirementError
from newscap_bench.system.progress import say
from newscap_bench.system.storage import write_text
from reference_model.training.runs import Run


class TrainingLog:
    def __init__(self, run: Run, steps_done: int, tensorboard: bool, active: bool) -> None:
        self._active = active  # Of several processes, only the main one reports.
        if not active:
            return
        self._total = run.total_steps
        self._first_step, self._started = steps_done, time.monotonic()
        self._spoke, self._samples, self._waited = self._started, 0, 0.0
        self._pause = 5 if sys.stderr.isatty() else 30
        self._unspoken: list[dict[str, float]] = []
        self._parts = ["caption"]
        if run.settings.names == "face-naming":
            self._parts.append("face_naming")
        if run.settings.colam != "off":
            self._parts.append("colam")
        self._board = _tensorboard(run.folder / "tensorboard", steps_done) if tensorboard else None
        self._file = _continued(run.folder / "metrics.jsonl", steps_done)
        self._speed_file = _continued(run.folder / "speed.jsonl", steps_done)

    def step(
        self, step: int, epoch: int, values: dict[str, float], samples: int, waited: float
    ) -> None:
        """`waited` is how many seconds the step's samples took to arrive."""
        if not self._active:
            return
        shown = ["loss", *self._parts]
        self._write(step, epoch, {name: values[name] for name in [*shown, "learning_rate"]})
        self._unspoken.append(values)
        self._samples, self._waited = self._samples + samples, self._waited + waited
        now = time.monotonic()
        seconds = max(now - self._spoke, 1e-9)
        if seconds < self._pause and self._first_step + 1 < step < self._total:
            return
        means = [
            f"{name.replace('_', ' ')} "
            f"{sum(row[name] for row in self._unspoken) / len(self._unspoken):.3f}"
            for name in shown
        ]
        parts = f" ({', '.join(means[1:])})" if len(self._parts) > 1 else ""
        left = (now - self._started) / (step - self._first_step) * (self._total - step)
        speed = {
            "seconds_per_step": seconds / len(self._unspoken),
            "samples_per_second": self._samples / seconds,
            "data_wait": self._waited / seconds,
        }
        self._speed_file.write(json.dumps({"step": step, **speed}) + "\n")
        say(
            f"step {step:,}/{self._total:,}  epoch {epoch}  {means[0]}{parts}  "
            f"{speed['samples_per_second']:,.2f} samples/s  {speed['data_wait']:.0%} waiting for "
            f"data  {timedelta(seconds=round(left))} left"
        )
        self._spoke, self._samples, self._waited, self._unspoken = now, 0, 0.0, []

    def validation(self, step: int, epoch: int, loss: float) -> None:
        if not self._active:
            return
        self._write(step, epoch, {"validation_loss": loss})
        say(f"step {step:,}/{self._total:,}  epoch {epoch}  validation caption loss {loss:.3f}")

    def close(self) -> None:
        if not self._active:
            return
        self._file.close()
        self._speed_file.close()
        if self._board is not None:
            self._board.close()

    def _write(self, step: int, epoch: int, values: dict[str, float]) -> None:
        self._file.write(json.dumps({"step": step, "epoch": epoch, **values}) + "\n")
        if self._board is not None:
            for name, value in values.items():
                self._board.add_scalar(name, value, step)


def _continued(path: Path, step: int) -> TextIO:
    """The log, open for more lines, without the lost steps that will be taken again."""
    kept = []
    if path.exists():
        for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
            try:
                if json.loads(line)["step"] <= step:
                    kept.append(line + "\n")
            except (ValueError, KeyError, TypeError):
                continue  # Cut short by the kill.
    write_text(path, "".join(kept))
    return path.open("a", encoding="utf-8", buffering=1)


def tensorboard_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise MissingRequirementError(
            '--tensorboard needs TensorBoard. In a clone, run: pip install ".[tensorboard]"'
        ) from error
    return SummaryWriter


def _tensorboard(folder: Path, steps_done: int) -> Any:
    return tensorboard_writer()(str(folder), purge_step=steps_done + 1)
