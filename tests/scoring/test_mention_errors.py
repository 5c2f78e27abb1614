"""The kinds of spurious and missed mentions."""

import pytest

from newscap_bench import evaluate
from newscap_bench.metrics.mention_errors import kinds_in_sample
from newscap_bench.text.overlap import are_forms_of_one_name


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Leslie Bottrell", "Dr. Bottrell", True),
        ("Leslie A. Bottrell", "Leslie Bottrell’s", True),
        ("U.S.", "the United States", True),
        ("U.S.", "US", True),
        ("F.B.I.", "Federal Bureau of Investigation", True),
        ("Wałęsa", "Lech Walesa", True),
        ("Michelle Obama", "Barack Obama", False),
        ("New York", "New Jersey", False),
        ("Dr. Li", "Dr. Wu", False),
        ("Ann", "Anna Smith", False),
        ("—", "Paris", False),
    ],
)
def test_forms_of_a_name(one, other, same):
    assert are_forms_of_one_name(one, other) == are_forms_of_one_name(other, one) == same


def row(predicted, reference, article):
    def stored(names):
        return [{"text": n, "label": "GPE" if n == "Oslo" else "PERSON"} for n in names]

    return {
        "generation": ", ".join(predicted),
        "caption": ", ".join(reference),
        "generated_entities": stored(predicted),
        "caption_entities": stored(reference),
        "article": article,
    }


def test_kinds_shares_and_most_frequent_names():
    article = "Leslie Bottrell met Ann Lee and Bo Ek in Oslo."
    rows = [
        row(
            ["Leslie Bottrell", "Ann Lee", "Max Fake"], ["Dr. Bottrell", "Oslo", "Ida Ny"], article
        ),
        row(["Max Fake", "Bo Ek"], ["Bo Ek"], article),
        row(["Max Fake"], ["Ida Ny"], None),
    ]
    result = evaluate(rows, metrics="entities", ner="stored")
    first, _, unknown = (sample["entities"] for sample in result.per_sample())
    assert [m["kind"] for m in first["spurious"]] == ["other_form", "in_article", "invented"]
    assert [m["kind"] for m in first["missed"]] == ["other_form", "in_article", "not_in_article"]
    assert unknown["spurious"] == [{"text": "Max Fake", "label": "PERSON"}]

    errors = result.to_dict()["errors"]
    assert errors["n"] == 2
    assert errors["spurious"]["all"] == {
        "n": 4,
        "other_form": 25,
        "in_reference": 0,
        "in_article": 25,
        "invented": 50,
    }
    assert errors["missed"]["GPE"]["in_article"] == 100
    assert errors["spurious"]["GPE"]["invented"] is None
    assert errors["invented"] == [{"text": "Max Fake", "label": "PERSON", "count": 2}]
    assert [m["text"] for m in errors["most_missed"]] == ["Dr. Bottrell", "Ida Ny", "Oslo"]


@pytest.mark.parametrize(
    ("name", "article"), [("US", "U.S."), ("F.B.I.", "FBI"), ("Dr. Ek", "Bo Ek")]
)
def test_a_name_that_the_article_spells_a_little_otherwise_is_not_invented(name, article):
    result = evaluate([row([name], ["Oslo"], article)], metrics="entities", ner="stored")
    assert result.errors["spurious"]["all"]["in_article"] == 100


def test_without_articles_there_are_no_kinds():
    assert evaluate([row(["A"], ["B"], None)], metrics="entities", ner="stored").errors is None


@pytest.mark.parametrize(
    ("name", "reference", "article", "kind"),
    [
        ("David Koch", "Oslo", "A gift of David H. Koch.", "in_article"),
        ("David H. Koch", "Oslo", "A gift of David Koch.", "in_article"),
        ("Joseph Biden Jr.", "Oslo", "Joseph R. Biden Jr. spoke.", "in_article"),
        ("David A. Koch", "Oslo", "A gift of David H. Koch.", "invented"),
        ("David Koch", "Oslo", "David Lee met Charles Koch.", "invented"),
        ("5 million", "2.5 million", "Nothing.", "invented"),
        ("100", "100,000", "Nothing.", "invented"),
        ("15", "1.5", "Nothing.", "invented"),
        ("1000", "1,000", "Nothing.", "other_form"),
        ("2012", "June 3, 2012", "Nothing.", "other_form"),
    ],
)
def test_middle_initials_and_parts_of_numbers(name, reference, article, kind):
    result = evaluate([row([name], [reference], article)], metrics="entities", ner="stored")
    assert result.errors["spurious"]["all"][kind] == 100


@pytest.mark.parametrize(
    ("name", "unmarked", "is_there"),
    [
        ("Taapaca", "Taapaca seen from the west", True),
        ("Taapaca", "The summit of taapaca.", True),
        ("Wałęsa", "Walesa’s home", True),
        ("Ann", "Annual report by Ann", True),
        ("Ann", "Annual report", False),
        ("WHO", "A man who waits", False),
        ("5 million", "2.5 million people", False),
        ("100", "100,000 people", False),
    ],
)
@pytest.mark.parametrize("article", [None, "Nothing."])
def test_a_name_that_the_recogniser_overlooked_in_one_caption(name, unmarked, is_there, article):
    rows = [
        row([name], [], article) | {"caption": unmarked},
        row([], [name], article) | {"generation": unmarked},
    ]
    entities = evaluate(rows, metrics="entities", ner="stored").measurement.entities
    kinds = kinds_in_sample(entities, 0).spurious + kinds_in_sample(entities, 1).missed
    otherwise = ("invented", "not_in_article") if article else (None, None)
    assert kinds == (("in_reference", "in_prediction") if is_there else otherwise)
