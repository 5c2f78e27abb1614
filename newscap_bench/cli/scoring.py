"""The flags that say how predictions are scored, made from the declarations in `Options`."""

import atexit
import gc
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from newscap_bench.scoring.options import Options

Command = Callable[..., None]

_DECLARED = Options.__dataclass_fields__
_READING = ("prediction_field", "reference_field", "id_field", "pair_by", "encoding", "clean")


def option(name: str) -> Callable[[Command], Command]:
    """The flag for one keyword of `Options`, or for the references."""
    if name == "references":
        return click.option(
            "--refs",
            name,
            metavar="FILE",
            multiple=True,
            callback=lambda _context, _option, files: _one_or_several(files),
            help="The references. Each further --refs adds a reference to every sample.",
        )
    settings, default = dict(_DECLARED[name].metadata), _DECLARED[name].default
    words = name.replace("_", "-")
    flag = f"--{words}/--no-{words}" if settings.pop("negatable", False) else f"--{words}"
    if "choices" in settings:
        settings["type"] = click.Choice(settings.pop("choices"))
    if default is False:
        return click.option(flag, is_flag=True, **settings)
    return click.option(flag, default=default, show_default=default is not None, **settings)


def scoring_options(command: Command, without: Collection[str] = ()) -> Command:
    for name in reversed(("references", *_DECLARED)):
        if name not in without:
            command = option(name)(command)
    return command


def reading_options(command: Command) -> Command:
    """Only those that say how to read a file, which the readers' errors may ask for."""
    for name in reversed(_READING):
        command = option(name)(command)
    return command


def _one_or_several(files: Sequence[str]) -> str | list[str | Path] | None:
    if len(files) < 2:
        return files[0] if files else None
    return [name if name == "-" else Path(name) for name in files]


@contextmanager
def tuned_for_scoring() -> Iterator[None]:
    # A thread that comes back from a kernel would wait 5 ms for the GIL each time.
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0003)
    # Scoring makes many objects and no garbage. Searching them is a third of a short run.
    gc.disable()
    atexit.register(gc.freeze)  # Python would search them once more on its way out.
    try:
        yield
    finally:
        # These two calls make all objects old, or the first search would be through them all.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
        sys.setswitchinterval(usual_interval)
