"""A corpus as integers. Splitting is the slow part, so all metrics start from one split."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from newscap_bench.metrics.corpus import Corpus
from newscap_bench.metrics.native.ragged import Integers, Ragged, number_words, starts_of


@dataclass(frozen=True)
class Coded:
    captions: Ragged
    """In the order of `all_captions`."""
    vocabulary: list[str]

    def split_further(self, split: Callable[[str], Iterable[str]]) -> "Coded":
        """Calls `split` once for each distinct word, rather than for each occurrence."""
        parts, vocabulary = number_words(map(split, self.vocabulary))
        return Coded(self.captions.substitute(parts), vocabulary)


def all_captions(corpus: Corpus) -> list[str]:
    """Each sample's prediction, then its references."""
    samples = zip(corpus.predictions, corpus.references, strict=True)
    return [text for prediction, references in samples for text in (prediction, *references)]


def split_at_spaces(corpus: Corpus) -> Coded:
    """At every single space, so that two in a row leave an empty word."""
    return Coded(*number_words(text.split(" ") for text in all_captions(corpus)))


def sample_spans(corpus: Corpus) -> Integers:
    """(N, 2): the number of each sample's prediction, and one past that of its last reference."""
    starts = corpus.shared(_sample_starts)
    members = np.fromiter(corpus.members, np.int64, len(corpus))
    return np.column_stack([starts[members], starts[members + 1]])


def _sample_starts(corpus: Corpus) -> Integers:
    return starts_of([1 + len(references) for references in corpus.references])
