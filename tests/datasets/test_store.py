import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from newscap_bench import load_dataset
from newscap_bench.datasets import columns, demo, open_dataset
from newscap_bench.datasets.faces import attach_faces, detach_faces
from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.datasets.store import Origin
from newscap_bench.errors import InputError, MissingRequirementError
from tests.datasets.sources import snapshot, write_dataset, write_images

ORIGIN = Origin("jsonl", "a test", face_model="first")
A = DatasetSample("a", "test", "Caption é.", "Body.", faces=np.ones((2, 3), np.float32))
B = DatasetSample("b", "test", "Another.", "Body.")

# Stores 3,000 samples under a prefix, and waits for a line of input when half-way.
WRITER = """
import sys
from newscap_bench.datasets import columns, sample, store as manifest
from tests.datasets.sources import write_dataset

def samples():
    for n in range(3000):
        if n == 1500:
            print("half-way", flush=True)
            input()
        yield sample.DatasetSample(f"{sys.argv[1]}{n}", "test", "Caption.", "Body.")

columns._ROW_GROUP_ROWS = 100
write_dataset("news", samples(), manifest.Origin("jsonl", "a test"))
"""


def start_writer(prefix):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", WRITER, prefix], text=True, **pipes)


def stored(*samples, name="news"):
    write_dataset(name, samples, ORIGIN)
    return load_dataset(name)


def parts(home):
    return list((home / "datasets" / "news").glob("part-*"))


def test_samples_come_back_across_row_groups(monkeypatch):
    monkeypatch.setattr(columns, "_ROW_GROUP_ROWS", 2)
    others = [replace(B, id=f"b{n}", face_flag=n % 2 == 0) for n in range(4)]
    split = stored(A, *others)
    first, *rest = split
    assert (len(split), split.face_model, split.face_width) == (5, "first", 3)
    assert (first.reference, first.faces.tolist()) == ("Caption é.", [[1, 1, 1]] * 2)
    assert rest == others
    assert split.column("has_face") == [True, True, False, True, False]


def test_content_hash_follows_content_only(tmp_path):
    image = str(write_images(tmp_path, "a.jpg") / "a.jpg")
    expected = stored(A, B).content_hash
    assert stored(B, replace(A, image=image)).content_hash == expected
    changes = [{"reference": "X"}, {"headline": ""}, {"faces": A.faces * 2}, {"id": "c"}]
    changes.append({"reference": "Caption é.B", "article": "ody."})
    assert expected not in {stored(replace(A, **change), B).content_hash for change in changes}


def test_content_hash_is_the_same_in_every_release():
    assert stored(A, B).content_hash.startswith("5fd2ee23700a94a3")


def test_fingerprint_follows_images_and_order_but_not_location(tmp_path):
    here, there = (str(write_images(tmp_path / f, "a.jpg") / "a.jpg") for f in ("here", "there"))
    expected = stored(replace(A, image=here), B).fingerprint
    assert stored(replace(A, image=there), B).fingerprint == expected
    assert stored(A, B).fingerprint != expected
    assert stored(B, replace(A, image=here)).fingerprint != expected
    same_size = tmp_path / "there" / "a.jpg"
    same_size.write_bytes(same_size.read_bytes()[:-1] + b"?")
    assert stored(replace(A, image=there), B).fingerprint != expected


def test_a_killed_writer_leaves_the_earlier_copy(own_home):
    stored(A, B)
    with start_writer("new") as writer:
        assert writer.stdout.readline() == "half-way\n"
        writer.kill()
    assert len(parts(own_home)) == 2
    assert [sample.id for sample in load_dataset("news")] == ["a", "b"]
    assert stored(B).column("id") == ["b"]
    assert len(parts(own_home)) == 1


def test_two_writers_take_turns(own_home):
    with start_writer("first") as first:
        assert first.stdout.readline() == "half-way\n"
        with start_writer("second") as second:
            assert "Waiting for another process" in second.stderr.readline()
            first.communicate("\n")
            assert load_dataset("news").column("id") == [f"first{n}" for n in range(3000)]
            second.communicate("\n")
    assert (first.returncode, second.returncode) == (0, 0)
    assert load_dataset("news").column("id") == [f"second{n}" for n in range(3000)]
    assert len(parts(own_home)) == 1


def test_a_reader_never_mixes_two_copies():
    earlier = stored(A, B)
    stored(B)
    with pytest.raises(InputError, match="replaced while in use"):
        earlier.column("id")


@pytest.mark.parametrize("name", ["../out", "a/b", "", ".", "news.", "x" * 65, "é"])
def test_a_name_cannot_be_a_path(name, own_home):
    with pytest.raises(InputError, match="not a dataset's name"):
        write_dataset(name, [A], ORIGIN)
    assert not own_home.exists()


def test_missing_things_say_what_to_do():
    stored(A, name="News")
    with pytest.raises(MissingRequirementError, match=r"demo, news.*data import goodnews"):
        load_dataset("GoodNews")
    with pytest.raises(InputError, match=r"no split 'train'\. Choose from test"):
        load_dataset("news", "train")
    with pytest.raises(InputError, match="Unknown column 'caption'"):
        load_dataset("news").column("caption")


def test_a_newer_format_is_neither_read_nor_overwritten(own_home):
    stored(A)
    path = own_home / "datasets" / "news" / "manifest.json"
    path.write_text(json.dumps({"format_version": 3}))
    before = snapshot(own_home)
    for action in (lambda: load_dataset("news"), lambda: stored(B)):
        with pytest.raises(InputError, match=r"format 3.*Upgrade"):
            action()
    assert snapshot(own_home) == before


@pytest.mark.parametrize("pattern", ["manifest.json", "*/test.parquet"])
def test_damage_is_reported_and_importing_again_mends_it(pattern, own_home):
    stored(A)
    (path,) = (own_home / "datasets" / "news").glob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="Import the dataset again"):
        list(load_dataset("news"))
    assert stored(B).column("id") == ["b"]
    assert len(parts(own_home)) == 1


def test_attached_faces_stand_in_for_the_sources(own_home):
    source = stored(A, B)
    attach_faces("news", "second", lambda split: [np.zeros((0, 5)), np.full((1, 5), 0.5)])
    split = load_dataset("news")
    assert (split.face_model, split.face_width, split.summary.unknown_faces) == ("second", 5, 0)
    assert [sample.faces.shape for sample in split] == [(0, 5), (1, 5)]
    assert split.column("has_face") == [False, True]
    assert split.content_hash != source.content_hash
    assert split.dataset.fingerprint != source.dataset.fingerprint
    assert open_dataset("news").with_source_faces() == source.dataset

    detach_faces("news")
    assert load_dataset("news") == source
    assert source.column("has_face") == [True, None]
    assert len(parts(own_home)) == 1


def test_faces_for_too_few_samples_change_nothing(own_home):
    stored(A, B)
    before = snapshot(own_home)
    with pytest.raises(ValueError, match="shorter"):
        attach_faces("news", "second", lambda split: [None])
    assert snapshot(own_home) == before


def test_demo_is_made_once_per_revision_and_moves_with_its_home(own_home, tmp_path, monkeypatch):
    calls = []

    def generate(folder):
        calls.append(folder)
        yield replace(A, image=str(write_images(folder, "a.png") / "a.png"))

    monkeypatch.setattr(demo, "generate", generate)
    assert load_dataset("demo").synthetic
    monkeypatch.setenv("NEWSCAP_HOME", str(shutil.move(own_home, tmp_path / "moved")))
    (sample,) = load_dataset("demo")
    assert sample.image.startswith(str(tmp_path / "moved"))
    assert len(calls) == 1
    monkeypatch.setattr(demo, "REVISION", demo.REVISION + 1)
    load_dataset("demo")
    assert len(calls) == 2
