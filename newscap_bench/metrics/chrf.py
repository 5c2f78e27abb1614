"""chrF (Popović, 2015), as sacreBLEU computes it by default. It needs no words, only characters."""

import numpy as np

from newscap_bench.metrics.metric import Array, Metric
from newscap_bench.text.languages import sacrebleu, version_of

_BETA = 2


class Chrf(Metric):
    titles = {"chrf": ("chrF", "chrF")}

    def signature(self) -> dict[str, str]:
        return {"sacrebleu": version_of("sacrebleu")}

    def statistics(self) -> Array:
        """For each order: the prediction's n-grams, the best reference's, and their matches."""
        # sacreBLEU's own significance tests take their statistics from this method.
        count = sacrebleu().CHRF()._extract_corpus_statistics
        texts = self.samples.tidied
        rows = [
            count([prediction], [[reference] for reference in references])[0]
            for prediction, references in zip(texts.predictions, texts.references, strict=True)
        ]
        return np.array(rows, np.float64)

    def scores(self, sums: Array) -> dict[str, Array]:
        """sacreBLEU's formula, for many sums at once. An order that a side lacks is left out."""
        predicted, reference, matched = (sums[..., start::3] for start in range(3))
        orders = np.maximum(1, ((predicted > 0) & (reference > 0)).sum(axis=-1))
        precision = (matched / np.maximum(1, predicted)).sum(axis=-1) / orders
        recall = (matched / np.maximum(1, reference)).sum(axis=-1) / orders
        weighted = np.where(precision > 0, _BETA**2 * precision + recall, 1)
        return {"chrf": 100 * (1 + _BETA**2) * precision * recall / weighted}


METRIC = Chrf
