"""Files that only save time, with one rule for damage.

A file is its content followed by the content's CRC-32. One that is missing or fails that check is
computed again. Its name must hold a hash of all that its content depends on.
"""

import errno
import json
import mmap
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from newscap_bench.errors import InputError
from newscap_bench.system.progress import say
from newscap_bench.system.storage import atomic_path, cache_dir

T = TypeVar("T")

CHECKSUM_BYTES = 4


def cached(name: str, compute: Callable[[], bytes]) -> memoryview:
    """The content kept under `name` in the cache's folder, computed first if need be.

    Of several processes, one computes it. A cache that cannot be written costs only time.
    """
    path = cache_dir() / name
    content = read(path)
    if content is not None:
        return content
    with locked(path):
        content = read(path)  # Another process may have computed it while this one waited.
        if content is not None:
            return content
        computed = compute()
        try:
            write(path, computed)
        except (OSError, InputError):
            _say_unwritable(cache_dir())
        return read(path) or memoryview(computed)


def cached_json(name: str, compute: Callable[[], T]) -> T:
    """`cached`, for a value that JSON gives back as it was."""
    value: T = json.loads(bytes(cached(name, lambda: json.dumps(compute()).encode())))
    return value


def read(path: Path) -> memoryview | None:
    """The content, or None if it is missing or damaged. It is mapped, so processes share it."""
    try:
        with path.open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except ValueError:  # An empty file cannot be mapped.
        return None
    except OSError as error:
        if error.errno == errno.ENOMEM:  # Computing it again would not help.
            raise
        return None
    content, checksum = mapped[:-CHECKSUM_BYTES], mapped[-CHECKSUM_BYTES:]
    # Four zero bytes would pass as the checksum of nothing.
    return content if len(content) > 0 and _checksum(content) == checksum else None


def write(path: Path, content: bytes | memoryview) -> None:
    if path.exists() and read(path) is None:
        say(f"note: {path} was damaged, and has been rebuilt.")
    with atomic_path(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.write(_checksum(content))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other process that is computing this file. A killed one gives the lock up."""
    from filelock import FileLock  # Slow to import, and not needed while the cache is warm.

    with ExitStack() as held:
        with suppress(OSError):  # The lock only saves work.
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path.with_suffix(".lock")))
            for abandoned in path.parent.glob(f".{path.name}.*.partial"):
                abandoned.unlink()
        yield


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES, "little")


@cache
def _say_unwritable(folder: Path) -> None:
    say(
        f"note: {folder} cannot be written, so every run will repeat this work. Set NEWSCAP_CACHE "
        "to a writable folder with 100 MB free."
    )
