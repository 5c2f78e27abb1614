"""Folders that the `datasets` library wrote, and a local server that plays the hub."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from newscap_bench import load_dataset
from tests.datasets.local_hub import COMMIT, serving
from tests.datasets.munichus import drawn_photos, invented_captions, write_munichus
from tests.datasets.sources import write_lines

CAPTIONS = invented_captions()
FIELDS = ("--field", "article=content", "--field", "reference=caption")


@pytest.fixture(scope="module")
def munichus(tmp_path_factory):
    return write_munichus(tmp_path_factory.mktemp("hub") / "MUNIChus")


def write_image_folder(folder):
    folder.mkdir(parents=True)
    for number, photo in enumerate(drawn_photos(2)):
        (folder / f"{number}.jpg").write_bytes(photo)
    rows = [{"file_name": f"{n}.jpg", "caption": f"No. {n}", "article": "Body."} for n in (1, 0)]
    return write_lines(folder / "metadata.jsonl", rows).parent


def images_of(name, split="test"):
    return [Path(path).read_bytes() for path in load_dataset(name, split).column("image")]


def test_munichus_in_every_language(cli, imported, munichus, tmp_path):
    report = imported("munichus", munichus, "--language", "all", "--limit", 3)
    assert {name: s["samples"] for name, s in report["splits"].items()} == {"train": 20, "test": 30}
    assert "--limit 3" in report["notes"][0]
    test = load_dataset("munichus")
    assert list(test.rows("id", "language", "reference")) == [
        (f"{language}-{n}", language, captions[2 + n])
        for language, captions in CAPTIONS.items()
        for n in range(3)
    ]
    caption = CAPTIONS["ar"][2]
    assert (test[0].headline, test[0].article) == (caption[:12], f"{caption} {CAPTIONS['ar'][0]}")
    assert images_of("munichus")[:3] == drawn_photos()[2:5]
    cli("data", "export", "munichus", "-o", tmp_path / "copy.jsonl")
    imported("jsonl", tmp_path / "copy.jsonl")
    assert load_dataset("copy").column("language") == test.column("language")
    assert load_dataset("copy").protocol == test.protocol == "munichus"


def test_splits_of_one_language_add_up(cli, imported, munichus):
    imported("munichus", munichus, "--language", "ja", "--split", "test")
    command = ("data", "import", "munichus", munichus, "--split", "train", "--language")
    assert "their language is 'ja'" in cli(*command, "zh", exit_code=2).stderr
    cli(*command, "JA")
    assert images_of("munichus", "train") + images_of("munichus") == drawn_photos()


def test_real_photos_are_stored_as_they_are(imported, real_data, tmp_path):
    photos = [path.read_bytes() for path in sorted((real_data / "photos/images").iterdir())[::60]]
    folder = write_munichus(tmp_path / "real", {"en": ["A photo."] * (1 + len(photos))}, photos, 1)
    imported("hf", folder, "--config", "en", *FIELDS)
    assert images_of("real") == photos[1:] + photos[:1]
    assert load_dataset("real").column("id") == [str(n) for n in range(len(photos))]
    assert load_dataset("real")[0].fields == {"title": "A photo."}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["munichus"], "Choose MUNIChus' languages with --language"),
        (["munichus", "--language", "de"], "Unknown language 'de'"),
        (["munichus", "--language", "en", "--split", "val"], "has the splits train, test, and no"),
        (["munichus", "--config", "en"], "--config is for hf, not for munichus"),
        (["hf", *FIELDS], "configurations ar, en, fr, hi, id, ja, si, ur, yue, zh. Choose with"),
        (["hf", "--config", "en"], "'caption', 'title', 'content'). Name the right column with"),
    ],
)
def test_refusals(arguments, message, refused, munichus):
    assert message in refused(arguments[0], munichus, *arguments[1:])


def test_a_saved_dataset_with_class_labels(imported, tmp_path):
    import datasets

    columns = {"id": [7], "caption": ["One."], "article": ["Body."], "topic": [1]}
    saved = datasets.Dataset.from_dict(columns)
    saved = saved.cast_column("topic", datasets.ClassLabel(names=["war", "sport"]))
    datasets.DatasetDict(validation=saved).save_to_disk(tmp_path / "saved")
    imported("hf", tmp_path / "saved")
    assert list(load_dataset("saved", "val").rows("id", "fields")) == [("7", {"topic": "sport"})]


@pytest.mark.parametrize("kind", ["hf", "jsonl"])
def test_an_image_folder(kind, imported, refused, tmp_path):
    folder = write_image_folder(tmp_path / "photos")
    imported(kind, folder, "--split", "test")
    assert list(load_dataset("photos").rows("id", "reference", "image")) == [
        ("0", "No. 1", str(folder / "1.jpg")),
        ("1", "No. 0", str(folder / "0.jpg")),
    ]
    (folder / "0.jpg").rename(tmp_path / "private.jpg")
    (folder / "0.jpg").symlink_to(tmp_path / "private.jpg")
    assert "--follow-links" in refused(kind, folder, "--split", "test")


def test_a_folder_cannot_name_other_files_or_run_code(refused, write, tmp_path):
    private = write("private.jsonl", [{"caption": "One.", "article": "Body."}])
    write("paths/data.jsonl", [{"caption": "One.", "article": "Body.", "image": str(private)}])
    assert "outside the folders that you named" in refused("hf", tmp_path / "paths")
    write("card/README.md", f"---\nconfigs:\n- config_name: default\n  data_files: {private}\n---")
    assert str(private) in refused("hf", tmp_path / "card")
    write("code/code.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "scripts are no longer supported" in refused("hf", tmp_path / "code")
    assert not (tmp_path / "ran").exists()
    assert "neither a folder nor a name on the hub" in refused("hf", private)


def test_from_a_hub(munichus, tmp_path):
    repositories = {"tharindu/MUNIChus": munichus, "some/photos": tmp_path / "photos"}
    write_image_folder(tmp_path / "photos" / "test")
    commands = [["munichus", "--language", "fr", "--split", "test"], ["hf", "some/photos"]]
    # The library reads its settings when it is imported, so this takes a process of its own.
    program = (
        "from newscap_bench.cli import main\n"
        f"for command in {commands}:\n"
        "    main(['data', 'import', *command], standalone_mode=False)"
    )
    with serving(repositories) as (address, requests):
        settings = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hf"), "HF_TOKEN": "mine"}
        settings |= {"HF_HUB_OFFLINE": "0", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        subprocess.run([sys.executable, "-c", program], env=os.environ | settings, check=True)
    assert load_dataset("munichus").column("reference") == CAPTIONS["fr"][2:]
    assert images_of("photos") == drawn_photos(2)[::-1]
    origin = load_dataset("munichus").origin
    assert (origin.source, origin.options["revision"]) == ("tharindu/MUNIChus", COMMIT)
    fetched = {(path.partition(COMMIT)[2], token) for path, token in requests if ".parquet" in path}
    assert fetched == {("/fr/test-00000-of-00001.parquet", "Bearer mine")}
    assert "mine" not in json.dumps(origin.options)
