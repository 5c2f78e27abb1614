"""Images that change after their import."""

import os
import shutil
from pathlib import Path

import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets import changes
from newscap_bench.datasets.changes import check_images, imported_image_hashes
from newscap_bench.datasets.hashes import image_hash
from newscap_bench.errors import InputError
from tests.datasets.sources import row, write_images, write_lines

RELEASED = Path(__file__).parent.parent / "released" / "stored" / "home"


@pytest.fixture(autouse=True)
def reads(monkeypatch, tmp_path):
    """The files that were read."""
    monkeypatch.setenv("NEWSCAP_CACHE", str(tmp_path / "cache"))
    names = []
    monkeypatch.setattr(
        changes, "image_hash", lambda path: names.append(Path(path).name) or image_hash(path)
    )
    return names


@pytest.fixture
def corpus(imported, tmp_path):
    folder = write_images(tmp_path / "corpus", "a.jpg", "b.jpg")
    rows = [row(key, image=f"{key}.jpg") for key in "abc"]
    imported("jsonl", write_lines(folder / "news.jsonl", rows))
    return folder


def edit_keeping_size_and_time(path):
    status = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_copied_corpus_is_read_once(corpus, tmp_path, reads):
    check_images(load_dataset("news"))
    assert reads == []
    shutil.copytree(corpus.rename(tmp_path / "old"), corpus)
    check_images(load_dataset("news")[1:])
    check_images(load_dataset("news"))
    check_images(load_dataset("news"))
    assert reads == ["b.jpg", "a.jpg"]


def test_an_edited_image_is_refused_until_it_is_imported(corpus, imported):
    before = load_dataset("news")
    hashes = before.hash_of("image"), imported_image_hashes(before[1:])
    assert hashes[1] == {"b": image_hash(corpus / "b.jpg")}
    edit_keeping_size_and_time(corpus / "b.jpg")
    check_images(before[:1])
    for _ in range(2):
        with pytest.raises(InputError, match=r"b\.jpg has changed since news \(test\) was imp"):
            check_images(before)
    imported("jsonl", corpus / "news.jsonl")
    check_images(load_dataset("news"))
    assert load_dataset("news").hash_of("image") != hashes[0]


def test_a_missing_image_is_left_to_its_reader(corpus, reads):
    (corpus / "a.jpg").unlink()
    check_images(load_dataset("news"))
    assert reads == []


@pytest.mark.parametrize("name", ["tiny", "found-faces"])
def test_a_released_store_is_checked_by_its_fingerprint(name, own_home, reads):
    shutil.copytree(RELEASED / "datasets", own_home / "datasets")
    split = load_dataset(name)
    check_images(split)
    check_images(split[:2])
    assert len(reads) == len(split)
    assert imported_image_hashes(split) == {}
    assert split.column("language") == [None] * len(split)
    assert [split.has_column(column) for column in ("article", "prepared")] == [True, False]
    edit_keeping_size_and_time(Path(split[0].image))
    with pytest.raises(InputError, match="An image has changed"):
        check_images(split)
