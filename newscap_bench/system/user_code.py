"""Importing the function or class that a user names on the command line as `module:name`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from newscap_bench.errors import InputError, quoted


def load_object(named: str) -> Any:
    """The module may be installed, or lie in the current folder."""
    module_name, _, name = named.partition(":")
    is_dotted = all(part.isidentifier() for part in (*module_name.split("."), name))
    if not is_dotted or module_name.endswith(".py"):
        raise InputError(
            f"{quoted(named)} is not of the form module:name. For a function `score` in the file "
            "mine.py of the current folder, write mine:score."
        )
    # Last, so that a file which happens to lie there cannot replace a library of ours.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{named}: there is no module {error.name!r}. Install it, or run this command in the "
            "folder that holds it."
        ) from error
    if not hasattr(module, name):
        raise InputError(f"{named}: {module.__file__ or module_name} defines no {name!r}.")
    return getattr(module, name)
