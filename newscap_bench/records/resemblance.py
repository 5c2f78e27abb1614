"""What the texts say of a pairing. This may stop a run or draw a warning, and never pairs."""

import math
from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

from newscap_bench.records.keys import gist
from newscap_bench.records.record import Record
from newscap_bench.records.source import Source

Item = TypeVar("Item")
Partners = Mapping[int, Sequence[int]]

_LOOKED_AT = 400
_FEWEST_TO_TELL = 20
_STRANGERS = 5
_PROMPTS_SOUGHT = 10


def resembles_strangers_as_much(samples: Sequence[Record]) -> tuple[list[Record], int]:
    """If predictions are no more like their own references than like others', those that are not.

    The number is of those that were looked at: some hundreds, spread over the file.
    """
    chosen = spread([sample for sample in samples if sample.prediction and sample.references])
    if len({sample.references for sample in chosen}) < _FEWEST_TO_TELL:
        return [], 0
    # A few are enough to clear most files, and far quicker.
    if len(chosen) >= _LOOKED_AT and _are_beyond_chance(_leads(chosen[::8])):
        return [], 0
    leads = _leads(chosen)
    if _are_beyond_chance(leads):
        return [], 0
    return [sample for sample, lead in zip(chosen, leads, strict=True) if lead <= 0], len(chosen)


def _leads(samples: Sequence[Record]) -> list[float]:
    """From 1 for a prediction that is more like its reference than any stranger's, down to -1."""
    references = [_trigrams(" ".join(sample.references)) for sample in samples]
    # Neighbours often share an article, so the strangers stand far away.
    shifts = [len(samples) * step // (_STRANGERS + 1) for step in range(1, _STRANGERS + 1)]
    leads = []
    for n, sample in enumerate(samples):
        prediction = _trigrams(sample.prediction or "")
        own = _likeness(prediction, references[n])
        others = [_likeness(prediction, references[n - shift]) for shift in shifts]
        leads.append(sum((own > other) - (own < other) for other in others) / _STRANGERS)
    return leads


def _are_beyond_chance(leads: Sequence[float]) -> bool:
    # By chance the leads sum to 0, with a deviation of about 0.7 times the root of their number.
    return sum(leads) > 1.75 * math.sqrt(len(leads))


def fits_better_in_order(ours: Source, theirs: Source, partners: Partners) -> bool:
    """Whether the captions are far more like the references in the rows' own order."""
    if len(partners) != len(theirs):
        return False
    moved = [(n, rows[0], at) for at, (n, rows) in enumerate(partners.items()) if rows[0] != at]
    paired: list[float] = []
    in_order: list[float] = []
    for n, partner, position in spread(moved):
        prediction = _trigrams(ours.records[n].prediction or "")
        for row, likenesses in ((partner, paired), (position, in_order)):
            reference = _trigrams(" ".join(theirs.records[row].references))
            likenesses.append(_likeness(prediction, reference))
    lead = sum((b > a) - (b < a) for a, b in zip(paired, in_order, strict=True))
    return lead > 1.4 * math.sqrt(len(paired)) and sum(in_order) > 1.5 * sum(paired)


def check_prompts(ours: Source, theirs: Source, partners: Partners, must_quote: bool) -> str | None:
    """Say so if a prompt quotes another sample's article, or too few quote their own."""
    prompts = {
        n: prompt
        for n, rows in partners.items()
        if (prompt := ours.records[n].prompt) and theirs.records[rows[0]].article
    }
    texts = list(prompts.values())
    if len(set(texts)) < 2:
        return None
    start, end = _shared_start(texts), _shared_start([text[::-1] for text in texts])
    stretches = {n: _stretches(text[start : len(text) - end]) for n, text in prompts.items()}
    articles = {n: theirs.records[partners[n][0]].article or "" for n in prompts}
    shares = {n: _quoted_share(stretches[n], articles[n]) for n in prompts}
    astray = sorted((n for n in prompts if shares[n] < 1), key=shares.__getitem__)

    confirmed = {partners[n][0] for n in prompts if shares[n] == 1}
    rivals = [r for row, r in enumerate(theirs.records) if r.article and row not in confirmed]
    joined = "".join(rival.article or "" for rival in rivals) if astray else ""
    ends = list(accumulate(len(rival.article or "") for rival in rivals))
    for n in astray[:_PROMPTS_SOUGHT]:
        for stretch in [stretch for stretch in stretches[n] if stretch not in articles[n]][:3]:
            if (position := joined.find(stretch)) < 0:
                continue
            rival = rivals[bisect(ends, position)]
            share = _quoted_share(stretches[n], rival.article or "")
            if share >= 0.5 and share > shares[n]:
                return (
                    f"{ours.records[n].place} meets {theirs.records[partners[n][0]].place}, while "
                    f"its prompt quotes the article of {rival.place}."
                )
    # One in a hundred may just have an odd or tiny article.
    if must_quote and sum(share < 0.5 for share in shares.values()) > len(shares) // 100:
        return (
            f"{ours.records[astray[0]].place} has no id, and its prompt does not quote the article "
            f"of {theirs.records[partners[astray[0]][0]].place}. The dataset, --split and --sample "
            "must be those of the export."
        )
    return None


def _shared_start(texts: list[str]) -> int:
    pairs = enumerate(zip(min(texts), max(texts), strict=False))
    return next((index for index, (one, other) in pairs if one != other), len(min(texts)))


def _stretches(prompt: str) -> list[str]:
    """About ten runs of four words, spread over it."""
    words = prompt.split()
    starts = range(0, len(words) - 3, max(len(words) // 10, 1))
    return [" ".join(words[start : start + 4]) for start in starts]


def _quoted_share(stretches: list[str], article: str) -> float:
    found = sum(stretch in article for stretch in stretches)
    if 2 * found < len(stretches):  # A tokeniser may have respelt the prompt.
        article = gist(article)
        found = sum(gist(stretch) in article for stretch in stretches)
    return found / len(stretches) if stretches else 1


def spread(items: Sequence[Item]) -> Sequence[Item]:
    """A few hundred, evenly spaced, which are enough for a first look."""
    return items[:: max(len(items) // _LOOKED_AT, 1)]


def _trigrams(text: str) -> set[str]:
    """Of characters, since not every language puts spaces between words."""
    text = text[:600].casefold()
    return {text[start : start + 3] for start in range(len(text) - 2)}


def _likeness(one: set[str], other: set[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared or 1)
