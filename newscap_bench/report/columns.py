"""How scores are titled, ordered and rounded. The metrics give the titles."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from newscap_bench.metrics import ENTITY_TYPES, METRICS, higher_is_better, load_metric, titles_of
from newscap_bench.report.rows import Row

PAPER_COLUMNS = ("bleu4", "meteor", "rouge_l", "cider", "precision", "recall")
LEGEND = "P: precision. R: recall."
LOWER_IS_BETTER = "↓: lower is better."
_MEASURES = ("precision", "recall", "f1")
_MARKS = ((0.01, "**"), (0.05, "*"))


@dataclass(frozen=True)
class TableColumn:
    key: str
    heading: str
    title: str = ""
    """In full, where there is room."""
    better: Literal["higher", "lower"] | None = "higher"
    """None where a score only describes, so that no figure is the best."""
    decimals: int = 2
    legend: Sequence[str] = ()
    """Sentences that explain the heading."""


def table_column(key: str, rows: Iterable[Row] = ()) -> TableColumn:
    """As these rows' results describe it, or else as our own metrics do."""
    rows = list(rows)
    is_self_reported = any(key in row.self_reported for row in rows)
    short, title = (key, key) if is_self_reported else titles_of(key)
    better: Literal["higher", "lower"] | None = None
    if higher_is_better(key) and not is_self_reported:
        better = "higher"
    if described := next((row.columns[key] for row in rows if key in row.columns), None):
        short, title, better = described["heading"], described["title"], described["better"]

    legend = [LEGEND] if short.endswith((" P", " R")) else []
    if is_self_reported:
        short, title = f"{short} (self-reported)", f"{title} (self-reported)"
    if better == "lower":
        short, title = f"{short} ↓", f"{title} ↓"
        legend.append(LOWER_IS_BETTER)
    # A user's score may be a fraction, as BERTScore is. Two decimals would hide its differences.
    is_users = is_self_reported or titles_of(key) == (key, key)
    is_fraction = bool(rows) and all(abs(row.scores.get(key) or 0) <= 1 for row in rows)
    return TableColumn(key, short, title, better, 4 if is_users and is_fraction else 2, legend)


def main_columns(summary: Mapping[str, Any]) -> list[str]:
    """All the columns of a result's JSON but those of single entity types, the papers' first."""
    columns = [*(_MEASURES if summary["entities"] else ()), *summary["scores"]]
    return list(dict.fromkeys([*(c for c in PAPER_COLUMNS if c in columns), *columns]))


def known_columns(entity_types: Iterable[str] = ENTITY_TYPES) -> list[str]:
    """Every column of every metric on offer."""
    columns = [column for metric in map(load_metric, METRICS) for column in metric.titles]
    return [*columns, *(f"{label}_{measure}" for label in entity_types for measure in _MEASURES)]


def column_called(name: str, columns: Collection[str]) -> str | None:
    """The column that a user means by its key or its title: rouge_l, ROUGE-L or "Entity R"."""
    if name in columns:
        return name
    return next((c for c in columns if plain(name) in map(plain, (c, *titles_of(c)))), None)


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def short_title(column: str) -> str:
    """BLEU-4 for bleu4, and PERSON R for PERSON_recall."""
    return titles_of(column)[0]


def long_title(column: str) -> str:
    return titles_of(column)[1]


def heading(column: str, self_reported: Collection[str], long: bool = False) -> str:
    if column in self_reported:
        return f"{column} (self-reported)"
    return long_title(column) if long else short_title(column)


def decimals(column: str, self_reported: Collection[str], scores: Iterable[float | None]) -> int:
    """A self-reported score may be a fraction, as BERTScore is. Two would hide its differences."""
    return 4 if column in self_reported and all(abs(score or 0) <= 1 for score in scores) else 2


def legend(columns: Sequence[str]) -> list[str]:
    return [LEGEND] if any(short_title(c).endswith((" P", " R")) for c in columns) else []


def system_label(name: str, upper_bound: bool) -> str:
    return f"{name} (upper bound)" if upper_bound and "upper bound" not in name.lower() else name


def significance_mark(p_value: float | None) -> str:
    return next((mark for level, mark in _MARKS if p_value is not None and p_value <= level), "")


def tests_legend(baseline: str) -> str:
    return (
        f"*: p ≤ 0.05 and **: p ≤ 0.01 against {baseline}, higher or lower, by paired "
        "randomisation with Holm's correction."
    )
