"""Inputs that break other scorers. Java's share of them is in tests/metrics."""

import json
import unicodedata

import pandas as pd
import pytest

from newscap_bench import NewscapError, evaluate
from tests.records.reading import CLEAN, gathered, texts
from tests.scoring.captions import FAST, PREDICTIONS, REFERENCES, TEXT, rows

COCO = pytest.param("coco", marks=pytest.mark.heavy)


def notes(result):
    return " ".join(result.notes)


@pytest.mark.parametrize("protocol", ["vacnic", "tell", COCO])
@pytest.mark.parametrize("verbatim", [False, True])
def test_a_line_break_is_a_space(protocol, verbatim):
    options = {"metrics": TEXT, "protocol": protocol, "verbatim": verbatim}
    breaks = ["\n", "\r", "\u2028", "\r\n", "\x85", "\f"]
    broken = [
        text.replace(" ", line_break, 2)
        for text, line_break in zip(PREDICTIONS + REFERENCES, breaks, strict=True)
    ]
    result, clean = evaluate(broken[:3], broken[3:], **options), evaluate(rows(), **options)
    assert (result.scores, result.signature) == (clean.scores, clean.signature)
    assert "in 6 captions" in notes(result)


def test_a_carriage_return_inside_a_line_of_text_shifts_nothing(write):
    result = evaluate(write("p.txt", "a\rb\nc d\n"), ["a b", "c d"], metrics=FAST)
    assert result.scores["rouge_l"] == 100


@pytest.mark.parametrize(
    "untidy",
    [
        lambda text: f" {text} ",
        lambda text: text.replace(" ", "  "),
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: unicodedata.normalize("NFD", text),
    ],
)
def test_spaces_and_accents_are_tidied_unless_verbatim(untidy):
    references = ["Zoë at a café in Orléans", "José and his résumé"]
    predictions = [untidy(text) for text in references]
    result = evaluate(predictions, references, metrics=FAST, protocol="tell")
    assert result.scores["rouge_l"] == 100
    assert "Tidied spaces, line breaks or accents in 2 captions" in notes(result)
    verbatim = evaluate(predictions, references, metrics=FAST, protocol="tell", verbatim=True)
    assert verbatim.scores["rouge_l"] < 90


@pytest.mark.parametrize("protocol", ["vacnic", COCO])
def test_three_bars_are_ordinary_punctuation(protocol):
    def scores(mark):
        predictions = [text.replace(" in ", f" {mark} in ") for text in PREDICTIONS]
        return evaluate(predictions, REFERENCES, metrics=TEXT, protocol=protocol).scores

    assert scores("|||") == scores("= = =" if protocol == "coco" else "!!!")


@pytest.mark.heavy
def test_an_empty_prediction_is_scored_as_empty():
    result = evaluate(["", "  ", "a b"], ["x - y", "c d", "a b"])
    assert "2 empty predictions" in notes(result)
    for row in list(result.per_sample())[:2]:
        assert set(row["scores"].values()) == {0}
    assert result.scores["rouge_l"] == pytest.approx(100 / 3)


@pytest.mark.parametrize(
    "change", [{"reference": ""}, {"reference": None}, {"reference": []}, {"caption": None}]
)
def test_empty_references_and_null_predictions_name_their_line(cli, write, change):
    records = rows()
    records[1] |= change
    result = cli("eval", write("p.jsonl", records), exit_code=2)
    assert "p.jsonl, line 2: the" in result.stderr
    assert "null" in result.stderr
    assert result.stdout == ""


def test_a_blank_reference_line_beside_a_prediction_is_refused(write):
    with pytest.raises(NewscapError, match="line 2: the reference is empty"):
        evaluate(write("p.txt", "a\nb\nc\n"), write("r.txt", "a\n\nc\n"))


def test_numbers_and_their_text_are_the_same_id():
    result = evaluate({1: "a b", 2.0: "c d"}, {"2": "c d", "1": "a b"}, metrics=FAST)
    assert result.scores["rouge_l"] == 100


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        ([1], r"2 of 3 ids missing \('2', '3'\)"),
        ([1, 2, 3, *range(10, 17)], r"7 unknown ids \('10', '11', '12', '13', '14' and 2 more\)"),
        ([1, 2, 3, "2"], "1 id repeated: '2', in rows that differ"),
        (["a1", "a2", "a3"], "'a1' here, '1' there"),
        ([1, 2, None], "item 3: no id"),
    ],
)
def test_ids_that_do_not_match_are_refused(predicted, message):
    with pytest.raises(NewscapError, match=message):
        evaluate([{"id": key, "caption": repr(key)} for key in predicted], rows(None))


def test_allow_missing_scores_missing_ids_as_empty_and_forgives_nothing_else():
    result = evaluate(rows()[:2], rows(None), metrics=FAST, allow_missing=True)
    padded = evaluate([*PREDICTIONS[:2], ""], REFERENCES, metrics=FAST)
    assert (result.scores, result.signature) == (padded.scores, padded.signature)
    assert "1 of 3 ids missing ('3') and scored as empty" in notes(result)
    with pytest.raises(NewscapError, match="1 unknown id"):
        evaluate(rows(), rows(None)[:2], allow_missing=True)


def test_padding_counts_once_with_inline_references_too():
    result = evaluate(rows() + rows()[:1], metrics=FAST)
    assert (result.n, result.scores) == (3, evaluate(rows(), metrics=FAST).scores)
    assert "1 row repeated exactly" in notes(result)


def test_rows_that_repeat_an_id_and_differ_all_count():
    result = evaluate([*rows(), rows()[0], rows()[1] | {"caption": "Another."}], metrics=FAST)
    assert result.n == 5
    assert "2 ids repeated" in notes(result)


def test_given_references_win_over_inline_ones():
    inline = [row | {"reference": "stale", "has_face": True} for row in rows()]
    given = [row | {"has_face": False} for row in rows(None)]
    result = evaluate(inline, given, metrics=FAST)
    assert result.signature == evaluate(rows(reference=None), given, metrics=FAST).signature
    assert "3 inline references replaced" in notes(result)
    assert "3 inline face flags overruled" in notes(result)


def test_one_sample_has_no_cider(cli, write):
    printed = cli("eval", write("p.jsonl", rows()[:1]), "--metrics", FAST, "--format", "json")
    assert json.loads(printed.stdout)["scores"]["cider"] is None
    assert "CIDEr is undefined" in printed.stderr


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        (PREDICTIONS[:2], REFERENCES, "has 2 captions but references has 3"),
        (PREDICTIONS, [REFERENCES], "has 3 captions but references has 1"),
        ("a cat on a mat", REFERENCES, "no such file .* belongs in a list"),
        (PREDICTIONS, "a cat", "no such file of references"),
        (pd.Series([__file__]).values, REFERENCES, "lists file names"),
        (set(PREDICTIONS), REFERENCES, "not set"),
        (PREDICTIONS, [text.split() for text in REFERENCES], "lists of tokens"),
        ([], [], "no predictions"),
        (PREDICTIONS, None, "no reference"),
    ],
)
def test_arguments_of_the_wrong_shape_are_refused(predictions, references, message):
    with pytest.raises(NewscapError, match=message):
        evaluate(predictions, references)


def test_special_tokens_are_scored_as_given_with_a_note():
    texts = [f"<s>{text}</s><pad>" for text in PREDICTIONS]
    result = evaluate(texts, REFERENCES, metrics=FAST, clean=False)
    assert "3 of 3 predictions hold special tokens such as <s>" in notes(result)
    assert result.scores["rouge_l"] < evaluate(rows(), metrics=FAST).scores["rouge_l"]


def test_predictions_that_are_the_references_draw_a_warning():
    assert "3 of 3 predictions equal" in notes(evaluate(REFERENCES, REFERENCES, metrics=FAST))
    assert "equal" not in notes(evaluate(rows(), metrics=FAST))


def test_a_shuffled_frame_of_references_keeps_its_index_as_ids():
    frame = pd.DataFrame({"reference": REFERENCES}).iloc[[2, 0, 1]]
    assert texts(gathered(dict(enumerate(PREDICTIONS)), frame)[0]) == CLEAN


@pytest.mark.parametrize(
    "text",
    ['["Untitled," 1990]', '("Hamlet", "Macbeth") open on Monday.', "['Up', 'Cars'], two films"],
)
def test_a_text_that_opens_with_brackets_is_a_caption(text):
    assert texts(gathered([text], [text])[0]) == [(text, (text,))]


@pytest.mark.parametrize(
    ("field", "value", "need"),
    [
        ("article", {"text": "One."}, "articles"),
        ("image", ["a.jpg", "b.jpg"], "images"),
        ("has_face", "maybe", "mentions"),
        ("reference", 7, "references"),
    ],
)
def test_a_field_blocks_a_score_only_if_a_metric_reads_it(field, value, need):
    odd = [row | {field: value} for row in rows()]
    samples, said = gathered(odd, needs=())
    assert [sample.prediction for sample in samples] == PREDICTIONS
    assert "item 1" in said and "no metric needs them" in said
    with pytest.raises(NewscapError, match="item 1"):
        gathered(odd, needs=(need,))


def test_an_inline_headline_is_part_of_the_article():
    row = {"caption": "a", "reference": "b", "headline": "Title", "context": ["One.", "Two."]}
    assert gathered([row])[0][0].article == "Title\n\nOne.\nTwo."
