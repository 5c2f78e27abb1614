"""The tables of `eval` and `compare`. Both take a list of results; `eval` has one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from newscap_bench.errors import counted
from newscap_bench.metrics import DEFAULT_METRICS, metric_of
from newscap_bench.metrics.entities import ALL, MEASURES, column_name
from newscap_bench.report.columns import PAPER_COLUMNS, main_columns, table_column, usual_columns
from newscap_bench.report.lineup import Lineup
from newscap_bench.report.marks import difference_cell, score_cells, significance_mark
from newscap_bench.report.paper import ColumnChoice, Layout, paper_table
from newscap_bench.report.rows import Row, rows_of
from newscap_bench.report.table import Cell, Table, Value, p_cell
from newscap_bench.scoring.result import Result
from newscap_bench.scoring.significance import CONFIDENCE

Line = list[Cell | Value]

_BOUNDS = [f"{CONFIDENCE:.0%} low", f"{CONFIDENCE:.0%} high"]
_MOST_LEADING_COLUMNS = 11
_SUBSETS = "Subsets: a face in the image, a name in the reference"
_NO_TABLE = Table("", [], [])
_DIAGNOSTICS = {
    "entities_not_in_article": "Entities not in it, %",
    "copied_from_article": "Words copied, %",
    "length": "Length",
    "same_caption_in_article": "Same caption, %",
}


def paper_table_of(results: Sequence[Result], intervals: bool, lineup: Lineup | None) -> Table:
    """The one table for a paper. `lineup` has these results beside quoted ones."""
    lineup = lineup or _lineup(rows_of(results))
    columns = usual_columns(lineup.rows) or list(lineup.rows[0].scores)
    return paper_table([lineup], Layout(list(map(ColumnChoice, columns)), intervals=intervals))


def score_tables(
    results: Sequence[Result],
    details: bool = False,
    intervals: bool = True,
    lineup: Lineup | None = None,
) -> list[Table]:
    """The main table, and then a comparison's tests, or one system's entity types and subsets.

    With `details` there are all of these, and every column.
    """
    rows = rows_of(results)
    leading = usual = usual_columns(rows, with_f1=True)
    if len(usual) > _MOST_LEADING_COLUMNS:
        leading = [column for column in usual if metric_of(column) in DEFAULT_METRICS]
    shown = main_columns(results[0].to_dict()) if details else usual
    further = [column for column in shown if column not in leading]

    main, others = [], [_further(rows, further, intervals)]
    if leading:
        layout = Layout(list(map(ColumnChoice, leading)), intervals=intervals)
        main.append(paper_table([lineup or _lineup(rows)], layout))
    else:
        others[0] = replace(others[0], signatures=[f"Signature: {rows[0].signature}"])
    others.append(_differences(rows, shown, results[0].resamples))
    if rows[0].groups and further:
        others.append(_by_group("Further scores by group", rows, further, intervals))
    if details or len(rows) == 1:
        papers = [column for column in (*PAPER_COLUMNS, "f1") if column in rows[0].scores]
        others += [_entity_types(results, intervals), _by_subset(_SUBSETS, rows, papers, intervals)]
        if details:
            types = (label for label in results[0].entities if label != ALL)
            of_types = [column_name(label, m) for label in types for m in ("precision", "recall")]
            others.append(_by_subset("Entities by subset and type", rows, of_types, intervals))
            others.append(_by_subset("Further scores by subset", rows, _opt_in(rows), intervals))
        others.append(_diagnostics(results))
    return [*main, *finished(results[0], others)]


def further_table(results: Sequence[Result]) -> list[Table]:
    """The scores of the opt-in metrics and of the user's own, if there are any."""
    rows = rows_of(results)
    return finished(results[0], [_further(rows, _opt_in(rows), intervals=True)])


def finished(result: Result, tables: Sequence[Table]) -> list[Table]:
    """Drop the columns and tables of dashes, and say in each title if the data is synthetic."""
    kept = []
    for table in tables:
        columns = list(zip(*table.cells, strict=True))
        filled = [n for n, cells in enumerate(columns) if any(c.value is not None for c in cells)]
        # Counts and names alone are not worth a table, unless they were all it had to show.
        has_figures = any(isinstance(cell.value, float) for cells in columns for cell in cells)
        if columns and (has_figures or len(filled) == len(columns)):
            title = f"{table.title} (synthetic data)" if result.synthetic else table.title
            kept.append(replace(table.with_columns(filled), title=title))
    return kept


def merged_notes(results: Sequence[Result]) -> list[str]:
    """Each note once, with the systems that it concerns unless that is all of them."""
    notes = []
    for note in dict.fromkeys(note for result in results for note in result.notes):
        concerned = [result.name for result in results if note in result.notes]
        notes.append(note if len(concerned) == len(results) else f"{', '.join(concerned)}: {note}")
    return notes


def each_run(results: Sequence[Result]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """A name and a JSON document for every run, since some figures are not averaged over runs."""
    for result, row in zip(results, rows_of(results), strict=True):
        document = result.to_dict()
        if "runs" not in document:
            yield row.label, document
        for number, run in enumerate(document.get("runs", ()), 1):
            yield f"{row.label}, run {number}", run


def without_lone_system(table: Table) -> Table:
    """A single system's name says nothing on every line, unless it warns of an upper bound."""
    index = list(table.columns).index("System")
    names = {line[index].text for line in table.cells}
    if len(names) > 1 or any("upper bound" in name.lower() for name in names):
        return table
    return table.with_columns([n for n in range(len(table.columns)) if n != index])


def _lineup(rows: Sequence[Row]) -> Lineup:
    return Lineup(None, rows, baseline=rows[0].name)


def _opt_in(rows: Sequence[Row]) -> list[str]:
    return [column for column in usual_columns(rows) if metric_of(column) not in DEFAULT_METRICS]


def _bounds(interval: Sequence[float] | None, like: Cell) -> Line:
    return [
        Cell(end, decimals=like.decimals, signed=like.signed) for end in interval or (None,) * 2
    ]


def _further(rows: Sequence[Row], keys: Sequence[str], intervals: bool) -> Table:
    """The opt-in metrics have many columns with long titles, so each gets a line."""
    lines: list[Line] = []
    for column in (table_column(key, rows) for key in keys):
        for row, cell in zip(rows, score_cells(rows, replace(column, legend=())), strict=True):
            interval = row.intervals.get(column.key) if intervals else None
            lines.append([column.title, row.label, cell, *_bounds(interval, cell)])
    title = f"Further scores on {counted(rows[0].n or 0, 'caption')}"
    return without_lone_system(Table(title, ["Measure", "System", "Score", *_BOUNDS], lines))


def _differences(rows: Sequence[Row], keys: Sequence[str], resamples: int | None) -> Table:
    if len(rows) == 1 or resamples is None:
        return _NO_TABLE
    # With one test in a column, Holm's correction changes nothing. The references never differ.
    has_several = len(rows) > 2
    keys = [key for key in keys if not (key.startswith("reference_") and metric_of(key))]
    lines: list[Line] = []
    for row in rows[1:]:
        for column in (table_column(key, rows) for key in keys):
            cell = replace(difference_cell(row, column), mark=significance_mark(row, column))
            p = row.p_values.get(column.key)
            bounds = _bounds(row.difference_intervals.get(column.key), cell)
            lines.append([row.label, column.title, cell, *bounds, p_cell(p, resamples)])
            if has_several:
                lines[-1].append(p_cell(row.adjusted_p_values.get(column.key), resamples, p))
    headings = ["System", "Score", "Difference", *_BOUNDS, "p"]
    if has_several:
        headings.append("Holm p")
    subject = "Differences" if has_several else f"Differences of {rows[1].label}"
    return without_lone_system(Table(f"{subject} from {rows[0].label}", headings, lines))


def _entity_types(results: Sequence[Result], intervals: bool) -> Table:
    rows = rows_of(results)
    lines: list[Line] = []
    for label in results[0].entities:
        counts = [result.entities[label] for result in results]
        if not any(count["predicted"] or count["reference"] for count in counts):
            continue
        columns = [replace(table_column(column_name(label, m)), legend=()) for m in MEASURES]
        figures = [score_cells(rows, column, intervals=intervals) for column in columns]
        for row, count, *cells in zip(rows, counts, *figures, strict=True):
            sizes = (Cell(count[side], decimals=1) for side in ("predicted", "reference"))
            lines.append([label, row.label, *sizes, *cells])
    headings = ["Type", "System", "Predicted", "Reference", "Precision", "Recall", "F1"]
    return without_lone_system(Table("Entities by type", headings, lines))


def _by_subset(title: str, rows: Sequence[Row], keys: Sequence[str], intervals: bool) -> Table:
    subsets = rows[0].subsets
    if not subsets or not keys or "subset" in rows[0].groups:
        return _NO_TABLE
    # "No name" joins two subsets, and only repeats one of them where the other is empty.
    is_new = {"face_noname", "noface_noname"} <= subsets.keys()
    names = [name for name in subsets if name != "noname" or is_new]
    grouped = [replace(r, groups={"subset": {n: r.subsets[n] for n in names}}) for r in rows]
    return _by_group(title, grouped, keys, intervals)


def _by_group(title: str, rows: Sequence[Row], keys: Sequence[str], intervals: bool) -> Table:
    layout = Layout(list(map(ColumnChoice, keys)), intervals=intervals, across=False, overall=False)
    table = paper_table([_lineup(rows)], layout)
    return without_lone_system(replace(table, title=title, footnotes=(), signatures=()))


def _diagnostics(results: Sequence[Result]) -> Table:
    found = [(name, run["diagnostics"]) for name, run in each_run(results) if "diagnostics" in run]
    if not found:
        return _NO_TABLE
    shared = found[0][1]
    figures = [(name, own["predictions"]) for name, own in found]
    if (shared.get("references") or {}).get("length") is not None:
        figures.append(("(references)", shared["references"]))
    return Table(
        f"Captions against their articles (n = {shared['n']:,})",
        ["System", *_DIAGNOSTICS.values()],
        [[name, *(values[key] for key in _DIAGNOSTICS)] for name, values in figures],
    )
