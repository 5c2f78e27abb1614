"""`--by`: each group is a corpus of its own."""

import json

import pytest

from newscap_bench import NewscapError, compare, evaluate
from newscap_bench.scoring.groups import Grouping
from tests.scoring.captions import EXAMPLES, FAST


def examples(name="preds.jsonl"):
    rows = map(json.loads, (EXAMPLES / name).read_bytes().splitlines())
    return [row | {"topic": ["sport", "arts", "world"][n % 3]} for n, row in enumerate(rows)]


def sizes(by, values):
    return [(name, len(own)) for name, own in Grouping.parse(by).members(values).items()]


def test_a_groups_scores_are_those_of_its_rows_alone():
    rows = examples()
    result = evaluate(rows, by="topic", ci=True, resamples=100)
    groups = result.groups["topic"]
    assert list(groups) == ["arts", "sport", "world"]
    for topic, summary in groups.items():
        alone = evaluate([row for row in rows if row["topic"] == topic], ci=True, resamples=100)
        assert summary == alone.summaries["all"]
    assert [row["groups"]["topic"] for row in result.per_sample()] == [r["topic"] for r in rows]
    assert result.to_pandas("topic")["n"].to_dict() == dict.fromkeys(groups, 10)


def test_one_systems_field_serves_all_and_the_groups_are_tested():
    systems = [EXAMPLES / "baseline.jsonl", examples()[::-1]]
    second = compare(systems, by="topic", metrics=FAST, resamples=100).to_dict()["systems"][1]
    for summary in second["groups"]["topic"].values():
        low, high = summary["difference_intervals"]["cider"]
        assert low < summary["differences"]["cider"] < high
        assert 0 < summary["adjusted_p_values"]["cider"] <= 1
    disagreeing = [row | {"topic": "arts"} for row in examples("baseline.jsonl")]
    with pytest.raises(NewscapError, match="differ in 'topic'"):
        compare([disagreeing, examples()], by="topic", metrics=FAST)


def test_the_groups_that_need_no_field():
    rows = [row | {"article": "word " * n} for n, row in enumerate(examples(), 1)]
    result = evaluate(rows, by=["subset", "names:1,3", "article_length"], metrics=FAST)
    groups, usual = result.to_dict()["groups"], evaluate(rows)
    for name, summary in groups["subset"].items():
        assert summary["scores"].items() < usual.subsets[name]["scores"].items()
    counts = [len(pair.reference) for pair in usual.measurement.mentions]
    assert groups["names"]["3 or more"]["n"] == sum(count >= 3 for count in counts)
    assert len(groups["article_length"]) == 4
    assert "ner:en_core_web_lg" in result.signature


@pytest.mark.parametrize(
    ("by", "values", "expected"),
    [
        ("x", range(1, 9), [(f"Q{n}: {2 * n - 1} to {2 * n}", 2) for n in range(1, 5)]),
        ("x", [0] * 9 + [1, 2, 3, 4.5], [("Q1: 0", 9), ("Q2: 1", 1), ("Q3: 2 to 4.5", 3)]),
        ("x", ["10", 9, 9.0, None], [("9", 2), ("10", 1)]),
        ("x:each", range(5), [(str(n), 1) for n in range(5)]),
        ("x:-1,20", [-5, -1, 19, 20], [("under -1", 1), ("-1 to under 20", 2), ("20 or more", 1)]),
        ("dc:subject", ["b", "A", 3, "b "], [("3", 1), ("A", 1), ("b", 2)]),
        ("x", [True, False, True], [("false", 1), ("true", 2)]),
        ("x", ["1_0", "10"], [("10", 1), ("1_0", 1)]),
    ],
)
def test_how_values_fall_into_groups(by, values, expected):
    assert sizes(by, list(values)) == expected


@pytest.mark.parametrize(
    ("by", "values", "message"),
    [
        ("x", [f"s{n}" for n in range(201)], "201 groups"),
        ("x", [None], "no sample has a value"),
        ("subset", [None], "face flags"),
        ("x:2,1", [1], "rising numbers"),
        ("x:1,b", [1], "rising numbers"),
        ("x,y", [1], "once for each"),
        ("x,y:1,2", [1], "once for each"),
        ("x:1", ["a"], "bins are for numbers"),
        ("x", [["a", "b"]], "one group only"),
    ],
)
def test_what_cannot_be_grouped_is_refused(by, values, message):
    with pytest.raises(NewscapError, match=message):
        sizes(by, values)


def test_groups_that_are_too_small_for_intervals_are_named():
    rows = [{"caption": f"a {n}", "reference": f"a b {n}", "big": n > 4} for n in range(40)]
    result = evaluate(rows, by="big", metrics="rouge_l", ci=True, resamples=100)
    assert any(note.endswith("too narrow, as in 'big false'.") for note in result.notes)


def test_samples_without_the_field_are_counted():
    rows = examples()
    del rows[3]["topic"]
    result = evaluate(rows, by="topic", metrics=FAST)
    assert result.to_dict()["groups"]["topic"]["sport"]["n"] == 9
    assert any("'topic' is unknown for 1 of 30" in note for note in result.notes)


def test_codes_that_are_equal_only_as_numbers_are_groups_of_their_own():
    assert Grouping("section").members(["1.1", "1.10", "1.1"]) == {"1.1": [0, 2], "1.10": [1]}
    assert Grouping("year").members([7, "7", 7.0, 8]) == {"7": [0, 1, 2], "8": [3]}
