"""Before a run: all that would stop it, what it will cost, and a plan that shows both.

`train` and `reproduce` describe their work as jobs. checks.py finds the problems, cost.py estimates
the costs, and plan.py lays them out. A dry run needs neither PyTorch nor downloads.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from newscap_bench.errors import NewscapError
from newscap_bench.report.table import Table
from reference_model.config.settings import Settings
from reference_model.preflight import checks, cost, plan
from reference_model.preflight.checks import Problem
from reference_model.preflight.job import Job
from reference_model.training.processes import say_once

__all__ = ["Job", "Level", "Preflight"]

Level = Literal["dry-run", "start", "check"]
"""Without PyTorch; with the models and the device, as before training; or with real steps too."""


class Preflight:
    def __init__(self, jobs: Iterable[Job], level: Level, device: str = "auto") -> None:
        """`jobs` are those with work left to do."""
        self._jobs, self._level, self._device = list(jobs), level, device
        self._problems: list[Problem] = []
        self._measured: dict[Job, cost.Measured] = {}

    def run(self, problems: Iterable[Problem] = ()) -> None:
        """Refuse with the caller's problems and ours. A dry run first shows its plan: `finish`."""
        jobs = self._jobs
        self._problems = [*problems, *checks.without_torch(jobs)]
        if jobs and self._level != "dry-run":
            checks.tell_before_downloads(self._problems, jobs)
            self._problems += checks.with_torch(jobs, self._device)
        if self._level != "dry-run":
            checks.refuse(self._problems)
        warnings = list(checks.warnings(jobs))
        if self._level == "start":
            warnings += (line for job in jobs for line in cost.memory_warnings(job, self._device))
        for warning in dict.fromkeys(warnings):
            say_once(warning)
        if self._level == "check":
            self._take_steps()

    def tables(
        self,
        title: str,
        jobs: Sequence[Job],
        files: Sequence[tuple[str, Path]] = (),
        notes: Sequence[str] = (),
    ) -> list[Table]:
        """The plan for these jobs, finished or not, and for the rows that come from files."""
        return plan.tables(title, jobs, self._measured, files, notes)

    def to_dict(self, job: Job) -> dict[str, Any]:
        return plan.to_dict(job, self._measured.get(job))

    def finish(self) -> None:
        """After the plan of --dry-run or --check: say what was checked, and refuse if need be."""
        if self._level == "dry-run":
            say_once(
                "Not checked: that the backbones, the recogniser and the checkpoints load, and "
                "that the device is there and has enough memory. --check looks at these too."
            )
            checks.refuse(self._problems)
        else:
            say_once("All checks passed. No run was left behind.")

    def _take_steps(self) -> None:
        """Once for each model, whatever its seeds."""
        by_model: dict[tuple[str, Settings], cost.Measured | None] = {}
        for job in self._jobs:
            model = (job.dataset, job.settings.replace(seed=0))
            if model not in by_model:
                say_once(f"Trying {job.label} on {job.dataset}.")
                by_model[model] = None
                try:
                    by_model[model] = cost.measure(job, self._device)
                except NewscapError as error:
                    self._problems.append((job.label, str(error)))
            if measured := by_model[model]:
                self._measured[job] = measured
        checks.refuse(self._problems)
