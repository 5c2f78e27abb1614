"""The input of the text metrics."""

from collections.abc import Sequence


class Corpus:
    """Captions as the protocol's tokeniser left them. Each sample has one reference or more."""

    def __init__(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        # Deleting the punctuation of "- -" leaves a space, which is as empty as "".
        self.predictions = [text if text.strip() else "" for text in predictions]
        self.references = references
        self.parent: tuple[Corpus, Sequence[int]] | None = None
        """The corpus and the members that a subset was selected from, to reuse work done there."""

    def __len__(self) -> int:
        return len(self.predictions)

    def select(self, members: Sequence[int]) -> "Corpus":
        subset = Corpus(
            [self.predictions[i] for i in members], [self.references[i] for i in members]
        )
        subset.parent = self, members
        return subset
