"""Compiling functions with Numba, keeping the result between runs, and using every core."""

import hashlib
import os
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from newscap_bench.errors import InputError, MissingRequirementError
from newscap_bench.metrics import formulas
from newscap_bench.progress import progress
from newscap_bench.storage import atomic_path, cache_dir

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

int64 = cast(Callable[[Any], int], np.int64)
"""Fixes a number's type in a kernel. Numba would compile a function anew for a literal 0."""

# No kernel divides by zero or is called from C, and leaving both out saves time.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_BATCHES_PER_CORE = 8
_jit: Any = numba.njit
_loading = threading.Lock()


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """A function for kernels to call. It is compiled, and kept, as part of them."""
    return cast(
        Callable[P, R], _jit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A compiled function for Python to call, with positional arguments. It releases the GIL."""
    dispatcher = _jit(nogil=True, **_OPTIONS)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if dispatcher is function:  # As plain Python, NumPy's small integers would overflow.
            raise MissingRequirementError(
                "The native engine must be compiled. Unset NUMBA_DISABLE_JIT, or use "
                "--engine pycocoevalcap."
            )
        signature = tuple(map(numba.typeof, arguments))
        with _loading:
            if signature not in dispatcher.signatures:
                _load(dispatcher, signature)
        return dispatcher(*arguments)

    return cast(Callable[P, R], call)


def _load(dispatcher: Any, signature: tuple[Any, ...]) -> None:
    """Numba's cache lives in a zip file, and Numba sees only a temporary copy.

    Numba would run damaged machine code unchecked, and writes beside the source when its folder is
    read-only. A zip file has checksums, and is replaced in one step.
    """
    name = dispatcher.__name__.strip("_")
    archive = cache_dir() / "kernels" / _fingerprint() / f"{name}.zip"
    with tempfile.TemporaryDirectory() as temporary:
        found = Path(temporary, "found")
        is_intact = _extract(archive, found)
        folder = found if is_intact else Path(temporary, "fresh")
        _cache_in(dispatcher, folder)
        misses = dispatcher.stats.cache_misses.total()
        if is_intact:
            dispatcher.compile(signature)
        else:
            with progress(f"Compiling {name} (first use only)"):
                dispatcher.compile(signature)
        if dispatcher.stats.cache_misses.total() > misses:
            with suppress(OSError, InputError):  # Without a cache it is only slower.
                _store(folder, archive)


def _cache_in(dispatcher: Any, folder: Path) -> None:
    config: Any = numba.config
    others, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        dispatcher.enable_caching()
    finally:
        config.CACHE_DIR = others


def _extract(archive: Path, folder: Path) -> bool:
    try:
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(folder)
    except Exception:  # Damage raises half a dozen kinds, and the remedy is the same for all.
        return False
    return True


def _store(folder: Path, archive: Path) -> None:
    with atomic_path(archive) as draft, zipfile.ZipFile(draft, "w") as packed:
        for file in folder.rglob("*.nb[ic]"):
            packed.write(file, file.relative_to(folder))


@cache
def _fingerprint() -> str:
    """Numba notices a change in a kernel's own file, but not in the files that it calls."""
    engine = Path(__file__).parent
    digest = hashlib.sha256(f"{engine} {sys.version} {numba.__version__} {np.__version__}".encode())
    for source in [Path(formulas.__file__), *sorted(engine.rglob("*.py"))]:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    # Plain threads, because Numba's own can abort a process that forks or has threads itself.
    with ThreadPoolExecutor(cores()) as threads:
        return list(threads.map(work, items))


def in_batches(work: Callable[[NDArray[Any]], NDArray[Any]], rows: NDArray[Any]) -> NDArray[Any]:
    """`work(rows)`, for work that treats each row on its own."""
    count = max(1, min(len(rows), _BATCHES_PER_CORE * cores()))
    return np.concatenate(in_parallel(work, np.array_split(rows, count)))
