"""Transform and Tell's precision and recall of proper nouns: single tokens, whose case counts."""

import numpy as np

from newscap_bench.metrics.entities import (
    count_clipped_matches,
    count_matches,
    precision_and_recall,
)
from newscap_bench.metrics.metric import Array, Metric


class ProperNouns(Metric):
    titles = {
        "proper_noun_precision": ("Proper noun P", "Proper-noun precision"),
        "proper_noun_recall": ("Proper noun R", "Proper-noun recall"),
    }
    needs = ("references", "tags")

    def statistics(self) -> Array:
        return np.array([count_matches(*pair) for pair in self.samples.proper_nouns], np.float64)

    def scores(self, sums: Array) -> dict[str, Array]:
        return dict(zip(self.titles, precision_and_recall(sums), strict=True))

    def rewards(self, learnt: None) -> dict[str, Array]:
        counts = [count_clipped_matches(*pair) for pair in self.samples.proper_nouns]
        return self.scores(np.array(counts, np.float64))


METRIC = ProperNouns
