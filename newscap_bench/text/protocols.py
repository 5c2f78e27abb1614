"""The ways in which papers prepare captions for scoring. docs/metrics.md compares them."""

import re
from bisect import bisect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, TypeVar, cast

from newscap_bench.records.record import Mention
from newscap_bench.text.tidy import transliterate

_PUNCTUATION = re.compile(r"[^\w\s]")
_ASCII_PUNCTUATION = bytes(code for code in range(128) if _PUNCTUATION.match(chr(code)))


T = TypeVar("T")


@dataclass(frozen=True)
class Texts:
    """The samples' captions at one stage of a protocol."""

    flat: list[str]
    """All in one list, each sample's prediction before its references."""
    starts: list[int]
    """Where each sample begins, and last the length of the list."""
    _shared: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, samples: Sequence[Sequence[str]]) -> "Texts":
        """Each sample is its prediction, then its references."""
        return cls(list(chain.from_iterable(samples)), [0, *accumulate(map(len, samples))])

    @cached_property
    def predictions(self) -> list[str]:
        return [self.flat[start] for start in self.starts[:-1]]

    @cached_property
    def references(self) -> list[list[str]]:
        return [self.flat[start + 1 : end] for start, end in pairwise(self.starts)]

    def each(self, change: Callable[[str], str]) -> "Texts":
        return Texts(list(map(change, self.flat)), self.starts)

    def with_blank_predictions_empty(self) -> "Texts":
        """Deleting the punctuation of "- -" leaves a space, which is as empty as no text."""
        flat = list(self.flat)
        for start in self.starts[:-1]:
            if flat[start].isspace():
                flat[start] = ""
        return Texts(flat, self.starts)

    def with_a_blank_reference(self) -> list[int]:
        """The numbers of those samples."""
        blank = {place for place, text in enumerate(self.flat) if not text or text.isspace()}
        return sorted({bisect(self.starts, place) - 1 for place in blank.difference(self.starts)})

    def shared(self, build: Callable[["Texts"], T]) -> T:
        """`build(self)`, computed once for all the metrics and subsets that ask for it."""
        if build not in self._shared:
            self._shared[build] = build(self)
        return cast(T, self._shared[build])


@dataclass(frozen=True)
class Protocol:
    name: str
    revision: int
    """Raised whenever a release changes any score under this protocol."""
    prepare: Callable[[str], str]
    """Gives the text in which entities are found, and which is then tokenised."""
    tokenize: Callable[[Sequence[str], bool], list[str]] | None
    """The flag asks that no text's tokens depend on the text after it. None if `multilingual`."""
    mention_key: Callable[[Mention], Hashable]
    """Two mentions match when their keys are equal."""
    keeps_case: bool = True

    @property
    def multilingual(self) -> bool:
        """Texts are taken as written, each language's own segmenter finds their words, and each
        language is scored alone. The other protocols are for English."""
        return self.tokenize is None


def _delete_punctuation(texts: Sequence[str], independent: bool) -> list[str]:
    # Most captions are ASCII, and bytes do the same deletion several times faster.
    return [
        text.encode().translate(None, _ASCII_PUNCTUATION).decode()
        if text.isascii()
        else _PUNCTUATION.sub("", text)
        for text in texts
    ]


def _penn_treebank(texts: Sequence[str], independent: bool) -> list[str]:
    from newscap_bench.text import ptb

    if independent:  # The same word then follows every text.
        return ptb.tokenize([line for text in texts for line in (text, "The")])[::2]
    return ptb.tokenize(texts)


def _unchanged(text: str) -> str:
    return text


def lowercase_text(mention: Mention) -> Hashable:
    return mention.text.lower()


def _text_and_label(mention: Mention) -> Hashable:
    return mention


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("vacnic", 1, transliterate, _delete_punctuation, lowercase_text),
        Protocol("tell", 1, _unchanged, _delete_punctuation, _text_and_label),
        Protocol("coco", 1, _unchanged, _penn_treebank, _text_and_label, keeps_case=False),
        Protocol("munichus", 1, _unchanged, None, lowercase_text),
    )
}
DEFAULT_PROTOCOL = "vacnic"
