"""Ratings that were collected elsewhere: a table typed by hand, or another tool's export."""

import json
import math
import re
import shlex
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.metrics import Column
from newscap_bench.metrics.metric import Array
from newscap_bench.records.rows import read_rows
from newscap_bench.records.values import parse_id
from newscap_bench.study import LABELS, PREFERRED
from newscap_bench.study.criteria import (
    DEFAULT_CRITERIA,
    RESERVED_NAMES,
    Criteria,
    Criterion,
    criterion_called,
)
from newscap_bench.study.ratings import AutomaticScore, Ratings
from newscap_bench.text.tidy import tidy

MAX_SYSTEMS, MAX_CELLS = 20, 5_000_000

_USUAL_GRADES = range(11)
"""A column that holds only these is a criterion without being named as one."""
_UNANSWERED = ("", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "[]")
_YES_OR_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER = re.compile(
    r"""(
        [+-]? (?: 0,\d+ | \d+,(?!\d{3}\b)\d+   # a decimal comma, but not "1,000"
                | \d*\.?\d+ (?:e[+-]?\d+)? )
    ) (?: [\s:=.()–—-] \D* )?                  # a label, as in "2 - Poor", but not "2 or 3"
    """,
    re.VERBOSE,
)


class _Row(NamedTuple):
    place: str
    cells: dict[str, Any]


def read_tables(
    paths: Sequence[Path],
    *,
    fields: Mapping[str, str],
    criteria: Criteria | None,
    own_scores: Mapping[str, Column],
    encoding: str | None,
) -> Ratings:
    """`fields` gives the table's own column for any of our names."""
    files = ", ".join(map(str, paths))
    named = [name for name in fields if name not in (*LABELS, PREFERRED, *own_scores)]
    known = (DEFAULT_CRITERIA if criteria is None else criteria) | {
        name: criterion_called(name) for name in named if name not in (criteria or ())
    }
    wanted = (*LABELS, *known, PREFERRED, *own_scores)
    rows = [row for path in paths for row in _rows(path, wanted, fields, encoding)]
    if not rows:
        raise InputError(f"{files}: there are no ratings below the header.")
    columns = dict.fromkeys(column for row in rows for column in row.cells if column)
    for name in (*(criteria or ()), *own_scores):
        if name not in columns:
            raise _no_column(files, name, rows[0].cells)

    others = [column for column in columns if column not in wanted]
    if criteria is None:
        known |= {name: criterion_called(name) for name in others if _holds_grades(name, rows)}
    if not columns.keys() & {*known, PREFERRED}:
        raise InputError(
            f"{files}: no column holds ratings from 0 to 10. Name those that hold ratings with "
            f"--criteria A,B. {_columns_of(rows[0].cells)}"
        )
    others = [column for column in others if column not in known]
    notes = []
    numeric = [column for column in others if _is_mostly_numbers(column, rows)]
    if numeric:
        notes.append(
            f"Ignored the numbers in {first_few(numeric)}. --criteria A,B names the columns that "
            "hold ratings, and --own-scores those to correlate them with."
        )

    if "id" not in fields:
        _check_ids_pair(rows, others, files)
    ratings = _arranged(rows, known, own_scores, notes, files)
    _check_preferences(ratings, files)
    _check_every_system_is_rated(ratings, rows)
    return ratings


# Rows and columns


def _rows(
    path: Path, wanted: Sequence[str], fields: Mapping[str, str], encoding: str | None
) -> list[_Row]:
    """With the columns that `fields` names under our names."""
    needs_key = InputError(
        f"{path}: the pages' ratings need the study's key. Name its folder first: "
        "study report STUDY ratings/*.json"
    )
    if path.is_dir():
        raise needs_key
    rows: list[_Row] = []
    for place, cells in read_rows(path, (*wanted, *fields.values()), encoding):
        if cells.keys() >= {"study", "answers"}:
            raise needs_key
        if len(rows) < 2 and _ends_qualtrics_header(cells):
            rows.clear()
            continue
        for name in (*LABELS, *fields):
            if fields.get(name, name) not in cells:
                raise _no_column(place, name, cells, fields.get(name))
        kept = {column: cell for column, cell in cells.items() if column not in fields.values()}
        rows.append(_Row(place, kept | {name: cells[column] for name, column in fields.items()}))
    return rows


def _ends_qualtrics_header(cells: Mapping[str, Any]) -> bool:
    """Below the columns' names, Qualtrics writes a row of questions and then one of its own ids."""
    return any(str(cell).startswith('{"ImportId"') for cell in cells.values())


def _no_column(
    place: str, name: str, cells: Mapping[str, Any], column: str | None = None
) -> InputError:
    return InputError(
        f"{place}: there is no column {quoted(column or name)}. Each row is one rater's view of "
        "one caption, with the columns rater, id (of the photo) and system. Name yours with "
        f"--field {name}=COLUMN. {_columns_of(cells)}"
    )


def _columns_of(cells: Mapping[str, Any]) -> str:
    lines = [f"\n  {column}: {quoted(cell)}" for column, cell in cells.items()]
    return "The columns, with a value of each:" + "".join(lines[:60])


def _numbers_in(column: str, rows: Iterable[_Row]) -> list[float | None]:
    """Of its filled cells, with None for each that is no number."""
    numbers = (_number(_answer(row.cells.get(column))) for row in rows)
    return [number for number in numbers if number is None or not math.isnan(number)]


def _is_mostly_numbers(column: str, rows: Sequence[_Row]) -> bool:
    numbers = _numbers_in(column, rows)
    return numbers.count(None) < len(numbers) / 2


def _holds_grades(column: str, rows: Sequence[_Row]) -> bool:
    """Exports have constant columns of their own, such as Finished. Ratings vary."""
    numbers = set(_numbers_in(column, rows))
    return column not in RESERVED_NAMES and len(numbers) > 1 and numbers.issubset(_USUAL_GRADES)


def _check_ids_pair(rows: Sequence[_Row], others: Sequence[str], files: str) -> None:
    """Label Studio's `id` numbers the captions, where ours names the photo that they share."""

    def distinct(*columns: str) -> int:
        return len({tuple(str(row.cells.get(column)) for column in columns) for row in rows})

    def pairs_captions(column: str) -> bool:
        return distinct(column) < distinct(column, "system")

    if pairs_captions("id"):
        return
    candidates = [
        column
        for column in others
        if pairs_captions(column) and distinct(column, "system") == distinct("id", "system")
    ]
    if candidates:
        column = min(candidates, key=distinct)
        raise InputError(
            f"{files}: no two systems share an 'id', though they do share values of "
            f"{quoted(column)}. If that names the photo, pass --field id={shlex.quote(column)}. "
            "If not, pass --field id=id, and there will be no paired tests."
        )


# Cells


def _answer(cell: Any) -> str:
    """A cell's text in lower case, without what Label Studio wraps it in: [{"rating": 2}]."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    while isinstance(cell, list | dict) and len(cell) == 1:
        (cell,) = cell.values() if isinstance(cell, dict) else cell
    return str(cell).strip().lower().replace("\N{MINUS SIGN}", "-")


def _number(answer: str) -> float | None:
    """NaN for no answer, and None for one that is no number."""
    if answer in _UNANSWERED:
        return math.nan
    found = _NUMBER.fullmatch(answer)
    number = float(found[1].replace(",", ".")) if found else math.inf
    return number if math.isfinite(number) else None


def _grade(row: _Row, name: str, criterion: Criterion) -> float:
    answer = _answer(row.cells.get(name))
    # Survey tools may save the words of a choice in place of its number.
    by_anchor = [grade for grade, anchor in criterion.anchors.items() if anchor.lower() == answer]
    grade = float(by_anchor[0]) if answer and len(by_anchor) == 1 else _number(answer)
    if grade is None:
        raise _bad_cell(row, name, "a number")
    low, high = criterion.scale or (-math.inf, math.inf)
    if grade < low or grade > high:
        raise InputError(
            f"{row.place}: {name!r} must be from {low} to {high}, not {quoted(row.cells[name])}. "
            "Correct the cell, or give the scale that you used in --criteria FILE.toml."
        )
    return grade


def _preference(row: _Row) -> float:
    answer = _answer(row.cells.get(PREFERRED))
    mark = _YES_OR_NO.get(answer, _number(answer))
    if mark is None or not (math.isnan(mark) or mark in (0, 1)):
        raise _bad_cell(row, PREFERRED, "1 or 0")
    return mark


def _bad_cell(row: _Row, name: str, wanted: str) -> InputError:
    return InputError(
        f"{row.place}: {name!r} must be {wanted}, not {quoted(row.cells[name])}. If this row is a "
        "second header or a total, delete the row. If not, correct the cell or empty it."
    )


def _label(row: _Row, label: str) -> str:
    if text := tidy(parse_id(row.cells[label], row.place, label) or ""):
        return text
    raise InputError(
        f"{row.place}: {label!r} is empty. Fill it in, or delete the row if it holds no rating."
    )


# The whole table


def _arranged(
    rows: Sequence[_Row],
    criteria: Criteria,
    own_scores: Mapping[str, Column],
    notes: list[str],
    files: str,
) -> Ratings:
    positions: dict[str, dict[str, int]] = {label: {} for label in LABELS}
    by_cell: dict[tuple[int, ...], _Row] = {}
    for row in rows:
        rater, key, system = labels = [_label(row, label) for label in LABELS]
        cell = tuple(
            known.setdefault(text, len(known))
            for known, text in zip(positions.values(), labels, strict=True)
        )
        if cell in by_cell:
            raise InputError(
                f"{by_cell[cell].place} and {row.place} both hold the ratings by {quoted(rater)} "
                f"of {quoted(system)} on the id {quoted(key)}. Keep one."
            )
        by_cell[cell] = row

    raters, ids, systems = (list(known) for known in positions.values())
    _check_labels(raters, ids, systems, files)
    shape = len(raters), len(ids), len(systems)
    values = {measure: np.full(shape, np.nan) for measure in (*criteria, PREFERRED)}
    blank = np.zeros(shape, dtype=bool)
    for cell, row in by_cell.items():
        for name, criterion in criteria.items():
            values[name][cell] = _grade(row, name, criterion)
        values[PREFERRED][cell] = mark = _preference(row)
        blank[cell] = PREFERRED in row.cells and math.isnan(mark)

    # People often mark only the caption that they prefer.
    passed_over = blank & (values[PREFERRED] == 1).any(axis=2, keepdims=True)
    if count := int(passed_over.sum()):
        values[PREFERRED][passed_over] = 0
        notes.append(
            f"Read {counted(count, 'empty cell')} of {PREFERRED!r} as 0, since the rater preferred "
            "another system there. Where all are empty, the sample is unanswered."
        )
    automatic = {
        name: AutomaticScore(column.heading, _own_score(name, by_cell, shape[1:]), None)
        for name, column in own_scores.items()
    }
    return Ratings(raters, ids, systems, criteria, values, automatic, notes)


def _own_score(name: str, by_cell: Mapping[tuple[int, ...], _Row], shape: tuple[int, int]) -> Array:
    scores = np.full(shape, np.nan)
    for (_, sample, system), row in by_cell.items():
        score = _number(_answer(row.cells.get(name)))
        if score is None:
            raise _bad_cell(row, name, "a number")
        if math.isnan(scores[sample, system]):
            scores[sample, system] = score
        elif not math.isnan(score) and score != scores[sample, system]:
            raise InputError(
                f"{row.place}: {name!r} is {score:g} here, and {scores[sample, system]:g} in "
                "another rater's row. A caption has one score. If these are ratings, name them in "
                "--criteria."
            )
    return scores


def _check_preferences(ratings: Ratings, files: str) -> None:
    marks = ratings.values[PREFERRED]
    chosen, rejected = (marks == 1).any(axis=2), (marks == 0).any(axis=2)
    if len(ratings.systems) > 1 and chosen.any() and not (chosen & rejected).any():
        raise InputError(
            f"{files}: no rater has a 1 for one system and a 0 for another on the same id, so "
            f"{PREFERRED!r} compares nothing. Give each caption that a rater saw a row, preferred "
            "or not, and the captions of one photo the same id."
        )
    if ties := int((np.nansum(marks, axis=2) > 1).sum()):
        ratings.notes.append(
            f"In {counted(ties, 'case')} a rater preferred several systems, so the shares can add "
            "up to more than 100%."
        )


def _check_every_system_is_rated(ratings: Ratings, rows: Sequence[_Row]) -> None:
    """What is left of a second header, once its cells are emptied, must not pass for a system."""
    is_rated = np.any([~np.isnan(given).all(axis=(0, 1)) for given in ratings.values.values()], 0)
    if is_rated.any() and not is_rated.all():
        system = ratings.systems[int(is_rated.argmin())]
        place = next(row.place for row in rows if _label(row, "system") == system)
        raise InputError(f"{place}: the system {quoted(system)} has no rating. Delete its rows.")


def _skeleton(name: str) -> str:
    """What is left of a name without the slips of typing: case, spaces, a stray full stop."""
    letters = unicodedata.normalize("NFKC", name).casefold().replace(" ", "")
    return "".join(filter(str.isprintable, letters)).rstrip(".,;")


def _check_labels(raters: list[str], ids: list[str], systems: list[str], place: str) -> None:
    for kind, names in (("rater", raters), ("system", systems)):
        spellings: dict[str, str] = {}
        for name in names:
            if (other := spellings.setdefault(_skeleton(name), name)) != name:
                raise InputError(
                    f"{place}: {quoted(other)} and {quoted(name)} may be one {kind} or two. Spell "
                    "them alike, or further apart."
                )
    if len(systems) > MAX_SYSTEMS or len(raters) * len(ids) * len(systems) > MAX_CELLS:
        raise InputError(
            f"{place}: {len(raters):,} raters, {len(ids):,} ids and {len(systems):,} systems. The "
            f"limits are {MAX_SYSTEMS} systems, and {MAX_CELLS:,} for the product of "
            "the three. Are the columns headed rightly?"
        )
