"""Saving a kernel's machine code, and running it again without importing Numba.

That import is mostly a compiler, which a compiled kernel does not need. It needs only three C
extensions, which are private to Numba. So kernels.py uses this only where we have tested it.
"""

import ctypes
import pickle
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from llvmlite import binding as llvm

# A kernel unpickles the class of each array that it returns, and Numba's helper for that would
# import Numba. A callback in Python could not stand in, since it would swallow Ctrl-C.
_UNPICKLE = f"""
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)
declare void @Py_DecRef(ptr)

define ptr @numba_unpickle(ptr %start, i32 %size, ptr %hash) {{
  %length = sext i32 %size to i64
  %bytes = call ptr @PyBytes_FromStringAndSize(ptr %start, i64 %length)
  %loads = inttoptr i64 {id(pickle.loads)} to ptr
  %value = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr %loads, ptr %bytes, ptr null)
  call void @Py_DecRef(ptr %bytes)
  ret ptr %value
}}
"""


def saved(dispatcher: Any) -> bytes:
    """Of a Numba function that has been compiled for one signature."""
    (result,) = dispatcher.overloads.values()
    _, _, (code, _) = result.library.serialize_using_object_code()
    names = result.fndesc.llvm_cpython_wrapper_name, result.fndesc.env_name
    return pickle.dumps((code, *names, result.environment.consts))


def loaded(content: bytes | memoryview) -> Callable[..., Any]:
    """It checks no types, so it may be given only the ones that it was compiled for."""
    code, entry, environment_name, constants = pickle.loads(content)
    functions = _runtime()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_UNPICKLE), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()

    environment = functions.Environment({})
    environment.consts[:] = constants
    pointer = ctypes.c_void_p.from_address(engine.get_global_value_address(environment_name))
    pointer.value = id(environment)
    function: Callable[..., Any] = functions.make_function(
        sys.modules[__name__], entry, "", engine.get_function_address(entry), environment, engine
    )
    return function


def processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def numba_folder() -> Path:
    spec = find_spec("numba")
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def _runtime() -> Any:
    """Name the C functions that kernels call, as Numba does, and give its maker of functions."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    helpers, functions = _extension("_helperlib"), _extension("_dynfunc")
    for name, address in (helpers.c_helpers | functions.c_helpers).items():
        llvm.add_symbol(f"numba_{name}", address)
    memory = _extension("core.runtime._nrt_python")
    memory.memsys_use_cpython_allocator()
    for name, address in memory.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    return functions


def _extension(path: str) -> Any:
    name = f"numba.{path}"
    if name in sys.modules:
        return sys.modules[name]
    spec = PathFinder.find_spec(name, [str(numba_folder().joinpath(*path.split(".")[:-1]))])
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules.pop(name, None)  # Or a later import of Numba would leave it out of its package.
    return module
