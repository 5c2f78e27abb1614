"""Lists of integers of different lengths, held in two flat arrays that kernels can read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.integer[Any]]


class Ragged(NamedTuple):
    values: Integers
    starts: Integers
    """List i is values[starts[i] : starts[i + 1]]."""

    def take(self, rows: Integers) -> "Ragged":
        """The lists of these numbers, in this order."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = starts_of(lengths)
        places = np.repeat(self.starts[rows] - starts[:-1], lengths)
        places += np.arange(len(places))
        return Ragged(self.values[places], starts)

    def substitute(self, replacements: "Ragged") -> "Ragged":
        """Each value v gives way to list v of the replacements."""
        replaced = replacements.take(self.values)
        return Ragged(replaced.values, replaced.starts[self.starts])


def starts_of(lengths: Integers | Sequence[int]) -> Integers:
    starts = np.zeros(len(lengths) + 1, np.int64)
    starts[1:] = lengths
    return np.cumsum(starts, out=starts)


def number_words(lists: Iterable[Iterable[str]]) -> tuple[Ragged, list[str]]:
    """The lists with a number in place of each word, and the word that each number stands for."""
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    number_of = numbers.__getitem__
    values: list[int] = []
    starts = [0]
    for words in lists:
        values.extend(map(number_of, words))
        starts.append(len(values))
    return Ragged(np.array(values, np.int32), np.array(starts, np.int64)), list(numbers)
