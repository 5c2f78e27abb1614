"""VACNIC's Tables 5 and 6 for any dataset, and what its splits have in common."""

import hashlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import combinations, islice
from pathlib import Path
from typing import Any

from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.datasets.sample import full_text
from newscap_bench.entities import STORED
from newscap_bench.entities.recogniser import Recogniser
from newscap_bench.records.record import Mentions
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import file_hash
from newscap_bench.text.overlap import SearchableText
from newscap_bench.text.tidy import tidy

SUBSETS = {
    "face_name": (True, True),
    "noface_noname": (False, False),
    "face_noname": (True, False),
    "noface_name": (False, True),
}
"""Table 6's columns, as (has a face, has a name)."""
_CAPTIONS_AT_ONCE = 50_000


@dataclass
class Tally:
    """Counts over one split, or over several added up."""

    counts: Counter[str] = field(default_factory=Counter)
    faces_and_names: Counter[tuple[bool, bool]] = field(default_factory=Counter)
    """Of the samples whose faces are known."""
    article_words: dict[int, int] = field(default_factory=dict)
    """By a hash of the text, so that an article with several images counts once."""

    def add(self, other: "Tally") -> None:
        self.counts += other.counts
        self.faces_and_names += other.faces_and_names
        self.article_words |= other.article_words

    def statistics(self) -> dict[str, int | float | None]:
        """Table 5, and the share of entities in the article. Shares are percentages."""
        counts, known = self.counts, self.faces_and_names
        with_faces = known[True, True] + known[True, False]
        return {
            "images": counts["samples"],
            "article_words": _ratio(sum(self.article_words.values()), len(self.article_words)),
            "caption_words": _ratio(counts["caption_words"], counts["samples"]),
            "captions_with_entities": _ratio(100 * counts["with_entities"], counts["samples"]),
            "captions_with_names": _ratio(100 * counts["with_names"], counts["samples"]),
            "images_with_faces": _ratio(100 * with_faces, known.total()),
            "unknown_faces": counts["samples"] - known.total(),
            "entities_in_article": _ratio(100 * counts["entities_in_article"], counts["entities"]),
        }

    def subsets(self, gated: bool) -> dict[str, float | None]:
        """Table 6. The gate takes an image's faces away when its caption names nobody."""
        counts: Counter[tuple[bool, bool]] = Counter()
        for (face, name), count in self.faces_and_names.items():
            counts[face and (name or not gated), name] += count
        return {key: _ratio(100 * counts[pair], counts.total()) for key, pair in SUBSETS.items()}


@dataclass(frozen=True)
class SplitOverlap:
    """How many samples of `split` have an article, caption or image that `other` has too."""

    split: str
    other: str
    samples: int
    articles: int | None
    captions: int | None
    images: int | None


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    tallies: dict[str, Tally]
    """By split, and then "all"."""
    shared: list[SplitOverlap]
    entity_sources: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "dataset": self.dataset.name,
            "synthetic": self.dataset.synthetic,
            "entity_sources": self.entity_sources,
            "face_model": self.dataset.face_model,
            "splits": {
                name: {
                    **tally.statistics(),
                    "detected": tally.subsets(gated=False),
                    "caption_gated": tally.subsets(gated=True),
                }
                for name, tally in self.tallies.items()
            },
            "shared": [vars(pair) for pair in self.shared],
        }


def audit(dataset: Dataset, ner: str) -> Audit:
    """The recogniser `ner` reads only the captions for which the source has no mentions."""
    tallies, total = {}, Tally()
    sources: set[str] = set()
    for split in dataset.splits:
        split.require_references("The audit")
    for split in dataset.splits:
        tallies[split.name] = _tally(split, _caption_mentions(split, ner, sources))
        total.add(tallies[split.name])
    return Audit(dataset, tallies | {"all": total}, _overlaps(dataset), sorted(sources))


def _caption_mentions(split: Split, ner: str, sources: set[str]) -> list[Mentions]:
    result: list[Mentions] = []
    rows = split.rows("reference", "reference_mentions")
    while batch := list(islice(rows, _CAPTIONS_AT_ONCE)):
        texts = [tidy(text) for text, stored in batch if stored is None]
        found = iter(_recognise(texts, ner, sources))
        result += [next(found) if stored is None else stored for _, stored in batch]
        if len(texts) < len(batch):
            sources.add(STORED)
    return result


def _recognise(texts: list[str], ner: str, sources: set[str]) -> list[Mentions]:
    if not texts:
        return []
    recogniser = Recogniser(ner)
    sources.add(recogniser.name)
    return recogniser.mentions(texts)


def _tally(split: Split, caption_mentions: list[Mentions]) -> Tally:
    tally = Tally()
    text, searchable = "", SearchableText("")
    rows = split.rows("reference", "has_face", "headline", "article")
    with progress(f"Auditing {split}", len(split)) as advance:
        for row, mentions in zip(rows, caption_mentions, strict=True):
            caption, has_face, headline, article = row
            has_name = any(mention.label == "PERSON" for mention in mentions)
            tally.counts.update(
                samples=1,
                caption_words=len(caption.split()),
                with_entities=int(bool(mentions)),
                with_names=int(has_name),
            )
            if has_face is not None:
                tally.faces_and_names[has_face, has_name] += 1
            if article:
                if full_text(headline, article) != text:  # An article's images are neighbours.
                    text = full_text(headline, article)
                    searchable = SearchableText(text)
                    tally.article_words[hash(text)] = len(article.split())
                found = sum(searchable.has_name(mention.text) for mention in mentions)
                tally.counts.update(entities=len(mentions), entities_in_article=found)
            advance(1)
    return tally


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


Keys = list[Hashable | None]
"""One per sample. Equal keys mean the same thing; None means that nothing is known."""


def _overlaps(dataset: Dataset) -> list[SplitOverlap]:
    splits = dataset.splits
    if len(splits) < 2:
        return []
    keys: list[dict[str, Keys]] = [
        {split.name: _article_keys(split) for split in splits},
        {split.name: [_text_key(text) for (text,) in split.rows("reference")] for split in splits},
        _image_keys(splits),
    ]
    return [
        SplitOverlap(
            later.name,
            other.name,
            len(later),
            *(_count(k[later.name], k[other.name]) for k in keys),
        )
        for other, later in combinations(splits, 2)
    ]


def _count(ours: Keys, theirs: Keys) -> int | None:
    known = set(theirs) - {None}
    if not known or all(key is None for key in ours):
        return None
    return sum(key in known for key in ours)


def _text_key(text: str) -> bytes:
    return hashlib.blake2b(tidy(text).encode(), digest_size=12).digest()


def _article_keys(split: Split) -> Keys:
    """By text, since one article can be filed under two ids."""
    return [_text_key(text) if text else key for text, key in split.rows("article", "article_id")]


def _image_keys(splits: list[Split]) -> dict[str, Keys]:
    """By the file's bytes. Without the file, the papers' corpora still have the image's id."""
    sizes = {split.name: [_size(path) for (path,) in split.rows("image")] for split in splits}
    splits_with_size = Counter(size for listed in sizes.values() for size in set(listed))
    keys: dict[str, Keys] = {split.name: [] for split in splits}
    with progress("Comparing images", sum(map(len, splits))) as advance:
        for split in splits:
            for (key, path), size in zip(split.rows("id", "image"), sizes[split.name], strict=True):
                if size is None:
                    keys[split.name].append(key if split.corpus else None)
                else:
                    # A file whose size no other split has need not be read.
                    may_be_shared = splits_with_size[size] > 1
                    keys[split.name].append(file_hash(Path(path)) if may_be_shared else size)
                advance(1)
    return keys


def _size(path: str | None) -> int | None:
    try:
        return None if path is None else Path(path).stat().st_size
    except OSError:
        return None
