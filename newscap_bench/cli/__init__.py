"""The `newscap-bench` command: one thin file per subcommand."""

import errno
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from newscap_bench import __version__
from newscap_bench.errors import InputError, NewscapError
from newscap_bench.system.imports import own_the_process
from newscap_bench.system.progress import say

# Each is a module here with a `command`. They import their work only when they run.
COMMANDS = (
    "eval",
    "compare",
    "table",
    "examples",
    "cite",
    "setup",
    "data",
    "train",
    "predict",
    "caption",
    "reproduce",
    "study",
    "leaderboard",
)
_MAKE_ROOM = " Make room where the output goes, and in TMPDIR, NEWSCAP_CACHE and NEWSCAP_HOME."


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            _refuse_repeated_options(command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NewscapError as error:
            say(f"error: {error}")
            ctx.exit(error.exit_code)
        except MemoryError:
            say("error: Out of memory. Give the command more, or less to do at once.")
            ctx.exit(NewscapError.exit_code)
        except OSError as error:
            # A read-only folder is the user's to fix; click handles a closed pipe.
            if isinstance(error, BrokenPipeError) or error.errno is None:
                raise
            place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            say(f"error: {place}{error.strerror}.{_MAKE_ROOM if is_full else ''}")
            ctx.exit(NewscapError.exit_code)


def _refuse_repeated_options(command: click.Command, arguments: list[str]) -> None:
    """Click keeps only an option's last value, which must not happen to a name or a path."""
    context = click.Context(command, resilient_parsing=True)
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option in given:
        names_data = option.type is click.STRING or isinstance(option.type, click.Path)
        if names_data and not option.multiple and given.count(option) > 1:
            raise InputError(
                f"{option.opts[-1]} is given {given.count(option)} times, and takes one value. "
                "Give it once."
            )
    if isinstance(command, click.Group) and rest and rest[0] in command.commands:
        _refuse_repeated_options(command.commands[rest[0]], rest[1:])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Score, compare and reproduce news image captioning systems."""
    own_the_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are UTF-8 in any locale, so that a redirected file reads the same everywhere.
        sys.stdout.reconfigure(encoding="utf-8")
