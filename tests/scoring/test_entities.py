"""Entity scores, subsets, diagnostics and the signature, on mentions counted by hand."""

import re

import pytest

from newscap_bench import NewscapError, Scorer, evaluate
from tests.scoring.captions import EXAMPLES, FAST, PREDICTIONS, REFERENCES, rows


def sample(predicted, reference, **fields):
    """Mentions are written as "Ann/PERSON Rome/GPE"."""

    def mentions(text):
        return [dict(zip(("text", "label"), m.split("/"), strict=True)) for m in text.split()]

    return {
        "caption": f"A caption with {predicted}.",
        "reference": f"The reference with {reference}.",
        "generated_entities": mentions(predicted),
        "caption_entities": mentions(reference),
        **fields,
    }


def stored(samples, **options):
    return evaluate(samples, ner="stored", **{"metrics": "entities"} | options)


MIXED = [
    sample("Ann/PERSON Ann/PERSON rome/GPE", "Ann/PERSON Rome/GPE Monday/DATE"),
    sample("Jordan/GPE Zoe/PERSON", "Jordan/PERSON Zoë/PERSON"),
]


def counts(entities):
    return [
        entities[k] for k in ("predicted_matched", "predicted", "reference_matched", "reference")
    ]


def test_vacnic_matches_transliterated_lowercase_text_and_counts_repeats():
    entities = stored(MIXED).entities
    assert counts(entities["all"]) == [5, 5, 4, 5]
    assert counts(entities["PERSON"]) == [3, 3, 2, 3]
    assert counts(entities["GPE"]) == [1, 2, 1, 1]
    assert [entities["all"][m] for m in ("precision", "recall", "f1")] == pytest.approx(
        [100, 80, 800 / 9]
    )


@pytest.mark.parametrize("protocol", ["tell", "coco"])
def test_the_other_protocols_match_exact_text_and_label(protocol):
    entities = stored(MIXED, protocol=protocol).entities
    assert counts(entities["all"]) == [2, 5, 1, 5]
    assert entities["GPE"]["f1"] == 0


def test_a_share_of_nothing_is_undefined():
    date = stored(MIXED).entities["DATE"]
    assert (date["precision"], date["recall"], date["f1"]) == (None, 0, None)


def test_other_types_come_on_request_and_a_misspelt_one_is_refused():
    result = evaluate(["Two Canadians."] * 2, ["Three Canadians."] * 2, entity_types="norp")
    assert list(result.entities) == ["all", "PERSON", "GPE", "ORG", "DATE", "NORP"]
    assert counts(result.entities["NORP"]) == [2, 2, 2, 2]
    with pytest.raises(NewscapError, match="Unknown entity type 'PEOPLE'"):
        evaluate(rows(), entity_types=["PEOPLE"])


def test_mentions_of_several_references_are_pooled():
    result = evaluate(["Rain in Paris and London."], [["Rain in Paris.", "Paris and London."]])
    assert counts(result.entities["GPE"]) == [2, 2, 3, 3]


def test_stored_mentions_must_be_there_and_belong_to_the_reference_used():
    with pytest.raises(NewscapError, match=r"item 1: .* no 'generated_entities'"):
        stored(rows())
    with pytest.raises(NewscapError, match="no 'caption_entities'"):
        stored(MIXED, references=["another", "text"])


def test_per_sample_rows_list_matched_missed_and_spurious_entities():
    first = next(stored(MIXED, protocol="tell").per_sample())["entities"]
    assert [m["text"] for m in first["matched"]] == ["Ann", "Ann"]
    assert [m["text"] for m in first["missed"]] == ["Rome", "Monday"]
    assert first["spurious"] == [{"text": "rome", "label": "GPE"}]


def test_an_unknown_face_is_in_no_subset_and_empty_subsets_are_left_out():
    result = stored(
        [
            sample("", "Ann/PERSON", has_face=True),
            sample("Ann/PERSON", "Rome/GPE", has_face="yes"),
            sample("", "", has_face=0),
            sample("", "Bob/PERSON", has_face=None),
        ]
    )
    sizes = {name: subset["n"] for name, subset in result.subsets.items()}
    assert sizes == {"face_name": 1, "noface_noname": 1, "face_noname": 1, "noname": 2}
    assert any("unknown for 1 of 4" in note for note in result.notes)


def test_notes_say_how_to_get_subsets():
    assert evaluate(rows(), metrics=FAST).notes == []
    assert evaluate(EXAMPLES / "preds.jsonl", metrics=FAST).subsets == {}


def test_a_subset_is_scored_as_a_corpus_of_its_own():
    result = evaluate(EXAMPLES / "preds.jsonl")
    assert len(result.subsets) == 5
    for name, subset in result.subsets.items():
        members = [row for row in result.per_sample() if f"_{row['subset']}".endswith(f"_{name}")]
        alone = evaluate([row["caption"] for row in members], [r["references"] for r in members])
        assert subset["scores"] == pytest.approx(alone.scores, abs=1e-9)
        assert subset["entities"] == alone.entities


def test_diagnostics_by_hand():
    article = "Anna Lee's ferry left the old harbor of Rome at dawn."
    shared = {"article": article, "article_id": "a"}
    copied = {"caption": "It LEFT the old harbor, slowly, at dawn"}
    result = stored(
        [
            sample("Ann/PERSON rome/GPE", "Rome/GPE", id=1, **shared) | copied,
            sample("Oslo/GPE Lee's/PERSON", "", id=2, **shared) | copied,
            sample("", "Anna/PERSON", id=3, **shared) | {"caption": "A boat at sea"},
            sample("Oslo/GPE", "Oslo/GPE", id=4),
        ]
    )
    assert result.diagnostics["n"] == 3
    assert result.diagnostics["predictions"] == pytest.approx(
        {
            "entities_not_in_article": 50,
            "copied_from_article": 100 * 8 / 20,
            "length": 20 / 3,
            "same_caption_in_article": 100 / 3,
        }
    )
    assert result.diagnostics["references"]["entities_not_in_article"] == 0
    assert stored(MIXED).diagnostics is None


def signature(predictions=PREDICTIONS, references=REFERENCES, **options):
    text = evaluate(predictions, references, **{"metrics": FAST} | options).signature
    return dict(part.split(":") for part in text.split("|"))


def changed_parts(**options):
    return {part for part, value in signature(**options).items() if value != signature()[part]}


def test_the_signature_has_its_documented_form():
    assert re.fullmatch(
        r"protocol:vacnic-1\|text:tidy\|ner:en_core_web_lg-3\.8\.0"
        r"\|refs:[0-9a-f]{8}\|faces:[0-9a-f]{8}\|n:30",
        evaluate(EXAMPLES / "preds.jsonl").signature,
    )


def test_the_hash_of_given_references_never_changes():
    # The SHA-256 of "a\rb\nc". Papers quote these hashes, so they must outlive any release.
    assert signature(["x", "y"], [["c"], ["b", "a"]])["refs"] == "82525e55"


def test_the_signature_holds_what_can_change_a_score():
    assert changed_parts(protocol="tell") == {"protocol"}
    assert changed_parts(verbatim=True) == {"text"}
    assert changed_parts(metrics="entities") == {"ner"}
    assert changed_parts(references=[*REFERENCES[:2], "Another one."]) == {"refs"}
    assert changed_parts(predictions=rows(key=None) * 2, references=None) == {"refs", "n"}
    flagged = [
        signature([r | {"has_face": f} for r, f in zip(rows(), flags, strict=True)], None)["faces"]
        for flags in ([1, 0, 0], [0, 1, 0], [1, 0, None], [None] * 3)
    ]
    assert len(set(flagged)) == 4
    assert flagged[-1] == "none"
    relabelled = [MIXED[0], MIXED[1] | {"caption_entities": []}]
    assert stored(MIXED).signature != stored(relabelled).signature


def test_the_signature_holds_nothing_else():
    assert not changed_parts(predictions=["other", "systems", "captions"])
    assert not changed_parts(references=[f" {text}" for text in REFERENCES[::-1]])
    assert not changed_parts(metrics="bleu", engine="pycocoevalcap", ci=True, seed=4)
    assert not changed_parts(predictions=rows(), references=None)
    other_system = [row | {"generated_entities": []} for row in MIXED[::-1]]
    assert stored(MIXED).signature == stored(other_system).signature


def with_lists(caption, **lists):
    """As a dataset with VACNIC's lists gives them: one for each of three types, and one for all."""
    mentions = [{"text": text, "label": label} for label, own in lists.items() for text in own]
    return {"caption": caption, "reference": "Not read.", "caption_entities": mentions}


def test_predictions_can_be_matched_against_stored_lists():
    samples = [
        with_lists(
            "Barack Obama speaks in Paris on Monday.",
            all=["barack obama", "monday", "lyon", "lyon"],
            PERSON=["barack obama"],
            GPE=["paris"],
        )
        | {"has_face": True},
        with_lists("A dog sleeps.", all=["angela merkel"]) | {"has_face": True},
    ]
    result = evaluate(samples, metrics="entities", reference_entities="stored")
    found = {label: (own["precision"], own["recall"]) for label, own in result.entities.items()}
    assert found == {
        "all": (pytest.approx(200 / 3), 40),
        "PERSON": (100, 100),
        "GPE": (100, 100),
        "ORG": (None, None),
        "DATE": (None, None),  # There is no list of dates, so "Monday" is not wrong.
    }
    assert (result.subsets["face_name"]["n"], result.subsets["face_noname"]["n"]) == (1, 1)
    assert re.search(r"\|ner:en_core_web_lg[^|]*\|ref-entities:stored-\w{8}\|", result.signature)


def test_stored_reference_entities_must_be_there():
    with pytest.raises(NewscapError, match="item 1: --reference-entities stored needs"):
        evaluate(rows(), reference_entities="stored")


def test_the_share_of_invented_entities_is_a_column():
    caption, article = "Barack Obama meets Angela Merkel in Paris.", "Angela Merkel was there."
    samples = [
        {"caption": caption, "reference": "A summit in Paris.", "article": article},
        {"caption": caption, "reference": "Another summit."},
    ]
    result = evaluate(samples, metrics="invented")
    assert result.scores == {"invented_entities": pytest.approx(100 / 3)}
    assert result.to_dict()["missing"] == {"invented_entities": 1}
    assert result.to_dict()["columns"]["invented_entities"]["better"] == "lower"
    with pytest.raises(NewscapError, match="no sample has one"):
        evaluate(samples[1:], metrics="invented")


def test_the_names_that_the_article_lacks_need_no_references():
    caption, article = "Barack Obama meets Angela Merkel in Paris.", "Angela Merkel was there."
    samples = [{"id": n, "caption": caption, "article": article} for n in range(2)]
    result = evaluate(samples, metrics="invented", ci=True, resamples=100)
    assert result.scores == {"invented_entities": pytest.approx(200 / 3)}
    assert [name["text"] for name in result.errors["invented"]] == ["Barack Obama", "Paris"]
    articles = [{"id": 0, "article": article}]
    rewards = Scorer(articles, metrics="invented").rewards(["Angela Merkel in Paris."], [0])
    assert rewards["invented_entities"].tolist() == [50]
