"""ROUGE-L: the mean F-measure of the longest common subsequence."""

import numpy as np

from newscap_bench.metrics.metric import Array, Metric, mean_statistics, percentage
from newscap_bench.metrics.words import Integers, Ragged, sample_spans, split_at_spaces
from newscap_bench.system.kernels import compiled, kernel
from newscap_bench.system.threads import in_batches
from newscap_bench.text.protocols import Texts

_BETA = 1.2


class RougeL(Metric):
    titles = {"rouge_l": ("ROUGE-L", "ROUGE-L")}
    needs = ("references", "tokens")

    def statistics(self) -> Array:
        tokens = self.samples.tokens
        if self.samples.setup.engine == "pycocoevalcap":
            values = _from_pycocoevalcap(tokens)
        else:
            words, spans = tokens.shared(split_at_spaces).captions, tokens.shared(sample_spans)
            values = in_batches(lambda samples: _f_measures(words, samples), spans)
        # An empty prediction is one empty word, which would match the gap in a doubled space.
        values[[not text for text in tokens.predictions]] = 0
        return mean_statistics(values)

    def scores(self, sums: Array) -> dict[str, Array]:
        return {"rouge_l": percentage(sums[..., 0], sums[..., 1])}


METRIC = RougeL


def _from_pycocoevalcap(tokens: Texts) -> Array:
    from pycocoevalcap.rouge.rouge import Rouge

    samples = zip(tokens.predictions, tokens.references, strict=True)
    return np.array([Rouge().calc_score([ours], theirs) for ours, theirs in samples])


@kernel
def _f_measures(captions: Ragged, samples: Integers) -> Array:
    """The best precision and the best recall may come from different references."""
    words, starts = captions
    measures = np.zeros(len(samples))
    for sample in range(len(samples)):
        prediction, end = samples[sample]
        ours = words[starts[prediction] : starts[prediction + 1]]
        precision = recall = 0.0
        for reference in range(prediction + 1, end):
            theirs = words[starts[reference] : starts[reference + 1]]
            common = _longest_common_subsequence(ours, theirs)
            precision = max(precision, common / len(ours))
            recall = max(recall, common / len(theirs))
        if precision > 0:
            measures[sample] = (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)
    return measures


@compiled
def _longest_common_subsequence(ours: Integers, theirs: Integers) -> int:
    row = np.zeros(len(theirs), np.int32)  # One row of the usual table, updated in place.
    left = 0
    for word in ours:
        diagonal = left = 0
        for column in range(len(theirs)):
            above = row[column]
            left = diagonal + 1 if word == theirs[column] else max(left, above)
            row[column], diagonal = left, above
    return left
