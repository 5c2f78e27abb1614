"""Keeping a library from importing a slow package that it would make no use of here.

spaCy imports torch wherever that is installed, and Numba imports SciPy's linear algebra. Only the
command line prevents that. In a user's own program it adds a few seconds to the first call.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_is_own_process = False
_once_hidden: set[str] = set()


def own_the_process() -> None:
    """Allow `hiding`. Only the command line may, since a library stays without what was hidden."""
    global _is_own_process
    _is_own_process = True


@contextmanager
def hiding(*modules: str) -> Iterator[None]:
    """Those of the modules that are not yet imported seem not to be installed.

    A library looks only when it starts. Later, another thread may want them, so each hides once.
    """
    hidden = set(modules) - set(sys.modules) - _once_hidden if _is_own_process else set()
    _once_hidden.update(hidden)
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
