"""The columns of each text metric's statistics, and the scores that follow from their sums."""

import numpy as np

from newscap_bench.metrics.metric import Array

MAX_ORDER = 4
"""BLEU and CIDEr count n-grams of up to so many words."""

# METEOR's columns are the 23 numbers that its jar prints. Wherever two stand side by side, the
# prediction's comes before the reference's.
LENGTHS = 0
FUNCTION_WORDS = 2
STAGE_MATCHES = 4
"""Four for each stage: the matched content words of both sides, then the function words."""
CHUNKS = 20
MATCHED = 21
METEOR_COLUMNS = 23

_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = (1.0, 0.6, 0.8, 0.6)

# pycocoevalcap adds these to every ratio in BLEU, and they show in per-sample scores.
_ABOVE, _BELOW = 1e-15, 1e-9


def bleu(sums: Array) -> dict[str, Array]:
    """Columns: length, closest reference length, n-grams by order, matched n-grams by order."""
    ratio = (sums[..., 0] + _ABOVE) / (sums[..., 1] + _BELOW)
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio))
    proposed, matched = np.split(sums[..., 2:], 2, axis=-1)
    products = np.cumprod((matched + _ABOVE) / (proposed + _BELOW), axis=-1)
    return {
        f"bleu{order}": 100 * brevity * products[..., order - 1] ** (1 / order)
        for order in range(1, MAX_ORDER + 1)
    }


def rouge_l(sums: Array) -> dict[str, Array]:
    return {"rouge_l": _mean(sums)}


def cider(sums: Array) -> dict[str, Array]:
    return {"cider": _mean(sums)}


def mean_statistics(values: Array) -> Array:
    """The columns of a metric that is a mean over samples: the sample's score, and 1."""
    return np.column_stack([values, np.ones(len(values))])


def _mean(sums: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return 100 * sums[..., 0] / sums[..., 1]


def meteor(sums: Array) -> dict[str, Array]:
    return {"meteor": 100 * meteor_fraction(sums)}


def meteor_fraction(sums: Array) -> Array:
    """From 0 to 1. It rounds step by step as the jar does, since it breaks ties of references."""
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = _weighted_share(sums, side=0), _weighted_share(sums, side=1)
        harmonic_mean = 1 / ((1 - _ALPHA) / precision + _ALPHA / recall)
        fragmentation = sums[..., CHUNKS] / ((sums[..., MATCHED] + sums[..., MATCHED + 1]) / 2)
        score: Array = np.nan_to_num(harmonic_mean * (1 - _GAMMA * fragmentation**_BETA))
    return score


def _weighted_share(sums: Array, side: int) -> Array:
    function_words = sums[..., FUNCTION_WORDS + side]
    length = _DELTA * (sums[..., LENGTHS + side] - function_words) + (1 - _DELTA) * function_words
    matched = np.zeros(sums.shape[:-1])
    for offset, word_weight in ((0, _DELTA), (2, 1 - _DELTA)):
        for stage, stage_weight in enumerate(_STAGE_WEIGHTS):
            count = sums[..., STAGE_MATCHES + 4 * stage + offset + side]
            matched += count * stage_weight * word_weight
    return matched / length


def forgive_single_chunks(statistics: Array) -> Array:
    """A sample matched whole in one chunk has no penalty. With 0 there, rows simply add up."""
    whole = (statistics[:, LENGTHS : LENGTHS + 2] == statistics[:, MATCHED:]).all(axis=1)
    statistics[whole & (statistics[:, CHUNKS] == 1), CHUNKS] = 0
    return statistics
