"""Streaming the members of one JSON object or list that is too large to load."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import ijson

from newscap_bench.errors import InputError, quoted
from newscap_bench.progress import progress
from newscap_bench.records.files import open_text

_CHUNK_CHARACTERS = 65_536


def object_members(path: Path, expected: str) -> Iterator[tuple[str, Any]]:
    return _stream(path, "{", expected)


def list_items(path: Path, expected: str) -> Iterator[Any]:
    return _stream(path, "[", expected)


def _stream(path: Path, opening: str, expected: str) -> Iterator[Any]:
    size = None if path.suffix == ".gz" or not path.is_file() else path.stat().st_size
    with open_text(path) as text, progress(f"Reading {path.name}", size) as advance:
        start = text.read(_CHUNK_CHARACTERS).lstrip()
        if not start.startswith(opening):
            found = f"it starts with {quoted(start[:40])}" if start else "the file is empty"
            raise InputError(f"{path}: expected {expected}, but {found}.")
        source = _Utf8(start, text, advance)
        try:
            if opening == "{":
                yield from ijson.kvitems(source, "", use_float=True)
            else:
                yield from ijson.items(source, "item", use_float=True)
        except ijson.JSONError as error:
            # The parser goes on to draw an arrow under an excerpt.
            cause = " ".join(str(error).split("(right here)")[0].split())
            raise InputError(
                f"{path}: not valid JSON, or cut short: {cause[:200]}. Expected {expected}."
            ) from error


class _Utf8:
    """ijson reads UTF-8 bytes, whatever encoding the file was saved in."""

    def __init__(self, start: str, rest: TextIO, advance: Callable[[float], None]) -> None:
        self._start, self._rest, self._advance = start, rest, advance

    def read(self, size: int) -> bytes:
        if size == 0:
            return b""  # How ijson asks whether this gives bytes or text.
        data = (self._start or self._rest.read(_CHUNK_CHARACTERS)).encode()
        self._start = ""
        self._advance(len(data))
        return data
