"""Options that name an output, and checking them all before a command starts its work."""

import inspect
import os
from collections.abc import Callable, Iterator
from functools import partial, wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, overload

import click

from newscap_bench.errors import InputError
from newscap_bench.system.outputs import Kind, check_output

Command = Callable[..., None]


class Output(click.Path):
    """The type of every option that names an output. Its command needs `overwrite_option`.

    `kind` is a `Kind`, or "module:NAME" where importing it would slow `--help` down. It is None
    where the kind depends on other arguments, so that the work calls `check_output` itself; then
    only what is never written over is refused here.
    """

    def __init__(self, kind: Kind | str | None, *, folder: bool = False) -> None:
        super().__init__(file_okay=not folder, dir_okay=folder, readable=False, path_type=Path)
        self._kind = kind

    def check(self, path: Path, inputs: list[str], overwrite: bool) -> None:
        kind = resolve_name(self._kind) if isinstance(self._kind, str) else self._kind
        if kind is None:
            kind = Kind("", recognises=lambda _: True, files=() if self.dir_okay else None)
        check_output(path, kind, inputs=inputs, overwrite=overwrite)


@overload
def overwrite_option(command: Command, /) -> Command: ...
@overload
def overwrite_option(*, offered: bool) -> Callable[[Command], Command]: ...
def overwrite_option(command: Command | None = None, /, *, offered: bool = True) -> Any:
    """Add `--overwrite`, and check each `Output` first. Any other argument counts as an input.

    The command is given `overwrite` only if it has a parameter of that name. One that never
    replaces anything has the checks without the flag, as `overwrite_option(offered=False)`.
    """
    if command is None:
        return partial(overwrite_option, offered=offered)
    wants_flag = "overwrite" in inspect.signature(command).parameters

    @wraps(command)
    def checked(*positional: Any, overwrite: bool = False, **arguments: Any) -> None:
        _check_outputs(click.get_current_context(), overwrite)
        if wants_flag:
            arguments["overwrite"] = overwrite
        command(*positional, **arguments)

    flag = click.option(
        "--overwrite",
        is_flag=True,
        help="Replace a file that is not an earlier output of the same kind.",
    )
    return flag(checked) if offered else checked


def _check_outputs(context: click.Context, overwrite: bool) -> None:
    outputs: list[tuple[Output, Path]] = []
    inputs: list[str] = []
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if isinstance(parameter.type, Output):
            if value is not None:
                outputs.append((parameter.type, Path(value)))
        elif not isinstance(parameter.type, click.Choice):
            inputs += _paths_named(value)
    taken = set()
    for output, path in outputs:
        output.check(path, inputs, overwrite)
        if os.path.realpath(path) in taken:
            raise InputError(f"{path} is named for two outputs. Give each a name of its own.")
        taken.add(os.path.realpath(path))


def _paths_named(value: object) -> Iterator[str]:
    """The existing files and folders in an argument, also as in NAME=PATH and local:PATH."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from _paths_named(item)
    elif isinstance(value, str | Path):
        text = str(value)
        candidates = (text, text.partition("=")[2], text.partition(":")[2])
        yield from filter(os.path.exists, candidates)
