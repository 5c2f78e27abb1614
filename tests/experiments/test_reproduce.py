"""The whole experiment with the real code, on a small demo and at a few steps."""

import csv
import dataclasses
import io
import json
import shlex
import shutil
import statistics
from pathlib import Path

import pytest
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch.testing import assert_close

from newscap_bench import evaluate
from newscap_bench.datasets import load_dataset, open_dataset
from newscap_bench.datasets.store import Origin
from reference_model.config import presets
from reference_model.training.runs import Run
from reference_model.training.step import Trainer
from tests.datasets.sources import write_dataset

pytestmark = pytest.mark.usefixtures("small_demo")

SHORT = ("--max-steps=3", "--set=max_length=8")
MODELS = [f"model{number}" for number in range(1, 6)]
CONTRACT = {"dataset", "synthetic", "preset", "subset", "face_policy", "seeds", "signature"}
CONTRACT |= {"measured", "deviation", "published"}


@pytest.fixture(scope="module")
def table2(cli, small_demo):
    return json.loads(cli("reproduce", "table2", *SHORT, "--format=json").stdout)


@pytest.fixture
def steps(monkeypatch):
    """The number of every training step that is taken."""
    taken, step = [], Trainer.step

    def counted(trainer, number, examples):
        taken.append(number)
        return step(trainer, number, examples)

    monkeypatch.setattr(Trainer, "step", counted)
    return taken


def folder_of(row):
    return Path(row["predictions"][0]).parent.parent


def copy_demo(name, corpus=None, change=lambda sample: sample):
    """Store the demo's samples as another dataset, and return the options that train on it."""
    samples = [change(sample) for split in open_dataset("demo").splits for sample in split]
    write_dataset(name, samples, Origin(kind="jsonl", source="test", corpus=corpus))
    demo = presets.resolve("model5", "demo", {}).to_dict()
    small = ["bart", "image_encoder", "visual_length", "face_ffn_width", "max_article_tokens"]
    return [f"--dataset={name}", *SHORT, *(f"--set={key}={demo[key]}" for key in small)]


def write_references(path, **labels):
    """Captions that are right for two samples in three."""
    rows = enumerate(load_dataset("demo").rows("id", "reference"))
    lines = [{"id": key, "caption": text if n % 3 else "No.", **labels} for n, (key, text) in rows]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_table2_is_what_eval_gives_for_its_predictions(table2):
    assert (table2["format_version"], table2["table"]) == (1, "table2")
    assert [row["preset"] for row in table2["rows"]] == MODELS
    assert len(set(map(folder_of, table2["rows"]))) == 5
    for row in table2["rows"]:
        result = evaluate(row["predictions"][0], dataset="demo")
        assert row.keys() >= CONTRACT and len(row["measured"]) == 6
        assert row["measured"].items() <= result.columns().items()
        assert (row["signature"], row["synthetic"]) == (result.signature, True)
        assert (row["seeds"], row["deviation"], row["published"]) == (1, None, None)


def test_tables_3_and_4_train_nothing_after_table2(table2, reproduce, steps):
    table3, table4 = (reproduce(name, *SHORT)["rows"] for name in ("table3", "table4"))
    assert steps == []
    assert [row["predictions"] for row in table3] == [row["predictions"] for row in table2["rows"]]
    assert "PERSON_recall" in table3[0]["measured"]
    assert len(table4) == 8 and all(row["measured"] for row in table4)


def test_table1_trains_only_the_large_model(table2, reproduce, steps):
    base, large = reproduce("table1", *SHORT)["rows"]
    assert steps == [0, 1, 2]
    assert base["predictions"] == table2["rows"][4]["predictions"]
    configs = [(folder_of(row) / "bart" / "config.json").read_text() for row in (base, large)]
    assert json.loads(configs[0])["d_model"] < json.loads(configs[1])["d_model"]


def test_every_preset_is_built_stepped_and_scored(table2, reproduce):
    rows = [row for table in reproduce("all", *SHORT) for row in table["rows"]]
    assert all(row["measured"] for row in rows)
    folders = {row["preset"]: folder_of(row) for row in rows if row["preset"]}
    assert folders.keys() == presets.PRESETS.keys()
    for name, folder in folders.items():
        log = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        assert sum("loss" in line for line in log) == (0 if name == "frozen-text" else 3)
    assert folders["sentences8"] == folders["length20"] == folders["model4"]
    assert folders["margin1.0"] == folders["weight1.0"] == folders["colam-decoder"]


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex"])
def test_the_demo_is_titled_synthetic_and_shows_nothing_published(table2, cli, output_format):
    shown = cli("reproduce", "table2", *SHORT, "--format", output_format).stdout
    assert "synthetic, not comparable with VACNIC" in shown
    assert "published" not in shown.lower()
    assert all(name in shown for name in MODELS)


def test_a_dry_run_shows_what_is_done(table2, reproduce):
    rows = reproduce("table2", *SHORT, "--dry-run", "--only=model4", "--seeds=2")["rows"]
    progress = [(run["status"], run["steps_done"], run["total_steps"]) for run in rows[0]["runs"]]
    assert progress == [("done", 3, 3), ("missing", 0, 3)]


def test_table7_names_the_predictions_in_a_command_that_creates_the_study(
    table2, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    command = shlex.split(cli("reproduce", "table7", *SHORT).stdout.splitlines()[-1])
    assert command[3:5] == [table2["rows"][n]["predictions"][0] for n in (0, 4)]
    cli(*command[1:], "--samples=5")
    assert (tmp_path / "study" / "rater-3.html").is_file()


def test_other_settings_retrain_and_other_decoding_only_predicts(table2, reproduce, steps):
    first, options = table2["rows"][0], ("table2", *SHORT, "--only=model1")
    (decoded,) = reproduce(*options, "--set=beams=1")["rows"]
    assert steps == [] and folder_of(decoded) == folder_of(first)
    assert decoded["predictions"] != first["predictions"]
    (retrained,) = reproduce(*options, "--set=learning_rate=0.01")["rows"]
    assert steps == [0, 1, 2] and folder_of(retrained) != folder_of(first)


def test_other_data_under_the_same_name_retrains(table2, reproduce, steps):
    def reworded(sample):
        is_first = sample.id == "demo-train-0000_0"
        return dataclasses.replace(sample, reference="Another caption.") if is_first else sample

    (before,) = reproduce("table2", "--only=model1", *copy_demo("mine"))["rows"]
    steps.clear()
    (after,) = reproduce("table2", "--only=model1", *copy_demo("mine", change=reworded))["rows"]
    assert steps == [0, 1, 2] and folder_of(before) != folder_of(after)


@pytest.mark.parametrize("split", ["train", "test"])
def test_captions_of_images_that_were_edited_since_are_not_scored(
    table2, cli, reproduce, steps, tmp_path, split
):
    edited, photo = load_dataset("demo", split)[0], tmp_path / "photo.png"

    def with_own_photo(sample):
        return dataclasses.replace(sample, image=str(photo)) if sample.id == edited.id else sample

    def imported():
        return ("table2", "--only=model2", *copy_demo("edited", change=with_own_photo))

    shutil.copy(edited.image, photo)
    options = imported()
    (before,) = reproduce(*options)["rows"]
    ImageOps.mirror(Image.open(edited.image)).save(photo)
    assert f"{photo} has changed" in cli("reproduce", *options, exit_code=2).stderr
    (after,) = reproduce(*imported())["rows"]
    assert after["predictions"] != before["predictions"]
    assert (folder_of(after) == folder_of(before)) == (split == "test")


def test_rows_side_by_side_get_the_weights_that_they_get_in_turn(
    table2, reproduce, steps, monkeypatch
):
    expected = {}
    for row in table2["rows"][:2]:
        expected[row["preset"]] = load_file(folder_of(row) / "last.safetensors")
        shutil.rmtree(folder_of(row))
    monkeypatch.setenv("NEWSCAP_THREADS", "2")
    rows = reproduce("table2", *SHORT, "--only=model1", "--only=model2")["rows"]
    assert steps == []  # They were taken in other processes.
    for row, in_turn in zip(rows, table2["rows"], strict=False):
        assert row["measured"] == in_turn["measured"]
        assert_close(load_file(folder_of(row) / "last.safetensors"), expected[row["preset"]])


def test_a_stopped_table_goes_on_where_it_stopped(table2, cli, reproduce, steps):
    options = ("table4", *SHORT, "--set=seed=7", "--set=checkpoint_minutes=0")
    step = Trainer.step

    def interrupted(trainer, number, examples):
        if len(steps) == 4:
            raise KeyboardInterrupt
        return step(trainer, number, examples)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        cli("reproduce", *options, exit_code=1)
    runs = [row["runs"][0] for row in reproduce(*options, "--dry-run")["rows"][:2]]
    assert [(run["status"], run["steps_done"]) for run in runs] == [("done", 3), ("started", 1)]
    reproduce(*options)
    assert steps == [0, 1, 2, 0, 1, 2]


def test_seeds_are_separate_runs(table2, reproduce):
    row, other = reproduce("clip-reinit", *SHORT, "--seeds=2")["rows"]
    runs = [Run.open(Path(file).parent.parent) for file in row["predictions"]]
    assert [run.settings.seed for run in runs] == [0, 1]
    assert row["seeds"] == 2 and row["deviation"].keys() == row["measured"].keys()
    own, first = (
        [evaluate(file, dataset="demo", metrics="rouge_l").scores for file in r["predictions"]]
        for r in (other, row)
    )
    differences = [a["rouge_l"] - b["rouge_l"] for a, b in zip(own, first, strict=True)]
    assert other["contrast_deviation"]["rouge_l"] == pytest.approx(statistics.stdev(differences))


def test_files_fill_a_row_and_count_as_its_seeds(table2, cli, reproduce, steps, tmp_path):
    files = [write_references(tmp_path / "a.jsonl", face_policy="detected")]
    files.append(table2["rows"][2]["predictions"][0])
    options = ["table2", *SHORT, "--only=model3", *(f"--predictions=model3={f}" for f in files)]
    (row,) = reproduce(*options)["rows"]
    ciders = [evaluate(file, dataset="demo").scores["cider"] for file in files]
    assert ciders[0] > ciders[1] and steps == []
    assert row["measured"]["cider"] == pytest.approx(statistics.mean(ciders))
    assert row["deviation"]["cider"] == pytest.approx((ciders[0] - ciders[1]) / 2**0.5)
    assert "settings were not checked" in cli("reproduce", *options).stdout


def test_a_bad_file_stops_the_table_before_any_training(table2, cli, steps, tmp_path):
    short = tmp_path / "short.jsonl"
    short.write_text('{"id": "demo-test-0000_0", "caption": "A bridge."}\n')
    options = ("reproduce", "table2", *SHORT, "--set=seed=9")
    assert "short.jsonl" in cli(*options, f"--predictions=model5={short}", exit_code=2).stderr
    mixed = [
        f"--predictions=model5={write_references(tmp_path / f'{policy}.jsonl', face_policy=policy)}"
        for policy in ("detected", "caption-gated")
    ]
    assert "face policies" in cli(*options, *mixed, exit_code=2).stderr
    assert steps == []


def test_on_goodnews_published_figures_stand_beside_measured_ones(table2, cli, tmp_path):
    options = ["reproduce", "table2", "--only=model3", *copy_demo("mirror", corpus="goodnews")]
    shown = cli(*options)
    assert shown.stderr.index("on this CPU will take roughly") < shown.stderr.index("step 1/3")
    kinds = [line.split()[3] for line in shown.stdout.splitlines() if line.startswith("model3")]
    assert kinds == ["measured", "published", "difference"]
    for caveat in ("caption-gated", "max_steps=3", "23,053"):
        assert caveat in shown.stdout

    given = f"--predictions=model3={write_references(tmp_path / 'mine.jsonl')}"
    (row,) = csv.DictReader(io.StringIO(cli(*options, given, "--format=csv").stdout))
    assert (row["cider_published"], row["face_policy"]) == ("61.73", "unstated")
    assert float(row["cider_difference"]) == pytest.approx(float(row["cider"]) - 61.73)
    assert float(row["cider"]) > 100


def test_face_gate_trains_model3_under_each_policy(table2, reproduce):
    detected, gated = reproduce("face-gate", *SHORT)["rows"][:2]
    assert detected["predictions"] == table2["rows"][2]["predictions"]
    assert Run.open(folder_of(gated)).settings.faces == gated["face_policy"] == "caption-gated"
    assert detected["contrast"] is None
    difference = gated["measured"]["meteor"] - detected["measured"]["meteor"]
    assert gated["contrast"]["meteor"] == pytest.approx(difference)
    low, high = gated["contrast_interval"]["meteor"]
    assert low <= gated["contrast"]["meteor"] <= high


def test_clip_reinit_trains_model2_with_each_clip(table2, reproduce):
    intact, redrawn = reproduce("clip-reinit", *SHORT)["rows"]
    assert intact["predictions"] == table2["rows"][1]["predictions"]
    assert Run.open(folder_of(redrawn)).settings.clip_seed == 0
    assert [row["reinitialised_clip"] for row in (intact, redrawn)] == [False, True]


def test_a_table_names_its_recipe(table2, cli, reproduce):
    assert {row["recipe"] for row in table2["rows"]} == {"paper"}
    options = ("table2", *SHORT, "--only=model5", "--recipe=authors")
    (row,) = reproduce(*options)["rows"]
    assert row["recipe"] == Run.open(folder_of(row)).settings.computation == "authors"
    shown = " ".join(cli("reproduce", *options, "--format=markdown").stdout.split())
    assert "recipe authors" in shown and "image tower is drawn anew" in shown


def test_face_shuffle_reuses_model3_with_other_faces(table2, reproduce, steps):
    _, usual, shuffled = reproduce("face-shuffle", *SHORT)["rows"][:3]
    assert steps == [] and folder_of(usual) == folder_of(shuffled)
    for row in (usual, shuffled):
        assert ("shuffled_faces" in Path(row["predictions"][0]).read_text()) == (row is shuffled)


def test_tables_5_and_6_come_from_the_audit(cli, reproduce):
    audit = json.loads(cli("data", "audit", "demo", "--format=json").stdout)["splits"]["all"]
    assert reproduce("table5")["rows"][0]["measured"].items() <= audit.items()
    detected, gated = (row["measured"] for row in reproduce("table6")["rows"])
    assert (detected, gated) == (audit["detected"], audit["caption_gated"])
    assert detected["face_noname"] > gated["face_noname"] == 0


def test_files_that_are_not_of_the_demo_are_told_to_name_their_corpus(table2, cli, tmp_path):
    file = tmp_path / "theirs.jsonl"
    file.write_text('{"id": "a", "caption": "A bridge.", "reference": "The bridge."}\n')
    refused = cli("reproduce", "table2", *SHORT, f"--predictions=model5={file}", exit_code=2)
    assert "add --dataset goodnews" in refused.stderr
