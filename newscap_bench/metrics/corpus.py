"""The input of the text metrics."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Corpus:
    """Captions as the protocol's tokeniser left them. Each sample has one reference or more."""

    predictions: Sequence[str]
    references: Sequence[Sequence[str]]

    def __len__(self) -> int:
        return len(self.predictions)

    def select(self, members: Sequence[int]) -> "Corpus":
        return Corpus([self.predictions[i] for i in members], [self.references[i] for i in members])
