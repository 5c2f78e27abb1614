"""Several runs of one system: means, deviations, and tests that cover training noise."""

import json
import statistics

import numpy as np
import pytest

from newscap_bench import NewscapError, compare, evaluate
from newscap_bench.scoring import significance
from tests.scoring import simulation

QUICK = {"metrics": "rouge_l", "own_scores": "judge:higher", "resamples": 200}


def judged(level, size=40):
    return [
        {
            "id": n,
            "caption": f"a cat {n % level}",
            "reference": f"a cat {n}",
            "judge": level + n % 2,
        }
        for n in range(size)
    ]


@pytest.fixture
def runs(write):
    return lambda *levels: [write(f"run{level}.jsonl", judged(level)) for level in levels]


def test_a_list_of_files_is_the_runs_of_one_system(runs):
    files = runs(2, 4, 9)
    result, alone = evaluate(files, **QUICK), [evaluate(file, **QUICK) for file in files]
    scores = [one.scores["rouge_l"] for one in alone]
    assert result.scores == pytest.approx({"rouge_l": statistics.mean(scores), "judge": 5.5})
    assert result.deviations == pytest.approx(
        {"rouge_l": statistics.stdev(scores), "judge": 13**0.5}
    )
    assert [run["scores"] for run in result.to_dict()["runs"]] == [one.scores for one in alone]
    assert (result.n, result.signature) == (40, alone[0].signature)
    assert [row["run"] for row in result.per_sample()] == [1] * 40 + [2] * 40 + [3] * 40
    assert not {"runs", "deviations"} & alone[0].to_dict().keys()


def test_a_repeated_name_is_the_same_on_the_command_line(runs, cli):
    files = runs(2, 3, 4, 5)
    flags = ["--metrics=rouge_l", "--own-scores=judge:higher", "--resamples=200", "--format=json"]
    names = ["--name", "a", "--name", "b", "--name", "a", "--name", "b"]
    printed = json.loads(cli("compare", *files, *names, *flags).stdout)
    assert printed == compare({"a": files[::2], "b": files[1::2]}, **QUICK).to_dict()
    printed = json.loads(cli("eval", *files, "--name", "a", *flags).stdout)
    assert printed == {"name": "a", **evaluate(files, **QUICK).to_dict()}
    assert "--refs" in cli("eval", *files, exit_code=2).stderr
    assert "two systems" in cli("compare", *files[:2], *names[:2] * 2, exit_code=2).stderr


def test_a_note_names_the_run_that_it_is_about(runs, write):
    silent = write("silent.jsonl", [judged(3)[0] | {"caption": ""}, *judged(3)[1:]])
    notes = evaluate([*runs(2), silent], metrics="rouge_l").notes
    assert any(note.startswith("Run 2: 1 empty prediction") for note in notes)


def test_a_misspelt_run_is_not_scored_as_a_caption(runs):
    with pytest.raises(NewscapError, match=r"run3\.jsonl"):
        evaluate([str(runs(2)[0]), "run3.jsonl"], metrics="rouge_l")


def test_a_gap_within_the_spread_of_runs_is_not_significant(runs):
    first, second = runs(2, 5, 8), runs(3, 6, 9)
    of_one = compare([first[0], second[0]], **QUICK).systems[1]
    of_three = compare({"a": first, "b": second}, **QUICK).systems[1]
    assert of_one.figure("p_values", "judge") < 0.01
    # The samples add nothing here, so this is Welch's test: t = 1 / sqrt(6), with 4 degrees.
    assert of_three.figure("p_values", "judge") == pytest.approx(0.7040, abs=1e-4)
    margin = 2.776445 * 6**0.5
    interval = of_three.figure("difference_intervals", "judge")
    assert interval == pytest.approx([1 - margin, 1 + margin], abs=1e-4)


def test_equal_runs_leave_the_interval_of_the_samples(runs):
    (file,) = runs(7)
    options = QUICK | {"ci": True, "resamples": 2000}
    one, three = evaluate(file, **options), evaluate([file] * 3, **options)
    assert three.intervals["judge"] == pytest.approx(one.intervals["judge"], abs=0.02)
    same = compare({"a": [file] * 3, "b": [file] * 3}, **QUICK).systems[1]
    assert same.figure("p_values", "judge") == 1


def test_a_single_run_beside_several_is_pointed_out(runs):
    second = compare({"lead": runs(2)[0], "ours": runs(20, 21, 22)}, **QUICK).systems[1]
    assert second.figure("p_values", "judge") < 0.01
    assert any("one run of 'lead'" in note for note in second.notes)


def test_training_noise_alone_is_rarely_significant():
    with_runs, with_one = simulation.rejections(trials=250, training_noise=2)
    assert with_runs <= 0.08
    assert with_one > 0.4


def test_nor_is_it_in_a_group_of_few_samples():
    with_runs, _ = simulation.rejections(trials=250, training_noise=0, samples=5)
    assert with_runs <= 0.08


def test_a_real_gain_is_found():
    with_runs, _ = simulation.rejections(trials=50, training_noise=0.5, gain=4)
    assert with_runs > 0.8


def test_an_undefined_run_leaves_no_interval():
    runs = significance.Runs(np.array([1.0, np.nan]), np.ones((100, 2)), units=10)
    assert significance.over_runs(runs) == (None, None)
