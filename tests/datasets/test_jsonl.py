import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets.importers.finding import read_ids
from tests.datasets.munichus import drawn_photos
from tests.datasets.sources import row, write_images, write_lines


def test_own_data_round_trips(cli, imported, tmp_path):
    write_images(tmp_path / "photos", "a.jpg")
    rows = [
        row("a", image="photos/a.jpg", headline="Title", article_id=7, faces=[[0.1, 2], [3, 4]]),
        row("b", "Validation", reference='Line\u2028break, "quote" and 😀', faces=[]),
        row("c", "train", image="photos/none.jpg", has_face=True),
        {"ID": 4, "Split": "test", "Caption": "Respelt.", "Article": None},
    ]
    path = write_lines(tmp_path / "Mine.jsonl", rows)
    first = imported("jsonl", path, "--face-model", "arcface")
    assert (first["name"], first["face_model"], first["face_width"]) == ("mine", "arcface", 2)
    assert list(load_dataset("mine").rows("id", "article_id", "has_face", "image")) == [
        ("a", "7", True, str(tmp_path / "photos" / "a.jpg")),
        ("4", None, None, None),
    ]
    assert load_dataset("mine", "train").column("has_face") == [True]

    exported = tmp_path / "elsewhere" / "copy.jsonl.gz"
    cli("data", "export", "mine", "--split", "all", "-o", exported)
    second = imported("jsonl", exported)
    assert (second["splits"], second["face_model"]) == (first["splits"], "arcface")


def test_export_writes_the_test_split_to_standard_output(cli, imported, tmp_path):
    imported("jsonl", write_lines(tmp_path / "x.jsonl", [row("a", faces=[[1]]), row("b", "train")]))
    assert json.loads(cli("data", "export", "x", "--no-faces").stdout) == {
        **row("a"),
        **dict.fromkeys(["image", "article_id", "headline"]),
        "has_face": True,
    }


def test_export_of_a_sample_without_references(cli, imported, tmp_path):
    rows = [row(key, reference_entities=[{"text": "Caption", "label": "ORG"}]) for key in "abcde"]
    imported("jsonl", write_lines(tmp_path / "x.jsonl", rows))
    result = cli("data", "export", "x", "--sample", 2, "--no-references")
    exported = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["id"] for line in exported] == load_dataset("x").sample(2).column("id")
    assert "Caption" not in result.stdout
    assert "Exported 2 samples" in result.stderr


def test_export_as_chats_answers_all_but_the_test_split(cli, imported, tmp_path):
    rows = [row(key, split) for split in ("train", "test") for key in "abc"]
    imported("jsonl", write_lines(tmp_path / "x.jsonl", rows))
    command = ("data", "export", "x", "--split=all", "--sample=1", "--no-image")
    train, test = map(json.loads, cli(*command, "--format=chat").stdout.splitlines())
    assert train["messages"][1] == {"role": "assistant", "content": "Caption of c."}
    assert test["messages"] == train["messages"][:1]
    assert "Caption of" not in cli(*command, "--format=chat", "--no-references").stdout
    assert "--no-image needs --format chat" in cli(*command, exit_code=2).stderr


def test_exported_demo_stays_synthetic(cli, imported, tmp_path):
    cli("data", "export", "demo", "--split", "val", "-o", tmp_path / "copy.jsonl")
    assert imported("jsonl", tmp_path / "copy.jsonl")["synthetic"]
    assert load_dataset("copy", "val").fingerprint == load_dataset("demo", "val").fingerprint
    assert cli("data", "list").stdout.count("(synthetic)") == 2
    for command in ("info", "audit"):
        assert "copy (synthetic)" in cli("data", command, "copy").stdout


def test_id_and_caption_are_stored_as_given(imported, tmp_path):
    rows = [{"image_id": 7, **row("a", reference="['A list.']")}]
    imported("jsonl", write_lines(tmp_path / "x.jsonl", rows))
    assert list(load_dataset("x").rows("id", "reference")) == [("a", "['A list.']")]


def test_empty_captions_are_skipped_unless_the_split_has_no_others(imported, write, skipped_ids):
    rows = [row("a", "train", reference=" "), row("b", "train"), row("c", reference=None)]
    assert skipped_ids(imported("jsonl", write("x.jsonl", rows))) == {("a", "empty caption")}
    train, test = load_dataset("x", "train"), load_dataset("x")
    assert (train.has_references, train.column("id")) == (True, ["b"])
    assert (test.has_references, test.column("id")) == (False, ["c"])


def test_fields_are_named_and_the_other_scalars_kept(imported, refused, write):
    values = {"key": 1, "Body Text": "Body.", "caption": "Not this.", "text": "This.", "year": 2019}
    path = write("x.jsonl", [values | {"tags": ["a"], "score": float("nan"), "old": False}])
    named = ("jsonl", path, "--split=test", "--field=id=key", "--field=article=body_text")
    imported(*named, "--field=reference=text", "--language=de")
    (sample,) = load_dataset("x")
    assert (sample.id, sample.article, sample.reference) == ("1", "Body.", "This.")
    assert (sample.fields, sample.language) == ({"year": 2019, "old": False}, "de")
    assert "the field 'txet' is missing" in refused(*named, "--field=reference=txet")
    assert "Unknown --field 'photo'" in refused(*named, "--field=photo=text")
    assert "NAME=COLUMN" in refused(*named, "--field=text")
    assert "two columns for id" in refused(*named, "--field=id=year")
    rivals = write("y.jsonl", [row("a", gt="Another.")])
    assert "--field reference=COLUMN" in refused("jsonl", rivals)


def test_other_fields_survive_an_export(cli, imported, write, tmp_path):
    others = {"image_id": 7, "context": "Nearby text.", "desk": "Sport"}
    imported("jsonl", write("x.jsonl", [row("a", lang="de", prediction="A guess.", **others)]))
    cli("data", "export", "x", "-o", tmp_path / "y.jsonl")
    imported("jsonl", tmp_path / "y.jsonl")
    for name in "xy":
        assert list(load_dataset(name).rows("id", "language", "fields")) == [("a", "de", others)]


def test_parquet_with_embedded_images(imported, tmp_path):
    photos = drawn_photos(2)
    rows = [row(n, image={"bytes": photo, "path": "x.png"}) for n, photo in enumerate(photos)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "x.parquet")
    imported("jsonl", tmp_path / "x.parquet", "--require-images")
    images = [Path(path) for path in load_dataset("x").column("image")]
    assert {path.name: path.read_bytes() for path in images} == {
        "0.jpg": photos[0],
        "1.jpg": photos[1],
    }


@pytest.mark.parametrize("field", ["id", "split", "article", "reference"])
def test_a_missing_field_changes_nothing(field, refused, tmp_path):
    incomplete = {name: value for name, value in row("b").items() if name != field}
    error = refused("jsonl", write_lines(tmp_path / "x.jsonl", [row("a"), incomplete]))
    assert "x.jsonl, line 2" in error
    assert repr(field) in error


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (row("a"), "occurs twice in the test split"),
        (row("b", "holdout"), "must be train, val or test, not 'holdout'"),
        (row("b", reference=["One.", "Two."]), "holds one per sample"),
        (row("b", faces=[0.1, 0.2]), "equally long vectors"),
        (row("b", faces=[[1, 2], [3]]), "equally long vectors"),
        (row("b", faces=[["1", "2"]]), "equally long vectors"),
        (row("b", faces=[[float("nan"), 1]]), "NaN or infinite"),
        (row("b", faces=[[1e300, 1]]), "NaN or infinite"),
        (row("b", faces=[[1, 2, 3]]), "3 values, after vectors of 2"),
        (row("b", faces=[], has_face=True), "disagree"),
        (row("b", face_model="another"), "differs from the first sample's"),
        (row("b", sections=[None], image_position=1), "index into 'sections'"),
        (row("b", article="Half \ud83d"), "surrogate"),
    ],
)
def test_a_bad_value_changes_nothing(second, message, refused, tmp_path):
    path = write_lines(tmp_path / "x.jsonl", [row("a", faces=[[1, 2]]), second])
    assert message in refused("jsonl", path)


def test_bad_arguments(cli, refused, tmp_path, own_home):
    path = write_lines(tmp_path / "x.jsonl", [row("a")])
    assert "Unknown kind 'coco'" in refused("coco", path)
    assert "no such file or folder" in refused("jsonl", tmp_path / "none.jsonl")
    assert "no such folder of images" in refused("jsonl", path, "--images", tmp_path / "none")
    assert "--require-images" in refused("jsonl", path, "--require-images")
    assert "taken" in cli("data", "import", "jsonl", path, "--name", "Demo", exit_code=2).stderr
    cli("data", "import", "jsonl", path, "--require-images", exit_code=2)
    assert not (own_home / "datasets" / "x").exists()


def test_list_goes_on_past_a_damaged_dataset(cli, imported, tmp_path, own_home):
    for name in ("good", "bad"):
        imported("jsonl", write_lines(tmp_path / f"{name}.jsonl", [row("a")]))
    (own_home / "datasets" / "bad" / "manifest.json").write_text("{")
    result = cli("data", "list", "--format", "json")
    assert [dataset["name"] for dataset in json.loads(result.stdout)["datasets"]] == ["good"]
    assert "damaged" in result.stderr


def test_ids_may_be_a_table_of_one_column(tmp_path):
    (tmp_path / "ids.csv").write_text("Image ID\n1\nb2\n")
    assert read_ids(tmp_path / "ids.csv").ids.keys() == {"1", "b2"}
