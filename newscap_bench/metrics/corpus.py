"""The input of the text metrics."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Corpus:
    """Captions as the protocol's tokeniser left them. Each sample has one reference or more."""

    def __init__(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        # Deleting the punctuation of "- -" leaves a space, which is as empty as "".
        self.predictions = [text if text.strip() else "" for text in predictions]
        self.references = references
        self.members: Sequence[int] = range(len(predictions))
        """The samples' positions in the whole corpus, of which this one may be a subset."""
        self._whole: Corpus | None = None
        self._shared: dict[Callable[[Corpus], Any], Any] = {}

    def __len__(self) -> int:
        return len(self.predictions)

    def select(self, members: Sequence[int]) -> "Corpus":
        subset = Corpus(
            [self.predictions[i] for i in members], [self.references[i] for i in members]
        )
        subset.members = [self.members[i] for i in members]
        subset._whole = self._whole or self
        return subset

    def shared(self, build: Callable[["Corpus"], T]) -> T:
        """`build` of the whole corpus, computed once for all its metrics and subsets."""
        whole = self._whole or self
        if build not in whole._shared:
            whole._shared[build] = build(whole)
        return cast(T, whole._shared[build])
