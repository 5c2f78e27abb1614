"""CIDEr-D: agreement in n-grams, each weighted by how few samples' references have it."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from newscap_bench.errors import first_few
from newscap_bench.metrics.metric import Array, Metric, mean_statistics, percentage
from newscap_bench.metrics.samples import SampleSet
from newscap_bench.metrics.words import (
    Integers,
    NGrams,
    PairTable,
    Ragged,
    number_ngrams,
    sample_spans,
    slot_of_pair,
)
from newscap_bench.system.kernels import kernel
from newscap_bench.system.threads import in_parallel
from newscap_bench.text.protocols import Texts

_SIGMA = 6.0
_END = " <END>"  # No protocol leaves such a token in a caption.


@dataclass(frozen=True)
class FixedWeights:
    """The n-grams of all of a Scorer's references, and how many samples have each."""

    words: dict[str, int]
    tables: list[PairTable]
    frequencies: list[Integers]
    """By order, then by n-gram. Each ends in a 0, which the number -1 of an unseen one finds."""
    squared_idf: Array

    def frequencies_of(self, ngrams: NGrams) -> list[Integers]:
        """By order, those of the n-grams of some other captions."""
        numbers: list[Integers]
        numbers = [np.array([self.words.get(word, -1) for word in ngrams.vocabulary], np.int64)]
        for ours, theirs in zip(self.tables, ngrams.tables, strict=True):
            numbers.append(_find_pairs(ours.slots, ours.pairs, theirs.pairs, numbers[-1]))
        by_order = zip(self.frequencies, numbers, strict=True)
        return [frequencies[known] for frequencies, known in by_order]


class Cider(Metric):
    titles = {"cider": ("CIDEr", "CIDEr")}
    needs = ("references", "tokens")

    def statistics(self) -> Array:
        return self._as_a_corpus(range(len(self.samples)))

    def subset_statistics(self, statistics: Array, members: Sequence[int]) -> Array:
        return self._as_a_corpus(members)

    def scores(self, sums: Array) -> dict[str, Array]:
        return {"cider": percentage(sums[..., 0], sums[..., 1])}

    def notes(self, summaries: Mapping[str, Mapping[str, Any]]) -> list[str]:
        undefined = [name for name, group in summaries.items() if group["scores"]["cider"] is None]
        if len(undefined) == len(summaries):
            cause = "one sample" if len(self.samples) == 1 else "the same references for all"
            return [
                "CIDEr is undefined: it weighs words by how few samples have them, and with "
                f"{cause} every weight is zero. To reward a group of captions in training, use "
                "newscap_bench.Scorer, which takes the weights from all of your references."
            ]
        note = (
            f"CIDEr is undefined for {first_few(undefined)}: it weighs words by how few samples "
            "have them, which takes samples with different references."
        )
        return [note] if undefined else []

    @classmethod
    def learn(cls, references: SampleSet) -> FixedWeights:
        tokens = references.tokens
        if _have_the_same_references(tokens, range(len(references))):
            warnings.warn(
                "Every CIDEr reward will be 0, since all of this Scorer's samples have the same "
                "references. Give it all of your training references, not one group's.",
                stacklevel=1,
            )
        tokens = _ended(tokens, [False] * len(references), references.setup.end_token)
        ngrams, samples = number_ngrams(tokens), sample_spans(tokens)
        return FixedWeights(
            {word: number for number, word in enumerate(ngrams.vocabulary)},
            [PairTable(table.slots, table.pairs.copy()) for table in ngrams.tables],
            [np.append(_document_frequencies(n, samples), np.int32(0)) for n in ngrams.orders],
            _squared_idf(len(references)),
        )

    def rewards(self, learnt: FixedWeights) -> dict[str, Array]:
        tokens = _ended(self.samples.tokens, self.samples.finished, self.samples.setup.end_token)
        ngrams, samples = tokens.shared(number_ngrams), tokens.shared(sample_spans)
        lengths = np.diff(ngrams.orders[1].starts)
        by_order = [
            _similarities(order, samples, lengths, frequencies, learnt.squared_idf)
            for order, frequencies in zip(ngrams.orders, learnt.frequencies_of(ngrams), strict=True)
        ]
        return self.scores(mean_statistics(10 * np.mean(by_order, axis=0)))

    def _as_a_corpus(self, members: Sequence[int]) -> Array:
        """With the document frequencies of these samples' references."""
        tokens = self.samples.tokens
        if _have_the_same_references(tokens, members):
            return mean_statistics(np.full(len(members), np.nan))
        if self.samples.setup.engine == "pycocoevalcap":
            return mean_statistics(_from_pycocoevalcap(tokens, members))
        orders, samples = tokens.shared(number_ngrams).orders, tokens.shared(sample_spans)[members]
        lengths = np.diff(orders[1].starts)  # pycocoevalcap measures a caption in bigrams.
        squared_idf = _squared_idf(len(members))

        def similarities(ngrams: Ragged) -> Array:
            frequencies = _document_frequencies(ngrams, samples)
            return _similarities(ngrams, samples, lengths, frequencies, squared_idf)

        return mean_statistics(10 * np.mean(in_parallel(similarities, orders), axis=0))


METRIC = Cider


def _from_pycocoevalcap(tokens: Texts, members: Sequence[int]) -> Array:
    from pycocoevalcap.cider import cider

    references = {member: tokens.references[member] for member in members}
    predictions = {member: [tokens.predictions[member]] for member in members}
    return np.array(cider.Cider().compute_score(references, predictions)[1])


def _have_the_same_references(tokens: Texts, members: Sequence[int]) -> bool:
    def words(member: int) -> set[tuple[str, ...]]:
        start, end = tokens.starts[member : member + 2]
        return {tuple(text.split()) for text in tokens.flat[start + 1 : end]}

    first = words(members[0])
    return all(words(member) == first for member in members)


def _ended(tokens: Texts, finished: Sequence[bool], end_token: bool) -> Texts:
    """With the end token after every reference, and after each finished prediction."""
    if not end_token:
        return tokens
    flat = [text + _END for text in tokens.flat]
    for start, is_finished in zip(tokens.starts, finished, strict=False):
        if not is_finished:
            flat[start] = tokens.flat[start]
    return Texts(flat, tokens.starts)


def _squared_idf(samples: int) -> Array:
    """By document frequency. An n-gram that no reference has weighs as much as the rarest."""
    logarithms = np.log(np.maximum(1, np.arange(samples + 1)))
    squares: Array = (logarithms[-1] - logarithms) ** 2
    return squares


@kernel
def _similarities(
    ngrams: Ragged, samples: Integers, lengths: Integers, frequencies: Integers, squared_idf: Array
) -> Array:
    """The clipped cosine of tf-idf vectors, less a length penalty, averaged over the references."""
    values, starts = ngrams
    similarities = np.zeros(len(samples))
    # Both are indexed by n-gram, and are all zeros again after each sample.
    predicted = np.zeros(len(values), np.int32)
    referenced = np.zeros(len(values), np.int32)
    for sample in range(len(samples)):
        prediction, end = samples[sample]
        ours = values[starts[prediction] : starts[prediction + 1]]
        for ngram in ours:
            predicted[ngram] += 1
        # The sums run over occurrences, which supplies one factor of each n-gram's count.
        our_square = 0.0
        for ngram in ours:
            our_square += predicted[ngram] * squared_idf[frequencies[ngram]]

        for reference in range(prediction + 1, end):
            theirs = values[starts[reference] : starts[reference + 1]]
            for ngram in theirs:
                referenced[ngram] += 1
            product = their_square = 0.0
            for ngram in theirs:
                weight = squared_idf[frequencies[ngram]]
                product += min(predicted[ngram], referenced[ngram]) * weight
                their_square += referenced[ngram] * weight
            for ngram in theirs:
                referenced[ngram] = 0
            if product > 0:
                gap = lengths[prediction] - lengths[reference]
                penalty = math.exp(-gap * gap / (2 * _SIGMA**2))
                similarities[sample] += penalty * product / math.sqrt(our_square * their_square)

        for ngram in ours:
            predicted[ngram] = 0
        similarities[sample] /= end - prediction - 1
    return similarities


@kernel
def _document_frequencies(ngrams: Ragged, samples: Integers) -> Integers:
    """By n-gram, the number of samples that have it in a reference."""
    frequencies = np.zeros(len(ngrams.values), np.int32)
    last_seen_in = np.zeros(len(ngrams.values), np.int32)
    for sample in range(len(samples)):
        prediction, end = samples[sample]
        for ngram in ngrams.values[ngrams.starts[prediction + 1] : ngrams.starts[end]]:
            if last_seen_in[ngram] != sample + 1:
                last_seen_in[ngram] = sample + 1
                frequencies[ngram] += 1
    return frequencies


@kernel
def _find_pairs(slots: Integers, pairs: Integers, wanted: Integers, known: Integers) -> Integers:
    """The numbers that a PairTable has for the pairs of another, or -1.

    `known` gives the same for the halves of those pairs.
    """
    numbers = np.full(len(wanted), -1, np.int64)
    for index, pair in enumerate(wanted):
        first, second = known[pair >> 32], known[pair & 0xFFFFFFFF]
        if first >= 0 and second >= 0:
            numbers[index] = slots[slot_of_pair(slots, pairs, first << 32 | second)]
    return numbers
