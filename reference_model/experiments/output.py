"""A table's figures, or its plan, in the forms that `reproduce --format` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from newscap_bench import __version__
from newscap_bench.report.spreadsheet import flat_table
from newscap_bench.report.table import Table, Value
from reference_model.experiments.layout import notes_on, tables_of, title_of
from reference_model.experiments.measuring import Measurer
from reference_model.experiments.plan import Plan
from reference_model.experiments.rows import RowFigures, audit_rows, blocks_of, model_rows
from reference_model.experiments.tables import AUDIT_TABLES
from reference_model.preflight import Preflight

FORMAT_VERSION = 1
# The keys of a row that hold figures by column, and what each adds to a column's name in CSV.
_SUFFIXES = {
    "measured": "",
    "deviation": "_deviation",
    "published": "_published",
    "published_deviation": "_published_deviation",
    "contrast": "_contrast",
    "contrast_deviation": "_contrast_deviation",
    "contrast_p": "_contrast_p",
    "difference": "_difference",
}
_INTERVAL_SUFFIXES = {
    "interval": "",
    "difference_interval": "_difference",
    "contrast_interval": "_contrast",
}


@dataclass(frozen=True)
class ReproducedTable:
    """The figures of one experiment on one dataset."""

    plan: Plan
    rows: Sequence[RowFigures]
    preflight: Preflight | None = None
    """Under --dry-run and --check, it describes the runs to come."""

    @classmethod
    def measured(cls, plan: Plan, measurer: Measurer) -> "ReproducedTable":
        if plan.experiment.name in AUDIT_TABLES:
            return cls(plan, audit_rows(plan, measurer.audit(plan)))
        return cls(plan, model_rows(plan, measurer.results(plan)))

    @classmethod
    def planned(cls, plan: Plan, preflight: Preflight) -> "ReproducedTable":
        """With its runs and what is published, and nothing measured."""
        is_audit = plan.experiment.name in AUDIT_TABLES
        return cls(plan, audit_rows(plan, None) if is_audit else model_rows(plan, {}), preflight)

    def tables(self) -> list[Table]:
        plan, notes = self.plan, notes_on(self.plan, self.rows)
        figures = tables_of(plan, self.rows, notes)
        if self.preflight is None:
            return figures
        if not plan.entries:
            runs = [Table(title_of(plan), ["Runs"], [["none: the figures come from `data audit`"]])]
        else:
            files = [(entry.variant.label, file) for entry in plan.entries for file in entry.files]
            runs = self.preflight.tables(title_of(plan), plan.jobs, files, () if figures else notes)
        return [*runs, *figures]

    def row_dicts(self) -> list[dict[str, Any]]:
        columns = [column for block in blocks_of(self.plan, self.rows) for column in block]
        dicts = [row.to_dict(self.plan, columns) for row in self.rows]
        if self.preflight is not None:
            for values, row in zip(dicts, self.rows, strict=True):
                jobs = row.entry.jobs if row.entry else []
                values["runs"] = [self.preflight.to_dict(job) for job in jobs]
        return dicts


def documents(tables: Sequence[ReproducedTable]) -> list[dict[str, Any]]:
    """What `--format json` prints: one for each table, with the rows of all datasets."""
    by_name: dict[str, dict[str, Any]] = {}
    for table in tables:
        plan, name = table.plan, table.plan.experiment.name
        merged = by_name.setdefault(name, document(name, [], []) | {"left_out": []})
        merged["rows"] += table.row_dicts()
        merged["notes"] += [f"{plan.dataset}: {note}" for note in notes_on(plan, table.rows)]
        merged["left_out"] += [
            {"dataset": plan.dataset, "split": split, "id": key, "reason": reason}
            for split, selection in plan.selections().items()
            for key, reason in selection.left_out.items()
        ]
    return list(by_name.values())


def document(name: str, rows: list[dict[str, Any]], notes: list[str]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "table": name,
        "rows": rows,
        "notes": notes,
    }


def spreadsheet(tables: Sequence[ReproducedTable]) -> Table:
    """What `--format csv` prints."""
    return flat_table(
        [flat_row(table.plan.experiment.name, row) for table in tables for row in table.row_dicts()]
    )


def flat_row(name: str, row: Mapping[str, Any]) -> dict[str, Value]:
    """Only a measured figure has a column's bare name."""
    line: dict[str, Value] = {"table": name}
    for key, value in row.items():
        if key not in (*_SUFFIXES, *_INTERVAL_SUFFIXES, "left_out", "predictions", "runs"):
            line[key] = str(value).lower() if isinstance(value, bool) else value
    line |= {f"left_out_{split}": count for split, count in (row.get("left_out") or {}).items()}
    if "runs" in row:
        line["status"] = " ".join(run["status"] for run in row["runs"])
    for key, suffix in _SUFFIXES.items():
        line |= {column + suffix: value for column, value in (row.get(key) or {}).items()}
    for key, suffix in _INTERVAL_SUFFIXES.items():
        for column, interval in (row.get(key) or {}).items():
            low, high = interval or (None, None)
            line |= {f"{column}{suffix}_low": low, f"{column}{suffix}_high": high}
    return line
