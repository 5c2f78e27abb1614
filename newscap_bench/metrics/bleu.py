"""Corpus BLEU, with the closest reference length: pycocoevalcap's, and sacreBLEU's."""

import numpy as np

from newscap_bench.metrics.metric import Array, Metric
from newscap_bench.metrics.words import MAX_ORDER, Integers, Ragged, number_ngrams, sample_spans
from newscap_bench.system.kernels import kernel
from newscap_bench.system.threads import in_parallel
from newscap_bench.text.languages import sacrebleu, version_of
from newscap_bench.text.protocols import Texts

# pycocoevalcap adds these to every ratio, and they show in per-sample scores.
_ABOVE, _BELOW = 1e-15, 1e-9


class Bleu(Metric):
    titles = {f"bleu{n}": (f"BLEU-{n}", f"BLEU-{n}") for n in range(1, MAX_ORDER + 1)}
    needs = ("references", "tokens")

    def statistics(self) -> Array:
        """Length, closest reference length, n-grams by order, and matched n-grams by order."""
        tokens = self.samples.tokens
        if self.samples.setup.engine == "pycocoevalcap":
            return _from_pycocoevalcap(tokens)
        return _count(tokens)

    def scores(self, sums: Array) -> dict[str, Array]:
        ratio = (sums[..., 0] + _ABOVE) / (sums[..., 1] + _BELOW)
        brevity = np.exp(np.minimum(0, 1 - 1 / ratio))
        proposed, matched = np.split(sums[..., 2:], 2, axis=-1)
        products = np.cumprod((matched + _ABOVE) / (proposed + _BELOW), axis=-1)
        # A copy, because on a strided view NumPy 1.26 rounds a power by where the memory lies.
        return {
            f"bleu{order}": 100 * brevity * products[..., order - 1].copy() ** (1 / order)
            for order in range(1, MAX_ORDER + 1)
        }


METRIC = Bleu


class SacreBleu(Metric):
    """sacreBLEU's default, which a multilingual protocol takes for `bleu`."""

    titles = {"bleu4": Bleu.titles["bleu4"]}
    needs = ("references", "tokens")

    def signature(self) -> dict[str, str]:
        return {"sacrebleu": version_of("sacrebleu")}

    def statistics(self) -> Array:
        """The same counts as Bleu's, after sacreBLEU has tokenised the segmented text."""
        tokenize = sacrebleu().BLEU().tokenizer
        return _count(self.samples.tokens.each(lambda text: tokenize(text.rstrip())))

    def scores(self, sums: Array) -> dict[str, Array]:
        """sacreBLEU's formula, for many sums at once."""
        proposed, matched = np.split(sums[..., 2:], 2, axis=-1)
        # The first order without a match is given half a match, the next a quarter, and so on.
        smoothed = np.where(matched == 0, 0.5 ** np.cumsum(matched == 0, axis=-1), matched)
        with np.errstate(divide="ignore", invalid="ignore"):
            brevity = np.exp(np.minimum(0, 1 - sums[..., 1] / sums[..., 0]))
            bleu = 100 * brevity * np.exp(np.log(smoothed / proposed).mean(axis=-1))
        return {"bleu4": np.where((matched[..., 0] == 0) | (proposed[..., -1] == 0), 0.0, bleu)}


def _count(tokens: Texts) -> Array:
    orders, samples = tokens.shared(number_ngrams).orders, tokens.shared(sample_spans)
    proposed = [np.diff(ngrams.starts)[samples[:, 0]] for ngrams in orders]
    matched = in_parallel(lambda ngrams: _count_matches(ngrams, samples), orders)
    closest = _closest_lengths(np.diff(orders[0].starts), samples)
    return np.column_stack([proposed[0], closest, *proposed, *matched]).astype(np.float64)


def _from_pycocoevalcap(tokens: Texts) -> Array:
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

    rows = []
    for prediction, references in zip(tokens.predictions, tokens.references, strict=True):
        counts = cook_test(prediction, cook_refs(references), eff="closest")
        rows.append([counts["testlen"], counts["reflen"], *counts["guess"], *counts["correct"]])
    return np.array(rows, np.float64)


@kernel
def _closest_lengths(lengths: Integers, samples: Integers) -> Integers:
    """Of each sample's references, the length nearest the prediction's; the shorter in a tie."""
    closest = np.empty(len(samples), np.int64)
    for sample in range(len(samples)):
        prediction, end = samples[sample]
        own, best = lengths[prediction], lengths[prediction + 1]
        for length in lengths[prediction + 2 : end]:
            if (abs(length - own), length) < (abs(best - own), best):
                best = length
        closest[sample] = best
    return closest


@kernel
def _count_matches(ngrams: Ragged, samples: Integers) -> Integers:
    """An n-gram matches at most as often as the reference that has it most."""
    values, starts = ngrams
    matches = np.zeros(len(samples), np.int64)
    # Both are indexed by n-gram, and are all zeros again after each sample.
    counts = np.zeros(len(values), np.int32)
    allowance = np.zeros(len(values), np.int32)
    for sample in range(len(samples)):
        prediction, end = samples[sample]
        for reference in range(prediction + 1, end):
            for ngram in values[starts[reference] : starts[reference + 1]]:
                counts[ngram] += 1
                allowance[ngram] = max(allowance[ngram], counts[ngram])
            for ngram in values[starts[reference] : starts[reference + 1]]:
                counts[ngram] = 0
        for ngram in values[starts[prediction] : starts[prediction + 1]]:
            if allowance[ngram] > 0:
                allowance[ngram] -= 1
                matches[sample] += 1
        for ngram in values[starts[prediction + 1] : starts[end]]:
            allowance[ngram] = 0
    return matches
