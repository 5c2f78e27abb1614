"""Reading text and JSON however it was saved: gzipped, with a BOM, in UTF-16, or on stdin."""

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import IO, Any, TextIO

from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.records.record import (
    MAX_BYTES_AT_ONCE,
    MAX_LINE_CHARACTERS,
    MAX_NESTING,
    MAX_RECORDS,
)
from newscap_bench.records.values import is_valid_unicode

PathLike = str | os.PathLike[str]
STANDARD_INPUT = "-"
WINDOWS_ENCODING = "cp1252"
BOM = "\ufeff"
"""Files joined with `cat` keep the byte order mark of each part, at the start of a row."""

_BINARY_TABLES = {b"PK\x03\x04": "an Excel workbook or a zip archive", b"PAR1": "a Parquet file"}
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a pickle"),
    **dict.fromkeys((b"\xff\xd8\xff", b"\x89PNG"), "an image"),
}
_NOT_SPACE = re.compile(r"\S")
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"


class BinaryTableError(InputError):
    """Not text, but it may be read as a table. A pipe can be read only once, so this holds it."""

    content: Path | bytes
    is_parquet: bool


def display_name(path: PathLike) -> str:
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown encoding {quoted(encoding)}. Give one of Python's names, such as "
            f"{WINDOWS_ENCODING} for Excel's CSV in western Europe and America."
        ) from None


@contextmanager
def open_text(
    path: PathLike, errors: str = "strict", encoding: str | None = None
) -> Iterator[TextIO]:
    """Line ends are left as they are. A failure to open, unpack or decode is an InputError.

    `encoding` is for a file that is not valid Unicode, so that it cannot garble one that is.
    """
    name = display_name(path)
    check_encoding(encoding)
    try:
        with ExitStack() as stack:
            source = (
                sys.stdin.buffer
                if path == STANDARD_INPUT
                else stack.enter_context(Path(path).open("rb"))
            )
            stream = _Peeked(source)
            if gzipped := stream.start.startswith(b"\x1f\x8b"):
                stream = _Peeked(stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
            for magic, kind in (_BINARY_TABLES | _NOT_TEXT).items():
                if stream.start.startswith(magic):
                    message = f"{name}: this is {kind}, not text. Save it as JSON lines or CSV."
                    if magic in _NOT_TEXT:
                        raise InputError(message)
                    table = BinaryTableError(message)
                    in_place = path != STANDARD_INPUT and not gzipped and Path(path).is_file()
                    table.content = Path(path) if in_place else _whole(stream, name)
                    table.is_parquet = magic == b"PAR1"
                    raise table
            unicode = json.detect_encoding(stream.start)
            if encoding is None:
                yield io.TextIOWrapper(io.BufferedReader(stream), unicode, errors, newline="")
            else:
                content = _whole(stream, name)
                is_unicode = unicode != "utf-8" or _decodes(content, unicode)
                chosen = unicode if is_unicode else encoding
                yield io.TextIOWrapper(io.BytesIO(content), chosen, errors, newline="")
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10]
        raise InputError(
            f"{name}: not valid {error.encoding.upper()} near {near!r}. Save the file as UTF-8."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: the gzip file is cut short or damaged ({error}).") from error
    except OSError as error:
        if error.filename is None or Path(error.filename) != Path(path):
            raise
        raise InputError(f"{name}: cannot be read: {error.strerror}.") from error


def read_lines(path: PathLike, encoding: str | None = None) -> Iterator[str]:
    """Lines with their ends, which only CR and LF make."""
    name = display_name(path)
    # Bad bytes are let through, and found below, so that the error can name their line.
    with open_text(path, "surrogateescape", encoding) as stream:
        seen_utf8, blank = False, 0
        lines = iter(partial(stream.readline, MAX_LINE_CHARACTERS + 1), "")
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{name}, line {number}: longer than the limit of "
                    f"{MAX_LINE_CHARACTERS:,} characters. Write one record per line."
                )
            blank += line.isspace()
            if blank > MAX_RECORDS:
                raise InputError(f"{name}: more than the limit of {MAX_RECORDS:,} blank lines.")
            if line.isascii():
                yield line
            elif is_valid_unicode(line):
                seen_utf8 = True
                yield line.removeprefix(BOM) if number == 1 else line
            else:
                raise _undecodable(line, f"{name}, line {number}", stream.encoding, seen_utf8)


def _undecodable(line: str, place: str, encoding: str, seen_utf8: bool) -> InputError:
    """Text that is UTF-8 in other places is damaged, and another encoding would garble it all."""
    content = line.encode("utf-8", "replace" if encoding != "utf-8" else "surrogateescape")
    seen_utf8 = seen_utf8 or not content.decode("utf-8", "ignore").isascii()
    if encoding != "utf-8" or seen_utf8 or not _decodes(content, WINDOWS_ENCODING):
        return InputError(
            f"{place}: not valid {encoding.removesuffix('-sig').upper()}. Repair that line, save "
            "the file as UTF-8, or name the encoding in which it was saved with --encoding."
        )
    start = next(index for index, byte in enumerate(content) if byte > 127)
    near = content[max(start - 20, 0) : start + 20].decode(WINDOWS_ENCODING).strip()
    return InputError(
        f"{place}: not valid UTF-8. In Windows-1252, which Excel writes, it reads {quoted(near)}. "
        f"Save the file as UTF-8 or, where the command takes it, pass --encoding {WINDOWS_ENCODING}"
    )


def _decodes(content: bytes, encoding: str) -> bool:
    try:
        content.decode(encoding)
    except UnicodeError:
        return False
    return True


def _whole(stream: io.RawIOBase, name: str) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(1 << 20):
        content.write(chunk)
        if content.tell() > MAX_BYTES_AT_ONCE:
            raise InputError(
                f"{name}: over the limit of {MAX_BYTES_AT_ONCE:,} bytes for a file that must be "
                "read at once. Save it as JSON lines in UTF-8."
            )
    return content.getvalue()


class _Peeked(io.RawIOBase):
    """A stream whose first bytes can be looked at. A pipe can neither seek nor promise a peek."""

    def __init__(self, source: IO[bytes] | gzip.GzipFile) -> None:
        self._source = source
        self.start = self._unread = source.read(64)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread[: len(buffer)] or self._source.read(len(buffer))
        self._unread = self._unread[len(data) :]
        buffer[: len(data)] = data
        return len(data)


def read_json_values(lines: Iterable[str], name: str) -> Iterator[tuple[str, Any]]:
    """Yield each top-level value with its place."""
    pending: list[str] = []
    size = retry_size = 0
    number = 1  # of the first pending line
    for line in chain(map(str.removeprefix, lines, repeat(BOM)), [None]):
        if line is not None:
            if not size and (row := _one_line_object(line)) is not None:
                yield f"{name}, line {number}", row
                number += 1
                continue
            pending.append(line.rstrip("\r\n") + "\n")
            size += len(line)
            if size < retry_size:
                continue
        text, position = "".join(pending), 0
        while True:
            start = found.start() if (found := _NOT_SPACE.search(text, position)) else len(text)
            number += text.count("\n", position, start)
            position = start
            if start == len(text):
                break
            place = f"{name}, line {number}"
            try:
                value, position = _decode(text, start, place)
            except json.JSONDecodeError as error:
                if line is not None and not _NOT_SPACE.search(text, error.pos):
                    break  # The value goes on in lines not yet read.
                raise _syntax_error(error, start, name, number) from error
            yield place, value
            number += text.count("\n", start, position)
        pending, size = [text[position:]], len(text) - position
        if size > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, line {number}: one JSON value is longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters. Write one record per line."
            )
        # Waiting until an unfinished value has doubled keeps the time linear.
        retry_size = min(2 * size, MAX_LINE_CHARACTERS + 1)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python's own reader keeps the last of two equal keys, which would drop a caption."""
    result = dict(pairs)
    if len(result) < len(pairs):
        repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
        raise ValueError(f"{len(repeated):,} repeated in one object's keys: {first_few(repeated)}")
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)
_QUICK_DECODER = json.JSONDecoder()


def _one_line_object(line: str) -> Any:
    """The quick way for JSON lines. Whatever is unusual or wrong gives None, and the long way."""
    if not line.startswith("{"):
        return None
    try:
        row, end = _QUICK_DECODER.raw_decode(line)
        # Only then can a key have been repeated, or anything be nested too deeply.
        if line.count(":") > len(row) or line.count("[") >= MAX_NESTING:
            row, end = _decode(line, 0, "")
    except (ValueError, RecursionError, InputError):
        return None
    return None if line[end:].strip() else row


def _decode(text: str, start: int, place: str) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError:
        raise
    except RecursionError:
        raise InputError(f"{place}: {_TOO_DEEP}.") from None
    except ValueError as error:
        raise InputError(f"{place}: {error}.") from error
    brackets = text.count("{", start, end) + text.count("[", start, end)
    if brackets > MAX_NESTING and _is_too_deep(value):
        raise InputError(f"{place}: {_TOO_DEEP}.")
    return value, end


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        children = chain.from_iterable(v.values() if isinstance(v, dict) else v for v in level)
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)


def _syntax_error(error: json.JSONDecodeError, start: int, name: str, first: int) -> InputError:
    text = error.doc
    if not text[error.pos :].strip():
        return InputError(
            f"{name}, line {first}: the file ends inside the JSON value that starts here. "
            "It may have been cut short."
        )
    line = first + text.count("\n", start, error.pos)
    near = text[max(error.pos - 20, start) : error.pos + 20].strip()
    origin = f" The value starts on line {first}." if line != first else ""
    return InputError(
        f"{name}, line {line}: not valid JSON near {quoted(near)}: "
        f"{error.msg.removesuffix(' at')}.{origin} JSON needs double quotes, and allows no "
        "comments, code fences or trailing commas."
    )
