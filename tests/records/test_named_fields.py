"""Naming fields, and what a refusal shows of them."""

import json

import pandas as pd
import pytest

from newscap_bench import NewscapError
from tests.records.reading import CLEAN, KEYS, REFS, SAMPLES, gathered, texts
from tests.scoring.captions import PREDICTIONS, REFERENCES


def rows(key=None, prediction=None, reference=None, **constant):
    names = (key, prediction, reference)
    return [
        constant | {name: value for name, value in zip(names, sample, strict=True) if name}
        for sample in SAMPLES
    ]


def table(rows, encoding="utf-8"):
    return pd.DataFrame(rows).to_csv(index=False).encode(encoding)


NESTED = [{"meta": {"uid": k}, "out": [{"reply": p}], "gold": {"text": r}} for k, p, r in SAMPLES]
TURNS = [
    {"id": k, "talk": [{"from": "human", "value": f"Photo {k}?"}, {"from": "gpt", "value": p}]}
    for k, p, _ in SAMPLES
]
LISTED = [{"caption": p, "golds": [{"text": r}, {"text": ""}]} for _, p, r in SAMPLES]
# The files, and the prediction, reference and id fields that read them.
CASES = {
    "unknown names": ([rows("uid", "model output", "gold")], "model output", "gold", None),
    "in a table": (
        [table(rows("uid", "System", "Human caption"))],
        "System",
        "Human caption",
        None,
    ),
    "nested": ([NESTED], "out.0.reply", "gold.text", None),
    "nested ids": ([NESTED[::-1], REFS], "out.0.reply", None, "meta.uid"),
    "a chat": ([TURNS, REFS], "talk", None, None),
    "every item": ([LISTED], None, "golds.*.text", None),
    "both files": (
        [rows("qid", "text"), rows("key", None, "text")[::-1]],
        "text",
        "text",
        "qid,key",
    ),
    "two --refs": ([rows("id", "out"), rows("id", None, "ref"), REFS], "out", None, None),
    "pairs": ([json.dumps([[k, p] for k, p, _ in SAMPLES[::-1]]), REFS], "1", None, "0"),
    "lists": ([json.dumps({"outs": PREDICTIONS, "golds": REFERENCES})], "outs", "golds", None),
    "by id": ([json.dumps({k: {"out": p} for k, p, _ in SAMPLES}), REFS], "out", None, None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_refusal_lists_the_fields_that_read_the_file(write, case):
    contents, prediction, reference, key = CASES[case]
    suffix = "csv" if case == "in a table" else "txt"
    files = [write(f"file{n}.{suffix}", content) for n, content in enumerate(contents)]
    with pytest.raises(NewscapError) as refusal:
        gathered(*files)
    assert f"\n  {prediction or reference}: " in str(refusal.value)
    assert "--prediction-field, --reference-field and --id-field" in str(refusal.value)
    samples, _ = gathered(
        *files, prediction_field=prediction, reference_field=reference, id_field=key
    )
    assert [(p, references[:1]) for p, references in texts(samples)] == CLEAN


@pytest.mark.parametrize(
    ("files", "mistaken"),
    [
        ((rows("id", "caption", "ref"),), {"prediction_field": "captoin"}),
        ((rows("id", "caption", "reference"),), {"reference_field": "gold"}),
        ((rows("id", "caption"), REFS), {"reference_field": "gold"}),
        ((rows("id", "caption"), REFS), {"id_field": "quid"}),
        ((NESTED, REFS), {"prediction_field": "out.1.reply", "id_field": "meta.uid"}),
    ],
)
def test_a_mistaken_name_is_never_passed_over(files, mistaken):
    with pytest.raises(NewscapError, match=next(iter(mistaken.values()))):
        gathered(*files, **mistaken)


def test_the_prediction_field_is_given_once_or_once_for_each_file():
    with pytest.raises(NewscapError, match="given 2 times, for 1 file of predictions"):
        gathered(rows("id", "caption", "ref"), prediction_field=["caption", "ref"])


def test_only_the_file_that_is_not_unicode_takes_the_encoding(write):
    files = write("p.csv", table(rows("id", "caption"), "cp1252")), write("r.csv", table(REFS))
    with pytest.raises(NewscapError, match="--encoding cp1252"):
        gathered(*files)
    assert texts(gathered(*files, encoding="cp1252")[0]) == CLEAN


def test_named_fields_win_over_the_usual_ones():
    swapped = [{"id": "same", "k": k, "reference": p, "prediction": r} for k, p, r in SAMPLES]
    flags = {"prediction_field": "reference", "reference_field": "prediction", "id_field": "k"}
    samples, _ = gathered(swapped, **flags)
    assert (texts(samples), [sample.id for sample in samples]) == (CLEAN, KEYS)


def test_a_fields_name_may_hold_a_dot_or_a_comma():
    samples, _ = gathered(
        rows("id", "v1.2", "a, b"), prediction_field="v1.2", reference_field="a, b"
    )
    assert texts(samples) == CLEAN


def test_a_flag_that_cannot_apply_is_refused():
    with pytest.raises(NewscapError, match="Leave out --prediction-field"):
        gathered(PREDICTIONS, REFERENCES, prediction_field="text")
    with pytest.raises(NewscapError, match="Unknown encoding 'ansi'"):
        gathered(PREDICTIONS, REFERENCES, encoding="ansi")


def test_damaged_utf8_is_not_sent_to_another_encoding(write):
    path = write("p.csv", "caption,ref\nZoë,b\n".encode() + b"caf\xc3,d\n")
    with pytest.raises(NewscapError, match="line 3: not valid UTF-8") as refusal:
        gathered(path)
    assert "cp1252" not in str(refusal.value)
