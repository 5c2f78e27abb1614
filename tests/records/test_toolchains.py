"""What other tools write is read without a flag, and paired with the right references."""

import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest

from newscap_bench import NewscapError
from newscap_bench.records.rows import read_rows
from tests.records.reading import CLEAN, KEYS, REFS, SAMPLES, gathered, texts
from tests.scoring.captions import PREDICTIONS, REFERENCES

PROMPT = "Write a news caption for this photo."


def chat(reply):
    return [{"role": "user", "content": PROMPT}, {"role": "assistant", "content": reply}]


def batch(key, reply):
    body = {"choices": [{"index": 0, "message": chat(reply)[1]}]}
    response = {"status_code": 200, "body": body}
    return {"id": f"batch_req_x{key}", "custom_id": key, "response": response, "error": None}


def gemini(key, reply, thought=False):
    parts = [{"text": "Let me look.", "thought": True}, {"text": reply, "thought": thought}]
    return {"key": key, "response": {"candidates": [{"content": {"parts": parts}}]}}


def karpathy(key, text, split="test"):
    sentences = [{"raw": text, "tokens": text.split()}]
    return {
        "filename": f"{key}.jpg",
        "imgid": int(key) - 100,
        "split": split,
        "sentences": sentences,
    }


INLINE = {
    "LLaMA-Factory": [{"prompt": PROMPT, "predict": p, "label": r} for _, p, r in SAMPLES],
    "ms-swift": [{"response": p, "labels": r, "messages": chat(p)} for _, p, r in SAMPLES],
    "lmms-eval": [
        {"doc_id": n, "target": str([r]), "filtered_resps": [p], "input": PROMPT}
        for n, (_, p, r) in enumerate(SAMPLES)
    ][::-1],
    "lmms-eval's": json.dumps(
        {
            "args": {"model": "toy"},
            "logs": [
                {"doc_id": 7, "doc": {"id": k}, "target": r, "resps": [[p]]} for k, p, r in SAMPLES
            ],
        }
    ),
    "VLMEvalKit": [
        {"index": n, "answer": str([r]), "prediction": p} for n, (_, p, r) in enumerate(SAMPLES, 1)
    ],
    "VACNIC's batches": json.dumps(
        {
            "0": {"gt": REFERENCES[:2], "gen": PREDICTIONS[:2]},
            "1": {"gt": REFERENCES[2:], "gen": PREDICTIONS[2:]},
        }
    ),
    "parallel lists": json.dumps(
        {"model": "toy", "predictions": PREDICTIONS, "references": [[r, ""] for r in REFERENCES]}
    ),
    "parallel": pd.DataFrame({"id": KEYS, "caption": PREDICTIONS, "ref": REFERENCES}).to_json(),
}
APART = {
    "LLaVA": [{"question_id": k, "prompt": PROMPT, "text": p} for k, p, _ in SAMPLES],
    "OpenAI batch": [batch(k, p) for k, p, _ in SAMPLES][::-1],
    "Anthropic batch": [
        {"custom_id": k, "result": {"message": {"content": [{"type": "text", "text": p}]}}}
        for k, p, _ in SAMPLES
    ],
    "Gemini batch": [gemini(k, p) for k, p, _ in SAMPLES][::-1],
    "transformers pipeline": json.dumps([[{"generated_text": p}] for p in PREDICTIONS]),
    "transformers": [[{"input_text": chat(p)[:1], "generated_text": chat(p)}] for p in PREDICTIONS],
    "TRL": [{"id": k, "prompt": chat(p)[:1], "completion": chat(p)[1:]} for k, p, _ in SAMPLES],
    "ms-swift": [
        {"response": p, "labels": None, "images": [{"bytes": None, "path": f"/photos/{k}.jpg"}]}
        for k, p, _ in SAMPLES
    ][::-1],
    "LLaMA-Factory": [{"prompt": PROMPT, "predict": p, "label": "\n"} for p in PREDICTIONS],
    "GoodNews": [
        {"image_id": n, "caption": p, "image_path": f"resized/{k}.jpg"}
        for n, (k, p, _) in enumerate(SAMPLES[::-1])
    ],
}


@pytest.mark.parametrize("references", [(), (REFS[::-1],), (REFERENCES,)], ids=len)
@pytest.mark.parametrize("tool", INLINE)
def test_layouts_that_hold_their_references(write, tool, references):
    samples, notes = gathered(write("p.json", INLINE[tool]), *references)
    assert texts(samples) == CLEAN
    assert tool in notes or tool.startswith(("parallel", "VACNIC"))


@pytest.mark.parametrize("tool", APART)
def test_layouts_that_need_references(write, tool):
    samples, notes = gathered(write("p.jsonl", APART[tool]), write("r.jsonl", REFS))
    assert texts(samples) == CLEAN
    assert tool in notes


@pytest.mark.parametrize(
    "document",
    [
        {"image_ids": KEYS[::-1], "captions": PREDICTIONS[::-1]},
        {"model": "toy", "items": [{"id": k, "caption": p} for k, p, _ in SAMPLES[::-1]]},
        {k: [{"image_id": k, "id": 7, "caption": p}] for k, p, _ in SAMPLES[::-1]},
        [json.dumps({"id": k, "caption": p}) for k, p, _ in SAMPLES[::-1]],
    ],
)
def test_ids_are_found_in_any_shape(write, document):
    assert texts(gathered(write("p.json", json.dumps(document)), REFS)[0]) == CLEAN


def test_a_file_of_one_row_is_a_row(write):
    samples, _ = gathered(write("p.jsonl", INLINE["LLaMA-Factory"][:1]))
    assert texts(samples) == [(PREDICTIONS[0], (REFERENCES[0],))]


def test_the_usual_fields_win_over_a_tools():
    rows = [
        {"caption": p, "reference": r, "response": "raw", "messages": []} for _, p, r in SAMPLES
    ]
    samples, notes = gathered(rows)
    assert texts(samples) == CLEAN
    assert "pass --prediction-field response" in notes


@pytest.mark.parametrize("other", ["output", "model_response", "Caption pred"])
def test_a_caption_is_not_scored_beside_a_field_that_could_be_the_prediction(other):
    rows = [{"id": k, "caption": r, other: p} for k, p, r in SAMPLES]
    with pytest.raises(NewscapError, match=f"'caption' and '{other}' could each be the prediction"):
        gathered(rows, REFS)
    assert texts(gathered(rows, REFS, prediction_field=other)[0]) == CLEAN


def test_a_reply_that_holds_the_caption_is_no_rival():
    rows = [
        {"id": k, "caption": p, "response": f"Sure: {p}", "generated_at": "2026-01-02 10:00"}
        for k, p, _ in SAMPLES
    ]
    assert texts(gathered(rows, REFS)[0]) == CLEAN


@pytest.mark.parametrize(
    ("rows", "references"),
    [
        ([gemini("101", "Hm.", thought=True), *APART["Gemini batch"][:2]], (REFS,)),
        ([{"key": "101", "error": {"code": 3}}, *APART["Gemini batch"][:2]], (REFS,)),
        (
            [
                INLINE["VLMEvalKit"][0] | {"prediction": "Failed to obtain answer via API."},
                *INLINE["VLMEvalKit"][1:],
            ],
            (),
        ),
    ],
)
def test_a_toolchains_mark_for_a_failure_is_a_missing_prediction(rows, references):
    with pytest.raises(NewscapError, match=r"1 of 3 ids missing.*1 request failed"):
        gathered(rows, *references)
    samples, _ = gathered(rows, *references, allow_missing=True)
    assert texts(samples) == sorted(zip(["", *PREDICTIONS[1:]], zip(REFERENCES), strict=True))


def test_both_result_files_of_munichus():
    by_language = {
        "predictions": {"en": PREDICTIONS[:2], "fr": PREDICTIONS[2:]},
        "references": {"en": [[r] for r in REFERENCES[:2]], "fr": [[REFERENCES[2]]]},
    }
    rows = [
        {"lang": language, "generated_caption": p, "reference_caption": r}
        for language, (_, p, r) in zip(["en", "en", "fr"], SAMPLES, strict=True)
    ]
    for results in (by_language, rows):
        samples, _ = gathered(results)
        assert (texts(samples), [s.language for s in samples]) == (CLEAN, ["en", "en", "fr"])


@pytest.mark.parametrize("named", [None, "response.body.choices.0.message.content"])
@pytest.mark.parametrize(
    "failure",
    [
        {"response": None, "error": {"code": "batch_expired"}},
        {"response": {"status_code": 429, "body": {"error": {"message": "Slow down."}}}},
        {"response": batch("", None)["response"]},
    ],
)
def test_a_failed_request_is_a_missing_prediction(failure, named):
    rows = [batch(k, p) for k, p, _ in SAMPLES]
    failed = [rows[0] | failure, *rows[1:]]
    with pytest.raises(NewscapError, match=r"1 of 3 ids missing.*1 request failed.*allow-missing"):
        gathered(failed, REFS, prediction_field=named)
    samples, _ = gathered(failed, REFS, allow_missing=True, prediction_field=named)
    assert {s.id: s.prediction for s in samples}[KEYS[0]] == ""
    assert texts(gathered([*failed, rows[0]], REFS, prediction_field=named)[0]) == CLEAN


def test_batch_results_are_never_paired_in_the_order_in_which_they_came():
    numbered = [batch(f"request-{n}", p) for n, p in enumerate(PREDICTIONS, 1)][::-1]
    assert texts(gathered(numbered, REFERENCES)[0]) == CLEAN
    with pytest.raises(NewscapError, match="come in any order"):
        gathered([batch(k, p) for k, p in zip("xyz", PREDICTIONS, strict=True)], REFERENCES)


def test_row_numbers_that_happen_to_be_ids_do_not_outweigh_the_references():
    references = [{"id": n, "reference": r} for n, r in enumerate(REFERENCES[::-1])]
    assert texts(gathered(INLINE["lmms-eval"], references)[0]) == CLEAN
    counted = [
        {"image_id": n, "caption": p, "image_path": f"{2 - n}.jpg"}
        for n, p in enumerate(PREDICTIONS)
    ]
    with pytest.raises(NewscapError, match="--id-field image_path,id"):
        gathered(counted, references)
    assert texts(gathered(counted, references, id_field="image_path,id")[0]) == CLEAN


@pytest.mark.parametrize(
    "predictions",
    [
        {int(k): p for k, p, _ in SAMPLES},
        {int(k) - 100: p for k, p, _ in SAMPLES},
        {f"{k}.jpg": p for k, p, _ in SAMPLES},
        PREDICTIONS,
    ],
)
def test_only_the_predicted_split_of_a_karpathy_file_counts(predictions):
    images = [karpathy("100", "A training caption.", "train")]
    images += [karpathy(k, r) for k, _, r in SAMPLES]
    samples, notes = gathered(predictions, {"dataset": "toy", "images": images})
    assert texts(samples) == CLEAN
    assert "only the split 'test'" in notes


def test_goodnews_captions_are_read_rather_than_its_templates():
    references = [
        karpathy(k, "PERSON_ in GPE_") | {"cocoid": k, "sentences_full": [{"raw": r}]}
        for k, _, r in SAMPLES
    ]
    assert texts(gathered(APART["LLaVA"], references)[0]) == CLEAN


@pytest.mark.parametrize(
    "ids",
    [
        lambda n, key: {"id": n, "image_id": int(key)},
        lambda n, key: {"image": f"C:\\photos\\{key}.JPG"},
        lambda n, key: {"file_name": f"{key}.png"},
        lambda n, key: {"id": f"{key}.jpg"},
        lambda n, key: {"id": f"{key}.0"},
    ],
)
@pytest.mark.parametrize(
    "theirs", [REFS, [{"image": f"{k}.jpg", "caption": r} for k, _, r in SAMPLES]]
)
def test_ids_in_any_of_their_forms(write, ids, theirs):
    rows = [ids(n, k) | {"caption": p} for n, (k, p, _) in enumerate(SAMPLES[::-1], 1)]
    assert texts(gathered(write("p.csv", pd.DataFrame(rows).to_csv()), theirs)[0]) == CLEAN


def test_a_running_id_is_no_way_round_image_ids_that_do_not_match():
    rows = [{"id": n, "image_id": 900 + n, "caption": p} for n, p in enumerate(PREDICTIONS)]
    with pytest.raises(NewscapError, match="3 unknown ids"):
        gathered(rows, dict(enumerate(REFERENCES)))


def test_images_of_the_same_name_in_different_folders_stay_apart():
    rows = [{"image": f"{k}/1.jpg", "caption": p} for k, p, _ in SAMPLES]
    references = [{"image": f"{k}/1.jpg", "caption": r} for k, _, r in SAMPLES]
    assert texts(gathered(rows[::-1], references)[0]) == CLEAN


def test_padding_counts_once():
    rows = [
        {"image_id": k, "caption": p, "id": n} for n, (k, p, _) in enumerate(SAMPLES + SAMPLES[:2])
    ]
    for padded, references in [(rows, REFS), (PREDICTIONS + PREDICTIONS[:2], REFERENCES)]:
        samples, notes = gathered(padded, references)
        assert texts(samples) == CLEAN
        assert "2 rows repeated exactly" in notes
    samples, notes = gathered(INLINE["LLaMA-Factory"] + INLINE["LLaMA-Factory"][:1])
    assert len(samples) == 4
    assert "1 row repeated exactly" in notes


def saved(frame, kind):
    content = io.BytesIO()
    getattr(frame, f"to_{kind}")(content)
    return content.getvalue()


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", ["excel", "parquet"])
def test_workbooks_and_parquet(write, kind, packed):
    frame = pd.DataFrame(
        {"id": [101.0, 102, 103], "pred": PREDICTIONS, "gt": [[r] for r in REFERENCES]}
    )
    samples, _ = gathered(write("p.bin", packed(saved(frame, kind))), REFS)
    assert texts(samples) == CLEAN
    with pytest.raises(NewscapError, match=r"p\.bin"):
        gathered(write("p.bin", packed(saved(frame, kind)[:-40])))


def test_a_workbook_as_people_keep_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first."])
    sheet = book.create_sheet("Run 3")
    for row in (
        ["Final run"],
        [],
        ["Image ID", "Caption", "Reference"],
        [7, None, 1984],
        [],
        [8, "=x", "y"],
    ):
        sheet.append(row)
    book.save(tmp_path / "p.xlsx")
    samples, notes = gathered(tmp_path / "p.xlsx")
    assert [(s.id, s.prediction, s.references) for s in samples] == [
        ("7", "", ("1984",)),
        ("8", "=x", ("y",)),
    ]
    assert "read the sheet 'Run 3'" in notes
    book.copy_worksheet(sheet)
    book.save(tmp_path / "p.xlsx")
    with pytest.raises(NewscapError, match="the sheets 'Run 3', 'Run 3 Copy' could each be meant"):
        gathered(tmp_path / "p.xlsx")


@pytest.mark.parametrize("kind", ["csv", "json", "excel", "parquet"])
@pytest.mark.parametrize(
    ("saved_as", "expected"),
    [
        (lambda text: str([text]), "read"),
        (lambda text: json.dumps([{"caption": text, "conf": 0.8}]), "read"),
        (lambda text: str({"generated_text": text}), "read"),
        (lambda text: f"```json\n{json.dumps({'caption': text})}\n```", "read"),
        (lambda text: str([text, text]), "a list of 2"),
        (lambda text: json.dumps({"story": text}), "caption.story: '"),
        (lambda text: json.dumps({"caption": text})[:-3], "saved as text"),
        (lambda text: "[12, 7, 3]", "a list of 3"),
    ],
)
def test_a_list_or_object_saved_as_text_is_never_a_caption(write, kind, saved_as, expected):
    padded = [str([r, "", None]) for r in REFERENCES]
    frame = pd.DataFrame({"caption": map(saved_as, PREDICTIONS), "reference": padded})
    for source in (write(f"p.{kind}", saved(frame, kind)), frame):
        if expected == "read":
            assert texts(gathered(source)[0]) == CLEAN
        else:
            with pytest.raises(NewscapError, match=expected):
                gathered(source)


@pytest.mark.parametrize(
    ("content", "refused"),
    [
        ('id,caption,ref\n1,"Go on,a\n2,b c,d\n3,he said",e\n', True),
        ('id,ref,caption\n1,a,"Go on\n2,b,he said"\n', True),
        ('caption,ref\n"Go on,a\nhe said",e\n', True),
        ('id,caption,ref\n1,"Two lines,\nboth long, of a caption",a\n', False),
        ('caption,ref\n"Two lines\nof a caption, long",a\n', False),
        ('caption,ref,article\na,b,"One, two, three.\nFour, five, six."\n', False),
    ],
)
def test_stray_quotes_that_swallow_rows(write, content, refused):
    if refused:
        with pytest.raises(NewscapError, match="line 2: a stray quotation mark"):
            gathered(write("p.csv", content))
    else:
        assert len(gathered(write("p.csv", content))[0]) == 1


def test_flags_and_numbers_in_a_table(write):
    path = write("p.csv", "id,caption,ref,synthetic,judge\n101.0,a,b,TRUE,4.5\n")
    (sample,), _ = gathered(path, own_scores=("judge",))
    assert (sample.id, sample.synthetic, sample.own_scores) == ("101", True, {"judge": 4.5})


@pytest.mark.parametrize("bad", ["high", "0,8", float("inf"), [1], 10**400])
def test_own_scores_are_finite_numbers(bad):
    rows = [{"caption": "a", "ref": "b", "bert": {"f1": value}} for value in (0.5, bad)]
    assert gathered(rows[:1], own_scores=("bert.f1",))[0][0].own_scores == {"bert.f1": 0.5}
    with pytest.raises(NewscapError, match="item 2: --own-scores needs a finite number"):
        gathered(rows, own_scores=("bert.f1",))
    with pytest.raises(NewscapError, match="'judge', and no row has a number there"):
        gathered(rows, own_scores=("judge",))


def test_an_own_score_may_be_missing():
    rows = [{"caption": "a", "ref": "b", "judge": value} for value in (2, None, "", "NaN")]
    samples, _ = gathered([*rows, {"caption": "a", "ref": "b"}], own_scores="judge")
    assert [sample.own_scores for sample in samples] == [{"judge": 2}, {}, {}, {}, {}]


def test_stored_names_are_read_with_stored_mentions():
    row = {"generation": "a", "raw_caption": "b", "generated_names": ["Ilsa"], "caption_names": []}
    (record,) = gathered([row], stored=True)[0]
    assert (record.predicted_names, record.reference_names) == (("Ilsa",), ())
    assert gathered([row])[0][0].predicted_names is None


def test_a_table_of_other_columns(write):
    path = write("t.csv", "sep=;\nRater;Image_ID;fluency\nZoë;7;3\n".encode("cp1252"))
    rows = [row for _, row in read_rows(path, ("rater", "fluency"), "cp1252")]
    assert rows == [{"rater": "Zoë", "Image_ID": "7", "fluency": "3"}]
