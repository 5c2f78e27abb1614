"""What a user has added to an output is kept, and a link puts no outside file into a page."""

import json

import pytest
from PIL import Image

from tests.scoring.captions import rows


@pytest.mark.parametrize(
    "command",
    [
        ("eval", "a.jsonl", "--metrics=rouge_l", "--html=page.html"),
        ("examples", "a.jsonl", "--metrics=rouge_l", "--id=0", "-o", "page.html"),
        ("study", "create", "a.jsonl", "b.jsonl", "-o", "study"),
    ],
    ids=lambda command: command[0],
)
def test_a_link_out_of_the_files_folder_reaches_no_page(cli, write, tmp_path, monkeypatch, command):
    Image.new("RGB", (8, 8)).save(tmp_path / "secret.jpg")
    samples = [row | {"id": n, "image": "photo.jpg"} for n, row in enumerate(rows())]
    folder = write("corpus/a.jsonl", samples).parent
    write("corpus/b.jsonl", [row | {"caption": "Another."} for row in samples])
    (folder / "photo.jpg").symlink_to(tmp_path / "secret.jpg")
    monkeypatch.chdir(folder)
    assert str(tmp_path / "secret.jpg") in cli(*command, exit_code=2).stderr
    assert sorted(path.name for path in folder.iterdir()) == ["a.jsonl", "b.jsonl", "photo.jpg"]
    cli("eval", "a.jsonl", "--metrics=rouge_l")


def test_a_linked_folder_of_images_is_shown_once_it_is_named(cli, write, tmp_path):
    photos = write("photos/note.txt", "").parent
    Image.new("RGB", (8, 8)).save(photos / "photo.jpg")
    samples = [row | {"image": "images/photo.jpg"} for row in rows()]
    predictions, page = write("corpus/a.jsonl", samples), tmp_path / "page.html"
    (predictions.parent / "images").symlink_to(photos)
    command = ("eval", predictions, "--metrics=rouge_l", "--html", page)
    assert "--images" in cli(*command, exit_code=2).stderr
    cli(*command, "--images", predictions.parent / "images")
    assert "data:image/" in page.read_text("utf-8")


@pytest.mark.parametrize("field", ["prediction", "model_output"])
def test_an_export_with_a_models_captions_added_is_kept(cli, write, tmp_path, empty_home, field):
    source = write("news.jsonl", [{"id": "a", "caption": "A ferry.", "article": "It sails."}])
    cli("data", "import", "jsonl", source, "--split=test")
    command = ("data", "export", "news", "-o", tmp_path / "export.jsonl")
    assert_kept_once_edited(cli, write, command, tmp_path / "export.jsonl", field)


def test_per_sample_scores_with_a_field_added_are_kept(cli, write, tmp_path):
    scores = tmp_path / "scores.jsonl"
    command = ("eval", write("a.jsonl", rows()), "--metrics=rouge_l", "--per-sample", scores)
    assert_kept_once_edited(cli, write, command, scores, "my_rating")


def assert_kept_once_edited(cli, write, command, output, field):
    cli(*command)
    cli(*command)
    lines = [json.loads(line) | {field: "Mine."} for line in output.read_text().splitlines()]
    edited = write(output.name, lines).read_bytes()
    assert "--overwrite" in cli(*command, exit_code=2).stderr
    assert output.read_bytes() == edited
