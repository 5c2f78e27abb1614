"""Table 7's means and deviations, with agreement, intervals, paired tests and correlations."""

from itertools import combinations
from typing import Any

import numpy as np

from newscap_bench import __version__
from newscap_bench.errors import InputError, counted
from newscap_bench.metrics.metric import Array, number
from newscap_bench.scoring import significance
from newscap_bench.study import PREFERRED
from newscap_bench.study.ratings import Ratings

FORMAT_VERSION = 1
_FEW_SAMPLES = 30
_MOST_RATERS_NAMED = 5


def analyse(ratings: Ratings, resamples: int, seed: int) -> dict[str, Any]:
    """The report as its JSON. Preferences are percentages, and what is undefined is None."""
    values = {m: given for m, given in ratings.values.items() if not np.isnan(given).all()}
    if not values:
        raise InputError("These files hold no ratings: every answer is empty.")
    answered = ~np.isnan(np.stack(list(values.values())))  # (measures, raters, samples, systems)
    is_rated = np.asarray(answered.any(axis=(0, 1)))  # (samples, systems)
    # Samples go in the order of their ids, so that sorting a sheet cannot change a resample.
    order = sorted(np.flatnonzero(is_rated.any(axis=1)).tolist(), key=ratings.ids.__getitem__)
    values = {measure: given[:, order] for measure, given in ratings.values.items()}
    choices = _choices(values[PREFERRED])
    values[PREFERRED] = 100 * values[PREFERRED]

    study = ratings.study
    signatures = [score.signature for score in ratings.automatic.values()]
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "raters": int(answered.any(axis=(0, 2, 3)).sum()),
        "samples": len(order),
        "synthetic": bool(study and study.synthetic),
        "criteria": {
            name: criterion.model_dump(include={"title", "scale", "better"})
            for name, criterion in ratings.criteria.items()
        },
        "systems": [
            {"name": name}
            | ({"upper_bound": True} if study and name in study.upper_bounds else {})
            | {m: _summary(v[..., n], resamples, seed) for m, v in values.items()}
            for n, name in enumerate(ratings.systems)
        ],
        "no_preference": _summary(
            100.0 * np.where(np.isnan(choices), np.nan, choices == 0), resamples, seed
        ),
        "agreement": {
            **{
                name: krippendorff_alpha(values[name].reshape(len(choices), -1), "interval")
                for name in ratings.criteria
            },
            PREFERRED: krippendorff_alpha(choices, "nominal"),
        },
        "comparisons": _comparisons(values, ratings.systems, resamples, seed),
        "correlations": {
            column: {
                measure: kendall_tau(_mean(given, axis=0), score.values[order])
                for measure, given in values.items()
            }
            for column, score in ratings.automatic.items()
        },
        "scores": {
            column: {
                "heading": score.heading,
                "n": int(np.sum(is_rated & ~np.isnan(score.values))),
                "signature": score.signature,
            }
            for column, score in ratings.automatic.items()
        },
        "signature": next(filter(None, signatures), None),
        "resamples": resamples,
        "seed": seed,
        "notes": [*ratings.notes, *_notes(ratings.raters, answered)],
    }


def krippendorff_alpha(values: Array, level: str) -> float | None:
    """Of (raters, units) values with NaN where missing, at the "interval" or "nominal" level."""
    pairable = values[:, (~np.isnan(values)).sum(axis=0) > 1]
    given = ~np.isnan(pairable)
    kinds, codes = np.unique(pairable[given], return_inverse=True)
    if len(kinds) < 2:  # No unit was rated twice, or there is nothing to disagree about.
        return None
    sizes, total = given.sum(axis=0), len(codes)
    # The distances between all ordered pairs of values: within each unit, and within the pool.
    if level == "interval":
        within = 2 * sizes**2 * np.nanvar(pairable, axis=0)
        pooled = 2 * total**2 * np.var(pairable[given])
    else:
        cells, counts = np.unique(np.nonzero(given)[1] * len(kinds) + codes, return_counts=True)
        within = sizes**2 - np.bincount(cells // len(kinds), weights=counts**2)
        pooled = total**2 - np.sum(np.bincount(codes) ** 2)
    return float(1 - (total - 1) * np.sum(within / (sizes - 1)) / pooled)


def kendall_tau(first: Array, second: Array) -> float | None:
    """Tau-b, which allows for ties, over the cells in which both are known."""
    known = ~np.isnan(first + second)
    _, levels, level_sizes = np.unique(first[known], return_inverse=True, return_counts=True)
    _, ranks, rank_sizes = np.unique(second[known], return_inverse=True, return_counts=True)
    # Ratings take few values, so going through them level by level is quicker than pair by pair.
    agreed, at_lower_levels = 0.0, np.zeros(len(rank_sizes))
    for level in range(len(level_sizes)):
        own = np.bincount(ranks[levels == level], minlength=len(rank_sizes))
        up_to_rank = np.cumsum(at_lower_levels)
        below, above = up_to_rank - at_lower_levels, up_to_rank[-1] - up_to_rank
        agreed += own @ (below - above)
        at_lower_levels += own
    untied = [(len(ranks) ** 2 - np.sum(sizes**2.0)) / 2 for sizes in (level_sizes, rank_sizes)]
    return float(agreed / np.sqrt(untied[0] * untied[1])) if all(untied) else None


def _choices(preferred: Array) -> Array:
    """(raters, samples): a number for each set of preferred systems, with 0 for no preference."""
    choices = np.nan_to_num(preferred) @ 2.0 ** np.arange(preferred.shape[2])
    return np.where((choices == 0) & np.isnan(preferred).any(axis=2), np.nan, choices)


def _mean(values: Array, axis: int) -> Array:
    """Of the values that are known. Unlike np.nanmean, it does not warn where there are none."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis) / (~np.isnan(values)).sum(axis))


def _statistics(values: Array) -> Array:
    """From (raters, samples) to a row for each rated sample: each rater's value, then its count."""
    values = values[:, ~np.isnan(values).all(axis=0)]
    return np.concatenate([np.nan_to_num(values), ~np.isnan(values)]).T


def _formula(sums: Array) -> dict[str, Array]:
    """The mean of the raters' means, so that each rater counts equally."""
    totals, counts = np.split(sums, 2, axis=-1)
    with np.errstate(invalid="ignore"):
        return {"mean": _mean(totals / counts, axis=-1)}


def _draws(values: Array, resamples: int, seed: int) -> Array:
    units = _statistics(values)
    if len(units) < 2:  # Every resample is the same, which would look like certainty.
        return np.array([np.nan])
    return significance.bootstrap(units, _formula, resamples, seed)["mean"]


def _summary(values: Array, resamples: int, seed: int) -> dict[str, Any]:
    means = _mean(values, axis=1)
    means = means[~np.isnan(means)]
    return {
        "mean": number(_mean(means, axis=0)),
        "deviation": float(np.std(means, ddof=1)) if len(means) > 1 else None,
        "interval": significance.interval(_draws(values, resamples, seed)),
        "n": int(np.sum(~np.isnan(values))),
    }


def _comparisons(
    values: dict[str, Array], systems: list[str], resamples: int, seed: int
) -> list[dict[str, Any]]:
    pairs = list(combinations(range(len(systems)), 2))
    rows: list[dict[str, Any]] = [{"system": systems[b], "against": systems[a]} for a, b in pairs]
    for measure, given in values.items():
        tests = [_paired_test(given[..., a], given[..., b], resamples, seed) for a, b in pairs]
        adjusted = significance.holm([test["p_value"] for test in tests])
        for row, test, p_value in zip(rows, tests, adjusted, strict=True):
            row[measure] = test | {"adjusted_p_value": p_value}
    return rows


def _paired_test(first: Array, second: Array, resamples: int, seed: int) -> dict[str, Any]:
    """Only where a rater judged both captions, or a lenient rater could pass for a good system."""
    gaps = second - first
    summary = _summary(gaps, resamples, seed)
    p_value = None
    if summary["n"]:
        ours, theirs = (_statistics(np.where(np.isnan(gaps), np.nan, v)) for v in (first, second))
        p_value = significance.paired_p_values(ours, theirs, _formula, resamples, seed)["mean"]
    return {"difference": summary["mean"], "interval": summary["interval"], "p_value": p_value}


def _notes(raters: list[str], answered: Any) -> list[str]:
    notes = []
    samples = answered.shape[2]
    finished = answered.all(axis=(0, 3)).sum(axis=1)
    began = answered.any(axis=(0, 2, 3))
    short = [
        f"{rater} finished {count:,}" if any_answer else f"{rater} gave no rating"
        for rater, count, any_answer in zip(raters, finished, began, strict=True)
        if count < samples
    ]
    if short:
        more = len(short) - _MOST_RATERS_NAMED
        notes.append(
            f"Some ratings are unfinished. Of {counted(samples, 'sample')}, "
            + ", ".join(short[:_MOST_RATERS_NAMED])
            + (f", and {more:,} more fell short" if more > 0 else "")
            + ". Every answer is used, and each rater who gave one counts equally in a mean."
        )
    if answered.shape[3] > 1 and answered.sum(axis=3).max() < 2:
        notes.append(
            "No rater judged two systems on the same id, so there are no paired tests. The "
            "captions of one photo must share an id: name its column with --field id=COLUMN."
        )
    if began.sum() == 1:
        notes.append("With one rater there is no deviation and no agreement.")
    if answered.any(axis=(0, 1, 3)).sum() < _FEW_SAMPLES:
        notes.append(f"With fewer than {_FEW_SAMPLES} samples, intervals are rough and too narrow.")
    return notes
