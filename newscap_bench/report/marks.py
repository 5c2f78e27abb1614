"""From rows to cells: the one rule for bold, ties, stars and footnote marks.

Each cell carries the sentences that explain its marks, so a table's legend needs no keeping.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from newscap_bench.report.columns import TableColumn
from newscap_bench.report.rows import Row
from newscap_bench.report.table import Cell, Table, Value, figure_text

WORSE = "▽"
_STARS = ((0.01, "**"), (0.05, "*"))
_BOLD, _UNDERLINED = "Bold: best.", "Underlined: second best."
_BRACKETS = "Brackets: 95% intervals."
_ITALICS = "Italics: published figures, which we did not measure."
_EXTRA_DATA = "†: uses extra data."
_EXTRA_MODELS = "‡: uses pretrained models besides its backbones."
_OTHER_RECOGNISER = (
    "Quoted entity scores come from other recognisers, which can move precision by up to 5 "
    "points, so they are ranked apart from the measured ones."
)
_OTHER_TEST_SET = (
    "The quoted rows are not known to be from the same test set and protocol as the measured "
    "ones, so each block has its own best."
)
# The published figures were scored in these ways, which hardly differ in the text metrics.
_PAPERS_PROTOCOLS = re.compile(r"protocol:(vacnic|tell)-")


def score_table(
    title: str,
    rows: Sequence[Row],
    columns: Sequence[TableColumn],
    *,
    labels: Mapping[str, Sequence[Cell | Value]] | None = None,
    intervals: bool = False,
    footnotes: Sequence[str] = (),
) -> Table:
    """Rivals on one set of samples, each under its name, or under `labels`: cells by heading."""
    labels = {"System": name_cells(rows)} if labels is None else labels
    figures = [score_cells(rows, column, intervals=intervals) for column in columns]
    signatures = dict.fromkeys(f"Signature: {row.signature}" for row in rows if row.signature)
    return Table(
        title + " (synthetic data)" if any(row.synthetic for row in rows) else title,
        [*labels, *(column.heading for column in columns)],
        list(zip(*labels.values(), *figures, strict=True)),
        footnotes,
        list(signatures),
    )


def name_cells(rows: Sequence[Row]) -> list[Cell]:
    """Each row's name, with its footnote marks and, if it is quoted, its source."""
    quoting = [row.quoted.printed_in for row in rows if row.quoted and row.quoted.second_hand]
    # Each paper that quotes others gets a sign: §, ¶, §§ and so on.
    signs = {paper: "§¶"[n % 2] * (n // 2 + 1) for n, paper in enumerate(dict.fromkeys(quoting))}
    cells = []
    for row in rows:
        meanings, quoted = {}, row.quoted
        if row.extra_data:
            meanings["†"] = _EXTRA_DATA
        if row.extra_models:
            meanings["‡"] = _EXTRA_MODELS
        if quoted and quoted.second_hand:
            sign, paper = signs[quoted.printed_in], quoted.printed_in or "another paper"
            meanings[sign] = f"{sign}: second-hand, from {paper}."
        cell = Cell(row.label, mark="".join(meanings), legend=list(meanings.values()))
        if quoted and quoted.source:
            source = quoted.source.removeprefix(f"{row.name}, ")  # Some go by their authors.
            cell = replace(cell, detail=f"({source})", cite=quoted.cite or "")
        cells.append(cell)
    return cells


def score_cells(
    rows: Sequence[Row | None],
    column: TableColumn,
    *,
    intervals: bool = False,
    rank_quoted: bool = False,
) -> list[Cell]:
    """One column of a table, with the best of each set of comparable rows in bold.

    Quoted figures are in italics and have no rank, unless `rank_quoted`. Then the second best is
    underlined too. A row of None gets a dash.
    """
    present = [row for row in rows if row]
    measured = [row for row in present if not row.quoted]
    quoted = [row for row in present if row.quoted and row.scores.get(column.key) is not None]
    blocks = [[row for row in measured if row.signature == s] for s in _signatures(measured)]
    reason = ""
    if rank_quoted and quoted:
        reason = _why_apart(quoted, measured, column)
        blocks = [quoted, *blocks] if reason else [[*quoted, *measured]]
    places: dict[int, int] = {}
    for block in blocks:
        places |= _top_places(block, column, 2 if any(row.quoted for row in block) else 1)

    runs = _runs_legend(present)
    cells = []
    for row in rows:
        if row is None:
            cells.append(Cell(None))
            continue
        cell, place = _figure_cell(row, column, intervals), places.get(id(row))
        italic = bool(row.quoted) and not rank_quoted and cell.value is not None
        meanings = {
            _BOLD: place is not None,
            _UNDERLINED: place == 2,
            _ITALICS: italic,
            runs: cell.deviation is not None,
        }
        legend = [*column.legend, *(text for text, applies in meanings.items() if text and applies)]
        legend += [*_tests_legend(row, column, has_runs=bool(runs)), *cell.legend]
        if reason and not row.quoted:
            legend.append(reason)
        cells.append(
            replace(cell, bold=place == 1, underline=place == 2, italic=italic, legend=legend)
        )
    return cells


def score_cell(row: Row, column: TableColumn, *, intervals: bool = False) -> Cell:
    """A score that has no rivals to be ranked with."""
    return score_cells([row], column, intervals=intervals)[0]


def difference_cell(row: Row | None, column: TableColumn, *, intervals: bool = False) -> Cell:
    """A row's score less that of its baseline. A row without one gets an empty cell."""
    if row is None or column.key not in row.differences:
        return Cell("")
    cell = Cell(row.differences[column.key], decimals=column.decimals, signed=True)
    return _with_interval(cell, row.difference_intervals.get(column.key) if intervals else None)


def ranks(rows: Sequence[Row], column: TableColumn) -> list[int | None]:
    """1 for the best, and equal as printed is equal. Upper bounds and quoted rows have none."""
    rivals = _rivals([row for row in rows if not row.quoted], column)
    merits = {id(row): _merit(row, column) for row in rivals}
    return [
        1 + sum(merit > merits[id(row)] for merit in merits.values()) if id(row) in merits else None
        for row in rows
    ]


def significance_mark(row: Row, column: TableColumn) -> str:
    """Stars on a worse system would read as praise, so it gets a mark of its own."""
    p_value = row.adjusted_p_values.get(column.key)
    stars = next((mark for level, mark in _STARS if p_value is not None and p_value <= level), "")
    difference = row.differences.get(column.key)
    if difference is None:
        return stars
    score = row.scores.get(column.key) or 0
    if round(max(abs(score), abs(score - difference)), max(column.decimals, 2)) == 0:
        return ""  # Two BLEUs of 0.00 differ only by their smoothing.
    is_worse = {"higher": difference < 0, "lower": difference > 0, None: False}[column.better]
    return WORSE if stars and is_worse else stars


def _tests_legend(row: Row, column: TableColumn, has_runs: bool) -> list[str]:
    """Even where there is no mark, since the lack of one then means something too."""
    if not row.baseline or row.adjusted_p_values.get(column.key) is None:
        return []
    test = "paired tests over samples and any runs" if has_runs else "paired randomisation"
    stars = (
        f"*: p ≤ 0.05 and **: p ≤ 0.01 against {row.baseline}, by {test} with Holm's correction."
    )
    worse = f"{WORSE}: worse than {row.baseline}, with p ≤ 0.05."
    return [stars, worse] if significance_mark(row, column) == WORSE else [stars]


def _figure_cell(row: Row, column: TableColumn, intervals: bool) -> Cell:
    score = row.scores.get(column.key)
    cell = Cell(
        None if score is None else float(score),
        deviation=row.deviations.get(column.key),
        mark=significance_mark(row, column),
        decimals=column.decimals,
    )
    return _with_interval(cell, row.intervals.get(column.key) if intervals else None)


def _with_interval(cell: Cell, interval: Sequence[float] | None) -> Cell:
    if not interval:
        return cell
    low, high = (figure_text(end, cell.decimals, cell.signed) for end in interval)
    return replace(cell, below=[f"[{low}, {high}]"], legend=[*cell.legend, _BRACKETS])


def _signatures(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(row.signature for row in rows))


def _rivals(rows: Sequence[Row], column: TableColumn) -> list[Row]:
    if column.better is None:
        return []
    return [row for row in rows if not row.upper_bound and row.scores.get(column.key) is not None]


def _merit(row: Row, column: TableColumn) -> float:
    """Rounded as printed, so that two figures that look equal are treated alike."""
    printed = round(row.scores[column.key] or 0, column.decimals)
    return -printed if column.better == "lower" else printed


def _top_places(rows: Sequence[Row], column: TableColumn, count: int) -> dict[int, int]:
    """By the `id` of each row in the first `count` places, its place from 1. Ties share one."""
    merits = {id(row): _merit(row, column) for row in _rivals(rows, column)}
    # The last place is no distinction, so where all tie nothing is marked.
    top = sorted(set(merits.values()), reverse=True)[:-1][:count]
    return {row: top.index(merit) + 1 for row, merit in merits.items() if merit in top}


def _why_apart(quoted: Sequence[Row], measured: Sequence[Row], column: TableColumn) -> str:
    """Why quoted and measured figures cannot be ranked together, or "" if they can."""
    is_same_test_set = len({row.n for row in (*quoted, *measured)}) == 1 and all(
        _PAPERS_PROTOCOLS.match(row.signature) and not row.synthetic for row in measured
    )
    if not is_same_test_set or len(_signatures(measured)) > 1:
        return _OTHER_TEST_SET
    return _OTHER_RECOGNISER if column.key.endswith(("precision", "recall", "f1")) else ""


def _runs_legend(rows: Sequence[Row]) -> str:
    counts = {row.label: row.runs for row in rows if row.runs > 1}
    if len(set(counts.values())) == 1:
        return f"Mean ± standard deviation over {max(counts.values())} runs."
    each = ", ".join(f"{runs} of {name}" for name, runs in counts.items())
    return f"Mean ± standard deviation over runs: {each}." if counts else ""
