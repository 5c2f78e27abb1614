"""Mentions, sentences and tags of texts: batched, on all cores, and cached on disk."""

import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from copy import copy
from functools import cached_property
from typing import Any, TypeVar

from newscap_bench.entities import DEFAULT_RECOGNISER, DEVICES
from newscap_bench.entities.analyser import Analyser, Analysis, Detail, RecogniserChoice
from newscap_bench.entities.cache import AnalysisCache
from newscap_bench.entities.native import NativeAnalyser
from newscap_bench.entities.spacy_analyser import SpacyAnalyser
from newscap_bench.errors import InputError, check_choice, quoted
from newscap_bench.records.record import Mention, Mentions
from newscap_bench.records.values import as_valid_unicode
from newscap_bench.system.progress import progress
from newscap_bench.system.threads import cores, in_order

T = TypeVar("T")

ANALYSERS: list[Callable[[RecogniserChoice], Analyser | None]] = [
    NativeAnalyser.serving,
    SpacyAnalyser,
]
"""The first that does not return None is used."""

LONGEST_TEXT = 1_000_000
_BATCH_CHARACTERS = 50_000
_TEXTS_PER_LOOKUP = 2_000


class Recogniser:
    """It can be pickled, and used from threads and after a fork.

    The model is loaded only for texts that the cache does not have. To get several things from the
    same texts, ask for tags before sentences, and for sentences before mentions.
    """

    def __init__(
        self,
        model: str = DEFAULT_RECOGNISER,
        device: str = "cpu",
        *,
        engine: str = "native",
        python: str | os.PathLike[str] | None = None,
        cache: bool = True,
    ) -> None:
        check_choice("device", device, DEVICES)
        check_choice("engine", engine, ("native", "pycocoevalcap"))
        choice = RecogniserChoice(model, device, engine, None if python is None else str(python))
        self._analyser = next(filter(None, (offer(choice) for offer in ANALYSERS)))
        self._uses_cache = cache
        self.name = self._analyser.name
        self.labels = self._analyser.labels

    def mentions(self, texts: Sequence[str]) -> list[Mentions]:
        def extract(text: str, mentions: Any) -> Mentions:
            return tuple([Mention(name, sys.intern(label)) for name, label, _ in mentions])

        return self._each(texts, Detail.MENTIONS, extract)

    def mention_starts(self, texts: Sequence[str]) -> list[list[int]]:
        """Where in its text each of `mentions` begins."""
        starts = self._each(texts, Detail.MENTIONS, lambda _, found: [m[2] for m in found])
        return list(map(list, starts))

    def sentences(self, texts: Sequence[str]) -> list[list[str]]:
        def extract(text: str, spans: Any) -> list[str]:
            return [sentence for start, end in spans if (sentence := text[start:end].strip())]

        return list(map(list, self._each(texts, Detail.SENTENCES, extract)))

    def tags(self, texts: Sequence[str]) -> list[tuple[tuple[str, str], ...]]:
        """Each token's text and coarse part of speech, such as ("Paris", "PROPN")."""
        shared: dict[Any, Any] = {}  # A pair recurs often, and is kept once.

        def extract(text: str, tags: Any) -> tuple[tuple[str, str], ...]:
            return tuple([shared.setdefault(pair, pair) for pair in map(tuple, tags)])

        return self._each(texts, Detail.TAGS, extract)

    def without_cache(self) -> "Recogniser":
        """For texts that will not come again."""
        other = copy(self)
        other._uses_cache = False
        return other

    def check(self) -> None:
        """Load the model and try it, whatever the cache holds."""
        self._analyser.check()

    @cached_property
    def _cache(self) -> AnalysisCache:
        return AnalysisCache(self._analyser.cache_name)

    def _each(
        self, texts: Sequence[str], detail: Detail, extract: Callable[[str, Any], T]
    ) -> list[T]:
        """Only what `extract` makes of the wanted part of each analysis stays in memory."""
        texts = list(map(_analysable, texts))
        with closing(self._analyses(list(dict.fromkeys(texts)), detail)) as analyses:
            found = {text: extract(text, analysis[detail]) for text, analysis in analyses}
        return [found[text] for text in texts]

    def _analyses(
        self, texts: list[str], detail: Detail
    ) -> Generator[tuple[str, Analysis], None, None]:
        cache = self._cache if self._uses_cache and texts else None
        new = []
        for start in range(0, len(texts), _TEXTS_PER_LOOKUP):
            some = texts[start : start + _TEXTS_PER_LOOKUP]
            known = cache.get(some) if cache else {}
            for text in some:
                if text in known and known[text][detail] is not None:
                    yield text, known[text]
                else:
                    new.append(text)

        def analyse(batch: list[str]) -> dict[str, Analysis]:
            return dict(zip(batch, self._analyser.analyse(batch, detail), strict=True))

        characters = sum(map(len, new))
        threads = max(1, min(cores(), self._analyser.useful_threads(characters)))
        batches = _batches(new, min(_BATCH_CHARACTERS, characters // threads + 1))
        is_long = characters > _BATCH_CHARACTERS
        with (
            progress("Finding entities (characters)", characters)
            if is_long
            else nullcontext() as advance,
            closing(in_order(analyse, batches, threads)) as results,
        ):
            for analyses in results:
                if cache:  # Saved batch by batch, so that an interrupted run loses little.
                    cache.put(analyses)
                if advance:
                    advance(sum(map(len, analyses)))
                yield from analyses.items()


def _analysable(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise InputError(
            f"The text that starts {quoted(text[:80])} has {len(text):,} characters; spaCy's "
            f"limit is {LONGEST_TEXT:,}."
        )
    # spaCy refuses half of a surrogate pair, which a caption cut off at the wrong byte can hold.
    return as_valid_unicode(text)


def _batches(texts: list[str], characters: int) -> Iterator[list[str]]:
    start = size = 0
    for end, text in enumerate(texts, start=1):
        size += len(text)
        if size >= characters or end == len(texts):
            yield texts[start:end]
            start, size = end, 0
