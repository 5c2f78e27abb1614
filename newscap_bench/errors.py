"""Failures that the user can put right. The command line shows them without a traceback."""

from collections.abc import Collection
from itertools import islice


class NewscapError(Exception):
    """The message names the place, the cause and the remedy."""

    exit_code = 2


class InputError(NewscapError, ValueError):
    """A file, record or argument cannot be used as it is."""


class MissingRequirementError(NewscapError):
    """A program, package, model or dataset is not there, or does not work."""


class CheckFailedError(NewscapError):
    """The input was readable, and a verification of it failed."""

    exit_code = 1


def quoted(value: object, width: int = 60) -> str:
    """A user's value, short and with control characters escaped, for use in a message."""
    text = repr(value)
    # The last character is the closing quotation mark or bracket.
    return text if len(text) <= width else f"{text[: width - 4]}...{text[-1]}"


def first_few(values: Collection[object], shown: int = 5) -> str:
    """The first values of a collection, and how many more there are."""
    listed = ", ".join(quoted(value) for value in islice(values, shown))
    return listed if len(values) <= shown else f"{listed} and {len(values) - shown:,} more"


def counted(count: int, noun: str) -> str:
    """'1 caption' or '2,000 captions'."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def check_choice(kind: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {kind} {quoted(value)}. Choose from {', '.join(choices)}.")
