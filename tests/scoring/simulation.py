"""Two systems that differ only by training noise, and how often a test calls them different.

Run as a module, it prints the rates that docs/comparing.md gives.
"""

import numpy as np

from newscap_bench.scoring import significance

SAMPLES, RESAMPLES = 200, 200


def runs_of(values, seed):
    """`values` is (samples, runs), and a run's score is the mean of its column."""

    def mean(sums):
        return {"mean": sums[:, :-1] / sums[:, -1:]}

    units = np.column_stack([values, np.ones(len(values))])
    draws = significance.bootstrap(units, mean, RESAMPLES, seed)["mean"]
    return significance.Runs(values.mean(axis=0), draws)


def p_of_one_run(first, second, seed):
    def mean(sums):
        return {"mean": sums[..., 0] / len(first)}

    return significance.paired_p_values(first[:, :1], second[:, :1], mean, RESAMPLES, seed)["mean"]


def rejections(trials, training_noise, runs=3, gain=0.0):
    """The shares of trials with p <= 0.05: with all runs, and with one run of each system.

    A sample's score is its difficulty, plus what suits the system in it, plus the run's luck on
    it, plus the run's level. `training_noise` is the deviation of that level, and `gain` the second
    system's true lead, both in standard errors of a difference between two single runs.
    """
    random, error = np.random.default_rng(0), np.sqrt(2 / SAMPLES)

    def system(difficulty):
        suits = random.normal(0, np.sqrt(0.3), (SAMPLES, 1))
        luck = random.normal(0, np.sqrt(0.7), (SAMPLES, runs))
        return difficulty + suits + luck + random.normal(0, training_noise * error, runs)

    p_values = []
    for trial in range(trials):
        difficulty = random.exponential(2, (SAMPLES, 1))
        first, second = system(difficulty), system(difficulty) + gain * error
        both = runs_of(np.hstack([first, second]), trial)
        of_first, of_second = (
            significance.Runs(both.scores[part], both.draws[:, part])
            for part in (slice(runs), slice(runs, None))
        )
        over_runs = significance.over_runs(of_second, of_first)[1]
        p_values.append((over_runs, p_of_one_run(first, second, trial)))
    return np.mean(np.array(p_values) <= 0.05, axis=0)


if __name__ == "__main__":
    for noise in (0, 0.5, 1, 2, 5):
        with_runs, with_one = rejections(2000, noise)
        print(f"training noise {noise}: {with_runs:.1%} with three runs, {with_one:.1%} with one")
