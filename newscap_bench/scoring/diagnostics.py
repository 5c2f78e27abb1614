"""How captions relate to their articles. docs/metrics.md defines each figure."""

from collections import Counter
from collections.abc import Sequence
from math import comb

from newscap_bench.metrics.samples import MentionPair, SampleSet
from newscap_bench.records.record import Mentions, Record
from newscap_bench.text.overlap import SearchableText, plain_words

COPIED_RUN = 4
"""A run of this many words counts as copied if the article has it too."""

Figures = dict[str, float | None]


def diagnose(
    sample_set: SampleSet, mentions: Sequence[MentionPair] | None
) -> dict[str, int | Figures] | None:
    """The same figures for predictions and references, over the samples that have an article."""
    samples = sample_set.records
    known = sum(bool(sample.article) for sample in samples)
    if not known or sample_set.setup.protocol.multilingual:  # Words are matched in ASCII.
        return None

    predicted: Counter[str] = Counter()
    referenced: Counter[str] = Counter()
    for index, (sample, article) in enumerate(zip(samples, sample_set.articles, strict=True)):
        if article:
            pair = mentions[index] if mentions else MentionPair((), ())
            _count(predicted, [sample.prediction or ""], pair.predicted, article)
            _count(referenced, sample.references, pair.reference, article)

    for images in _images_by_article(samples):
        _count_repeats(predicted, [sample.prediction or "" for sample in images])
        _count_repeats(referenced, [text for sample in images for text in sample.references[:1]])
    return {
        "n": known,
        "predictions": _figures(predicted),
        "references": _figures(referenced),
    }


def _count(
    counts: Counter[str], captions: Sequence[str], mentions: Mentions, article: SearchableText
) -> None:
    counts["entities"] += len(mentions)
    counts["absent"] += sum(not article.has_name(mention.text) for mention in mentions)
    for caption in captions:
        words = plain_words(caption)
        copied: set[int] = set()
        for start in range(len(words) - COPIED_RUN + 1):
            if article.has_words(words[start : start + COPIED_RUN]):
                copied.update(range(start, start + COPIED_RUN))
        counts["captions"] += 1
        counts["length"] += len(caption.split())
        counts["words"] += len(words)
        counts["copied"] += len(copied)


def _images_by_article(samples: Sequence[Record]) -> list[list[Record]]:
    """A repeated row is the same image, and must not count as a second one."""
    images: dict[str, dict[str | int, Record]] = {}
    for index, sample in enumerate(samples):
        if sample.article:
            images.setdefault(sample.article_id or sample.article, {})[sample.id or index] = sample
    return [list(by_id.values()) for by_id in images.values() if len(by_id) > 1]


def _count_repeats(counts: Counter[str], captions: list[str]) -> None:
    same = Counter(b" ".join(plain_words(caption)) for caption in captions)
    counts["pairs"] += comb(len(captions), 2)
    counts["same"] += sum(comb(times, 2) for times in same.values())


def _figures(counts: Counter[str]) -> Figures:
    def percent(part: str, whole: str) -> float | None:
        return 100 * counts[part] / counts[whole] if counts[whole] else None

    return {
        "entities_not_in_article": percent("absent", "entities"),
        "copied_from_article": percent("copied", "words"),
        "length": counts["length"] / counts["captions"] if counts["captions"] else None,
        "same_caption_in_article": percent("same", "pairs"),
    }
