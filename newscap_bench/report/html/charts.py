"""What the score tiles and bar charts show. templates/figures.html draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from newscap_bench.errors import counted
from newscap_bench.metrics import metric_of
from newscap_bench.metrics.entities import ALL, MEASURES, column_name
from newscap_bench.report.columns import PAPER_COLUMNS, TableColumn, main_columns, table_column
from newscap_bench.report.marks import WORSE, difference_cell, score_cells
from newscap_bench.report.rows import Row, rows_of
from newscap_bench.report.table import Cell, p_cell
from newscap_bench.scoring.measurement import SUBSET_TITLES
from newscap_bench.scoring.result import OVERALL, Result

MOST_GROUPS_CHARTED = 24
_COLOURS = 6  # --series-1 and so on, in base.css
_MOST_STEPS = 4


@dataclass(frozen=True)
class System:
    result: Result
    row: Row
    key: str
    """A letter that stands for the name where there is no room for it, or where colour fails."""
    series: str
    """The CSS class that gives its colour."""


def systems_of(results: Sequence[Result]) -> list[System]:
    return [
        System(result, row, _key(index), f"series-{index % _COLOURS + 1}")
        for index, (result, row) in enumerate(zip(results, rows_of(results), strict=True))
    ]


def _key(index: int) -> str:
    """A to Z, then AA to ZZ, and so on."""
    lap, letter = divmod(index, len(ascii_uppercase))
    return ascii_uppercase[letter] * (lap + 1)


def columns_of(systems: Sequence[System]) -> list[TableColumn]:
    """All but those of single entity types. The page has room for their full titles."""
    keys = main_columns(systems[0].result.summaries[OVERALL])
    columns = [table_column(key, [system.row for system in systems]) for key in keys]
    return [c if c.better == "lower" else replace(c, legend=()) for c in columns]


def leading_columns(systems: Sequence[System]) -> list[TableColumn]:
    """Those that papers print, and the user's own. Our opt-in scores are too many to draw."""
    columns = columns_of(systems)
    printed = (*PAPER_COLUMNS, "chrf", "invented_entities")
    return [c for c in columns if c.key in printed or not metric_of(c.key)] or columns[:1]


@dataclass(frozen=True)
class Score:
    """One system's, in a tile or as a bar."""

    system: System
    row: Row
    column: TableColumn
    cell: Cell

    @property
    def interval(self) -> Sequence[float] | None:
        return self.row.intervals.get(self.column.key)

    @property
    def difference(self) -> Cell:
        return difference_cell(self.row, self.column, intervals=True)

    @property
    def p_value(self) -> Cell:
        key, resamples = self.column.key, self.system.result.resamples
        adjusted = self.row.adjusted_p_values.get(key)
        if resamples is None or adjusted is None:
            return Cell(None)
        return p_cell(adjusted, resamples, self.row.p_values[key])

    @property
    def verdict(self) -> str:
        """Against the baseline: "better" or "worse" where the test says so, and otherwise ""."""
        if not self.cell.mark or self.column.better is None:
            return ""
        return "worse" if self.cell.mark == WORSE else "better"


def _scores(systems: Sequence[System], rows: Sequence[Row], column: TableColumn) -> list[Score]:
    """`rows` are the systems' own, on all samples or on some."""
    cells = score_cells(rows, column, intervals=True)
    return [Score(s, row, column, cell) for s, row, cell in zip(systems, rows, cells, strict=True)]


@dataclass(frozen=True)
class Tile:
    column: TableColumn
    scores: list[Score]


def tiles(systems: Sequence[System]) -> list[Tile]:
    rows = [system.row for system in systems]
    return [Tile(column, _scores(systems, rows, column)) for column in leading_columns(systems)]


@dataclass(frozen=True)
class Cluster:
    """One bar for each system."""

    label: str
    size: str
    bars: list[Score]


@dataclass(frozen=True)
class Chart:
    title: str
    clusters: list[Cluster]
    ticks: list[float]
    """From one end of the axis to the other, with zero among them."""

    def share(self, start: float, end: float) -> str:
        """How much of the axis lies between two values, as SVG writes it."""
        return f"{abs(end - start) / (self.ticks[-1] - self.ticks[0]):.2%}"

    def across(self, value: float) -> str:
        return self.share(self.ticks[0], value)


def entity_charts(systems: Sequence[System]) -> list[Chart]:
    entities, rows = systems[0].result.entities, [system.row for system in systems]
    panels = {
        table_column(measure).title: [
            Cluster(
                "all types" if label == ALL else label,
                f"{counts['reference']:,.0f} in references",
                _scores(systems, rows, table_column(column_name(label, measure))),
            )
            for label, counts in entities.items()
        ]
        for measure in (MEASURES if entities else ())
    }
    shared = _ticks([cluster for clusters in panels.values() for cluster in clusters])
    return [Chart(title, clusters, shared) for title, clusters in panels.items()]


def subset_charts(systems: Sequence[System]) -> list[Chart]:
    parts = {
        SUBSET_TITLES[name]: [system.row.subsets[name] for system in systems]
        for name in systems[0].row.subsets
    }
    return _charts_by_part(systems, parts)


def group_charts(systems: Sequence[System]) -> dict[str, list[Chart]]:
    """By field. One that has too many groups has no charts, but only its table."""
    charts = {}
    for field, groups in systems[0].row.groups.items():
        parts = {value: [system.row.groups[field][value] for system in systems] for value in groups}
        charts[field] = _charts_by_part(systems, parts) if len(parts) <= MOST_GROUPS_CHARTED else []
    return charts


def _charts_by_part(systems: Sequence[System], parts: Mapping[str, Sequence[Row]]) -> list[Chart]:
    """For each score. `parts` has the systems' rows on each subset or group, by its name."""
    charts = []
    for column in leading_columns(systems) if parts else ():
        clusters = [
            Cluster(name, counted(rows[0].n or 0, "sample"), _scores(systems, rows, column))
            for name, rows in parts.items()
        ]
        charts.append(Chart(column.title, clusters, _ticks(clusters)))
    return charts


def round_ticks(lowest: float, highest: float) -> list[float]:
    """Round numbers that take in zero and both of these."""
    lowest, highest = min(round(lowest, 2), 0), max(round(highest, 2), 0)
    if highest - lowest < 1:
        lowest, highest = math.floor(lowest), math.ceil(highest) if lowest else 1
    span = highest - lowest
    power = 10 ** math.floor(math.log10(span / _MOST_STEPS))
    step = next(n * power for n in (1, 2, 2.5, 5, 10) if n * power * _MOST_STEPS >= span)
    return [step * n for n in range(math.floor(lowest / step), math.ceil(highest / step) + 1)]


def _ticks(clusters: Sequence[Cluster]) -> list[float]:
    bars = [bar for cluster in clusters for bar in cluster.bars]
    reach = [value for bar in bars for value in (bar.cell.value, *(bar.interval or ()))]
    known = [value for value in reach if isinstance(value, float)] or [0]
    return round_ticks(min(known), max(known))
