"""Reading what a table is made from: saved results, and a user's own published rows."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from newscap_bench.errors import InputError, quoted
from newscap_bench.published import PublishedRow
from newscap_bench.records.files import STANDARD_INPUT, display_name, read_json_values, read_lines
from newscap_bench.records.rows import read_rows
from newscap_bench.report.columns import column_called, known_columns, plain
from newscap_bench.report.lineup import Entry, entries_of
from newscap_bench.report.rows import Row
from newscap_bench.report.table import LATEX_KEY
from newscap_bench.scoring.result import FORMAT_VERSION
from newscap_bench.scoring.samples import default_name
from newscap_bench.system.documents import validated, versioned_fields

_NO_FIGURE = {"", "-", "–", "—", "/", "n/a", "na", "nan", "null", "none"}
_NO = {"no", "n", "false", "0", "0.0", "×", "✗", "✘"}


def _signature(text: str) -> str:
    if not re.fullmatch(r"protocol:.*\|refs:\w+\|.*", text):
        raise ValueError("must be as eval printed it")
    return text


def latex_key(text: str) -> str:
    if not LATEX_KEY.fullmatch(text):
        raise ValueError("must be a key for LaTeX, made of letters, digits and : . + / _ -")
    return text


def _figure(value: object) -> object:
    """No score reaches a thousand with three decimals, so a comma is a decimal comma."""
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if not isinstance(value, str):
        return None if isinstance(value, float) and math.isnan(value) else value
    text = value.strip().lower()
    return None if text in _NO_FIGURE else re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", text)


def _extra(value: object) -> object:
    """Papers' tables say yes or no where we keep a description, and a no must give no mark."""
    text = str(value).strip().lower()
    if text in _NO_FIGURE or text in _NO:
        return None
    return "yes" if value is True else value


_Extra = Annotated[str | None, BeforeValidator(_extra)]
_Score = Annotated[float, Field(allow_inf_nan=False)] | None
_Text = Annotated[str, Field(min_length=1)]


class _Stored(BaseModel):
    model_config = ConfigDict(strict=True)


class _StoredEntities(_Stored):
    model_config = ConfigDict(strict=True, extra="allow")  # The counts.

    precision: _Score
    recall: _Score
    f1: _Score


class _StoredOrigin(_Stored):
    name: str
    split: str
    corpus: str | None


class _StoredColumn(_Stored):
    heading: str
    title: str
    better: Literal["higher", "lower"] | None


_P = Annotated[float, Field(ge=0, le=1)] | None
_Interval = Annotated[list[float], Field(min_length=2, max_length=2)] | None


class _StoredSummary(_Stored):
    n: Annotated[int, Field(ge=1)]
    scores: dict[str, _Score]
    entities: dict[str, _StoredEntities] = {}
    deviations: dict[str, _Score] = {}
    missing: dict[str, float] = {}
    intervals: dict[str, _Interval] = {}
    difference_intervals: dict[str, _Interval] = {}
    p_values: dict[str, _P] = {}
    adjusted_p_values: dict[str, _P] = {}


class _StoredRun(_StoredSummary):
    input: list[dict[str, Any]] | None = None
    cleaned: int | None = None


class _StoredScores(_StoredRun):
    """The keys of `eval --format json` that tables need. Earlier releases wrote only some."""

    name: str | None = None
    version: str | None = None
    signature: Annotated[str, AfterValidator(_signature)]
    columns: dict[str, _StoredColumn] = {}
    groups: dict[str, dict[str, _StoredSummary]] = {}
    runs: list[_StoredRun] = []
    baseline: str | None = None
    resamples: int | None = None
    seed: int | None = None
    dataset: _StoredOrigin | None = None
    synthetic: bool = False
    upper_bound: bool = False
    self_reported: list[str] = []
    notes: list[str] = []


class _StoredComparison(_Stored):
    systems: Annotated[list[_StoredScores], Field(min_length=1)]


class _StoredDataset(_Stored):
    name: str | None
    signature: str
    n: int
    synthetic: bool
    baseline: str | None
    systems: list[dict[str, Any]]
    published: list[dict[str, Any]]


class _StoredTable(_Stored):
    version: str | None = None
    datasets: Annotated[list[_StoredDataset], Field(min_length=1)]


class _UsersRow(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    system: _Text
    source: _Text
    dataset: str = ""
    cite: Annotated[str, AfterValidator(latex_key)] | None = None
    second_hand: bool = False
    printed_in: str | None = None
    extra_data: _Extra = None
    extra_models: _Extra = None
    note: str | None = None
    scores: dict[str, Annotated[_Score, BeforeValidator(_figure)]]


def entries_in(path: str) -> list[Entry]:
    """The systems in a file of `eval` or `compare --format json`, or one for any other file."""
    name = display_name(path)
    is_pipe = path == STANDARD_INPUT or Path(path).is_fifo()
    values = read_json_values(read_lines(path), name)
    try:
        first = next(values, (name, None))
    except InputError:
        first = name, None  # The reader of predictions knows more formats, and explains failures.
    if is_table(first[1]):
        raise InputError(
            f"{name} is a finished table. Give the predictions, or what eval or compare printed."
        )
    if not is_result(first[1]):
        if is_pipe:  # Looking has used it up.
            raise InputError(
                f"{name}: a pipe must hold a saved result. Give predictions as a file."
            )
        return [Entry(row=Row(name=default_name(path, path)), place=path, named_after_file=True)]
    return [e for _, document in chain([first], values) for e in saved_entries(document, path)]


def is_result(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "caption" not in value
        and ("signature" in value or {"scores", "entities", "n"} <= value.keys())
    )


def is_table(value: Any) -> bool:
    return isinstance(value, dict) and {"format_version", "datasets"} <= value.keys()


def saved_entries(document: object, path: str) -> list[Entry]:
    """The systems in the JSON of `eval` or `compare`, checked."""
    name = display_name(path)
    fields = versioned_fields(document, FORMAT_VERSION, name)
    if "systems" in fields:
        stored = validated(_StoredComparison, fields, name).systems
    else:
        stored = [validated(_StoredScores, fields, name)]
    fallback = default_name(path, "system")
    documents = [s.model_dump(exclude_unset=True) | {"name": s.name or fallback} for s in stored]
    entries = zip(entries_of(documents, name), stored, strict=True)
    return [replace(entry, named_after_file=not s.name) for entry, s in entries]


def table_parts(document: object, place: str) -> list[tuple[str | None, dict[str, Any]]]:
    """Each dataset in the JSON of `table`: its title, and its rows in the form of a comparison."""
    table = validated(_StoredTable, versioned_fields(document, FORMAT_VERSION, place), place)
    parts = []
    for dataset in table.datasets:
        shared = dataset.model_dump(include={"signature", "n", "synthetic", "baseline"})
        systems = [shared | {"version": table.version} | system for system in dataset.systems]
        comparison = {"format_version": FORMAT_VERSION, "systems": systems}
        parts.append((dataset.name, comparison | {"published": dataset.published}))
    return parts


def users_rows(path: str, encoding: str | None) -> list[PublishedRow]:
    rows: dict[tuple[str | None, str], PublishedRow] = {}
    for place, row in _users_rows(path, encoding):
        if rows.setdefault((row.system, row.dataset.casefold()), row) != row:
            raise InputError(f"{place}: a second row for {quoted(row.system)} on this dataset.")
    if not rows:
        raise InputError(f"{path}: has no rows. Each needs a 'system', a 'source' and a score.")
    return list(rows.values())


def _users_rows(path: str, encoding: str | None) -> Iterator[tuple[str, PublishedRow]]:
    spelling = {plain(name): name for name in _UsersRow.model_fields}
    columns = known_columns()
    for place, given in read_rows(path, columns=tuple(_UsersRow.model_fields), encoding=encoding):
        fields: dict[str, Any] = {}
        figures = given.pop("scores") if isinstance(given.get("scores"), dict) else {}
        for key, value in given.items():
            if plain(key) not in spelling:
                figures[key] = value
            elif value is not None and str(value).strip():
                fields[spelling[plain(key)]] = value
        scores: dict[str, Any] = {}
        for key, value in figures.items():
            if not (column := column_called(key, columns)) and _figure(value) is not None:
                raise InputError(
                    f"{place}: {quoted(key)} is neither a score, such as bleu4, cider or "
                    f"precision, nor one of {', '.join(list(spelling.values())[:-1])}."
                )
            if column in scores:
                raise InputError(f"{place}: {column} is given twice.")
            scores |= {column: value} if column else {}
        row = validated(_UsersRow, fields | {"scores": scores}, place)
        if all(score is None for score in row.scores.values()):
            raise InputError(f"{place}: {quoted(row.system)} has no score.")
        yield place, PublishedRow(**row.model_dump())
