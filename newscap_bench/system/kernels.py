"""Compiling functions with Numba, and keeping the result between runs.

Left to itself, Numba's cache would run damaged machine code, write beside the source, and notice a
change only in a kernel's own file. So each kernel is kept as one checked file of our cache, under
a name that covers all that it draws on.

There are two ways to fill and read that file. Numba's public cache starts the whole compiler before
it loads anything, which takes a third of a short run. So with the versions of Numba that we have
tested, we load the machine code through its private parts. Any later version gets the public cache.
"""

import io
import pickle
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

# No kernel divides by zero or is called from C, and leaving both out saves time.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_loading = fork_safe_lock()
_unregistered: list[Function] = []


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """A function for kernels to call. It is compiled, and kept, as part of them."""
    _unregistered.append(function)
    return function


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A compiled function for Python to call, with positional arguments. It releases the GIL.

    Numba is slow to import, so that waits for the first call.
    """
    run: Function | None = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal run
        if run is None:
            with _loading:
                run = run or _wrapped(function)
        return run(*arguments)

    return cast(Callable[P, R], call)


def _numba() -> Any:
    return import_module("numba")


def _wrapped(function: Function) -> Function:
    from numba.extending import register_jitable

    if _numba().config.DISABLE_JIT:  # As plain Python, NumPy's small integers would overflow.
        raise MissingRequirementError(
            "The native engine must be compiled. Unset NUMBA_DISABLE_JIT, or use "
            "--engine pycocoevalcap."
        )
    while _unregistered:
        register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
    version = tuple(map(int, re.findall(r"\d+", _numba().__version__)[:2]))
    if version <= NEWEST_TESTED_NUMBA:
        return _with_private_cache(function)
    return _with_public_cache(function)


def _path(function: Function, suffix: str, *variant: object) -> Path:
    key = digest(_fingerprint(function.__module__), str(variant))
    return cache_dir() / "kernels" / f"{function.__name__.strip('_')}-{key}{suffix}"


def _compile(function: Function, compile_: Function, signature: Signature, is_kept: bool) -> None:
    name = function.__name__.strip("_")
    waiting = nullcontext() if is_kept else progress(f"Compiling {name} (first use only)")
    with waiting, hiding("scipy.linalg.cython_blas"):
        compile_(signature)


def _keep(path: Path, content: bytes) -> None:
    with suppress(OSError, InputError):  # Without a cache it is only slower.
        file_cache.write(path, content)


def _with_public_cache(function: Function) -> Function:
    by_signature: dict[Signature, Function] = {}
    typeof = _numba().typeof

    def run(*arguments: Any) -> Any:
        signature = tuple(map(typeof, arguments))
        if signature not in by_signature:
            with _loading:
                if signature not in by_signature:
                    by_signature[signature] = _load_publicly(function, signature)
        return by_signature[signature](*arguments)

    return run


def _load_publicly(function: Function, signature: Signature) -> Any:
    """Numba's cache works in a temporary folder, and our file is an archive of that folder."""
    path = _path(function, ".zip", signature)
    kept = file_cache.read(path)
    with tempfile.TemporaryDirectory() as scratch:
        dispatcher = _caching_in(scratch, function)
        folder = Path(dispatcher.stats.cache_path)
        if kept:
            ZipFile(io.BytesIO(kept)).extractall(folder)
        _compile(function, dispatcher.compile, signature, is_kept=bool(kept))
        dispatcher.disable_compile()
        # Numba tells processors apart, so the file gains a version for each that shares the cache.
        if dispatcher.stats.cache_misses:
            _keep(path, _zipped(folder))
    return dispatcher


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


def _with_private_cache(function: Function) -> Function:
    dispatcher = _numba().njit(nogil=True, **_OPTIONS)(function)
    compile_ = dispatcher.compile

    def load_or_compile(signature: Signature) -> Any:
        with _loading:
            if signature not in dispatcher.overloads:
                _load_privately(dispatcher, signature, compile_)
        return dispatcher.overloads[signature].entry_point

    # Numba calls this only for new types of arguments, so other calls pay nothing for the cache.
    dispatcher.compile = load_or_compile
    return cast(Function, dispatcher)


def _load_privately(dispatcher: Any, signature: Signature, compile_: Function) -> None:
    from numba.core.compiler import CompileResult
    from numba.core.compiler_lock import global_compiler_lock

    context = dispatcher.targetctx
    processor = context.codegen().magic_tuple()
    path = _path(dispatcher.py_func, ".bin", signature, processor)
    if kept := file_cache.read(path):
        with global_compiler_lock:
            _name_runtime_functions()
            dispatcher.add_overload(CompileResult._rebuild(context, *pickle.loads(kept)))
        return
    _compile(dispatcher.py_func, compile_, signature, is_kept=False)
    with global_compiler_lock:
        content = _pickled(dispatcher.overloads[signature])
    _keep(path, content)


def _pickled(result: Any) -> bytes:
    """What Numba would keep, less what only a compiled caller needs and is slow to load."""
    from llvmlite import binding
    from numba.core import serialize

    (name, kind, (machine_code, _)), *description, _ = result._reduce()
    # From the bitcode, loading takes only the names that the machine code defines.
    entry = result.fndesc.llvm_cpython_wrapper_name
    bitcode = binding.parse_assembly(f'define void @"{entry}"() {{ ret void }}').as_bitcode()
    pickled: bytes = serialize.dumps([(name, kind, (machine_code, bitcode)), *description, ()])
    return pickled


@cache
def _name_runtime_functions() -> None:
    """Numba's start-up also compiles some, of which every kernel has its own copy."""
    from llvmlite import binding

    for name, address in import_module("numba.core.runtime._nrt_python").c_helpers.items():
        binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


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
