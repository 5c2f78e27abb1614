"""The opt-in metrics, against counts by hand and the values that Transform and Tell stored."""

import json
import sys
import types

import numpy as np
import pytest

from newscap_bench import NewscapError, Scorer, compare, evaluate, metrics
from newscap_bench.metrics import rare_nouns
from newscap_bench.metrics.metric import Metric, mean_statistics
from newscap_bench.metrics.style import length, reading_ease, type_token_ratio
from tests.scoring.captions import EXAMPLES

PREDS = EXAMPLES / "preds.jsonl"


@pytest.fixture(scope="module")
def tell(real_data):
    path = real_data / "tell" / "generations.jsonl"
    return path, [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def test_stored_proper_nouns(tell):
    scores = evaluate(tell[0], metrics="proper_nouns", ner="stored").scores
    assert list(scores.values()) == pytest.approx([100 * 82 / 201, 100 * 74 / 188])


def test_stored_style(tell):
    path, rows = tell
    result = evaluate(path, metrics="style")
    for found, row in zip(result.per_sample(), rows, strict=True):
        for prefix, side in (("", "gen"), ("reference_", "caption")):
            ttr, flesch = found["scores"][f"{prefix}ttr"], found["scores"][f"{prefix}flesch"]
            assert ttr == pytest.approx(100 * row[f"{side}_np"]["basic_ttr"])
            assert flesch == row[f"{side}_readability"]["flesch_reading_ease"]
    assert (result.scores["length"], result.scores["reference_length"]) == (15.85, 17.45)


def test_style_by_hand():
    assert length("Mr. Li — the U.S. envoy's aide") == 6
    assert type_token_ratio("Wohl’s cat, Wohl’s dog.") == 5 / 8
    assert type_token_ratio('"I cannot, I can\'t"') == 7 / 8  # Each quote is a word.
    assert reading_ease("The cat sat on the mat.") == 116.15
    assert (type_token_ratio(""), reading_ease("")) == (0, 206.84)
    scores = evaluate(["a b", "c"], [["a", "a b c d"], ["c"]], metrics="style").scores
    assert (scores["length"], scores["reference_length"]) == (1.5, 2)


def test_proper_nouns_are_single_untransliterated_tokens():
    result = evaluate(
        ["Barack Obama met Michelle Obama in Zürich.", "A dog sleeps."],
        ["Obama speaks in Zurich.", "Angela Merkel waves."],
        metrics="proper_nouns",
    )
    assert result.scores == {"proper_noun_precision": 40, "proper_noun_recall": 25}
    assert "ner:en_core_web_lg" in result.signature


def test_components_by_hand():
    pairs = [
        ("Barack Obama spoke in Paris on Monday.", "Angela Merkel in Berlin on Tuesday."),
        ("Three dogs in London.", "Two cats ate a fish."),
        ("Barack Obama arrived.", "A crowd gathered in Rome."),
    ]
    scores = evaluate(*zip(*pairs, strict=True), metrics="components").scores
    expected = {"who": (50, 100), "when": (100, 100), "where": (50, 50), "misc": (100, 100)}
    expected |= {"context": (50, 50), "component": (70, 80)}
    assert {c: (scores[f"{c}_precision"], scores[f"{c}_recall"]) for c in expected} == expected


@pytest.fixture
def news(cli, write, empty_home):
    rows = [
        ("train", "Barack Obama speaks in Paris.", "Angela Merkel was there too."),
        ("test", "Barack Obama and Angela Merkel visit Nairobi.", "An article."),
    ]
    rows = [
        {"id": split, "split": split, "reference": text, "article": article, "image": "none.jpg"}
        for split, text, article in rows
    ]
    cli("data", "import", "jsonl", write("news.jsonl", rows), "--name", "news")


def test_rare_nouns_by_hand_and_from_the_cache(news, monkeypatch, tmp_path):
    monkeypatch.setattr("newscap_bench.system.cache.cache_dir", lambda: tmp_path)

    def scores():
        rare_nouns._seen.clear()
        captions = {"test": "Obama meets Merkel in Lagos, Paris and Nairobi."}
        result = evaluate(captions, dataset="news", metrics="rare_nouns")
        assert "|train:" in result.signature
        return list(result.scores.values())

    # Caption-rare: Merkel, Lagos, Nairobi against Angela, Merkel, Nairobi. Then without Merkel.
    expected = pytest.approx([200 / 3, 200 / 3, 50, 100])
    assert scores() == expected
    for path in tmp_path.glob("proper-nouns/*.json"):
        path.write_bytes(path.read_bytes()[:-6] + bytes(6))
    assert scores() == expected
    monkeypatch.delattr(rare_nouns, "_proper_nouns")
    assert scores() == expected


def test_rare_nouns_need_a_dataset():
    with pytest.raises(NewscapError, match="--dataset"):
        evaluate(PREDS, metrics="rare_nouns")


def test_further_metrics_get_subsets_intervals_and_tests_and_change_nothing_else():
    further = ["proper_nouns", "style", "components"]
    systems = [EXAMPLES / "baseline.jsonl", PREDS]
    plain = compare(systems, resamples=100).systems[1]
    result = compare(systems, metrics=[*metrics.DEFAULT_METRICS, *further], resamples=100).systems[
        1
    ]
    assert result.signature == plain.signature
    assert plain.scores.items() < result.scores.items()
    subset = result.subsets["face_name"]
    for column in ("proper_noun_recall", "flesch", "who_precision"):
        low, high = subset["intervals"][column]
        assert low <= subset["scores"][column] <= high
        assert 0 < subset["p_values"][column] <= 1


def judged(*ratings):
    rows = [{"id": n, "caption": "a b", "reference": f"a {n}"} for n in range(len(ratings))]
    return [{**row, "judge": {"f1": value}} for row, value in zip(rows, ratings, strict=True)]


def test_own_scores_are_averaged_tested_and_marked():
    systems = [judged(*[1, 2] * 10), judged(*[4, 5] * 10)[::-1]]
    second = compare(systems, metrics="bleu", own_scores="judge.f1").systems[1]
    assert second.scores["judge.f1"] == 4.5
    assert second.figure("difference_intervals", "judge.f1") == pytest.approx([3, 3])
    assert second.figure("p_values", "judge.f1") < 0.01
    assert second.to_dict()["self_reported"] == ["judge.f1"]


def test_own_scores_do_not_replace_a_column():
    rows = [{**row, "bleu4": 99, "n": 1} for row in judged(1, 2)]
    for field in ("bleu4", "n"):
        with pytest.raises(NewscapError, match=f"'{field}'.* Rename"):
            evaluate(rows, metrics="bleu", own_scores=field)


class Shouting(Metric):
    """It reads raw text, and gives its column no title."""

    column = "shouting"

    def statistics(self):
        return mean_statistics(np.array([t.count("!") for t in self.samples.raw.predictions]))

    def scores(self, sums):
        return {self.column: sums[..., 0] / sums[..., 1]}


def test_a_new_metric_is_one_module_and_one_line(cli, write, monkeypatch):
    module = types.SimpleNamespace(METRIC=Shouting)
    monkeypatch.setitem(sys.modules, "newscap_bench.metrics.shouting", module)
    for reader in ("options", "scorer"):
        monkeypatch.setattr(
            f"newscap_bench.scoring.{reader}.METRICS", (*metrics.METRICS, "shouting")
        )
    path = write(
        "p.jsonl", [{"caption": c, "reference": r} for c, r in [("a!!", "a"), ("b!", "b")]]
    )
    for output in ("table", "latex", "csv"):
        printed = cli("eval", path, "--metrics", "bleu,shouting", "--ci", "--format", output).stdout
        assert "shouting" in printed
        assert "1.5" in printed
    assert Scorer(path, metrics="shouting").rewards(["!!!"], [0])["shouting"] == [3]

    monkeypatch.setattr(Shouting, "column", "bleu4")
    with pytest.raises(NewscapError, match="'bleu4' is a column of our own"):
        evaluate(path, metrics="bleu,shouting")


def test_no_two_columns_share_a_name_or_a_heading():
    titles = [item for name in metrics.METRICS for item in metrics.load_metric(name).titles.items()]
    assert len(dict(titles)) == len({heading for _, (heading, _) in titles}) == len(titles)
