"""Random choices that are the same on every machine and in every Python version."""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Dice:
    """Built on `random()` alone, the one method whose stream Python promises never to change."""

    def __init__(self, seed: str) -> None:
        generator = random.Random()
        generator.seed(seed, version=2)
        self._random = generator.random

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        return low + int(self._random() * (high - low + 1))

    def chance(self, percent: int) -> bool:
        return self.between(0, 99) < percent

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def several(self, options: Sequence[T], count: int) -> list[T]:
        """Distinct options, in random order."""
        left = list(options)
        return [left.pop(self.between(0, len(left) - 1)) for _ in range(count)]

    def shuffled(self, options: Sequence[T]) -> list[T]:
        return self.several(options, len(options))
