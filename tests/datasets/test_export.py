"""What an export may write over, and handing out a test set."""

import io
import json
from pathlib import Path

import pytest
from PIL import Image

from newscap_bench import load_dataset
from newscap_bench.errors import InputError
from tests.datasets.munichus import drawn_photos
from tests.datasets.sources import row, write_lines

IDS = ["a", "../b", "c"]


@pytest.fixture
def source(imported, write):
    for number, photo in enumerate(drawn_photos(2)):
        write(f"corpus/who-it-shows-{number}.jpeg", photo)
    rows = [row(key, image=f"who-it-shows-{n}.jpeg", alt="Caption") for n, key in enumerate(IDS)]
    path = write("corpus/news.jsonl", rows)
    imported("jsonl", path)
    return path


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_an_export_replaces_only_an_export(name, cli, source, tmp_path):
    command = ("data", "export", "news", "-o", tmp_path / name)
    for flags in ([], ["--no-references"], ["--format=chat"], []):
        cli(*command, *flags)
    write_lines(tmp_path / name, [row("mine")])
    assert "--overwrite" in cli(*command, exit_code=2).stderr
    assert "mine" in (tmp_path / name).read_text()
    cli(*command, "--overwrite")
    assert "never" in cli("data", "export", "news", "-o", source, "--overwrite", exit_code=2).stderr


def test_a_test_set_can_be_handed_out(cli, imported, source, tmp_path):
    export = tmp_path / "out" / "hidden.jsonl"
    said = cli("data", "export", "news", "--no-references", "--copy-images", "-o", export).stderr
    assert "no image to copy for 1 sample: 'c'" in said
    assert not any(word in export.read_text() for word in ("Caption", "who-it", str(tmp_path)))
    theirs = export.parent.rename(tmp_path / "theirs")
    report = imported("jsonl", theirs / export.name)
    assert "no references in test" in " ".join(report["notes"])
    hidden = load_dataset("hidden")
    assert list(hidden.rows("id", "reference")) == [(key, None) for key in IDS]
    assert hidden.hash_of("image") == load_dataset("news").hash_of("image")
    assert {Path(sample.image).parent for sample in hidden[:2]} == {theirs / "hidden-images/test"}
    with pytest.raises(InputError, match=r"Training needs references, and hidden \(test\) has"):
        hidden.require_references("Training")
    assert "needs references" in cli("data", "audit", "hidden", exit_code=2).stderr


def test_copies_follow_the_dataset_and_spare_other_files(cli, imported, source, tmp_path):
    command = ("data", "export", "news", "--copy-images", "-o", tmp_path / "out.jsonl")
    cli(*command)
    imported("jsonl", source, "--ids", write_lines(tmp_path / "ids", [{"id": "a"}]), "--replace")
    cli(*command)
    folder = tmp_path / "out-images" / "test"
    assert [path.name for path in folder.iterdir()] == ["a.jpg"]
    (folder / "mine.jpg").write_bytes(b"my own")
    assert "--overwrite" in cli(*command, exit_code=2).stderr
    assert (folder / "mine.jpg").exists()
    assert "needs -o FILE" in cli(*command[:-2], exit_code=2).stderr


def test_a_caption_in_a_photos_metadata_is_not_handed_out(cli, imported, write, tmp_path):
    caption, exif, photo = "Ida Berg opens the ferry terminal.", Image.Exif(), io.BytesIO()
    exif[0x010E] = caption  # ImageDescription
    Image.new("RGB", (8, 8)).save(photo, "JPEG", exif=exif)
    write("a.jpg", photo.getvalue())
    imported("jsonl", write("news.jsonl", [row("a", reference=caption, image="a.jpg")]))
    command = ("data", "export", "news", "--copy-images", "-o", tmp_path / "out" / "x.jsonl")
    assert "in its metadata" in cli(*command, "--no-references", exit_code=2).stderr
    assert list((tmp_path / "out").iterdir()) == []
    cli(*command)
    assert json.loads(command[-1].read_text())["image"] == "x-images/test/a.jpg"
