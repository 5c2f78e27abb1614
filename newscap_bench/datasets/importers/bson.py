"""Decoding chosen fields of a BSON document (bsonspec.org).

pymongo's decoder is an optional extra here, and it decodes everything, whereas most of a dump's
bytes are annotations that can be stepped over unread.
"""

import struct
from functools import lru_cache
from typing import Any

_INT32 = struct.Struct("<i").unpack_from
_DOUBLE, _STRING, _DOCUMENT, _ARRAY, _BINARY, _OBJECT_ID = 1, 2, 3, 4, 5, 7
_NULL, _REGEX = 10, 11
_NUMBERS = {
    kind: struct.Struct(f"<{code}").unpack_from
    for kind, code in {_DOUBLE: "d", 8: "?", 16: "i", 18: "q"}.items()
}
_FIXED_SIZES = {1: 8, 6: 0, 7: 12, 8: 1, 9: 8, 10: 0, 16: 4, 17: 8, 18: 8, 19: 16, 127: 0, 255: 0}
# The other values start with a length, which leaves out this many of their bytes.
_UNCOUNTED = {_STRING: 4, _DOCUMENT: 0, _ARRAY: 0, _BINARY: 5, 12: 16, 13: 4, 14: 4, 15: 0}


class BsonError(ValueError):
    pass


def decode(data: bytes, wanted: frozenset[bytes]) -> dict[str, Any]:
    """Keep, at every depth, the fields named in `wanted` and those whose name is a number.

    An object id becomes its hexadecimal text, and a value of a rarer type its raw bytes.
    """
    try:
        return _document(data, 0, len(data), wanted)
    except (ValueError, IndexError, KeyError, struct.error, RecursionError) as error:
        raise BsonError("a document is not valid BSON") from error


def _document(data: bytes, start: int, end: int, wanted: frozenset[bytes]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    position = start + 4
    while kind := data[position]:
        start = data.index(0, position + 1) + 1
        name = data[position + 1 : start - 1]
        if kind in _FIXED_SIZES:
            position = start + _FIXED_SIZES[kind]
        elif kind == _REGEX:
            position = data.index(0, data.index(0, start) + 1) + 1
        else:
            position = start + _INT32(data, start)[0] + _UNCOUNTED[kind]
        if not start <= position < end:
            raise ValueError("a value runs past its document")
        if name in wanted or name.isdigit():
            result[name.decode()] = _value(data, kind, start, position, wanted)
    if position != end - 1:
        raise ValueError("a document ends early")
    return result


def _value(data: bytes, kind: int, start: int, end: int, wanted: frozenset[bytes]) -> Any:
    if kind == _STRING:
        return data[start + 4 : end - 1].decode()
    if kind == _DOCUMENT:
        return _document(data, start, end, wanted)
    if kind == _ARRAY:
        return _doubles(data, start, end) or list(_document(data, start, end, wanted).values())
    if kind in _NUMBERS:
        return _NUMBERS[kind](data, start)[0]
    if kind == _OBJECT_ID:
        return data[start:end].hex()
    return None if kind == _NULL else data[start:end]


def _doubles(data: bytes, start: int, end: int) -> list[float] | None:
    """A face vector in one step: an array of nothing but doubles has a layout fixed by its size."""
    if data[start + 4] != _DOUBLE or not (layout := _layout_of_doubles(end - start)):
        return None
    headers, expected, numbers = layout
    if headers.unpack_from(data, start) != expected:
        return None
    return list(numbers.unpack_from(data, start))


@lru_cache(maxsize=64)
def _layout_of_doubles(size: int) -> tuple[struct.Struct, tuple[bytes, ...], struct.Struct] | None:
    headers: list[bytes] = []
    left = size - 5
    while left > 0:
        headers.append(b"%c%d\0" % (_DOUBLE, len(headers)))
        left -= len(headers[-1]) + 8
    if left:
        return None
    return (
        struct.Struct("<4x" + "".join(f"{len(header)}s8x" for header in headers)),
        tuple(headers),
        struct.Struct("<4x" + "".join(f"{len(header)}xd" for header in headers)),
    )
