"""Two systems that differ only by training noise, and how often a test calls them different.

`python -m tests.scoring.simulation` prints the rates that docs/metrics.md gives.
"""

import numpy as np

from newscap_bench.scoring import significance

RUNS, RESAMPLES = 3, 200


def runs_of(values, seed):
    """`values` is (samples, runs), and a run's score is the mean of its column."""

    def mean(sums):
        return {"mean": sums / len(values)}

    draws = significance.bootstrap(values, mean, RESAMPLES, seed)["mean"]
    return significance.Runs(values.mean(axis=0), draws, len(values))


def p_of_one_run(first, second, seed):
    def mean(sums):
        return {"mean": sums[..., 0] / len(first)}

    return significance.paired_p_values(first[:, :1], second[:, :1], mean, RESAMPLES, seed)["mean"]


def rejections(trials, training_noise, samples=200, gain=0.0):
    """The shares of trials with p <= 0.05: with all runs, and with one run of each system.

    A sample's score is its difficulty, plus what suits the system in it, plus the run's luck on
    it, plus the run's level. `training_noise` is the deviation of that level, and `gain` the second
    system's true lead, both in standard errors of a difference between two single runs.
    """
    random, error = np.random.default_rng(0), np.sqrt(2 / samples)

    def system(difficulty):
        suits = random.normal(0, np.sqrt(0.3), (samples, 1))
        luck = random.normal(0, np.sqrt(0.7), (samples, RUNS))
        return difficulty + suits + luck + random.normal(0, training_noise * error, RUNS)

    p_values = []
    for trial in range(trials):
        difficulty = random.exponential(2, (samples, 1))
        first, second = system(difficulty), system(difficulty) + gain * error
        over_runs = significance.over_runs(runs_of(second, trial), runs_of(first, trial))[1]
        p_values.append((over_runs, p_of_one_run(first, second, trial)))
    return np.mean(np.array(p_values) <= 0.05, axis=0)


if __name__ == "__main__":
    for noise in (0, 0.5, 1, 2, 5):
        with_runs, with_one = rejections(2000, noise)
        print(f"training noise {noise}: {with_runs:.1%} with three runs, {with_one:.1%} with one")
