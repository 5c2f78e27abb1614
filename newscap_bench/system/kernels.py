"""Compiling functions with Numba, and keeping the result between runs.

Numba's own cache would run damaged machine code, would write beside the source, and notices a
change only in a kernel's own file. So Numba works in a temporary folder, and what it leaves there
is kept as one checked file of our cache, under a name that covers all that the kernel draws on.
"""

import io
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache, wraps
from inspect import ismodule
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from zipfile import ZipFile

import numpy as np

from newscap_bench.errors import InputError, MissingRequirementError
from newscap_bench.system import cache as file_cache
from newscap_bench.system.imports import hiding
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import cache_dir, digest
from newscap_bench.system.threads import fork_safe_lock

P = ParamSpec("P")
R = TypeVar("R")

int64 = cast(Callable[[Any], int], np.int64)
"""Fixes a number's type in a kernel. Numba would compile a function anew for a literal 0."""

# No kernel divides by zero or is called from C, and leaving both out saves time.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_loading = fork_safe_lock()
_unregistered: list[Callable[..., Any]] = []


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """A function for kernels to call. It is compiled, and kept, as part of them."""
    _unregistered.append(function)
    return function


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A compiled function for Python to call, with positional arguments. It releases the GIL.

    Numba is slow to import, so that waits for the first call.
    """
    by_signature: dict[tuple[Any, ...], Any] = {}

    @wraps(function)
    def call(*arguments: Any) -> Any:
        signature = tuple(map(_numba().typeof, arguments))
        if signature not in by_signature:
            with _loading:
                if signature not in by_signature:
                    by_signature[signature] = _load_or_compile(function, signature)
        return by_signature[signature](*arguments)

    return cast(Callable[P, R], call)


@cache
def _numba() -> Any:
    with _loading:
        import numba

    return numba


def _load_or_compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    from numba.extending import register_jitable

    if _numba().config.DISABLE_JIT:  # As plain Python, NumPy's small integers would overflow.
        raise MissingRequirementError(
            "The native engine must be compiled. Unset NUMBA_DISABLE_JIT, or use "
            "--engine pycocoevalcap."
        )
    while _unregistered:
        register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
    name = function.__name__.strip("_")
    key = digest(_fingerprint(function.__module__), str(signature))
    path = cache_dir() / "kernels" / f"{name}-{key}.zip"
    kept = file_cache.read(path)
    with tempfile.TemporaryDirectory() as scratch:
        dispatcher = _caching_in(scratch, function)
        folder = Path(dispatcher.stats.cache_path)
        if kept:
            ZipFile(io.BytesIO(kept)).extractall(folder)
        waiting = nullcontext() if kept else progress(f"Compiling {name} (first use only)")
        with waiting, hiding("scipy.linalg.cython_blas"):
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        # Numba tells processors apart, so the file gains a version for each that shares the cache.
        if dispatcher.stats.cache_misses:
            with suppress(OSError, InputError):  # Without a cache it is only slower.
                file_cache.write(path, _zipped(folder))
    return dispatcher


def _caching_in(folder: str, function: Callable[..., Any]) -> Any:
    """Numba reads NUMBA_CACHE_DIR when it wraps a function, so other code keeps its own setting."""
    numba = _numba()
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual


def _zipped(folder: Path) -> bytes:
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for file in sorted(folder.glob("*.nb[ic]")):
            archive.write(file, file.name)
    return content.getvalue()


@cache
def _fingerprint(module_name: str) -> str:
    """Of the module and those of its subpackage that it imports: their source and their numbers.

    Numba freezes a module's numbers into the machine code, and one may depend on the machine.
    """
    facts: list[object] = [sys.version, _numba().__version__, np.__version__]
    subpackage = ".".join(module_name.split(".")[:2])
    names = [__name__, module_name]
    for name in names:  # The list grows as it is read.
        module = sys.modules[name]
        source = Path(str(module.__file__)).read_text("utf-8")
        numbers = {key: value for key, value in vars(module).items() if type(value) in (int, float)}
        facts += [source, numbers]
        imported = re.findall(r"^from ([\w.]+) import", source, re.MULTILINE)
        imported += [value.__name__ for value in vars(module).values() if ismodule(value)]
        names += sorted({i for i in imported if i.startswith(f"{subpackage}.")} - set(names))
    return digest(facts)
