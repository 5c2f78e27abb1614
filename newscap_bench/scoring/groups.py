"""Sorting samples into the groups that `--by` asks for. Light enough for `--help` to import."""

import math
import re
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from newscap_bench.errors import InputError, quoted

BUILT_IN = {
    "subset": "face flags: a 'has_face' field, or a dataset that has faces",
    "article_length": "the articles: an 'article' field, or --dataset",
    "names": "references",
    "language": "a 'language' field, or a dataset that has one",
}
"""What can be grouped by without a field of that name, and what each needs."""
MAX_GROUPS = 200
_QUARTILES = 4
_WHOLE_DECIMALS = re.compile(r"\.0+$")

Members = dict[str, list[int]]
"""By group, in the order in which they are shown, the positions of its samples."""


@dataclass(frozen=True)
class Grouping:
    """One `--by`: FIELD, FIELD:each or FIELD:10,20,50."""

    field: str
    edges: tuple[float, ...] = ()
    """Where one bin ends and the next begins."""
    each: bool = False
    """Every number is a group of its own."""

    @classmethod
    def parse(cls, given: object) -> "Grouping":
        if not isinstance(given, str) or not given.strip():
            raise InputError(f"--by needs a field's name, not {quoted(given)}.")
        field, _, bins = given.strip().rpartition(":")
        numbers = [_number(part) for part in bins.split(",")]
        has_bins = bool(field) and (bins == "each" or numbers[0] is not None)
        if not has_bins:  # A field's name may hold a colon.
            field = given.strip()
        if "," in field:
            raise InputError(f"--by {given}: it takes one field. Give --by once for each.")
        if not has_bins or bins == "each":
            return cls(field, each=has_bins)
        edges = [number for number in numbers if number is not None]
        if sorted(set(edges)) != numbers:
            raise InputError(f"--by {given}: the bins must be rising numbers, as in {field}:10,20.")
        return cls(field, tuple(edges))

    def members(self, values: Sequence[Any]) -> Members:
        """`values` has each sample's value. A sample with None is in no group."""
        known = {index: value for index, value in enumerate(values) if value is not None}
        if not known:
            remedy = (
                f"It needs {BUILT_IN[self.field]}. A field of your own needs another name."
                if self.field in BUILT_IN
                else "Name a field of the predictions, the references or the dataset, or one of "
                f"{', '.join(BUILT_IN)}."
            )
            raise InputError(f"--by {self.field}: no sample has a value. {remedy}")
        members: Members = {}
        for (_, name), index in sorted(zip(self._groups(list(known.values())), known, strict=True)):
            members.setdefault(name, []).append(index)
        if len(members) > MAX_GROUPS:
            raise InputError(
                f"--by {self.field} makes {len(members):,} groups, and the limit is {MAX_GROUPS}. "
                "Choose a field with fewer values."
            )
        return members

    def _groups(self, values: list[Any]) -> list[tuple[Any, str]]:
        """For each value: something that sorts its group, and the group's name."""
        numbers = [number for number in map(_number, values) if number is not None]
        # Sections 1.1 and 1.10, or the codes 7 and 007, are different texts.
        spellings = {_WHOLE_DECIMALS.sub("", str(value).strip()) for value in values}
        are_codes = not self.edges and len(spellings) > len(set(numbers))
        if len(numbers) < len(values) or are_codes:
            if self.edges:
                text = next(value for value in values if _number(value) is None)
                raise InputError(
                    f"--by {self.field}: bins are for numbers, and one value is {quoted(text)}."
                )
            return [(name.casefold(), name) for name in map(self._as_text, values)]
        if self.edges:
            return _in_bins(numbers, self.edges)
        if self.each or len(set(numbers)) <= _QUARTILES:
            return [(number, _figure(number)) for number in numbers]
        return _in_quartiles(numbers)

    def _as_text(self, value: object) -> str:
        if isinstance(value, list | tuple | dict):
            raise InputError(
                f"--by {self.field}: a sample can be in one group only, and one has "
                f"{quoted(value)}. Name a single value by its path, such as {self.field}.0."
            )
        return str(value).lower() if isinstance(value, bool) else str(value).strip()


def same_value(one: object, other: object) -> bool:
    """A CSV file has 3 as text, where JSON has it as a number."""
    if _number(one) is not None:
        return _number(one) == _number(other)
    return str(one).strip().lower() == str(other).strip().lower()


def _in_bins(numbers: list[float], edges: Sequence[float]) -> list[tuple[int, str]]:
    shown = list(map(_figure, edges))
    between = (f"{low} to under {high}" for low, high in pairwise(shown))
    bins = list(enumerate([f"under {shown[0]}", *between, f"{shown[-1]} or more"]))
    return [bins[bisect_right(edges, number)] for number in numbers]


def _in_quartiles(numbers: list[float]) -> list[tuple[int, str]]:
    """Equal numbers stay together, so the quartiles may be uneven, or fewer than four."""
    edges = statistics.quantiles(numbers, n=_QUARTILES, method="inclusive")
    quartiles = [bisect_left(edges, number) for number in numbers]
    names = {}
    for rank, quartile in enumerate(sorted(set(quartiles)), 1):
        own = [number for number, q in zip(numbers, quartiles, strict=True) if q == quartile]
        ends = dict.fromkeys(_figure(end, digits=4) for end in (min(own), max(own)))
        names[quartile] = f"Q{rank}: {' to '.join(ends)}"
    return [(quartile, names[quartile]) for quartile in quartiles]


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    # Python would read the id 17_0 as 170.
    is_plain = math.isfinite(number) and not isinstance(value, bool) and "_" not in str(value)
    return number if is_plain else None


def _figure(number: float, digits: int = 15) -> str:
    return str(int(number)) if number.is_integer() else f"{number:.{digits}g}"
