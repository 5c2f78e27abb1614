"""The user's own metrics and scores get all that ours get."""

import json
import pickle
import sys

import numpy as np
import pytest

from newscap_bench import Metric, NewscapError, Scorer, compare, evaluate

REFERENCES = [f"a cat on mat {n}" for n in range(20)]
SHORT, LONG = ["a cat"] * 20, ["a cat on a mat"] * 20


def length_gap(prediction, references):
    return abs(len(prediction.split()) - len(references[0].split()))


length_gap.better = "lower"


class LengthRatio(Metric):
    titles = {"ratio": ("Ratio", "Length ratio")}
    better = None

    def statistics(self):
        texts = self.samples.raw
        pairs = zip(texts.predictions, texts.references, strict=True)
        return [[len(ours.split()), len(theirs[0].split())] for ours, theirs in pairs]

    def scores(self, sums):
        return {"ratio": sums[..., 0] / sums[..., 1]}


def test_a_function_and_a_class_are_scored_tested_and_signed():
    metrics = ["rouge_l", length_gap, LengthRatio]
    first, second = compare([SHORT, LONG], REFERENCES, metrics=metrics, resamples=200).systems
    assert (first.scores["length_gap"], first.scores["ratio"]) == (3, 0.4)
    assert second.figure("difference_intervals", "length_gap") == [-3, -3]
    assert second.figure("p_values", "ratio") < 0.01
    assert second.to_dict()["columns"] == {
        "rouge_l": {"heading": "ROUGE-L", "title": "ROUGE-L", "better": "higher"},
        "ratio": {"heading": "Ratio", "title": "Length ratio", "better": None},
        "length_gap": {"heading": "length_gap", "title": "length_gap", "better": "lower"},
    }
    assert "|own:LengthRatio-" in first.signature
    assert ",length_gap-" in first.signature


def test_they_are_scored_by_group():
    rows = [
        {"caption": caption, "reference": reference, "kind": kind}
        for kind, captions in (("short", SHORT), ("long", LONG))
        for caption, reference in zip(captions, REFERENCES, strict=True)
    ]
    groups = evaluate(rows, metrics=[length_gap, LengthRatio], by="kind").groups["kind"]
    assert groups["short"]["scores"] == {"ratio": 0.4, "length_gap": 3}
    assert groups["long"]["scores"] == {"ratio": 1, "length_gap": 0}


def test_they_give_rewards_and_an_empty_caption_is_no_way_to_a_low_score():
    scorer = pickle.loads(pickle.dumps(Scorer(REFERENCES, metrics=[length_gap, LengthRatio])))
    rewards = scorer.rewards(["a cat", ""], [0, 0])
    assert {k: v.tolist() for k, v in rewards.items()} == {"ratio": [0.4, 0], "length_gap": [3, 5]}


def test_the_command_line_takes_module_and_name(cli, write, tmp_path, monkeypatch):
    write(
        "my_metrics.py", "def words(prediction, references):\n    return len(prediction.split())\n"
    )
    path = write("p.jsonl", [{"caption": "a b c", "reference": "a"}])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    arguments = "eval", path, "--metrics", "rouge_l,my_metrics:words=Word count:lower"
    document = json.loads(cli(*arguments, "--format", "json").stdout)
    assert document["scores"]["words"] == 3
    assert list(document["columns"]["words"].values()) == ["Word count", "Word count", "lower"]
    for named, message in [
        ("my_metrics:x", "defines no 'x'"),
        ("my_metrics.py:words", "mine:score"),
    ]:
        assert message in cli("eval", path, "--metrics", named, exit_code=2).stderr
    del sys.modules["my_metrics"]


def test_a_missing_value_is_left_out_and_counted():
    def odd(prediction, references):
        number = int(references[0].split()[-1])
        return np.float32(number) if number % 2 else None

    rows = [{"caption": "a", "reference": text, "ter": 2} for text in REFERENCES]
    rows[0]["ter"] = None
    result = evaluate(rows, metrics=odd, own_scores="ter=TER:lower")
    assert result.scores == {"odd": 10, "ter": 2}
    assert result.to_dict()["missing"] == {"odd": 10, "ter": 1}
    assert result.to_dict()["columns"]["ter"] == {
        "heading": "TER",
        "title": "TER",
        "better": "lower",
    }
    assert any("ter has no value for 1 of 20" in note for note in result.notes)
    assert next(result.per_sample())["scores"] == {"odd": None, "ter": None}


def cider(prediction, references):
    return 1


def wordy(prediction, references):
    return "good"


def failing(prediction, references):
    return references[1]


class OneRow(LengthRatio):
    def statistics(self):
        return [[1, 2]]


class FirstAxis(LengthRatio):
    def scores(self, sums):
        return {"ratio": sums[0] / sums[1]}


class BeyondTheFirstAxis(LengthRatio):
    def statistics(self):
        return np.ones((len(self.samples), 1000))

    def scores(self, sums):
        return {"ratio": sums[0] / sums[999]}


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda prediction, references: 1, "a function with a name"),
        (cider, "a column of our own"),
        (wordy, "item 1: your metric wordy gave 'good'"),
        (failing, "item 1: your metric failing raised IndexError"),
        (Metric, "must define statistics and scores"),
        (OneRow, "a row for each of the 20 samples"),
        (FirstAxis, r"sums\[\.\.\., 0\]"),
        (BeyondTheFirstAxis, "Index their last axis"),
    ],
)
def test_a_faulty_metric_is_refused_with_the_reason(metric, message):
    with pytest.raises(NewscapError, match=message):
        evaluate(SHORT, REFERENCES, metrics=[metric])
