"""A paper's table of results: a row for each system, and the datasets side by side.

`eval` and `compare` lead with it too. A breakdown repeats either its columns or its rows for each
group of samples.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from newscap_bench.errors import counted
from newscap_bench.published import year_of
from newscap_bench.report.columns import TableColumn, abbreviated, table_column
from newscap_bench.report.lineup import Lineup
from newscap_bench.report.marks import difference_cell, name_cells, score_cells
from newscap_bench.report.rows import Row
from newscap_bench.report.table import ACL_TEXT_WIDTH, TICK, Cell, Table
from newscap_bench.scoring.measurement import SUBSET_TITLES

_MOST_FULL_HEADINGS = 8
_MOST_COLUMNS_ACROSS = 12
_QUOTED = "Published results"


class ColumnChoice(NamedTuple):
    score: str
    heading: str | None = None
    decimals: int | None = None


class RowChoice(NamedTuple):
    group: str = ""
    """The heading of its block of rows."""
    ticks: Sequence[str] = ()


@dataclass(frozen=True)
class Layout:
    """What the user chose of a table's looks."""

    columns: Sequence[ColumnChoice] = ()
    decimals: int | None = None
    """For the columns that do not say."""
    intervals: bool = False
    differences: Sequence[str] | bool = False
    """The scores that are followed by their difference from the baseline. True means all."""
    rows: Mapping[str, RowChoice] = field(default_factory=dict)
    """By name and in order. If there are none, the systems stand as they were given."""
    ticks: Sequence[str] = ()
    """The headings of an ablation's columns."""
    by: Sequence[str] | None = None
    """The fields whose groups to show. None means all that the results have."""
    across: bool | None = None
    """Whether the groups stand side by side. None leaves it to the table's width."""
    overall: bool = True
    """Whether a breakdown also has the scores of all samples."""
    caption: str | None = None
    label: str = ""
    text_width: float = ACL_TEXT_WIDTH

    @property
    def scores(self) -> list[str]:
        return [column.score for column in self.columns]

    def shows_difference(self, score: str) -> bool:
        return self.differences is True or score in (self.differences or ())

    def fields_of(self, row: Row) -> list[str]:
        return [by for by in row.groups if self.by is None or by in self.by]


class _Part(NamedTuple):
    """All samples, or one group of them."""

    title: str
    by: str = ""
    value: str = ""

    def of(self, row: Row | None) -> Row | None:
        return row.groups.get(self.by, {}).get(self.value) if row and self.by else row


class _System(NamedTuple):
    """A line of the table."""

    name: Cell
    section: str
    ticks: Sequence[str]
    rows: Sequence[Row | None]
    """One for each dataset."""


class _Column(NamedTuple):
    group: str
    heading: str
    cells: Sequence[Cell]


def paper_table(lineups: Sequence[Lineup], layout: Layout) -> Table:
    quoted, measured = _quoted_systems(lineups), _measured_systems(lineups, layout)
    parts = _parts(lineups, layout)
    width = len(lineups) * sum(1 + layout.shows_difference(score) for score in layout.scores)
    is_across = layout.across
    if is_across is None:
        is_across = len(measured) > 1 and not quoted and width * len(parts) <= _MOST_COLUMNS_ACROSS
    columns = _score_columns(lineups, layout, width * len(parts) if is_across else width)

    # A block is a run of lines whose rows are rivals.
    if is_across and len(parts) > 1:
        blocks = [_across(lineups, [*quoted, *measured], parts, columns, layout)]
        sections = _sections([*quoted, *measured]) | {len(quoted) + len(measured): ""}
    else:
        blocks, sections, start = [], {}, 0
        for part in parts:
            systems = measured if part.by else [*quoted, *measured]
            blocks.append(_down(lineups, systems, part, columns, layout))
            if start and (len(measured) > 1 or part.by != parts[len(blocks) - 2].by):
                sections[start] = ""
            sections |= {start + line: text for line, text in _sections(systems).items()}
            start += len(systems)
    return Table(
        _caption(lineups, layout, columns, is_across and len(parts) > 1),
        [column.heading for column in blocks[0]],
        [line for block in blocks for line in zip(*(c.cells for c in block), strict=True)],
        list(_footnotes(lineups, columns, layout)),
        [
            f"Signature{f' of {lineup.title}' if lineups[1:] else ''}: {lineup.signature}"
            for lineup in lineups
        ],
        groups=[c.group for c in blocks[0]] if any(c.group for c in blocks[0]) else (),
        sections=sections,
        label=layout.label,
        text_width=layout.text_width,
    )


def _quoted_systems(lineups: Sequence[Lineup]) -> list[_System]:
    by_dataset = [
        {(row.system, row.source): Row.from_published(row) for row in lineup.quoted}
        for lineup in lineups
    ]
    # A system is marked for what it used on any of the datasets.
    named: dict[tuple[str | None, str | None], Row] = {}
    for published in sorted((row for lineup in lineups for row in lineup.quoted), key=year_of):
        key = published.system, published.source
        earlier = named.get(key) or Row.from_published(published)
        named[key] = replace(
            earlier,
            extra_data=earlier.extra_data or published.extra_data,
            extra_models=earlier.extra_models or published.extra_models,
            quoted=published if published.second_hand else earlier.quoted,
        )
    return [
        _System(name, _QUOTED, (), [rows.get(key) for rows in by_dataset])
        for key, name in zip(named, name_cells(list(named.values())), strict=True)
    ]


def _measured_systems(lineups: Sequence[Lineup], layout: Layout) -> list[_System]:
    by_dataset = [{row.name: row for row in lineup.rows} for lineup in lineups]
    if len({row.baseline for lineup in lineups for row in lineup.rows} - {""}) > 1:
        by_dataset = [
            {name: _with_baseline_on(lineup.title, row) for name, row in rows.items()}
            for lineup, rows in zip(lineups, by_dataset, strict=True)
        ]
    # An upper bound is no competitor, so it comes last unless the user has set the order.
    everyone = sorted((r for one in lineups for r in one.rows), key=lambda row: row.upper_bound)
    named = {row.name: row for row in everyone}
    choices = layout.rows or dict.fromkeys(named, RowChoice())
    return [
        _System(cell, choice.group, choice.ticks, [rows.get(name) for rows in by_dataset])
        for (name, choice), cell in zip(
            choices.items(), name_cells([named[name] for name in choices]), strict=True
        )
    ]


def _with_baseline_on(dataset: str | None, row: Row) -> Row:
    return replace(row, baseline=f"{row.baseline} on {dataset}") if row.baseline else row


def _parts(lineups: Sequence[Lineup], layout: Layout) -> list[_Part]:
    rows = [row for lineup in lineups for row in lineup.rows]
    keys = dict.fromkeys(
        (by, value) for row in rows for by in layout.fields_of(row) for value in row.groups[by]
    )
    fields = list(dict.fromkeys(by for by, _ in keys))
    parts = []
    for by, value in sorted(keys, key=lambda key: fields.index(key[0])):
        title = SUBSET_TITLES.get(value, value) if by == "subset" else value
        parts.append(_Part(f"{by}: {title}" if fields[1:] else title, by, value))
    if not layout.overall:
        return parts
    return [_Part("mean" if any(map(_is_mean_of_languages, rows)) else "all"), *parts]


def _is_mean_of_languages(row: Row) -> bool:
    return row.signature.startswith("protocol:munichus") and len(row.groups.get("language", ())) > 1


def _fields(lineups: Sequence[Lineup], layout: Layout) -> list[str]:
    rows = (row for lineup in lineups for row in lineup.rows)
    return list(dict.fromkeys(by.replace("_", " ") for row in rows for by in layout.fields_of(row)))


def _score_columns(lineups: Sequence[Lineup], layout: Layout, width: int) -> list[TableColumn]:
    columns = []
    for choice in layout.columns:
        column = table_column(choice.score, (row for lineup in lineups for row in lineup.rows))
        if choice.heading:
            column = column.headed(choice.heading)
        elif width > _MOST_FULL_HEADINGS and len(layout.columns) > 1:
            column = abbreviated(column)
        decimals = layout.decimals if choice.decimals is None else choice.decimals
        columns.append(column if decimals is None else replace(column, decimals=decimals))
    return columns


def _sections(systems: Sequence[_System]) -> dict[int, str]:
    before = ["", *(system.section for system in systems)]
    return {n: s.section for n, s in enumerate(systems) if s.section != before[n]}


def _naming(systems: Sequence[_System], layout: Layout) -> list[_Column]:
    ticked = [
        _Column("", heading, [Cell(TICK if heading in s.ticks else "") for s in systems])
        for heading in layout.ticks
    ]
    return [_Column("", "System", [system.name for system in systems]), *ticked]


def _figures(
    group: str, rows: Sequence[Row | None], columns: Sequence[TableColumn], layout: Layout
) -> Iterator[_Column]:
    for column in columns:
        cells = score_cells(rows, column, intervals=layout.intervals, rank_quoted=True)
        yield _Column(group, column.heading, cells)
        if layout.shows_difference(column.key):
            changes = []
            for row in rows:
                change = difference_cell(row, column, intervals=layout.intervals)
                if row and row.baseline:
                    meaning = f"Δ: difference from {row.baseline}."
                    change = replace(change, legend=[meaning, *change.legend])
                changes.append(change)
            yield _Column(group, "Δ", changes)


def _size(rows: Sequence[Row | None]) -> int | None:
    return next((row.n for row in rows if row and not row.quoted), None)


def _down(
    lineups: Sequence[Lineup],
    systems: Sequence[_System],
    part: _Part,
    columns: Sequence[TableColumn],
    layout: Layout,
) -> list[_Column]:
    """The lines of one part of the samples, which is named on the first of them."""
    fields, blanks = _fields(lineups, layout), [Cell("")] * (len(systems) - 1)
    block = _naming(systems, layout)
    if fields:
        heading = "Group" if fields[1:] else fields[0][:1].upper() + fields[0][1:]
        block.insert(0, _Column("", heading, [Cell(part.title), *blanks]))
    for index, lineup in enumerate(lineups):
        group = lineup.heading if lineups[1:] else ""
        rows = [part.of(system.rows[index]) for system in systems]
        if fields:
            block.append(_Column(group, "n", [Cell(_size(rows)), *blanks]))
        block += _figures(group, rows, columns, layout)
    return block


def _across(
    lineups: Sequence[Lineup],
    systems: Sequence[_System],
    parts: Sequence[_Part],
    columns: Sequence[TableColumn],
    layout: Layout,
) -> list[_Column]:
    """Every part of the samples side by side, with their sizes on a last line."""
    block = _naming([*systems, _System(Cell("Samples"), "", (), ())], layout)
    for index, lineup in enumerate(lineups):
        dataset = lineup.heading if lineups[1:] else ""
        for part in parts:
            rows = [part.of(system.rows[index]) for system in systems]
            group = f"{dataset}, {part.title}" if dataset else part.title
            own = list(_figures(group, rows, columns, layout))
            if len(columns) == 1:  # The caption names the score.
                own = [column._replace(group=dataset) for column in own]
                own[0] = own[0]._replace(heading=part.title)
            sizes = [Cell(_size(rows)), *[Cell("")] * (len(own) - 1)]
            block += (c._replace(cells=[*c.cells, n]) for c, n in zip(own, sizes, strict=True))
    return block


def _caption(
    lineups: Sequence[Lineup], layout: Layout, columns: Sequence[TableColumn], is_across: bool
) -> str:
    first = lineups[0]
    if layout.caption:
        caption = layout.caption
    else:
        subject = columns[0].title if is_across and len(columns) == 1 else "Results"
        size = counted(first.n, "caption")
        about = f"{first.title}, {size}" if first.title else size
        if lineups[1:]:
            about = " and ".join(lineup.heading for lineup in lineups)
        fields = " and by ".join(_fields(lineups, layout))
        caption = f"{subject} on {about}, by {fields}" if fields else f"{subject} on {about}"
    # Side by side, the datasets' own headings say what is synthetic.
    return caption + " (synthetic data)" if first.synthetic and not lineups[1:] else caption


def _footnotes(
    lineups: Sequence[Lineup], columns: Sequence[TableColumn], layout: Layout
) -> Iterator[str]:
    if len(columns) == 1 and layout.caption and _fields(lineups, layout):
        yield f"The figures are {columns[0].title}."
    if any(_is_mean_of_languages(row) for lineup in lineups for row in lineup.rows):
        yield "Scores over several languages are the plain means of the languages' scores."
    untested = [name for lineup in lineups for name in _untested(lineup, layout, len(lineups) > 1)]
    if untested and any(row.p_values for lineup in lineups for row in lineup.rows):
        # Without this, the lack of a mark would read as "no significant difference".
        yield f"Not tested: {', '.join(untested)}."
    for lineup in lineups:
        where = f" on {lineup.title}" if lineups[1:] else ""
        for column in columns:
            lacking = [row for row in lineup.rows if row.missing.get(column.key)]
            counts = ", ".join(f"{row.missing[column.key]:,} for {row.label}" for row in lacking)
            if counts:
                yield f"Samples without a value of {column.title}{where}: {counts}."
    if any(lineup.quoted for lineup in lineups):
        yield f"{_QUOTED} are quoted as their authors' own scripts scored them."
    yield from (lineup.size_note for lineup in lineups if lineup.size_note)


def _untested(lineup: Lineup, layout: Layout, names_dataset: bool) -> list[str]:
    """The systems that have no tests, and the groups that are too small for one."""
    names = [row.label for row in lineup.untested]
    for part in _parts([lineup], layout):
        rows = [part.of(row) for row in lineup.rows]
        p_values = [p for row in rows if row for p in row.p_values.values()]
        if part.by and p_values and all(p is None for p in p_values):
            names.append(f"the group {part.title}")
    return [f"{name} on {lineup.title}" for name in names] if names_dataset else names
