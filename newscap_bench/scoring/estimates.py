"""What the JSON says of one group of samples: its scores, their intervals, and tests."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mean, stdev
from typing import Any

import numpy as np

from newscap_bench.errors import first_few
from newscap_bench.metrics.metric import Array
from newscap_bench.scoring import significance
from newscap_bench.scoring.groups import Members
from newscap_bench.scoring.measurement import Group, Summary, averaged, columns_of
from newscap_bench.scoring.options import Options
from newscap_bench.scoring.significance import Interval, Runs, Seed

_FEW_UNITS = 30


class Estimate:
    """One system's scores on one group of samples, from that group's statistics in each run."""

    def __init__(self, runs: Sequence[Group], options: Options) -> None:
        self._runs, self._options = runs, options
        summaries = [run.summary() for run in runs]
        self._by_run = [columns_of(summary) for summary in summaries]
        self.summary: Summary = averaged(summaries, counts=mean)
        if len(runs) > 1:
            self.summary["deviations"] = {
                column: _deviation([run[column] for run in self._by_run])
                for column in self._by_run[0]
            }

    def add_intervals(self, unit_of_sample: Sequence[str]) -> None:
        group, resamples = self._runs[0], self._options.resamples

        def scores_by_run(sums: Array) -> dict[str, Array]:
            return group.scores(sums.reshape(len(sums), len(self._runs), -1))

        # The runs stand side by side, so that one resample serves them all.
        statistics = np.hstack([run.statistics for run in self._runs])
        owners = [unit_of_sample[member] for member in group.members]
        self._units = [
            significance.sum_by_unit(statistics[rows], [owners[row] for row in rows])
            for rows in group.corpora
        ]
        self._draws = _mean_of_corpora(
            [
                significance.bootstrap(units, scores_by_run, resamples, seed)
                for units, seed in zip(self._units, self._seeds(), strict=True)
            ]
        )
        if max(map(len, self._units)) == 1:  # Every resample is the same, which looks certain.
            self._draws = {name: np.full_like(draws, np.nan) for name, draws in self._draws.items()}
        self.summary["intervals"] = {column: self._interval(column) for column in self._draws}

    def add_tests(self, baseline: "Estimate") -> None:
        """Test the difference from the baseline. Call `add_intervals` on both first."""
        theirs = columns_of(baseline.summary)
        self.summary["differences"] = {
            column: _difference(score, theirs[column])
            for column, score in columns_of(self.summary).items()
        }
        if len(self._runs) == len(baseline._runs) == 1:
            tests = self._tests_of_one_run(baseline)
        else:
            tests = {
                column: significance.over_runs(self._column(column), baseline._column(column))
                for column in self._draws
            }
        self.summary["difference_intervals"] = {column: test[0] for column, test in tests.items()}
        self.summary["p_values"] = {column: test[1] for column, test in tests.items()}

    def _tests_of_one_run(self, baseline: "Estimate") -> dict[str, tuple[Interval, float | None]]:
        formula, trials = self._runs[0].scores, self._options.resamples
        swapped = _mean_of_corpora(
            [
                significance.swapped_differences(first, second, formula, trials, seed)
                for first, second, seed in zip(
                    baseline._units, self._units, self._seeds(), strict=True
                )
            ]
        )
        return {
            column: (
                significance.interval(draws - baseline._draws[column]),
                significance.p_value(swapped[column]),
            )
            for column, draws in self._draws.items()
        }

    def _interval(self, column: str) -> Interval:
        if len(self._runs) == 1:
            return significance.interval(self._draws[column])
        return significance.over_runs(self._column(column))[0]

    def _column(self, column: str) -> Runs:
        scores = np.array([run[column] for run in self._by_run], np.float64)  # None becomes NaN.
        return Runs(scores, self._draws[column], sum(map(len, self._units)))

    def _seeds(self) -> list[Seed]:
        """Each language is resampled on its own."""
        seed = self._options.seed
        return [seed, *((seed, number) for number in range(1, len(self._units)))]


def add_tests(estimates: Sequence[Estimate]) -> None:
    """Test each later system against the first, and correct for making several tests."""
    baseline, *others = estimates
    for estimate in others:
        estimate.add_tests(baseline)
        estimate.summary["adjusted_p_values"] = {}
    for column in columns_of(baseline.summary):
        adjusted = significance.holm([other.summary["p_values"][column] for other in others])
        for estimate, p_value in zip(others, adjusted, strict=True):
            estimate.summary["adjusted_p_values"][column] = p_value


def resampling_notes(
    unit_of_sample: Sequence[str], breakdowns: Mapping[str, Members]
) -> Iterator[str]:
    """Warn where the intervals look more certain than they are."""
    units = set(unit_of_sample)
    articles = sum(unit.startswith("article ") for unit in units)
    if not articles:
        yield (
            "Without 'article_id', images are resampled one by one. Intervals are too narrow if "
            "many of them share an article."
        )
    kind = "articles" if articles == len(units) else "images"
    warning = f"With fewer than {_FEW_UNITS} {kind}, intervals are rough and too narrow"
    small_groups = [
        f"{field} {value}"
        for field, groups in breakdowns.items()
        for value, members in groups.items()
        if len({unit_of_sample[member] for member in members}) < _FEW_UNITS
    ]
    if len(units) < _FEW_UNITS:
        yield f"{warning}."
    elif small_groups:
        yield f"{warning}, as in {first_few(small_groups)}."


def _mean_of_corpora(scores: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {column: np.mean([one[column] for one in scores], axis=0) for column in scores[0]}


def _deviation(scores: list[Any]) -> float | None:
    return None if None in scores else float(stdev(scores))


def _difference(score: float | None, baseline: float | None) -> float | None:
    return None if score is None or baseline is None else score - baseline
