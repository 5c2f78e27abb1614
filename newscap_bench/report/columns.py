"""How scores are titled, ordered and rounded in a table. The metrics give the titles."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from newscap_bench.metrics import (
    DEFAULT_METRICS,
    ENTITY_TYPES,
    METRICS,
    Better,
    column_of,
    load_metric,
    metric_of,
)
from newscap_bench.report.rows import Row

PAPER_COLUMNS = ("bleu4", "meteor", "rouge_l", "cider", "precision", "recall")
LOWER_IS_BETTER = "↓: lower is better."
_MEASURES = ("precision", "recall", "f1")
_SELF_REPORTED = " (self-reported)"
_ABBREVIATIONS = {
    "bleu4": "B-4",
    "meteor": "M",
    "rouge_l": "R-L",
    "cider": "C",
    "precision": "P",
    "recall": "R",
    "f1": "F1",
}


@dataclass(frozen=True)
class TableColumn:
    key: str
    heading: str
    title: str = ""
    """In full, where there is room."""
    better: Better = "higher"
    decimals: int = 2
    legend: Sequence[str] = ()
    """Sentences that explain the heading."""

    def headed(self, heading: str) -> "TableColumn":
        """Under the user's own heading. It still says what a reader must know of the score."""
        if _SELF_REPORTED in self.heading:
            heading += _SELF_REPORTED
        if self.better == "lower":
            return replace(self, heading=heading + " ↓", legend=[LOWER_IS_BETTER])
        return replace(self, heading=heading, legend=())


def table_column(key: str, rows: Iterable[Row] = ()) -> TableColumn:
    """As these rows' results describe it, or else as our own metrics do."""
    rows = list(rows)
    described = {
        "columns": {name: column for row in rows for name, column in row.columns.items()},
        "self_reported": [name for row in rows for name in row.self_reported],
    }
    heading, title, better = column_of(key, described)
    is_self_reported = key in described["self_reported"]
    legend = ["P: precision. R: recall."] if heading.endswith((" P", " R")) else []
    if is_self_reported:
        heading, title = heading + _SELF_REPORTED, title + _SELF_REPORTED
    if better == "lower":
        heading, title = f"{heading} ↓", f"{title} ↓"
        legend.append(LOWER_IS_BETTER)
    # A user's score may be a fraction, as BERTScore is. Two decimals would hide its differences.
    is_users = is_self_reported or (key in described["columns"] and metric_of(key) is None)
    is_fraction = all(abs(row.scores.get(key) or 0) <= 1 for row in rows)
    return TableColumn(key, heading, title, better, 4 if is_users and is_fraction else 2, legend)


def abbreviated(column: TableColumn) -> TableColumn:
    """For a wide table, with the headings that papers use there."""
    if column.key not in _ABBREVIATIONS:
        return column
    heading = _ABBREVIATIONS[column.key]
    return replace(column, heading=heading, legend=[f"{heading}: {column.title}."])


def main_columns(summary: Mapping[str, Any]) -> list[str]:
    """All the columns of a result's JSON but those of single entity types, the papers' first."""
    columns = [*(_MEASURES if summary["entities"] else ()), *summary["scores"]]
    return list(dict.fromkeys([*(c for c in PAPER_COLUMNS if c in columns), *columns]))


def usual_columns(rows: Sequence[Row], with_f1: bool = False) -> list[str]:
    """Those that papers print, and then every score that the user asked for."""
    scored = dict.fromkeys(column for row in rows for column in row.scores)
    usual = [*PAPER_COLUMNS[:3], "chrf", *PAPER_COLUMNS[3:], *(["f1"] if with_f1 else [])]
    own = {column for row in rows for column in (*row.columns, *row.self_reported)}
    asked_for = [
        column
        for column in scored
        if metric_of(column) not in DEFAULT_METRICS and (column in own or metric_of(column))
    ]
    return list(dict.fromkeys([*(column for column in usual if column in scored), *asked_for]))


def known_columns(entity_types: Iterable[str] = ENTITY_TYPES) -> list[str]:
    """Every column of every metric on offer."""
    columns = [column for metric in map(load_metric, METRICS) for column in metric.titles]
    return [*columns, *(f"{label}_{measure}" for label in entity_types for measure in _MEASURES)]


def column_called(name: str, columns: Collection[str]) -> str | None:
    """The column that a user means by its key or its title: rouge_l, ROUGE-L or "Entity R"."""
    if name in columns:
        return name
    for column in columns:
        heading, title, _ = column_of(column)
        if plain(name) in map(plain, (column, heading, title)):
            return column
    return None


def metrics_behind(names: Iterable[str], columns: Collection[str]) -> list[str]:
    """The metrics that compute the named columns, as far as those are among `columns`."""
    keys = [column_called(name, columns) for name in names]
    # No metric lists the columns of single entity types.
    return [metric_of(key) or "entities" for key in keys if key]


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
