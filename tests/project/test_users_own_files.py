"""What a user has added to an output is kept, and a link puts no outside file into a page."""

import json
from pathlib import Path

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


@pytest.fixture
def in_project(cli, write, tmp_path, empty_home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = [{"id": key, "caption": "A ferry.", "article": "It sails."} for key in "ab"]
    samples[1]["topic"] = "ships"
    cli("data", "import", "jsonl", write("news.jsonl", samples), "--split=test")
    write("a.jsonl", [row | {"bert": 0.5, "topic": "ships"} for row in rows()])
    write("own_parts.py", OWN_PARTS)


OWN_PARTS = """
import numpy as np
from newscap_bench import Metric
from newscap_bench.captioners.captioner import Caption, Captioner

class Untitled(Metric):
    def statistics(self):
        return np.ones((len(self.samples), 1))

    def scores(self, sums):
        return {"count": sums[..., 0]}

class Sure(Captioner):
    details = ("confidence",)

    def caption(self, samples):
        return (Caption(sample.id, "A ship.", {"confidence": 1}) for sample in samples)
"""
SCORES = "eval a.jsonl --metrics rouge_l --own-scores bert --by topic --per-sample"


@pytest.mark.parametrize(
    "command",
    [
        "data export news -o out.jsonl",
        "data export news --format chat --no-image -o out.jsonl",
        "predict own_parts:Sure --dataset news -o out.jsonl",
        f"{SCORES} out.jsonl",
        f"{SCORES} out.csv",
        "eval a.jsonl --metrics own_parts:Untitled --per-sample out.csv",
    ],
)
def test_an_output_with_a_field_added_to_one_row_is_kept(cli, in_project, command):
    command = command.split()
    output = Path(command[-1])
    cli(*command)
    cli(*command)
    written = output.read_text("utf-8")
    lines = written.splitlines()
    if output.suffix == ".csv":
        lines[0], lines[-1] = lines[0] + ",rating", lines[-1] + ",5"
    else:
        lines[-1] = json.dumps(json.loads(lines[-1]) | {"rating": 5})
    output.write_text("\n".join(lines), "utf-8")
    assert "holds 'rating'" in cli(*command, exit_code=2).stderr
    assert output.read_text("utf-8").splitlines() == lines
    cli(*command, "--overwrite")
    assert output.read_text("utf-8") == written


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_per_sample_scores_give_way_to_other_metrics_but_not_with_own_ones(cli, in_project, name):
    plain = ("eval", "a.jsonl", "--per-sample", name)
    cli(*plain, "--metrics=bleu")
    cli(*plain, "--metrics=rouge_l", "--own-scores=bert")
    refused = cli(*plain, "--metrics=rouge_l", exit_code=2)
    assert "holds 'bert'" in refused.stderr and not refused.stdout
