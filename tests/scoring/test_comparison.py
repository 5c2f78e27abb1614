import itertools
import json

import numpy as np
import pytest

from newscap_bench import NewscapError, compare, evaluate
from newscap_bench.scoring import significance
from tests.scoring.captions import EXAMPLES, FAST, rows

BASELINE, BETTER = EXAMPLES / "baseline.jsonl", EXAMPLES / "preds.jsonl"


def records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def mean(sums):
    return {"mean": sums[..., 0] / sums[..., 1]}


def as_units(values):
    return np.column_stack([values, np.ones(len(values))])


def test_a_system_against_itself_has_p_one_whatever_its_order():
    second = compare([BETTER, records(BETTER)[::-1]]).to_dict()["systems"][1]
    for group in (second, *second["subsets"].values()):
        assert set(group["p_values"].values()) - {None} == {1}
        assert set(group["adjusted_p_values"].values()) - {None} == {1}
        assert set(group["differences"].values()) - {None} == {0}
    assert second["difference_intervals"]["cider"] == [0, 0]


def test_the_json_of_a_comparison(cli):
    document = json.loads(cli("compare", BASELINE, BETTER, "--format", "json").stdout)
    assert list(document) == ["format_version", "version", "signature", "systems"]
    first, second = document["systems"]
    assert first == {"name": "baseline", **evaluate(BASELINE, ci=True).to_dict()}
    assert second["intervals"] == evaluate(BETTER, ci=True).intervals
    gain = second["scores"]["cider"] - first["scores"]["cider"]
    low, high = second["difference_intervals"]["cider"]
    assert 0 < low < second["differences"]["cider"] == gain < high
    assert second["p_values"]["cider"] < 0.05
    assert {"bleu4", "f1", "PERSON_recall"} < set(second["p_values"])


def test_holm_corrects_over_the_systems():
    _, better, same = compare([BASELINE, BETTER, BASELINE], metrics=FAST).to_dict()["systems"]
    assert better["adjusted_p_values"]["cider"] == 2 * better["p_values"]["cider"]
    assert same["adjusted_p_values"]["cider"] == 1
    adjusted = significance.holm([0.04, None, 0.01, 0.03, 0.7])
    assert adjusted == pytest.approx([0.09, None, 0.04, 0.09, 0.7])


@pytest.mark.parametrize(
    ("output_format", "mark"),
    [("table", "*"), ("markdown", r"<sup>\*"), ("latex", r"\textsuperscript{{*}")],
)
def test_tables_mark_significant_differences_only(cli, output_format, mark):
    def row(*systems):
        options = ("--metrics", FAST, "--format", output_format, "--name", "A", "--name", "Bee")
        return next(x for x in cli("compare", *systems, *options).stdout.split("\n") if "Bee" in x)

    assert mark in row(BASELINE, BETTER)
    assert mark not in row(BETTER, BETTER)


NAMED = [row | {"id": f"photo-{row['id']}"} for row in rows()]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (NAMED[:2], "differ in 1 id: 'photo-3'.* --shared-ids"),
        ([*NAMED[:2], NAMED[2] | {"id": "photo-4"}], "differ in 2 ids"),
        ([*NAMED[:2], NAMED[2] | {"reference": "Changed."}], "differ in 1 id: 'photo-3'"),
        (rows()[:2], "differ in 1 reference: 'The first ferry"),
        ([row | {"has_face": False} for row in NAMED], "differ in 'has_face'"),
    ],
)
def test_systems_with_different_samples_are_refused(other, message):
    with pytest.raises(NewscapError, match=message):
        compare([[row | {"has_face": True} for row in NAMED], other], metrics=FAST)


def test_one_system_is_not_a_comparison(cli):
    assert "two systems or more" in cli("compare", BETTER, exit_code=2).stderr


def test_files_of_one_name_are_told_apart(write):
    paths = [write(f"{run}/preds.jsonl", rows()) for run in "ab"]
    assert [s.name for s in compare(paths, metrics=FAST).systems] == list(map(str, paths))


def test_two_columns_of_one_file_are_compared_under_their_names(cli, write):
    pairs = zip(records(BASELINE), records(BETTER), strict=True)
    path = write("both.jsonl", [old | {"ours": new["caption"]} for old, new in pairs])
    flags = ("--prediction-field", "caption", "--prediction-field", "ours", "--metrics", FAST)
    printed = cli("compare", path, path, *flags, "--format", "json")
    first, second = json.loads(printed.stdout)["systems"]
    assert (first["name"], second["name"]) == ("caption", "ours")
    assert second["scores"] == evaluate(BETTER, metrics=FAST).scores
    assert second["input"][0]["prediction_field"] == "ours"
    assert printed.stderr.count(f"read {path}: ") == 2


def test_a_partial_file_is_compared_on_the_samples_that_both_have():
    part, options = records(BASELINE)[5:], {"metrics": FAST, "resamples": 100}
    shared = compare([part, BETTER], shared_ids=True, **options).systems[1]
    listed = compare([BASELINE, BETTER], ids=[row["id"] for row in part], **options).systems[1]
    alone = compare([part, records(BETTER)[5:]], **options).systems[1]
    assert shared.summaries == listed.summaries == alone.summaries
    assert any("25 samples that every system has" in note for note in shared.notes)


def test_intervals_follow_the_seed_and_not_the_order():
    def interval(samples, seed):
        return evaluate(samples, metrics=FAST, ci=True, seed=seed).intervals["bleu4"]

    assert interval(BETTER, 0) == interval(records(BETTER)[::-1], 0) != interval(BETTER, 1)


def test_copies_within_an_article_add_no_certainty():
    def width(samples):
        low, high = evaluate(samples, metrics="rouge_l", ci=True).intervals["rouge_l"]
        return high - low

    single = [row | {"article_id": row["id"]} for row in records(BETTER)]
    copies = [row | {"id": f"{row['id']}-{n}"} for row in single for n in range(9)]
    assert width(copies) == pytest.approx(width(single))
    assert width([row | {"article_id": None} for row in copies]) < width(single) / 2


def test_one_article_gives_no_interval():
    result = evaluate([row | {"article_id": "a"} for row in rows()], metrics=FAST, ci=True)
    assert set(result.intervals.values()) == {None}


def test_p_approaches_the_exact_randomisation_test():
    first, second = np.array([3.0, 1, 4, 1, 5, 9, 2, 6]), np.array([5.0, 3, 4, 4, 4, 12, 1, 8])
    gaps = [abs(np.dot(signs, second - first)) for signs in itertools.product((1, -1), repeat=8)]
    exact = np.mean(np.array(gaps) >= gaps[0])
    found = significance.paired_p_values(as_units(first), as_units(second), mean, 20_000, 0)
    assert found["mean"] == pytest.approx(exact, abs=0.01)


def test_intervals_cover_the_truth_about_95_times_in_100():
    random = np.random.default_rng(0)
    covered = 0
    for seed in range(400):
        draws = significance.bootstrap(as_units(random.normal(size=150)), mean, 200, seed)
        low, high = significance.interval(draws["mean"])
        covered += low < 0 < high
    assert 0.91 < covered / 400 < 0.98


def test_equal_systems_differ_about_5_times_in_100_although_an_article_moves_together():
    random = np.random.default_rng(0)
    words = list("abcdefghij")

    def system():
        """Each of 40 articles has its own quality, which its 3 captions share."""
        return [
            {
                "id": f"{article}-{image}",
                "article_id": article,
                "caption": " ".join(w if random.random() < quality else "x" for w in words),
                "reference": " ".join(words),
            }
            for article, quality in enumerate(random.random(40))
            for image in range(3)
        ]

    p_values = [
        compare([system(), system()], metrics="rouge_l", resamples=199, seed=seed)
        .systems[1]
        .to_dict()["p_values"]["rouge_l"]
        for seed in range(400)
    ]
    # Three standard deviations around 5%. Swapping single captions would give about 20%.
    assert 0.02 < np.mean(np.array(p_values) <= 0.05) < 0.085


def test_two_tools_names_for_the_same_samples_do_not_keep_them_apart():
    pairs = [("A ferry.", "A ferry in Oslo."), ("A crowd.", "A crowd in Lima.")]
    numbered = [{"doc_id": n, "prediction": p, "reference": r} for n, (p, r) in enumerate(pairs)]
    named = [{"id": p, "prediction": p, "reference": r} for p, r in reversed(pairs)]
    second = compare([numbered, named], metrics="rouge_l").systems[1]
    assert [row["caption"] for row in second.per_sample()] == ["A ferry.", "A crowd."]
