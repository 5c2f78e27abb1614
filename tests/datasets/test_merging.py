"""Importing under a name that is taken."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets import open_dataset
from newscap_bench.datasets.faces import attach_faces
from newscap_bench.datasets.sample import EmbeddedSample
from newscap_bench.datasets.store import Origin
from tests.datasets.sources import row, snapshot, write_dataset, write_images, write_lines

ROWS = [row("a", image="a.jpg", topic="sport"), row("b", image="b.jpg"), row("t", "train")]


@pytest.fixture
def corpus(tmp_path):
    return write_lines(write_images(tmp_path / "bbc", "a.jpg", "b.jpg") / "news.jsonl", ROWS)


def detect_faces():
    attach_faces("news", "found", lambda split: [np.ones((1, 2))] * len(split))


def ids():
    return {split.name: split.column("id") for split in open_dataset("news").splits}


@pytest.mark.parametrize(
    ("rows", "difference"),
    [
        (ROWS[:1], "2 samples, where this has 1"),
        ([*ROWS, row("c")], "2 samples, where this has more"),
        (ROWS[::-1], "the id 'a' where this has 'b'"),
        ([ROWS[0], row("b", image="b.jpg", reference="Other.")], "another reference for the id"),
        ([ROWS[0], row("b", image="b.jpg", article="Other.")], "other values of article"),
        ([ROWS[0] | {"topic": "war"}, ROWS[1]], "other values of fields"),
        ([r | {"reference": None} for r in ROWS[:2]], "other values of reference"),
        ([ROWS[0], row("b")], "images that this import lacks"),
        ([ROWS[0], row("b", image="a.jpg")], "images that this import lacks"),
    ],
)
def test_other_data_is_refused(rows, difference, cli, corpus, own_home):
    cli("data", "import", "jsonl", corpus)
    before = snapshot(own_home)
    command = ("data", "import", "jsonl", write_lines(corpus.with_name("news.txt"), rows))
    error = cli(*command, exit_code=2).stderr
    assert all(words in error for words in (difference, str(corpus), "--name", "--replace"))
    assert snapshot(own_home) == before
    cli(*command, "--replace")
    assert ids()["test"] == [r["id"] for r in rows if r["split"] == "test"]


def test_other_data_is_refused_before_the_rest_is_read(cli, imported, corpus, write):
    imported("jsonl", corpus)
    other = write("cnn/news.jsonl", [row("x"), {"not": "a sample"}])
    assert "is already stored" in cli("data", "import", "jsonl", other, exit_code=2).stderr
    other = write("cnn/news.jsonl", [row("x", "val", synthetic=True), {"not": "a sample"}])
    assert "cannot join" in cli("data", "import", "jsonl", other, "--split=val", exit_code=2).stderr


def test_skipped_samples_do_not_make_the_same_source_differ(imported, write):
    source = write("news.jsonl", [row("a", reference=""), row("b")])
    assert imported("jsonl", source)["splits"] == imported("jsonl", source)["splits"]


def test_a_new_split_is_added_and_can_be_replaced_alone(cli, imported, corpus, own_home):
    imported("jsonl", corpus, "--split", "test")
    other = write_lines(corpus.with_name("more.jsonl"), [row("u", "train"), row("v", "val")])
    report = imported("jsonl", other, "--name", "news")
    assert ids() == {"train": ["u"], "val": ["v"], "test": ["a", "b"]}
    assert report["sources"] == {"train": str(other), "val": str(other), "test": str(corpus)}
    assert load_dataset("news")[0].image == str(corpus.with_name("a.jpg"))
    assert (
        "source" in cli("data", "export", "news", "-o", corpus, "--overwrite", exit_code=2).stderr
    )

    imported("jsonl", corpus, "--split", "train", "--replace")
    assert ids() == {"train": ["t"], "val": ["v"], "test": ["a", "b"]}
    assert len(list(own_home.rglob("train.parquet"))) == 1
    imported("jsonl", other, "--name", "news", "--replace")
    assert ids() == {"train": ["u"], "val": ["v"]}
    assert len(list(own_home.rglob("part-*"))) == 1


@pytest.mark.parametrize("fields", [{"synthetic": True}, {"faces": [[1, 2, 3]]}])
def test_splits_of_different_natures_do_not_join(fields, cli, imported, write):
    imported("jsonl", write("news.jsonl", [row("a", faces=[[1, 2]])]))
    other = write("other/news.jsonl", [row("t", "train", **fields)])
    assert "cannot join" in cli("data", "import", "jsonl", other, exit_code=2).stderr


def test_a_split_without_faces_leaves_the_others_readable(imported, write):
    imported("jsonl", write("news.jsonl", [row("a", faces=[[1, 2]], face_model="mine")]))
    imported("jsonl", write("other/news.jsonl", [row("t", "train")]))
    test = load_dataset("news")
    assert (test.face_model, test[0].faces.tolist()) == ("mine", [[1, 2]])


def test_a_split_may_gain_what_it_lacked(imported, corpus):
    bare = [{"id": r["id"], "split": r["split"], "article": r["article"]} for r in ROWS]
    imported("jsonl", write_lines(corpus.with_name("news.txt"), bare))
    imported("jsonl", corpus)
    sample = load_dataset("news")[0]
    assert (sample.reference, sample.fields) == ("Caption of a.", {"topic": "sport"})
    assert sample.image == str(corpus.with_name("a.jpg"))


def test_the_same_content_keeps_its_faces_and_hashes(imported, corpus, tmp_path):
    imported("jsonl", corpus)
    detect_faces()
    before = open_dataset("news").fingerprint
    moved = shutil.move(corpus.parent, tmp_path / "moved")
    imported("jsonl", moved / corpus.name)
    assert open_dataset("news").fingerprint == before
    sample = load_dataset("news")[0]
    assert (sample.faces.tolist(), sample.image) == ([[1, 1]], str(moved / "a.jpg"))


def test_faces_never_outlive_their_images(cli, corpus):
    cli("data", "import", "jsonl", corpus)
    detect_faces()
    corpus.with_name("a.jpg").write_bytes(b"turned upright")
    assert "data faces news" in cli("data", "import", "jsonl", corpus).stderr
    assert load_dataset("news").column("has_face") == [None, None]
    assert load_dataset("news", "train").column("has_face") == [True]


def test_its_own_images_survive_a_round_through_an_export(cli, tmp_path):
    sample = EmbeddedSample("a", "test", "One.", "Body.", image="embedded", image_bytes=b"pixels")
    write_dataset("news", [sample], Origin("jsonl", "a test"))
    cli("data", "export", "news", "-o", tmp_path / "news.jsonl")
    cli("data", "import", "jsonl", tmp_path / "news.jsonl")
    assert Path(load_dataset("news")[0].image).read_bytes() == b"pixels"
