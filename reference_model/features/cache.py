"""Features on disk, a shard of samples to a file, named by a hash of all that they depend on.

Each is an Arrow table in a file of the common cache, which computes a damaged one again.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from newscap_bench.datasets.hashes import file_stamp
from newscap_bench.errors import InputError
from newscap_bench.system import cache as files
from newscap_bench.system.storage import cache_dir, digest, file_hash

# Raise this when any feature is computed or stored differently.
_VERSION = 2
SECONDS_BETWEEN_SAVES = 30


def path_of(kind: str, key: str) -> Path:
    return cache_dir() / f"features-{_VERSION}" / kind / f"{key}.arrow"


def cached(kind: str, key: str, compute: Callable[[], pa.Table]) -> Path:
    """The table's file, computed first if need be. Of several processes, one computes it."""
    path = path_of(kind, key)
    if not is_sound(path):
        with files.locked(path):
            if not is_sound(path):
                write(path, compute())
    return path


def cached_in_batches(
    kind: str,
    key: str,
    order: Sequence[int],
    size: int,
    compute: Callable[[list[int]], pa.Table],
    advance: Callable[[float], None],
) -> Path:
    """`cached` for slow work, which gets `size` rows of `order` at a time and is saved midway."""
    begun = path_of(kind, f"{key}-begun")

    def compute_all() -> pa.Table:
        parts, saved = [read(begun)] if is_sound(begun) else [], time.monotonic()
        for first in range(sum(map(len, parts)), len(order), size):
            parts.append(compute(list(order[first : first + size])))
            advance(len(parts[-1]))
            if time.monotonic() - saved >= SECONDS_BETWEEN_SAVES:
                write(begun, pa.concat_tables(parts))
                saved = time.monotonic()
        return pa.concat_tables(parts).take(np.argsort(order))

    path = cached(kind, key, compute_all)
    begun.unlink(missing_ok=True)
    return path


def write(path: Path, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    files.write(path, memoryview(sink.getvalue()))


def is_sound(path: Path) -> bool:
    return files.read(path) is not None


def read(path: Path) -> pa.Table:
    """Mapped, so that the processes of a launch share it. Training reads too often to check it."""
    try:
        with pa.memory_map(str(path)) as file:
            contents = file.read_buffer(max(file.size() - files.CHECKSUM_BYTES, 0))
        return pa.ipc.open_file(contents).read_all()
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(
            f"{path} was removed or changed while in use. Give the same command again: it "
            "rebuilds the file and goes on."
        ) from error


def token_column(rows: list[list[int]]) -> pa.Array:
    return pa.array(rows, pa.list_(pa.int32()))


def vector_column(rows: list[Any], source: str) -> pa.Array:
    column = pa.array(rows, pa.list_(pa.float32()))
    if not np.isfinite(np.asarray(column.values)).all():
        raise InputError(f"{source} gives NaN, so it is damaged. Download or copy it again.")
    return column


def rows_of(path: Path, name: str) -> list[NDArray[Any]]:
    """A column of lists as one array for each row, without copying."""
    return [np.asarray(row.values) for row in read(path)[name]]


def images_key(paths: Sequence[str | None]) -> str:
    """A hash of the files' bytes. They are read again only after a size or a time has changed."""
    hashes = cached(
        "image-hashes",
        stamp_of(paths),
        lambda: pa.table({"hash": [content_hash(path) for path in paths]}),
    )
    return digest(read(hashes)["hash"].to_pylist())


def stamp_of(paths: Sequence[str | None]) -> str:
    """Changes when one of the files may have."""
    return digest([f"{path} {file_stamp(path or '')}" for path in paths])


def content_hash(path: str | None) -> str:
    with suppress(OSError):
        if path is not None and Path(path).is_file():
            return file_hash(Path(path)).hex()
    return f"unreadable {path}"
