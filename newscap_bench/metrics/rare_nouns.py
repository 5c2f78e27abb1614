"""Transform and Tell's precision and recall of the proper nouns that training never showed."""

import unicodedata
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from newscap_bench.errors import InputError
from newscap_bench.metrics.entities import (
    count_clipped_matches,
    count_matches,
    precision_and_recall,
)
from newscap_bench.metrics.metric import Array, Metric
from newscap_bench.metrics.samples import SampleSet
from newscap_bench.system.cache import cached_json
from newscap_bench.system.progress import progress, say
from newscap_bench.system.storage import digest
from newscap_bench.text.tidy import tidy

if TYPE_CHECKING:
    from newscap_bench.entities.recogniser import Recogniser

_CACHED = "proper-nouns/{}.v2.json"
_SAMPLES_PER_PART = 1000
"""Each part is saved, so that an interrupted count loses about a minute."""


class RareNouns(Metric):
    titles = {
        "rare_noun_precision": ("Rare noun P", "Rare-noun precision"),
        "rare_noun_recall": ("Rare noun R", "Rare-noun recall"),
        "article_rare_noun_precision": ("Article-rare P", "Article-rare-noun precision"),
        "article_rare_noun_recall": ("Article-rare R", "Article-rare-noun recall"),
    }
    needs = ("references", "tags")

    def __init__(self, samples: SampleSet) -> None:
        from newscap_bench.datasets import open_dataset  # Parquet is slow to import.

        super().__init__(samples)
        if samples.dataset is None:
            raise InputError(
                "rare_nouns needs the training split, to know which names are rare. Import the "
                "corpus with `newscap-bench data import`, and score with --dataset NAME."
            )
        if samples.setup.recogniser is None:
            raise InputError(
                "rare_nouns must tag the training split and the captions with one model. Leave out "
                "--ner stored."
            )
        dataset = open_dataset(samples.dataset)
        if "train" not in dataset.split_names:
            raise InputError(
                f"rare_nouns needs a training split, and {dataset.name} has only "
                f"{', '.join(dataset.split_names)}. Import it again with its train split."
            )
        self._recogniser, self._training = samples.setup.recogniser, dataset.split("train")
        self._training_hash = self._training.hash_of("reference", "headline", "article")

    def signature(self) -> dict[str, str]:
        return {"train": self._training_hash[:8]}

    def statistics(self) -> Array:
        """The entities' four counts for nouns in no training caption, then in no article either."""
        return self._counts(count_matches)

    def scores(self, sums: Array) -> dict[str, Array]:
        values = (*precision_and_recall(sums[..., :4]), *precision_and_recall(sums[..., 4:]))
        return dict(zip(self.titles, values, strict=True))

    def rewards(self, learnt: None) -> dict[str, Array]:
        return self.scores(self._counts(count_clipped_matches))

    def _counts(self, count: Callable[..., tuple[int, ...]]) -> Array:
        key = digest(self._recogniser.name, self._training_hash)
        if key not in _seen:
            nouns = cached_json(_CACHED.format(key), self._count_training_nouns)
            _seen[key] = tuple(map(frozenset, nouns))
        rows = [
            [count(*([n for n in side if n not in seen] for side in pair)) for seen in _seen[key]]
            for pair in self.samples.proper_nouns
        ]
        return np.array(rows, np.float64).reshape(len(rows), -1)

    def _count_training_nouns(self) -> list[list[str]]:
        """The proper nouns of the training captions, and those of captions and articles."""
        from newscap_bench.datasets.sample import full_text

        say(f"Counting the proper nouns of {self._training}. This happens once.")
        rows = self._training.rows("reference", "headline", "article")
        recogniser = self._recogniser.without_cache()  # A whole corpus would swamp it.
        in_captions: set[str] = set()
        in_articles: set[str] = set()
        with progress("Tagging training samples", len(self._training)) as advance:
            while part := list(islice(rows, _SAMPLES_PER_PART)):
                sides = [tidy(row[0]) for row in part], [full_text(*row[1:]) for row in part]
                name = _CACHED.format(digest(recogniser.name, part))
                captions, articles = cached_json(name, partial(_proper_nouns, recogniser, sides))
                in_captions.update(captions)
                in_articles.update(articles)
                advance(len(part))
        return [sorted(in_captions), sorted(in_captions | in_articles)]


METRIC = RareNouns

_seen: dict[str, tuple[frozenset[str], ...]] = {}
"""What `_count_training_nouns` gave, kept for the next system or batch."""


def _proper_nouns(recogniser: "Recogniser", sides: Iterable[list[str]]) -> list[list[str]]:
    # An article stands once for each of its images.
    tagged = (recogniser.tags(list(dict.fromkeys(texts))) for texts in sides)
    return [
        sorted(
            {unicodedata.normalize("NFC", w) for text in side for w, tag in text if tag == "PROPN"}
        )
        for side in tagged
    ]
