"""Broken text is refused, and properties that sound captions have are checked."""

import json
import random

import pytest

from newscap_bench import NewscapError
from newscap_bench.records.record import Record
from newscap_bench.text.warnings import suspicious_text
from tests.conftest import ROOT
from tests.records.reading import CLEAN, gathered, texts
from tests.scoring.captions import PREDICTIONS, REFERENCES

ROWS = [json.loads(line) for line in (ROOT / "examples/preds.jsonl").read_bytes().splitlines()]
OURS, THEIRS = [row["caption"] for row in ROWS], [row["reference"] for row in ROWS]


def warned(predictions=OURS, references=THEIRS, private=False, **fields):
    pairs = enumerate(zip(predictions, references, strict=True), 1)
    samples = [Record(f"line {n}", None, p, (r,), **fields) for n, (p, r) in pairs]
    return suspicious_text(samples, cased=True, cleaned=True, private=private)


@pytest.mark.parametrize(
    "form", ["<think>Hm.</think>{}", "<s>{}</s>", "USER: What is this? ASSISTANT: {}"]
)
def test_mostly_broken_predictions_need_the_users_word(form):
    most = [*map(form.format, PREDICTIONS[:2]), PREDICTIONS[2]]
    with pytest.raises(NewscapError, match=r"2 of 3 predictions .*--clean .*--no-clean"):
        gathered(most, REFERENCES)
    assert texts(gathered(most, REFERENCES, clean=True)[0]) == CLEAN
    assert [s.prediction for s in gathered(most, REFERENCES, clean=False)[0]] == most
    assert len(gathered([most[0], *PREDICTIONS[1:]], REFERENCES)[0]) == 3


def test_cleaning_takes_only_tokens_and_thoughts_out_of_references():
    labels = [f'<think>\n\n</think>\n\nCaption: "{text}"<|im_end|>' for text in REFERENCES]
    rows = [{"predict": p, "label": r} for p, r in zip(PREDICTIONS, labels, strict=True)]
    for files in ([rows], [PREDICTIONS, labels]):
        with pytest.raises(NewscapError, match="3 of 3 references hold think blocks"):
            gathered(*files)
        samples, notes = gathered(*files, clean=True)
        assert [s.references for s in samples] == [(f'Caption: "{r}"',) for r in REFERENCES]
        assert "--clean changed 3 references" in notes


@pytest.mark.parametrize("clean", [None, True])
def test_unk_is_a_word(clean):
    unknown = [f"<unk> {text}" for text in PREDICTIONS]
    assert [s.prediction for s in gathered(unknown, REFERENCES, clean=clean)[0]] == unknown


def test_the_example_draws_no_warning():
    assert warned() == []


@pytest.mark.parametrize("seed", range(5))
def test_predictions_for_other_samples_are_noticed(seed):
    (warning,) = warned(random.Random(seed).sample(OURS, len(OURS)))
    assert "resemble their own references no more than other samples'" in warning


def test_too_few_samples_tell_nothing():
    assert warned(OURS[1:11], THEIRS[:10]) == []


@pytest.mark.parametrize(
    ("form", "finding"),
    [
        ("Model says {}", "begin with 'Model says', unlike the references"),
        ("{} Photo by staff.", "end with 'by staff.', unlike the references"),
        ("startseq {}", "begin with 'startseq'"),
        ("{} EOS", "end with 'EOS'"),
        ("<caption>{}</caption> <box>1 2</box>", "hold markup"),
    ],
)
def test_what_most_predictions_share_at_an_end_is_noticed(form, finding):
    (warning,) = warned([form.format(text) for text in OURS])
    assert f"30 of 30 predictions {finding} (first: line 1" in warning


def test_an_odd_word_is_noticed_on_both_sides_and_a_house_style_is_not():
    warnings = warned(*([f"startseq {text}" for text in side] for side in (OURS, THEIRS)))
    assert ["begin with 'startseq'" in warning for warning in warnings] == [True, True]
    assert warned(*([f"Pictured here, {text}" for text in side] for side in (OURS, THEIRS))) == []


def test_references_several_times_as_long_are_noticed_and_may_stay_private():
    joined = [" | ".join([text] * 4) for text in THEIRS]
    (warning,) = warned(references=joined)
    assert "references are over three times as long" in warning and THEIRS[0][:30] in warning
    for predictions, references in [(OURS, joined), (THEIRS, THEIRS)]:
        (warning,) = warned(predictions, references, private=True)
        assert THEIRS[0][:30] not in warning


def test_truncated_replies_are_counted():
    (warning,) = warned(truncated=True)
    assert "30 of 30 predictions were truncated" in warning


def test_no_language_draws_a_false_warning(real_data):
    samples, _ = gathered(real_data / "ten-languages.jsonl")
    for language in {sample.language for sample in samples}:
        own = [sample for sample in samples if sample.language == language]
        assert suspicious_text(own, cased=False, cleaned=False) == [], language


def test_numbered_lines_and_saved_errors_are_found():
    numbered = [f"{number}. {text}" for number, text in enumerate(OURS, 1)]
    assert "30 of 30 predictions begin with a number" in warned(numbered)[0]
    failed = ["Error: 429 Too Many Requests", *OURS[1:]]
    assert "1 of 30 predictions are a refusal or an error" in warned(failed)[0]
