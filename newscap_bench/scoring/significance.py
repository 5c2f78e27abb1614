"""Intervals and tests for any metric: over the samples, and over a system's runs as well.

`units` is a (units, k) array with the summed statistics of each thing that is resampled as a
whole, such as an article. docs/metrics.md describes the methods.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from newscap_bench.metrics.metric import Array, Formula
from newscap_bench.records.record import Record
from newscap_bench.text.tidy import tidy

CONFIDENCE = 0.95
_WEIGHTS_AT_ONCE = 4_000_000
# Scores are of the order of 10, so a difference this small is rounding and counts as a tie.
_TIE = 1e-9
# With so many degrees of freedom, Student's distribution is the normal one to four digits.
_MOST_DEGREES = 10_000

Interval = list[float] | None
Seed = int | Sequence[int]


def unit_of(sample: Record) -> str:
    """Captions of one article rise and fall together, and so do repeated rows of one image."""
    if sample.article_id is not None:
        return f"article {sample.article_id}"
    if sample.id is not None:
        return f"image {sample.id}"
    if sample.references:
        return "references " + "\n".join(sorted(map(tidy, sample.references)))
    return f"row {sample.image or sample.place}"


def sum_by_unit(statistics: Array, unit_of_sample: Sequence[str]) -> Array:
    """Units come out sorted, so that the order of the samples cannot change a draw."""
    position = {unit: index for index, unit in enumerate(sorted(set(unit_of_sample)))}
    units = np.zeros((len(position), statistics.shape[1]))
    np.add.at(units, [position[unit] for unit in unit_of_sample], statistics)
    return units


def bootstrap(units: Array, scores: Formula, resamples: int, seed: Seed) -> dict[str, Array]:
    """Each column's score in every resample. Systems with the same seed get the same resamples."""
    random, count = np.random.default_rng(seed), len(units)

    def times_drawn() -> Any:
        return np.bincount(random.integers(count, size=count), minlength=count)

    return scores(_weighted_sums(units, times_drawn, resamples))


def interval(draws: Array) -> Interval:
    """The percentile interval of the resamples in which the score is defined."""
    defined = draws[~np.isnan(draws)]
    if not len(defined):
        return None
    tail = (1 - CONFIDENCE) / 2
    return [float(bound) for bound in np.quantile(defined, [tail, 1 - tail])]


def swapped_differences(
    first: Array, second: Array, scores: Formula, trials: int, seed: Seed
) -> dict[str, Array]:
    """By column, the second system's score less the first's, and then the same in every trial.

    In a trial, each unit changes places between the systems with probability one half.
    """
    random = np.random.default_rng(seed)
    moved = _weighted_sums(second - first, lambda: random.integers(2, size=len(first)), trials)
    moved = np.vstack([np.zeros(first.shape[1]), moved])
    of_first, of_second = scores(first.sum(axis=0) + moved), scores(second.sum(axis=0) - moved)
    return {column: of_second[column] - of_first[column] for column in of_first}


def p_value(differences: Array) -> float | None:
    """Two-sided: the share of `swapped_differences` that are at least as wide as the real one."""
    if np.isnan(differences[0]):
        return None
    gaps = np.abs(differences[~np.isnan(differences)])
    # Ties count, and so does the real assignment: p is never 0, and is 1 for equal systems.
    return int(np.sum(gaps >= gaps[0] - _TIE)) / len(gaps)


def paired_p_values(
    first: Array, second: Array, scores: Formula, trials: int, seed: int
) -> dict[str, float | None]:
    differences = swapped_differences(first, second, scores, trials, seed)
    return {column: p_value(values) for column, values in differences.items()}


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment for making all of these tests at once."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ranked):
        highest = max(highest, min(1.0, (len(ranked) - rank) * p))
        adjusted[index] = highest
    return adjusted


class Runs(NamedTuple):
    """One column of one system."""

    scores: Array
    """(runs,)"""
    draws: Array
    """(resamples, runs): every run's score on the same resamples."""
    units: int
    """How many a resample draws."""


def over_runs(system: Runs, baseline: Runs | None = None) -> tuple[Interval, float | None]:
    """The interval and p-value of a mean over runs, or of its difference from a baseline's.

    The bootstrap gives the variance that the samples cause, and the spread of the runs gives that
    of training. Either is uncertain if it comes from few units or few runs, which Student's t
    allows for, with Satterthwaite's degrees of freedom.
    """
    estimate, draws = system.scores.mean(), system.draws.mean(axis=1)
    if baseline:
        estimate, draws = estimate - baseline.scores.mean(), draws - baseline.draws.mean(axis=1)
    defined = ~np.isnan(draws)
    if np.isnan(estimate) or defined.sum() < 2:
        return None, None

    # A bootstrap of n units finds only (n - 1) / n of their variance.
    variance = draws[defined].var(ddof=1) * system.units / (system.units - 1)
    uncertainty = variance**2 / (system.units - 1)
    for runs in (system, baseline):
        if runs is None or len(runs.scores) == 1:
            continue
        count, own = len(runs.scores), runs.draws[defined]
        of_the_mean = runs.scores.var(ddof=1) / count
        # Runs differ partly by luck on single samples, which the bootstrap has counted already.
        apart = own - own.mean(axis=1, keepdims=True)
        luck = apart.var(axis=0, ddof=1).mean() / (count - 1)
        variance += max(0.0, of_the_mean - luck)
        uncertainty += of_the_mean**2 / (count - 1)

    error = max(float(np.sqrt(variance)), _TIE)
    degrees = variance**2 / uncertainty if uncertainty > _TIE**4 else _MOST_DEGREES
    sizes, tails = _student_tails(np.clip(degrees, 1, _MOST_DEGREES))
    margin = error * np.interp(CONFIDENCE, 1 - tails, sizes)
    p = np.interp(abs(estimate) / error, sizes, tails) if abs(estimate) > _TIE else 1.0
    # Never smaller than a randomisation test with as many trials could show.
    return [float(estimate - margin), float(estimate + margin)], max(float(p), 1 / (1 + len(draws)))


def _student_tails(degrees: float) -> tuple[Array, Array]:
    """Rising values of t, and for each the probability that |T| is greater.

    With t = sqrt(degrees) tan(a), the density of the angle a is proportional to a power of cos(a).
    """
    angles = np.linspace(0, np.pi / 2, 20_001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees - 1)
    below = np.concatenate([[0], np.cumsum(density)])
    return np.sqrt(degrees) * np.tan(angles), 1 - below / below[-1]


def _weighted_sums(units: Array, draw_weights: Callable[[], Any], draws: int) -> Array:
    """(draws, k): one matrix product per block of draws, in bounded memory."""
    block = max(1, _WEIGHTS_AT_ONCE // len(units))
    sums = []
    for start in range(0, draws, block):
        weights = [draw_weights() for _ in range(min(block, draws - start))]
        sums.append(np.array(weights, dtype=np.float64) @ units)
    return np.concatenate(sums)
