"""What `--dry-run` and `--check` print: the runs to come, their progress, costs and settings."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from newscap_bench.report.table import Cell, Table, Value
from reference_model.preflight.cost import Figure, Measured, figures
from reference_model.preflight.job import Job

_COST_TITLES = {"hours": "Hours left", "gpu_memory_gib": "GPU memory (GiB)", "disk_gb": "Disk (GB)"}
_COST_NOTES = (
    "The costs are those of training; features and captions add to them.",
    "Estimated hours are an upper bound for one A100: they count operations at the speed of strict "
    "fp32, while the default precision multiplies in TF32, which is faster.",
    "No estimate has been checked on a GPU. --check measures hours and memory with real steps.",
)
_SETTINGS_WIDTH = 80


def to_dict(job: Job, measured: Measured | None) -> dict[str, Any]:
    costs = figures(job, measured)
    return {
        "status": job.status,
        "steps_done": job.steps_done,
        "total_steps": job.total_steps,
        "folder": str(job.folder) if job.can_exist else None,
        "settings": job.settings.to_dict(),
        **{name: costs[name]._asdict() if name in costs else None for name in _COST_TITLES},
    }


def tables(
    title: str,
    jobs: Sequence[Job],
    measured: Mapping[Job, Measured],
    files: Sequence[tuple[str, Path]],
    notes: Sequence[str],
) -> list[Table]:
    """The runs with their progress and costs, and then their settings."""
    rows: list[list[Cell | Value]] = []
    by_run = {}
    for job in jobs:
        costs = by_run[job.settings] = figures(job, measured.get(job))
        cells = [_cost_cell(name, costs.get(name)) for name in _COST_TITLES]
        progress = (job.settings.seed, job.status, job.steps_done, job.total_steps)
        rows.append([job.label, *progress, *cells, job.folder.name if job.can_exist else None])
    for label, file in files:
        rows.append([label, None, "from a file", None, None, None, None, None, str(file)])
    columns = ["Model", "Seed", "Status", "Steps done", "Steps", *_COST_TITLES.values(), "Run"]
    table = Table(f"Runs for {title}", columns, rows, [*_cost_notes(list(by_run.values())), *notes])
    return [table, _settings_table(jobs)] if jobs else [table]


def _cost_cell(name: str, figure: Figure | None) -> Cell:
    if figure is None:
        return Cell(None)
    is_bound = name == "hours" and figure.basis == "estimated"
    return Cell(figure.value, detail=figure.basis, decimals=1, at_most=is_bound)


def _cost_notes(costs: Sequence[Mapping[str, Figure]]) -> list[str]:
    if len(costs) > 1 and all(run.keys() == _COST_TITLES.keys() for run in costs):
        hours, disk = (sum(run[name].value for run in costs) for name in ("hours", "disk_gb"))
        return [f"In all, {hours:,.1f} hours and {disk:,.1f} GB.", *_COST_NOTES]
    return list(_COST_NOTES) if costs else []


def _settings_table(jobs: Sequence[Job]) -> Table:
    """The first row's settings, and for each other row its differences from the row above."""
    rows: list[list[Value]] = []
    above: dict[str, Any] = {}
    for label, settings in {job.label: job.settings for job in jobs}.items():
        own = settings.training() | settings.decoding()
        del own["seed"]
        # A setting that was not in use above is news only if it has a value.
        changes = [f"{name}={value}" for name, value in own.items() if above.get(name) != value]
        # A later setting is listed only while it is changed, so its return must be added.
        changes += [
            f"{name}={getattr(settings, name)}"
            for name, value in above.items()
            if name not in own and getattr(settings, name) != value
        ]
        text = ", ".join(changes) or "none"
        lines = textwrap.wrap(text, _SETTINGS_WIDTH, break_long_words=False, break_on_hyphens=False)
        rows += [["" if number else label, line] for number, line in enumerate(lines)]
        above = own
    return Table("Their settings", ["Model", "Differences from the row above"], rows)
