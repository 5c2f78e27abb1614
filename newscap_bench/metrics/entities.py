"""Precision and recall of named entities, from counts pooled over the samples."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from newscap_bench.errors import InputError, quoted
from newscap_bench.metrics import ENTITY_TYPES
from newscap_bench.metrics.metric import Array, Metric, number, percentage
from newscap_bench.metrics.samples import ALL, MentionPair, SampleSet
from newscap_bench.records.record import Mentions
from newscap_bench.text.protocols import lowercase_text

__all__ = ["ALL", "COUNTS", "MEASURES", "Entities", "Outcome", "column_name"]

COUNTS = ("predicted", "reference", "predicted_matched", "reference_matched")
MEASURES = ("precision", "recall", "f1")
_LISTED_TYPES = (ALL, "PERSON", "ORG", "GPE")
"""The types for which VACNIC's files have a list of reference mentions."""


class Outcome(NamedTuple):
    matched: Mentions
    """Predicted, and in the reference."""
    missed: Mentions
    spurious: Mentions


def column_name(label: str, measure: str) -> str:
    return measure if label == ALL else f"{label}_{measure}"


class Entities(Metric):
    titles = {
        "precision": ("Entity P", "Entity precision"),
        "recall": ("Entity R", "Entity recall"),
        "f1": ("Entity F1", "Entity F1"),
    }
    needs = ("references", "mentions")

    def __init__(self, samples: SampleSet) -> None:
        super().__init__(samples)
        recogniser = samples.setup.recogniser
        known: Collection[str] = (
            recogniser.labels
            if recogniser
            else {mention.label for pair in samples.mentions for side in pair for mention in side}
        )
        self.labels = (ALL, *_checked_types(samples.setup.entity_types, known))
        self._key = (
            lowercase_text if samples.has_entity_lists else samples.setup.protocol.mention_key
        )

    def columns(self) -> list[str]:
        return [column_name(label, measure) for label in self.labels for measure in MEASURES]

    def statistics(self) -> Array:
        """(N, labels x COUNTS)."""
        if self.samples.has_entity_lists:
            return self._against_lists()
        counts = np.zeros((len(self.samples), len(self.labels), len(COUNTS)))
        position = {label: index for index, label in enumerate(self.labels)}
        for row, pair in enumerate(self.samples.mentions):
            keys: dict[str, tuple[list[Hashable], list[Hashable]]] = {}
            for side, mentions in enumerate(pair):
                for mention in mentions:
                    for label in position.keys() & {ALL, mention.label}:
                        keys.setdefault(label, ([], []))[side].append(self._key(mention))
            for label, (predicted, reference) in keys.items():
                counts[row, position[label]] = count_matches(predicted, reference)
        return counts.reshape(len(counts), -1)

    def _against_lists(self) -> Array:
        """Match each type against its own list, as VACNIC does. Other types stay undefined."""
        counts = np.zeros((len(self.samples), len(self.labels), len(COUNTS)))
        samples = zip(self.samples.mentions, self.samples.stored_references, strict=True)
        for row, (pair, lists) in enumerate(samples):
            for label in _LISTED_TYPES:
                counts[row, self.labels.index(label)] = count_matches(
                    [self._key(m) for m in pair.predicted if label in (ALL, m.label)],
                    [self._key(m) for m in lists if m.label == label],
                )
        return counts.reshape(len(counts), -1)

    def scores(self, sums: Array) -> dict[str, Array]:
        columns = {}
        for label, counts in self._by_label(sums).items():
            precision, recall = precision_and_recall(counts)
            with np.errstate(invalid="ignore"):
                total = precision + recall
                f1 = np.where(total == 0, 0.0, 2 * precision * recall / total)
            for measure, values in zip(MEASURES, (precision, recall, f1), strict=True):
                columns[column_name(label, measure)] = values
        return columns

    def summary(self, sums: Array) -> dict[str, dict[str, Any]]:
        scores = self.scores(sums)
        return {
            "entities": {
                label: {
                    measure: number(scores[column_name(label, measure)]) for measure in MEASURES
                }
                | dict(zip(COUNTS, map(int, counts), strict=True))
                for label, counts in self._by_label(sums).items()
            }
        }

    def rewards(self, learnt: None) -> dict[str, Array]:
        """Matches are clipped here, since under the papers' rule repeating a name raises F1."""
        found, starts = self.samples.mentions_by_text, self.samples.prepared.starts
        counts = [
            count_clipped_matches(
                *(
                    [self._key(mention) for mention in mentions if label in (ALL, mention.label)]
                    for mentions in found[start:end]
                )
            )
            for start, end in pairwise(starts)
            for label in self.labels
        ]
        return self.scores(np.array(counts, np.float64).reshape(len(self.samples), -1))

    def outcome(self, pair: MentionPair) -> Outcome:
        predicted, reference = ({self._key(mention) for mention in side} for side in pair)
        return Outcome(
            matched=tuple(m for m in pair.predicted if self._key(m) in reference),
            missed=tuple(m for m in pair.reference if self._key(m) not in predicted),
            spurious=tuple(m for m in pair.predicted if self._key(m) not in reference),
        )

    def _by_label(self, sums: Array) -> dict[str, Array]:
        return dict(zip(self.labels, np.split(sums, len(self.labels), axis=-1), strict=True))


METRIC = Entities


def count_matches(predicted: Sequence[Hashable], reference: Sequence[Hashable]) -> tuple[int, ...]:
    """The four COUNTS. Repeats all count, which is why the two sides' matches can differ."""
    shared = set(predicted).intersection(reference).__contains__
    return len(predicted), len(reference), sum(map(shared, predicted)), sum(map(shared, reference))


def count_clipped_matches(
    predicted: Sequence[Hashable], *references: Sequence[Hashable]
) -> tuple[int, ...]:
    """The four COUNTS, where a name matches at most as often as one reference has it."""
    ours, theirs = Counter(predicted), [Counter(reference) for reference in references]
    matched = [ours & reference for reference in theirs]
    totals = sum(map(len, references)), reduce(or_, matched).total()
    return len(predicted), *totals, sum(counts.total() for counts in matched)


def precision_and_recall(counts: Array) -> tuple[Array, Array]:
    """From (..., 4) sums of COUNTS."""
    return percentage(counts[..., 2], counts[..., 0]), percentage(counts[..., 3], counts[..., 1])


def _checked_types(wanted: Sequence[str], known: Collection[str]) -> list[str]:
    """A misspelt label would score as "no such entities", so it is refused."""
    spelling = {label.upper(): label for label in (*ENTITY_TYPES, *known)}
    for label in wanted:
        if label.upper() not in spelling:
            raise InputError(
                f"Unknown entity type {quoted(label)}. The recogniser's labels are "
                f"{', '.join(sorted(known))}."
            )
    return list(dict.fromkeys(spelling[label.upper()] for label in (*ENTITY_TYPES, *wanted)))
