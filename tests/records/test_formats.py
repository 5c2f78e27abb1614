"""Every format, however it was saved, gives the clean file's scores and signature."""

import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from newscap_bench import NewscapError, evaluate
from newscap_bench.records.files import read_json_values
from newscap_bench.records.source import read_source
from tests.scoring.captions import FAST, IDS, PREDICTIONS, REFERENCES, rows


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def table(records, **dialect):
    output = io.StringIO()
    writer = csv.DictWriter(output, list(records[0]), lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(records)
    return output.getvalue()


def assert_clean(result):
    clean = evaluate(PREDICTIONS, REFERENCES, metrics=FAST)
    assert result.signature == clean.signature
    assert result.scores == pytest.approx(clean.scores, abs=1e-12)
    assert clean.scores["bleu4"] > 10


TELL_ROWS = [
    {"caption": "processed", "raw_caption": r, "generation": p, "image_path": f"images/{key}.jpg"}
    for key, p, r in zip(IDS, PREDICTIONS, REFERENCES, strict=True)
]
VACNIC = {str(n): row for n, row in enumerate(rows("gen", "gt", None))} | {
    "bleu": {"bleu1": 0.2},
    "Entity all - recall": {"count": 3},
}
INLINE = {
    "ours.jsonl": json_lines(rows()),
    "list.json": json.dumps(rows(), indent=2),
    "tell.jsonl": json_lines(TELL_ROWS),
    "tell-indented.jsonl": "\n".join(json.dumps(row, indent=4) for row in TELL_ROWS),
    "vacnic.json": json.dumps(VACNIC),
    "keyed.json": json.dumps(dict(zip("abc", rows("hypothesis", "ref", None), strict=True))),
    "aliases.jsonl": json_lines(rows("Prediction", "GT", "Image_ID")),
    "caption-as-reference.jsonl": json_lines(rows("generation", "caption")),
    "commas.csv": table(rows()),
    "semicolons.csv": table(rows(), delimiter=";"),
    "quoted.tsv": table(rows(), delimiter="\t"),
    "unquoted.tsv": "id\tcaption\treference\n" + "\n".join("\t".join(r.values()) for r in rows()),
    "titled.csv": "Results, final run\n\n" + table(rows("Hypothesis", "Ground truth", "Image ID")),
    "pandas.csv": pd.DataFrame(
        {"caption": PREDICTIONS, "references": [[text] for text in REFERENCES]}
    ).to_csv(lineterminator="\n"),
}
SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n") + "\n\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", INLINE)
def test_inline_formats(write, name, saved_as):
    assert_clean(evaluate(write(name, SAVED_AS[saved_as](INLINE[name])), metrics=FAST))


@pytest.mark.parametrize("name", INLINE)
def test_standard_input_needs_no_extension(cli, name):
    stdin = gzip.compress(INLINE[name].encode())
    printed = cli("eval", "-", "--metrics", FAST, "--format", "json", stdin=stdin).stdout
    assert json.loads(printed)["scores"] == evaluate(rows(), metrics=FAST).scores


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_parallel_text(write, saved_as):
    predictions = write("p.txt", SAVED_AS[saved_as]("\n".join(PREDICTIONS)))
    for references in ("\n".join(REFERENCES), SAVED_AS[saved_as]("\n".join(REFERENCES))):
        assert_clean(evaluate(predictions, write("r.txt", references), metrics=FAST))


def test_a_blank_line_that_keeps_the_count_is_an_empty_prediction(write):
    references = write("r.txt", "a b\nc d\ne f\n")
    for text, expected in (("a b\n\ne f\n", ["a b", "", "e f"]), ("a\nb\n\n\n", ["a", "b", ""])):
        result = evaluate(write("p.txt", text), references, metrics=FAST)
        assert [row["caption"] for row in result.per_sample()] == expected


def test_coco_files_group_references_by_image(write):
    annotations = [
        {"id": 70 + n, "image_id": key, "caption": text}
        for n, (key, text) in enumerate([(1, "a b"), (2, "c d"), (1, "e f")])
    ]
    result = evaluate(
        write("results.json", json.dumps([{"image_id": k, "caption": "a"} for k in (2, 1)])),
        write("annotations.json", json.dumps({"images": [], "annotations": annotations})),
        metrics=FAST,
    )
    assert {r["id"]: r["references"] for r in result.per_sample()} == {
        "1": ["a b", "e f"],
        "2": ["c d"],
    }


def test_tell_rows_take_their_id_from_the_image(write):
    references = write("refs.jsonl", rows(None)[::-1])
    assert_clean(evaluate(write("generations.jsonl", TELL_ROWS), references, metrics=FAST))


def test_numbered_reference_columns_are_all_used(write):
    path = write("p.csv", "caption,ref1,ref2\nx,a,b\ny,c,\n")
    assert [r.references for r in read_source(path, "predictions").records] == [("a", "b"), ("c",)]


def test_an_open_quote_in_unquoted_tsv_swallows_no_row(write):
    path = write("p.tsv", 'id\tcaption\tref\n1\t"Go on\tr\n2\the said"\ts\n')
    records = read_source(path, "predictions").records
    assert [record.prediction for record in records] == ['"Go on', 'he said"']


def test_python_containers():
    by_id = dict(zip(IDS, REFERENCES, strict=True))
    backwards = dict(zip(IDS[::-1], PREDICTIONS[::-1], strict=True))
    for predictions, references in [
        (backwards, by_id),
        ({int(key): [text] for key, text in backwards.items()}, by_id),
        (pd.Series(backwards), pd.Series(by_id)),
        (pd.DataFrame(rows()), None),
        (pd.DataFrame(rows(reference=None)).set_index("id")[::-1], by_id),
        (np.array(PREDICTIONS), [[text] for text in REFERENCES]),
        (iter(PREDICTIONS), tuple(REFERENCES)),
    ]:
        assert_clean(evaluate(predictions, references, metrics=FAST))


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("p.json", INLINE["vacnic.json"], "not samples: 'bleu', 'Entity all - recall'"),
        ("p.csv", INLINE["titled.csv"], "skipped 1 line above the header"),
    ],
)
def test_what_is_passed_over_is_noted(write, name, content, note):
    assert note in " ".join(evaluate(write(name, content), metrics=FAST).notes)


GOOD = '{"caption": "a", "reference": "b"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", "", "the file is empty"),
        ("p.json", "[]", "no predictions"),
        ("p.csv", "id,caption,reference\n", "no predictions"),
        ("p.jsonl", GOOD + '{"caption": "a", "refer\n' + GOOD, "line 2: not valid JSON"),
        ("p.jsonl", GOOD + '\n{"caption": "a",\n', "line 3: the file ends inside"),
        ("p.txt", "// run 3\n" + GOOD, "line 1: not valid JSON"),
        ("p.txt", "{'caption': 'a'}", "JSON needs double quotes"),
        ("p.jsonl", GOOD + '{"gen": "a", "Prediction": "b"}', "line 2: 'gen' and 'Prediction'"),
        ("p.jsonl", '{"caption": "a", "gt": "b", "ref": "c"}', "'gt' and 'ref' could each"),
        ("p.jsonl", '{"caption": "a", "Caption": "b"}', "'caption' and 'Caption' could each"),
        ("p.jsonl", '{"id": 1, "text": "a"}', "no prediction among the fields 'id', 'text'"),
        ("p.jsonl", '{"gen": "a", "caption": "b"}\n{"caption": "c"}', "line 2: the prediction w"),
        ("p.jsonl", '{"caption": ["a", "b"], "ref": "c"}', "a list of 2 where one prediction"),
        ("p.jsonl", '{"caption": 7, "ref": "c"}', "must be text, not 7"),
        ("p.jsonl", '{"caption": "\\ud83d", "ref": "c"}', "surrogate"),
        ("p.jsonl", GOOD + '{"caption": "a"}', r"line 2: no reference \(1 of 2"),
        ("p.json", '{"a": "x", "a": "y"}', "repeated .* 'a'"),
        ("p.csv", "caption,reference\na,b\nc, and d,e\n", "line 3: 3 cells under a header of 2"),
        ("p.csv", 'caption,reference\n"a,b\nc,d\n', "line 2: a quotation mark"),
        ("p.csv", "caption,caption,ref\na,b,c\n", "the header repeats 'caption'"),
        ("p.csv", "caption,ref\na,b\n" * 2, "line 3: the header again"),
        ("p.csv", "caption,ref\na,[np.str_('b')]\n", "line 2: .* looks like a list"),
        ("p.csv", "1,a cat\n2,a dog\n", "no header"),
        ("p.txt", "1\ta cat\n2\ta dog\n", "no header"),
        ("p.txt", "caption\na cat\n", "a header or a value"),
        ("p.csv", "caption,ref\na,b\ncafé,d\n".encode("cp1252"), "line 3: not valid UTF-8"),
        ("p.xlsx", b"PK\x03\x04rest", "Excel workbook"),
        ("p.jsonl.gz", gzip.compress(GOOD.encode() * 9, mtime=0)[:-12], "cut short or damaged"),
        ("p.jsonl", [{"caption": "a" * 5001, "ref": "b"}], "5,001 characters; the limit is 5,000"),
        ("p.jsonl", [{"caption": "a", "ref": ["b"] * 101}], "the limit is 100"),
        ("p.jsonl", '{"caption": "a", "x": ' + "[" * 50 + "]" * 50 + "}", "limit of 50 levels"),
        ("p.json", "[" * 200_000, "limit of 50 levels"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_are_refused_with_place_and_cause(write, name, content, message):
    with pytest.raises(NewscapError, match=message) as refusal:
        evaluate(write(name, content), metrics=FAST)
    assert name in str(refusal.value)


def test_an_endless_line_is_refused_before_its_end(write):
    # The damaged end would be the error if the whole file were read.
    path = write("p.jsonl.gz", gzip.compress(b"a" * 2**20, 1) * 130 + b"damaged")
    with pytest.raises(NewscapError, match="line 1: longer than the limit"):
        evaluate(path)


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@given(st.lists(st.tuples(JSON, st.sampled_from([None, 0, 2]), st.integers(1, 3)), max_size=6))
def test_json_values_are_read_whole_with_their_lines(documents):
    text, expected = "", []
    for value, indent, line_ends in documents:
        line = text.count("\n") + 1
        expected.append((f"f, line {line}", value))
        text += json.dumps(value, indent=indent, ensure_ascii=False) + "\n" * line_ends
    assert list(read_json_values(io.StringIO(text, newline=""), "f")) == expected


@pytest.mark.parametrize("container", [list, tuple, np.array, json.dumps])
def test_lists_of_references_survive_pandas(write, container):
    texts = ['It\'s a "long" caption, with a \\ and 🙂 ' * 2, "Zoë", "isn't short"]
    frame = pd.DataFrame({"caption": ["a", "b"], "references": [container(texts)] * 2})
    for source in [write("p.csv", frame.to_csv())] + [frame] * (container is not json.dumps):
        assert read_source(source, "predictions").records[1].references == tuple(texts)


def test_a_caption_in_brackets_is_not_a_list(write):
    captions = ['("Hamlet")', "[sic] a cat [sic]", '["Hamlet"] opens']
    path = write("p.csv", pd.DataFrame({"caption": captions}).to_csv(index=False))
    assert [record.prediction for record in read_source(path, "predictions").records] == captions


def test_series_align_by_their_index():
    frame = pd.DataFrame(rows())
    assert_clean(evaluate(frame.caption[::-1], frame.reference, metrics=FAST))
    assert_clean(evaluate(frame.caption, REFERENCES, metrics=FAST))


def test_numbered_keys_are_ids_unless_they_are_vacnics_predictions():
    backwards = [{"id": n, "caption": text} for n, text in enumerate(PREDICTIONS)][::-1]
    assert_clean(evaluate(backwards, VACNIC, metrics=FAST))
    keyed = {str(n): {"gen": text} for n, text in enumerate(PREDICTIONS)}
    assert_clean(evaluate(keyed, dict(list(enumerate(REFERENCES))[::-1]), metrics=FAST))


def test_inline_references_put_a_wrong_order_right_or_refuse_it():
    assert_clean(evaluate(VACNIC, rows(None)[::-1], metrics=FAST))
    with pytest.raises(
        NewscapError, match=r"by the reference text .* it belongs to references, item 2"
    ):
        evaluate(VACNIC, [REFERENCES[1], REFERENCES[0], "Another."])


def test_records_paired_by_order_say_so():
    result = evaluate([{"caption": text} for text in PREDICTIONS], REFERENCES, metrics=FAST)
    assert result.to_dict()["input"][0]["paired_by"] == "order"
