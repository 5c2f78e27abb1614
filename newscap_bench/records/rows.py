"""Telling a file's format from its content, and streaming what it holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.records.delimited import find_header, read_delimited
from newscap_bench.records.files import PathLike, display_name, read_lines, suffix_of
from newscap_bench.records.json_values import read_json_values

_LINES_SEARCHED = 20
# Stricter than a bracket, with which a caption may start: "[UNK] at the summit".
_OPENS_JSON = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*([\[{"\]]|$))""")
_TABLE_SUFFIXES = (".csv", ".tsv")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Contents:
    format: Literal["json", "table", "lines"]
    values: Iterator[tuple[str, Any]]
    """With their places: top-level JSON values, rows as dictionaries, or lines."""
    notes: tuple[str, ...] = ()


def read_contents(path: PathLike, needs: str = "caption") -> Contents:
    """`needs` is the column by which a table's header is known."""
    name, suffix = display_name(path), suffix_of(path)
    rest = read_lines(path)
    head: list[str] = []
    filled: list[str] = []
    for line in rest:
        head.append(line)
        filled += [line] if line.strip() else []
        if len(filled) == _LINES_SEARCHED:
            break
    if not filled:
        raise InputError(f"{name}: the file is empty.")

    header = None if _OPENS_JSON.match(filled[0]) else find_header(head, needs)
    if header and (suffix in _TABLE_SUFFIXES or header.known_names > 1):
        titles = sum(bool(line.strip()) for line in head[: header.line_index])
        skipped = f"{name}: skipped {counted(titles, 'line')} above the header."
        rows = read_delimited(chain(head[header.line_index + 1 :], rest), header, name)
        return Contents("table", rows, (skipped,) if titles else ())
    if (
        suffix in _JSON_SUFFIXES
        or _OPENS_JSON.match(filled[0])
        or any(line.lstrip().startswith('{"') for line in filled)
    ):
        return Contents("json", read_json_values(chain(head, rest), name))
    if header and head[header.line_index] is filled[0]:
        raise InputError(
            f"{name}: {quoted(filled[0].strip())} could be a header or a value. Name the file "
            "*.csv if it is a table, or remove that line."
        )
    if suffix in _TABLE_SUFFIXES or (len(filled) > 1 and all("\t" in line for line in filled)):
        raise InputError(
            f"{name}: this table has no header that names its {needs} column; it starts with "
            f"{quoted(filled[0].strip())}. Add one such as 'id,caption,reference'."
        )
    return Contents("lines", _plain_lines(chain(head, rest), name))


def read_rows(path: PathLike) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of JSON lines or of a JSON list, or a table's rows, each with its place."""
    for place, value in read_contents(path).values:
        for item_place, row in (
            items_of(value, place) if isinstance(value, list) else [(place, value)]
        ):
            if not isinstance(row, dict):
                raise InputError(f"{item_place}: expected a JSON object, found {quoted(row)}.")
            yield item_place, row


def items_of(values: list[Any], place: str) -> Iterator[tuple[str, Any]]:
    return ((f"{place}, item {number}", value) for number, value in enumerate(values, 1))


def _plain_lines(lines: Iterator[str], name: str) -> Iterator[tuple[str, str]]:
    """A lone CR ends a line only in a file without LF; elsewhere it is part of a caption."""
    number = 0
    parts: list[str] = []
    for line in lines:
        parts.append(line)
        if line.endswith("\n"):
            number += 1
            yield f"{name}, line {number}", "".join(parts).rstrip("\r\n")
            parts = []
    last_lines = ["".join(parts)] if number and parts else parts
    for offset, line in enumerate(last_lines, 1):
        yield f"{name}, line {number + offset}", line.rstrip("\r")
