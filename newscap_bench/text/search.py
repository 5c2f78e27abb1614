"""Finding the predictions or references that pass a test, and wording what was found.

This runs on every evaluation, so a pattern is first sought in all the texts joined together, and
what must be common to matter is first sought in a few hundred of them.
"""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from newscap_bench.errors import quoted
from newscap_bench.records.record import Record
from newscap_bench.records.resemblance import spread

Test = Callable[[int], object]


@dataclass(frozen=True)
class SideTexts:
    """One side's texts, each with the sample that it belongs to."""

    noun: str
    texts: list[str]
    samples: Sequence[Record]
    private: bool = False
    """None of them may be quoted."""

    @classmethod
    def predictions(cls, samples: Sequence[Record]) -> "SideTexts":
        return cls("predictions", [sample.prediction or "" for sample in samples], samples)

    @classmethod
    def references(cls, samples: Sequence[Record], private: bool = False) -> "SideTexts":
        owners = [sample for sample in samples for _ in sample.references]
        return cls("references", [text for s in samples for text in s.references], owners, private)

    def spread(self) -> "SideTexts":
        return SideTexts(self.noun, list(spread(self.texts)), spread(self.samples))

    @cached_property
    def joined(self) -> tuple[bytes, list[int]]:
        """All the texts, and where each ends. Bytes are searched several times faster than text."""
        encoded = [text.encode("utf-8", "surrogatepass") for text in self.texts]
        return b"".join(encoded), list(accumulate(map(len, encoded)))

    def holding(self, test: Callable[[str], object], signs: Sequence[str]) -> list[int]:
        """Only a text with one of `signs` can pass the test, and they are far quicker to seek."""
        marked = set()
        joined, ends = self.joined
        for sign in map(str.encode, signs):
            # Single bytes are found far sooner still, and most files lack one of a rare sign's.
            position = joined.find(sign) if all(byte in joined for byte in sign) else -1
            while position >= 0:
                marked.add(index := bisect(ends, position))
                position = joined.find(sign, ends[index])
        return [index for index in sorted(marked) if test(self.texts[index])]

    def share(self, test: Test) -> float:
        """Estimated from texts spread evenly over the file."""
        looked_at = spread(range(len(self.texts)))
        return sum(bool(test(index)) for index in looked_at) / max(len(looked_at), 1)

    def common(self, test: Test, least_share: float) -> list[int]:
        """The texts that pass the test, if that many do. Real captions show any oddity rarely."""
        if self.share(test) < least_share / 2:
            return []
        found = [index for index in range(len(self.texts)) if test(index)]
        return found if len(found) >= least_share * len(self.texts) else []

    def warn(self, found: list[int], finding: str, remedy: str) -> Iterator[str]:
        if found:
            text = self.texts[found[0]]
            example = text if len(text) <= 120 else f"{text[:70]} … {text[-45:]}"
            shown = "" if self.private else f": {quoted(example, 160)}"
            yield (
                f"{len(found):,} of {len(self.texts):,} {self.noun} {finding} (first: "
                f"{self.samples[found[0]].place}{shown}). {remedy}"
            )
