"""A paper's table of results: a row for each system, and the datasets side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from newscap_bench.errors import counted
from newscap_bench.metrics import higher_is_better
from newscap_bench.published import PublishedRow
from newscap_bench.report import published
from newscap_bench.report.columns import (
    PAPER_COLUMNS,
    decimals,
    heading,
    legend,
    significance_mark,
    system_label,
    tests_legend,
)
from newscap_bench.report.lineup import Lineup, SystemScores, line_up, systems_in
from newscap_bench.report.spreadsheet import flat_marks
from newscap_bench.report.table import Cell, Table, Value
from newscap_bench.scoring.result import FORMAT_VERSION, Result
from newscap_bench.scoring.significance import CONFIDENCE


def paper_table(
    lineups: Sequence[Lineup],
    columns: Sequence[str],
    *,
    intervals: bool = False,
    title: str | None = None,
    label: str = "",
) -> Table:
    systems = [system for lineup in lineups for system in lineup.systems]
    self_reported = {column for system in systems for column in system.self_reported}
    quoted = [row for lineup in lineups for row in lineup.quoted]
    quoted_names = published.name_cells(quoted)
    # An upper bound is no competitor, so it comes last.
    labels = dict.fromkeys(_label(s) for s in sorted(systems, key=lambda s: s.upper_bound))
    rows: list[list[Cell]] = [[cell] for cell in (*quoted_names.values(), *map(Cell, labels))]
    bounds = [[Cell("")] for _ in rows]

    for lineup in lineups:
        by_source = {(row.system, row.source): row for row in lineup.quoted}
        by_label = {_label(system): system for system in lineup.systems}
        entries = [*map(by_source.get, quoted_names), *map(by_label.get, labels)]
        for column in columns:
            p_values = lineup.adjusted_p_values(column)
            places = decimals(column, self_reported, (s.scores.get(column) for s in systems))
            cells = [_score_cell(entry, column, p_values, places) for entry in entries]
            # Nothing says which way a self-reported score points.
            if higher_is_better(column) and column not in self_reported:
                cells = _ranked(cells, entries, second_too=bool(quoted))
            for row, below, entry, cell in zip(rows, bounds, entries, cells, strict=True):
                row.append(cell)
                below.append(_interval_cell(entry, column, places))

    body = []
    for row, below in zip(rows, bounds, strict=True):
        body.append(
            [
                replace(c, below=[b.text] if intervals and b.text else ())
                for c, b in zip(row, below, strict=True)
            ]
        )
    headings = [heading(column, self_reported) for column in columns]
    footnotes = [
        *legend(columns),
        *_emphasis_legend(body),
        *_marks_legend(lineups),
        *published.quotation_legend(quoted),
        *filter(None, (lineup.size_note for lineup in lineups)),
    ]
    signatures = [
        f"Signature{f' of {lineup.title}' if lineups[1:] else ''}: {lineup.signature}"
        for lineup in lineups
    ]
    groups = ["", *(lineup.heading for lineup in lineups for _ in columns)]
    return Table(
        _title(lineups, title),
        ["System", *headings * len(lineups)],
        body,
        footnotes,
        signatures,
        groups=groups if lineups[1:] else (),
        sections={len(quoted_names): ""} if quoted else {},
        label=label,
    )


def beside_published(results: Sequence[Result], quoting: published.Quoting) -> tuple[Lineup, Table]:
    """What `eval` and `compare` show when they are asked to quote."""
    systems = systems_in([result.to_dict() | {"name": result.name} for result in results], "")
    (lineup,) = line_up(systems, quoting)
    columns = [column for column in PAPER_COLUMNS if column in systems[0].scores]
    return lineup, paper_table([lineup], columns or PAPER_COLUMNS)


def paper_document(
    lineups: Sequence[Lineup], columns: Sequence[str], intervals: bool
) -> dict[str, Any]:
    """`table --format json`."""
    datasets = [
        {
            "name": lineup.title,
            "signature": lineup.signature,
            "n": lineup.systems[0].n,
            "synthetic": lineup.synthetic,
            "baseline": lineup.baseline and lineup.baseline.name,
            "systems": list(_system_documents(lineup, columns, intervals)),
            "published": published.documents(lineup.quoted),
        }
        for lineup in lineups
    ]
    return {"format_version": FORMAT_VERSION, "columns": list(columns), "datasets": datasets}


def paper_rows(
    lineups: Sequence[Lineup], columns: Sequence[str], intervals: bool
) -> Iterator[dict[str, Value]]:
    """`table --format csv`: one for each dataset and system."""
    for lineup in lineups:
        for system in _system_documents(lineup, columns, intervals):
            row = {"dataset": lineup.title, "system": system["name"], "n": lineup.systems[0].n}
            row |= system["scores"] | {"signature": lineup.signature}
            for column, ends in system.get("intervals", {}).items():
                row[f"{column}_low"], row[f"{column}_high"] = ends or (None, None)
            row |= {f"{c}_adjusted_p": p for c, p in system.get("adjusted_p_values", {}).items()}
            yield row | flat_marks(lineup.synthetic, system["upper_bound"], system["self_reported"])
        for quotation in lineup.quoted:
            scores = {column: quotation.scores.get(column) for column in columns}
            names = {"dataset": lineup.title, "system": quotation.system}
            yield {**names, **scores, **published.provenance(quotation)}


def _system_documents(
    lineup: Lineup, columns: Sequence[str], intervals: bool
) -> Iterator[dict[str, Any]]:
    p_values = {column: lineup.adjusted_p_values(column) for column in columns}
    for system in lineup.systems:
        document: dict[str, Any] = {
            "name": system.name,
            "upper_bound": system.upper_bound,
            "self_reported": [column for column in columns if column in system.self_reported],
            "scores": {column: system.scores.get(column) for column in columns},
        }
        if intervals:
            document["intervals"] = {column: system.intervals.get(column) for column in columns}
        if system in lineup.tested:
            document["adjusted_p_values"] = {c: p_values[c][system.name] for c in columns}
        yield document


def _label(system: SystemScores) -> str:
    return system_label(system.name, system.upper_bound)


def _score_cell(
    entry: SystemScores | PublishedRow | None,
    column: str,
    p_values: dict[str, float | None],
    places: int,
) -> Cell:
    value = entry.scores.get(column) if entry else None
    p_value = p_values.get(entry.name) if isinstance(entry, SystemScores) else None
    return Cell(
        None if value is None else float(value), mark=significance_mark(p_value), decimals=places
    )


def _interval_cell(entry: SystemScores | PublishedRow | None, column: str, places: int) -> Cell:
    ends = entry.intervals.get(column) if isinstance(entry, SystemScores) else None
    return Cell(f"[{ends[0]:.{places}f}, {ends[1]:.{places}f}]" if ends else "")


def _ranked(
    cells: Sequence[Cell], entries: Sequence[SystemScores | PublishedRow | None], second_too: bool
) -> list[Cell]:
    """Ranked as printed, so that two figures that look equal get the same emphasis."""
    shown = [
        None if cell.value is None or getattr(entry, "upper_bound", False) else float(cell.text)
        for cell, entry in zip(cells, entries, strict=True)
    ]
    rivals = [value for value in shown if value is not None]
    order = sorted(set(rivals), reverse=True) if len(rivals) > 1 else []
    return [
        replace(cell, bold=value in order[:1], underline=second_too and value in order[1:2])
        for cell, value in zip(cells, shown, strict=True)
    ]


def _title(lineups: Sequence[Lineup], given: str | None) -> str:
    first = lineups[0]
    if given:  # Side by side, the datasets' own headings say what is synthetic.
        return f"{given} (synthetic data)" if first.synthetic and not lineups[1:] else given
    if lineups[1:]:
        return "Results on " + " and ".join(lineup.heading for lineup in lineups)
    size = counted(first.systems[0].n, "caption")
    about = f"{first.title}, {size}" if first.title else size
    return f"Results on {about}{' (synthetic data)' * first.synthetic}"


def _emphasis_legend(body: Sequence[Sequence[Cell]]) -> list[str]:
    cells = [cell for row in body for cell in row]
    meanings = {
        "Bold: best.": any(cell.bold for cell in cells),
        "Underlined: second best.": any(cell.underline for cell in cells),
        f"Brackets: {CONFIDENCE:.0%} bootstrap intervals.": any(cell.below for cell in cells),
    }
    used = [meaning for meaning, is_used in meanings.items() if is_used]
    return [" ".join(used)] if used else []


def _marks_legend(lineups: Sequence[Lineup]) -> list[str]:
    baselines = {lineup.title: _label(lineup.baseline) for lineup in lineups if lineup.baseline}
    if not baselines:
        return []
    if len(set(baselines.values())) == 1:
        against = next(iter(baselines.values()))
    else:
        against = " and ".join(f"{name} on {title}" for title, name in baselines.items())
    # Without this, the lack of a mark would read as "no significant difference".
    untested = [
        _label(system) + (f" on {lineup.title}" if lineups[1:] else "")
        for lineup in lineups
        for system in lineup.untested
        if _label(system) not in baselines.values() or lineup.baseline
    ]
    return [tests_legend(against), *([f"Not tested: {', '.join(untested)}."] if untested else [])]
