"""Compiling functions with Numba, and keeping the result between runs.

Left to itself, Numba's cache would run damaged machine code, write beside the source, and notice a
change only in a kernel's own file. So each kernel is kept as one checked file of our cache, under
a name that covers all that it draws on.

There are two ways to fill and read that file. Numba's public cache imports and starts the whole
compiler before it loads anything, which takes over a third of a short run. So machine_code.py loads
it with the versions of Numba and on the platform that we have tested. Others get the public cache.
"""

import io
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache, wraps
from importlib import import_module
from inspect import ismodule
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from zipfile import ZipFile

import numpy as np

from newscap_bench.errors import InputError, MissingRequirementError
from newscap_bench.system import cache as file_cache
from newscap_bench.system import machine_code
from newscap_bench.system.imports import hiding
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import cache_dir, digest
from newscap_bench.system.threads import fork_safe_lock

P = ParamSpec("P")
R = TypeVar("R")
Function = Callable[..., Any]
Signature = tuple[Any, ...]

int64 = cast(Callable[[Any], int], np.int64)
"""Fixes a number's type in a kernel. Numba would compile a function anew for a literal 0."""

NEWEST_TESTED_NUMBA = (0, 68)
"""Raise it once `make test` and `make parity` pass with a newer Numba under the raised number."""
_TESTED_PLATFORM = ("linux", "x86_64")
# These change what Numba makes of a function.
_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX", "NUMBA_DISABLE_JIT")

# No kernel divides by zero or is called from C, and leaving both out saves time.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_loading = fork_safe_lock()
_unregistered: list[Function] = []


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """A function for kernels to call. It is compiled, and kept, as part of them."""
    _unregistered.append(function)
    return function


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A compiled function for Python to call. It releases the GIL.

    Its arguments are positional: arrays, numbers and tuples of them.
    """
    by_types: dict[object, Function] = {}

    @wraps(function)
    def call(*arguments: Any) -> Any:
        types = _type_of(arguments)
        if types not in by_types:
            with _loading:
                if types not in by_types:
                    by_types[types] = _load(function, arguments, types)
        return by_types[types](*arguments)

    return cast(Callable[P, R], call)


def _type_of(value: Any) -> object:
    """It tells apart just what Numba compiles apart."""
    if isinstance(value, np.ndarray):
        layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "any"
        return value.dtype, value.ndim, layout, value.flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_type_of, value)
    if isinstance(value, int | float | np.number | np.bool_):
        return type(value)
    raise TypeError(f"A kernel cannot be given a {type(value).__name__}.")


def _load(function: Function, arguments: tuple[Any, ...], types: object) -> Function:
    if not can_load_machine_code():
        return _load_publicly(function, _signature(arguments))
    path = _path(function, ".bin", types, machine_code.processor(), *map(os.getenv, _SETTINGS))
    if kept := file_cache.read(path):
        return machine_code.loaded(kept)
    dispatcher: Any = _numba().njit(nogil=True, **_OPTIONS)(function)
    _compile(function, dispatcher, _signature(arguments), is_kept=False)
    _keep(path, machine_code.saved(dispatcher))
    return cast(Function, dispatcher)


def can_load_machine_code() -> bool:
    """Whether machine_code.py has been tested with this Numba, on this platform."""
    version = re.search(r'"version": "(\d+)\.(\d+)', _numba_release())
    is_tested = version is not None and tuple(map(int, version.groups())) <= NEWEST_TESTED_NUMBA
    return is_tested and (sys.platform, platform.machine()) == _TESTED_PLATFORM


@cache
def _numba_release() -> str:
    """The file that names its version and commit. Asking Numba or pip would take far longer."""
    path = machine_code.numba_folder() / "_version.py"
    return path.read_text("utf-8") if path.exists() else _numba().__version__


def _numba() -> Any:
    """It is slow to import, so that waits until it is needed."""
    numba, extending = import_module("numba"), import_module("numba.extending")
    if numba.config.DISABLE_JIT:  # As plain Python, NumPy's small integers would overflow.
        raise MissingRequirementError(
            "The native engine must be compiled. Unset NUMBA_DISABLE_JIT, or use "
            "--engine pycocoevalcap."
        )
    while _unregistered:
        extending.register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
    return numba


def _signature(arguments: tuple[Any, ...]) -> Signature:
    return tuple(map(_numba().typeof, arguments))


def _path(function: Function, suffix: str, *variant: object) -> Path:
    key = digest(_fingerprint(function.__module__), str(variant))
    return cache_dir() / "kernels" / f"{function.__name__.strip('_')}-{key}{suffix}"


def _compile(function: Function, dispatcher: Any, signature: Signature, is_kept: bool) -> None:
    name = function.__name__.strip("_")
    waiting = nullcontext() if is_kept else progress(f"Compiling {name} (first use only)")
    with waiting, hiding("scipy.linalg.cython_blas"):
        dispatcher.compile(signature)
    dispatcher.disable_compile()


def _keep(path: Path, content: bytes) -> None:
    with suppress(OSError, InputError):  # Without a cache it is only slower.
        file_cache.write(path, content)


def _load_publicly(function: Function, signature: Signature) -> Function:
    """Numba's cache works in a temporary folder, and our file is an archive of that folder."""
    path = _path(function, ".zip", signature)
    kept = file_cache.read(path)
    with tempfile.TemporaryDirectory() as scratch:
        dispatcher = _caching_in(scratch, function)
        folder = Path(dispatcher.stats.cache_path)
        if kept:
            ZipFile(io.BytesIO(kept)).extractall(folder)
        _compile(function, dispatcher, signature, is_kept=bool(kept))
        # Numba tells processors apart, so the file gains a version for each that shares the cache.
        if dispatcher.stats.cache_misses:
            _keep(path, _zipped(folder))
    return cast(Function, dispatcher)


def _caching_in(folder: str, function: Function) -> Any:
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
    facts: list[object] = [sys.version, _numba_release(), np.__version__]
    subpackage = ".".join(module_name.split(".")[:2])
    names = [__name__, machine_code.__name__, module_name]
    for name in names:  # The list grows as it is read.
        module = sys.modules[name]
        source = Path(str(module.__file__)).read_text("utf-8")
        numbers = {key: value for key, value in vars(module).items() if type(value) in (int, float)}
        facts += [source, numbers]
        imported = re.findall(r"^from ([\w.]+) import", source, re.MULTILINE)
        imported += [value.__name__ for value in vars(module).values() if ismodule(value)]
        names += sorted({i for i in imported if i.startswith(f"{subpackage}.")} - set(names))
    return digest(facts)
