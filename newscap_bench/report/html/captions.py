"""Captions cut into plain text and marked entities, which the page's script shows as they are."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from newscap_bench.metrics.mention_errors import kinds_in_sample
from newscap_bench.metrics.samples import MentionPair
from newscap_bench.records.record import Mention, Mentions
from newscap_bench.scoring.measurement import Measurement
from newscap_bench.system.progress import printable
from newscap_bench.text.tidy import tidy, transliterate, without_line_breaks

_INSIDE_WORD = re.compile(r"(?<=\w)(?=\w)")


class Place(NamedTuple):
    start: int
    end: int
    mention: Mention


class MarkedText(NamedTuple):
    text: str
    places: list[Place]
    """In order, and never overlapping."""


def known_places(starts: Sequence[Sequence[int]], mentions: Sequence[Mention]) -> list[list[Place]]:
    """Each text's places. `starts` are by text, and `mentions` of all the texts together."""
    remaining = iter(mentions)
    return [
        [Place(start, start + len(m.text), m) for start, m in zip(own, remaining, strict=False)]
        for own in starts
    ]


def searched_places(
    texts: Sequence[str], mentions: Sequence[Mention]
) -> tuple[list[list[Place]], list[Mention]]:
    """For mentions that came without positions: each text's places, and the mentions left over."""
    joined = "\n".join(texts)  # No caption has a line break by now.
    found = _in_order(joined, mentions)
    absent: list[Mention] = []
    if found is None:
        found, absent = _longest_first(joined, mentions)
    offsets = [0, *accumulate(len(text) + 1 for text in texts)]
    places: list[list[Place]] = [[] for _ in texts]
    for start, end, mention in found:
        owner = bisect_right(offsets, start) - 1
        places[owner].append(Place(start - offsets[owner], end - offsets[owner], mention))
    return places, absent


def as_written(written: str, seen: str, places: list[Place]) -> MarkedText:
    """Carry places over from the text that the recogniser saw, which may have lost its accents."""
    if written != seen:
        for text in (tidy(written), without_line_breaks(written)):
            if transliterate(text) == seen:
                return MarkedText(text, _before_transliteration(text, places))
    return MarkedText(seen, places)


def _before_transliteration(text: str, places: list[Place]) -> list[Place]:
    # Where each character begins once transliterated: "ß" takes two places, and some take none.
    begins = [0, *accumulate(len(transliterate(character)) for character in text)]
    moved, taken = [], 0
    for start, end, mention in places:
        # Two mentions can share a character, as in "½", and the first one keeps it.
        first = max(bisect_right(begins, start) - 1, taken)
        taken = max(bisect_left(begins, end), first)
        while taken < len(text) and begins[taken + 1] == begins[taken]:
            taken += 1  # A combining accent belongs with its letter.
        moved.append(Place(first, taken, mention))
    return moved


def _in_order(text: str, mentions: Sequence[Mention]) -> list[Place] | None:
    """Recognisers list mentions as they stand, which mostly settles the occurrence meant."""
    places: list[Place] = []
    for mention in mentions:
        place = next(_occurrences(text, mention, places[-1].end if places else 0), None)
        if place is None:
            return None
        places.append(place)
    return places


def _longest_first(text: str, mentions: Sequence[Mention]) -> tuple[list[Place], list[Mention]]:
    """So that "York" does not take the place of "New York"."""
    places, absent = [], []
    taken = bytearray(len(text))
    # One search for all repeats of a mention, each going on from where the last one stopped.
    searches = {mention: _occurrences(text, mention, 0) for mention in mentions}
    for mention in sorted(mentions, key=lambda mention: -len(mention.text)):
        place = next((p for p in searches[mention] if not any(taken[p.start : p.end])), None)
        if place is None:
            absent.append(mention)
        else:
            places.append(place)
            taken[place.start : place.end] = b"\1" * len(mention.text)
    return sorted(places), absent


def _occurrences(text: str, mention: Mention, position: int) -> Iterator[Place]:
    if not mention.text or "\n" in mention.text:
        return
    while (start := text.find(mention.text, position)) >= 0:
        end, position = start + len(mention.text), start + 1
        if not (_INSIDE_WORD.match(text, start) or _INSIDE_WORD.match(text, end)):
            yield Place(start, end, mention)


Entity = tuple[str, str, list[int]] | tuple[str, str, list[int], list[str | None]]
"""Its text, its label, the systems that got it wrong, and their kinds of error if any is known."""
Side = tuple[list[list[str | Entity]], list[Entity]]
"""The parts of some captions, and their stored mentions that are nowhere in their text."""
Errors = dict[int, dict[Mention, str | None]]
"""By the system's number: its spurious or missed mentions, and their kinds."""


def marked_captions(measurements: Sequence[Measurement]) -> Iterator[tuple[Side, list[Side]]]:
    """For each sample: its references, and each system's prediction."""
    systems = [_System(measurement) for measurement in measurements]
    for index in range(len(measurements[0].samples)):
        predictions, missed = [], {}
        for number, system in enumerate(systems):
            spurious, missed[number] = system.errors(index)
            predictions.append(system.prediction(index, {number: spurious}))
        yield systems[0].references(index, missed), predictions


class _System:
    def __init__(self, measurement: Measurement) -> None:
        self._found = measurement
        self._texts, self._records = measurement.samples.prepared, measurement.samples.records
        recogniser = measurement.samples.setup.recogniser if measurement.entities else None
        # Stored mentions do not say where they begin, so they are searched for.
        self._mention_starts: Sequence[Sequence[int] | None] = [None] * len(self._texts.flat)
        if recogniser and measurement.samples.setup.stored_references:
            starts = recogniser.mention_starts(self._texts.predictions)
            by_text = dict(zip(self._texts.starts, starts, strict=False))
            self._mention_starts = [by_text.get(text) for text in range(len(self._texts.flat))]
        elif recogniser:
            self._mention_starts = recogniser.mention_starts(self._texts.flat)

    def mentions(self, index: int) -> MentionPair:
        return self._found.mentions[index] if self._found.mentions else MentionPair((), ())

    def errors(self, index: int) -> list[dict[Mention, str | None]]:
        """Its spurious mentions and its missed ones."""
        if not self._found.entities:
            return [{}, {}]
        outcome = self._found.entities.outcome(self.mentions(index))
        kinds = self._found.error_kinds[index] or kinds_in_sample(self._found.entities, index)
        spurious = dict(zip(outcome.spurious, kinds.spurious, strict=True))
        if not self._records[index].references:  # Then only a name that the article lacks is wrong.
            spurious = {mention: kind for mention, kind in spurious.items() if kind == "invented"}
        return [spurious, dict(zip(outcome.missed, kinds.missed, strict=True))]

    def prediction(self, index: int, spurious: Errors) -> Side:
        start, written = self._texts.starts[index], self._records[index].prediction
        return self._side(start, [written or ""], self.mentions(index).predicted, spurious)

    def references(self, index: int, missed: Errors) -> Side:
        start, written = self._texts.starts[index] + 1, self._records[index].references
        return self._side(start, written, self.mentions(index).reference, missed)

    def _side(self, start: int, written: Sequence[str], mentions: Mentions, errors: Errors) -> Side:
        """`start` is where the `written` captions stand among all the system's texts."""
        own = slice(start, start + len(written))
        seen = self._texts.flat[own]
        starts = [found for found in self._mention_starts[own] if found is not None]
        if starts:
            places, absent = known_places(starts, mentions), list[Mention]()
        else:
            places, absent = searched_places(seen, mentions)

        def entity(text: str, mention: Mention) -> Entity:
            wrong = [number for number, faults in errors.items() if mention in faults]
            kinds = [errors[number][mention] for number in wrong]
            marked = printable(text), printable(mention.label), wrong
            return (*marked, kinds) if any(kinds) else marked

        captions = map(as_written, written, seen, places)
        return [list(_parts(c, entity)) for c in captions], [entity(m.text, m) for m in absent]


def _parts(caption: MarkedText, entity: Callable[[str, Mention], Entity]) -> Iterator[str | Entity]:
    position = 0
    for start, end, mention in caption.places:
        if start > position:
            yield printable(caption.text[position:start])
        yield entity(caption.text[start:end], mention)
        position = end
    if position < len(caption.text):
        yield printable(caption.text[position:])
