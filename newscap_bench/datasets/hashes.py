"""The hashes that identify a split's data. Stored runs are found by them, so none may change."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from newscap_bench.datasets.columns import Cell
from newscap_bench.system.storage import file_hash, write_text

_FORMAT_VERSION = 1


def hash_cells(cells: Iterable[Cell | str]) -> bytes:
    hasher = hashlib.sha256()
    for cell in cells:
        _feed(hasher, cell)
    return hasher.digest()


def _feed(hasher: "hashlib._Hash", cell: Cell | str) -> None:
    """Each cell goes in with its length, so that text cannot move between cells unnoticed."""
    if isinstance(cell, str):
        cell = cell.encode()
    if isinstance(cell, bytes):
        hasher.update(b"%d:" % len(cell))
        hasher.update(cell)
    else:
        hasher.update(b"-;" if cell is None else b"%d;" % cell)


def image_hash(path: str | Path) -> bytes | None:
    try:
        return file_hash(Path(path))
    except OSError:
        return None  # An image never decides which samples a split has. Training reports it.


def file_stamp(path: str | Path) -> int | None:
    """A number made of a file's size and times, which changes whenever its bytes may have."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path would double the time)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


class ColumnHashes:
    """The `hash_cells` of each column of a split, taken row by row as the split is written."""

    def __init__(self, names: Sequence[str]) -> None:
        self._hashers = {name: hashlib.sha256() for name in names}

    def add(self, row: Sequence[Cell | str]) -> None:
        for hasher, cell in zip(self._hashers.values(), row, strict=True):
            _feed(hasher, cell)

    def of(self, name: str) -> str:
        return self._hashers[name].hexdigest()

    def record(self, path: Path) -> None:
        hashes = {name: self.of(name) for name in self._hashers}
        write_text(path, json.dumps({"format_version": _FORMAT_VERSION, "columns": hashes}) + "\n")


def recorded_hash(path: Path, column: str) -> str | None:
    """None if the file is absent or damaged, since the hash can be computed again."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        saved = json.loads(path.read_bytes())
        found = re.fullmatch("[0-9a-f]{64}", saved["columns"][column])
        if found and saved["format_version"] == _FORMAT_VERSION:
            return found.group()
    return None
