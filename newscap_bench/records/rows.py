"""Finding the rows of a file or a Python object, whatever its format and shape."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.records import tables
from newscap_bench.records.fields import TEXT_ROLES, plain_name, role_of
from newscap_bench.records.files import (
    BOM,
    BinaryTableError,
    PathLike,
    display_name,
    read_json_values,
    read_lines,
)
from newscap_bench.records.toolchains import find_toolchain
from newscap_bench.records.values import parse_id

Placed = Iterator[tuple[str, Any]]

# Stricter than a bracket, with which a caption may start: "[UNK] at the summit".
_OPENS_JSON = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*([\[{"\]]|$))""")
# "101.jpg,A cat" or "a17_0|A cat", but neither "1990, a cat" nor "1,000 cats".
_OPENS_WITH_ID = re.compile(r"[^\t]*\t|\S+\.(jpe?g|png)(#\d+)?\s*[,;|]|[\w-]*\d[,;|][^\s\d]", re.I)
_TABLE_SUFFIXES = (".csv", ".tsv")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Contents:
    values: Placed
    """With their places: JSON values, rows of named fields, or bare captions."""
    format: Literal["json", "table", "lines"] = "json"
    notes: list[str] = field(default_factory=list)
    """Complete only when all the values have been read."""


def read_contents(
    path: PathLike,
    needs: str | None = "caption",
    columns: Collection[str] = (),
    encoding: str | None = None,
    is_used: Callable[[str], bool] | None = None,
) -> Contents:
    """A table's header is known by a field that has the role `needs`, or by any of `columns`.

    With `is_used`, the other columns of a Parquet file are read only if they are small.
    """
    name, suffix = display_name(path), Path(os.fspath(path).lower().removesuffix(".gz")).suffix
    weigh = partial(_known_names, needs, {plain_name(column) for column in columns})
    rest = read_lines(path, encoding)
    notes: list[str] = []
    head: list[str] = []
    filled: list[str] = []
    try:
        for line in rest:
            head.append(line)
            filled += [line] if line.strip() else []
            if len(filled) == tables.LINES_SEARCHED:
                break
    except BinaryTableError as table:
        if table.is_parquet:
            return Contents(tables.read_parquet(table.content, name, is_used), "table")
        return Contents(tables.read_workbook(table.content, name, weigh, notes), "table", notes)
    if not filled:
        raise InputError(f"{name}: the file is empty.")

    header = None if _OPENS_JSON.match(filled[0]) else tables.find_header(head, weigh)
    if header and (suffix in _TABLE_SUFFIXES or _is_surely_header(header, head, filled[0])):
        if titles := sum(bool(line.strip()) for line in head[: header.line_index]):
            notes.append(f"{name}: skipped {counted(titles, 'line')} above the header.")
        below = chain(head[header.line_index + 1 :], rest)
        return Contents(tables.read_delimited(below, header, name), "table", notes)
    if (
        suffix in _JSON_SUFFIXES
        or _OPENS_JSON.match(filled[0])
        or any(line.lstrip().startswith('{"') for line in filled)
    ):
        return Contents(read_json_values(chain(head, rest), name))
    if header and header.known_names and head[header.line_index] is filled[0]:
        raise InputError(
            f"{name}: {quoted(filled[0].strip())} could be a header or a value. Name the file "
            "*.csv if it is a table, or remove that line."
        )
    if suffix in _TABLE_SUFFIXES or (len(filled) > 1 and all(map(_OPENS_WITH_ID.match, filled))):
        raise InputError(
            f"{name}: this table has no header that names its columns; it starts with "
            f"{quoted(filled[0].strip())}. Add a first line such as "
            f"{','.join(columns if needs is None else ('id', 'caption'))!r}, with the table's own "
            "separator, and put any cell that holds that separator in double quotes."
        )
    return Contents(_plain_lines(chain(head, rest), name), "lines")


def _known_names(needs: str | None, columns: set[str], names: Sequence[str]) -> int:
    named = {name for name in names if plain_name(name) in columns}
    if needs is None:
        return len(named)
    if find_toolchain(names):
        return len(names)
    roles = {name: role for name in names if (role := role_of(name))}
    needed = named or needs in roles.values() or TEXT_ROLES.intersection(roles.values())
    return len(named | roles.keys()) if needed else 0


def _is_surely_header(header: tables.Header, head: list[str], first: str) -> bool:
    """Without an extension to go by: two names that we know, or a first line of bare names."""
    bare = head[header.line_index] is first and first.isascii() and " " not in first.strip()
    return header.known_names > 1 or (bare and len(header.names) > 1 and "{" not in first)


def read_rows(
    path: PathLike, columns: Collection[str] = (), encoding: str | None = None
) -> tables.Rows:
    """The objects of JSON lines or of a JSON list, or a table's rows, each with its place.

    `columns` are the fields of a table that holds no captions. They come back spelt as given.
    """
    spelling = {plain_name(column): column for column in columns}
    needs = None if columns else "caption"
    for place, row in _items(read_contents(path, needs, columns, encoding)):
        if not isinstance(row, dict):
            raise InputError(f"{place}: expected named fields, found {quoted(row)}.")
        respelt = (
            {spelling.get(plain_name(k), str(k)): v for k, v in row.items()} if columns else row
        )
        if len(respelt) < len(row):
            raise InputError(f"{place}: two fields differ only in case or spacing.")
        yield place, respelt


def read_ids(path: PathLike, encoding: str | None = None) -> Iterator[str]:
    """One id per line, a JSON list of ids, or rows that have an id, such as predictions."""
    for place, item in _items(read_contents(path, "id", encoding=encoding)):
        fields = item if isinstance(item, dict) else {"id": item}
        names = [name for name in fields if role_of(name) == "id"]
        ids = {parse_id(fields[name], place, name) for name in names}
        if len(ids) != 1:
            found = f"{first_few(names)} differ" if names else "there is no 'id' field"
            raise InputError(f"{place}: {found}. List one id per line.")
        yield from filter(None, ids)


def _items(contents: Contents) -> Placed:
    for place, value in contents.values:
        yield from items_of(value, place) if isinstance(value, list) else [(place, value)]


def items_of(values: Iterable[Any], place: str) -> Placed:
    return ((f"{place}, item {number}", value) for number, value in enumerate(values, 1))


def _plain_lines(lines: Iterator[str], name: str) -> Iterator[tuple[str, str]]:
    """A lone CR ends a line only in a file without LF; elsewhere it is part of a caption."""
    number = 0
    parts: list[str] = []
    for line in lines:
        parts.append(line.removeprefix(BOM))
        if line.endswith("\n"):
            number += 1
            yield f"{name}, line {number}", "".join(parts).rstrip("\r\n")
            parts = []
    last_lines = ["".join(parts)] if number and parts else parts
    for offset, line in enumerate(last_lines, 1):
        yield f"{name}, line {number + offset}", line.rstrip("\r")
