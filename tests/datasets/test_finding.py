"""The corpora in their makers' folders, and what is said when files or ids do not match."""

import gzip

import pytest

from newscap_bench import load_dataset
from tests.datasets.sources import (
    archive_bytes,
    goodnews_dump,
    nytimes_dump,
    row,
    write_images,
    write_json,
)

ARTICLES = {"a": {"article": "Body.", "images": {"0": "One.", "2": "Two."}}}
TELL = "data/mongobackups/{}-2020-04-21.gz"


def write_corpus(path):
    if path.suffix == ".json":
        write_json(path.with_name("img_splits.json"), {"a_0": "test", "a_2": "test"})
        return write_json(path, ARTICLES)
    database = path.name.split("-")[0]
    dump = goodnews_dump() if database == "goodnews" else nytimes_dump()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(archive_bytes(database, dump | {"objects": []}), 1))
    return path


@pytest.mark.parametrize(
    ("kind", "corpus", "images"),
    [
        ("goodnews", TELL.format("goodnews"), "data/goodnews/images_processed"),
        ("nytimes800k", TELL.format("nytimes"), "data/nytimes/images_processed"),
        ("goodnews", "data/goodnews/article_caption.json", "data/goodnews/images_processed"),
        ("goodnews", "data/captioning_dataset.json", "images"),
        ("goodnews", "data/captioning_dataset.json", "images/resized"),
    ],
)
def test_the_makers_layouts(kind, corpus, images, cli, tmp_path, monkeypatch):
    top = tmp_path / "download"
    path = write_corpus(top / corpus)
    folder = write_images(top / images, "a_0.jpg", "top.jpg")
    link = tmp_path / path.name
    link.symlink_to(path)
    monkeypatch.chdir(path.parent)
    for source in (path, path.name, ".", top, top / "data", *[link] * (path.suffix == ".gz")):
        assert "warning" not in cli("data", "import", kind, source).stderr
        assert load_dataset(kind)[0].image.startswith(f"{folder}/")


def test_images_may_name_the_top_of_a_download_or_a_link(imported, refused, tmp_path):
    path = write_corpus(tmp_path / "here" / TELL.format("goodnews"))
    write_images(tmp_path / "disk", "a_0.jpg")
    link = tmp_path / "there" / "goodnews" / "images_processed"
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "disk")
    top = ("goodnews", path, "--images", tmp_path / "there")
    assert f"leads to {tmp_path}/disk/a_0.jpg" in refused(*top)
    for report in (imported(*top, "--follow-links"), imported("goodnews", path, "--images", link)):
        assert report["splits"]["test"]["missing_images"] == 1
        assert report["options"]["images"] == str(link)


@pytest.mark.parametrize("linked", ["bbc/1.txt", "bbc/1.jpg", "bbc", "test.json"])
def test_a_link_cannot_leave_the_corpus(linked, imported, refused, tmp_path):
    corpus, elsewhere = tmp_path / "corpus", tmp_path / "corpus-private"
    record = {"id": 1, "caption": "One.", "image_path": "bbc/1.jpg", "article_path": "bbc/1.txt"}
    write_json(corpus / "test.json", [record])
    write_images(corpus / "bbc", "1.jpg", "1.txt")
    target = (corpus / linked).rename(corpus / "moved")
    (corpus / linked).symlink_to(target)
    (tmp_path / "link").symlink_to(corpus)
    inside = imported("visualnews", tmp_path / "link")["splits"]

    (corpus / linked).unlink()
    (corpus / linked).symlink_to(target.rename(elsewhere))
    error = refused("visualnews", corpus)
    assert f"leads to {elsewhere}" in error
    assert "--follow-links" in error
    assert imported("visualnews", corpus, "--follow-links")["splits"] == inside


def test_a_split_file_cannot_be_a_link_to_elsewhere(refused, tmp_path):
    splits = write_corpus(tmp_path / "corpus" / "caption.json").with_name("img_splits.json")
    splits.symlink_to(splits.rename(tmp_path / "private.json"))
    assert f"leads to {tmp_path}/private.json" in refused("goodnews", splits.parent)


def test_a_table_means_its_paths_but_not_its_links(imported, refused, write, tmp_path):
    photo = write_images(tmp_path / "photos", "a.jpg") / "a.jpg"
    rows = [row("a", image=str(photo)), row("b", image="../photos/a.jpg")]
    assert imported("jsonl", write("own/x.jsonl", rows))["splits"]["test"]["missing_images"] == 0
    (tmp_path / "own" / "a.jpg").symlink_to(photo)
    linked = write("own/y.jsonl", [row("a", image="a.jpg")])
    assert f"leads to {photo}" in refused("jsonl", linked)


def test_an_import_without_images_ends_with_the_folders_tried(cli, imported, refused, tmp_path):
    path = write_corpus(tmp_path / TELL.format("goodnews"))
    folder = write_images(tmp_path / "data" / "goodnews" / "images_processed", "a-0.png")
    warning = cli("data", "import", "goodnews", path).stderr.split("warning: ")[1].splitlines()
    assert "--images FOLDER. Looked for files such as 'a_0.jpg'" in warning[0]
    assert warning[1:] == [
        f"  {path.parent}/goodnews/images_processed (no such folder)",
        f"  {path.parent}/images_processed (no such folder)",
        f"  {folder} (has files such as 'a-0.png')",
    ]
    assert str(folder) in imported("goodnews", path)["options"]["images_tried"]
    assert warning[-1] in refused("goodnews", path, "--require-images")


def test_ids_that_do_not_match_are_shown_from_each_side(cli, refused, tmp_path):
    path = write_corpus(tmp_path / "caption.json")
    ids = write_json(tmp_path / "ids.json", ["a_0.jpg"])
    assert "lists 'a_0.jpg', while the source has 'a_0'" in refused("goodnews", path, "--ids", ids)
    write_json(tmp_path / "img_splits.json", {"a-0": "test"})
    assert "lists 'a-0', while the source has 'a_0'" in refused("goodnews", path)
    write_json(tmp_path / "img_splits.json", {"a_0": "test", "a-2": "test"})
    said = cli("data", "import", "goodnews", path).stderr
    assert "1 id not in the source. It lists 'a-2', while the source has 'a_2'" in said


def test_a_folder_must_hold_one_corpus(refused, tmp_path):
    assert "there is no nytimes-*.gz" in refused("nytimes800k", tmp_path)
    for name in ("caption.json", "captioning_dataset.json"):
        write_corpus(tmp_path / name)
    assert "Name one of them" in refused("goodnews", tmp_path)


@pytest.mark.parametrize(("present", "remedy"), [(19, "leaves them out"), (9, "--images FOLDER")])
def test_a_few_missing_images_need_no_new_import(imported, write, tmp_path, present, remedy):
    write_images(tmp_path, *(f"{n}.jpg" for n in range(present)))
    texts = {"split": "test", "article": "Body.", "reference": "One."}
    path = write("rows.jsonl", [texts | {"id": n, "image": f"{n}.jpg"} for n in range(20)])
    assert remedy in " ".join(imported("jsonl", path)["notes"])
