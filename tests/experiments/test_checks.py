"""From the makers' folders to the table: what can be known at the start stops it at the start."""

import csv
import io
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import corpus
from newscap_bench import evaluate, load_dataset
from newscap_bench.study.key import open_study
from reference_model.config import presets, usable
from reference_model.config.settings import Settings
from reference_model.preflight import cost
from tests.datasets import sources
from tests.experiments.test_dry_run import WITHOUT_TORCH

pytestmark = pytest.mark.usefixtures("empty_home")

# In each split, one image is missing and one is cut short.
SIZES = {"train": 10, "val": 6, "test": 8}
LEFT_OUT = dict.fromkeys(SIZES, 2)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The options for tiny backbones and two steps."""
    from tests.model import world

    folder = tmp_path_factory.mktemp("backbones")
    world.save_bart(folder / "bart", [corpus.Writer().article()[1]])
    world.save_clip(folder / "clip")
    world.save_splitter(folder / "ner")
    settings = {"bart": folder / "bart", "image_encoder": folder / "clip", "ner": folder / "ner"}
    settings |= {"max_article_tokens": 32, "max_caption_tokens": 16, "max_length": 6, "beams": 1}
    settings |= {"face_ffn_width": 8, "visual_length": 2, "batch_size": 4, "max_steps": 2}
    return ["--dataset=goodnews", *(f"--set={name}={value}" for name, value in settings.items())]


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    folder = tmp_path_factory.mktemp("download")
    corpus.write(folder, SIZES)
    return folder


@pytest.fixture
def folders(download, tmp_path):
    """A copy of the download that a test may damage."""
    return Path(shutil.copytree(download, tmp_path / "download"))


@pytest.fixture
def imported(cli, folders):
    cli("data", "import", "goodnews", folders / corpus.ARCHIVE)


@pytest.fixture
def without_images(cli, folders):
    """Imported before the images were unpacked. Returns where they wait."""
    elsewhere = (folders / corpus.IMAGES).rename(folders.parent / "elsewhere")
    cli("data", "import", "goodnews", folders / corpus.ARCHIVE)
    return elsewhere


def runs_in(home):
    return sorted(home.glob("runs/*"))


def test_the_makers_folders_give_a_table_whose_rows_have_the_same_samples(
    imported, small, cli, reproduce
):
    table = reproduce("table2", *small)
    assert [row["left_out"] for row in table["rows"]] == [LEFT_OUT] * 5
    gone = {sample["id"] for sample in table["left_out"] if sample["split"] == "test"}
    kept = [key for key in load_dataset("goodnews").column("id") if key not in gone]
    references = {
        k: text for k, text in load_dataset("goodnews").rows("id", "reference") if k in kept
    }
    assert len(kept) == 6
    for row in table["rows"]:
        lines = map(json.loads, Path(row["predictions"][0]).read_text().splitlines())
        captions = {line["id"]: line["caption"] for line in lines}
        assert list(captions) == kept and row["signature"].endswith("n:6") and not row["trial"]
        assert row["measured"]["meteor"] == evaluate(captions, references).scores["meteor"]
    assert (
        "2 of 10 in train, 2 of 6 in val, 2 of 8 in test"
        in cli("reproduce", "table2", *small).stdout
    )
    shown = cli("reproduce", "table2", *small, "--format=csv").stdout
    assert {row["left_out_test"] for row in csv.DictReader(io.StringIO(shown))} == {"2"}


def test_every_row_trains_on_the_same_samples(imported, small, cli):
    said = cli("reproduce", "table2", *small, "--only=model1", "--only=model2").stderr
    assert said.count("weights on 8 samples") == 2


def test_without_images_it_stops_at_once_and_a_text_only_run_survives_the_remedy(
    without_images, folders, small, cli, reproduce, empty_home
):
    said = cli("reproduce", "table2", *small, exit_code=2).stderr
    assert "model2, model3, model4, model5: goodnews has samples whose image" in said
    assert "--images FOLDER" in said and str(folders / corpus.IMAGES) in said
    assert "--skip-unusable" not in said and not runs_in(empty_home)

    (before,) = reproduce("table2", *small, "--only=model1")["rows"]
    assert before["signature"].endswith("n:8")
    cli("data", "import", "goodnews", folders / corpus.ARCHIVE, "--images", without_images)
    shown = cli("reproduce", "table2", *small, "--only=model1", "--only=model2", "--format=json")
    table = json.loads(shown.stdout)
    text_only, visual = table["rows"]
    assert shown.stderr.count("Training ") - shown.stderr.count("Training on this CPU") == 1
    assert Path(text_only["predictions"][0]).parent == Path(before["predictions"][0]).parent
    assert text_only["signature"] == visual["signature"] != before["signature"]
    assert (text_only["left_out"], visual["left_out"]) == (
        {"train": 0, "val": 0, "test": 2},
        LEFT_OUT,
    )
    assert any("model1 keeps an earlier run" in note for note in table["notes"])


def test_a_test_image_that_is_lost_later_costs_no_training(imported, small, cli, reproduce):
    options = ("table2", *small, "--only=model2")
    gone = {sample["id"] for sample in reproduce(*options)["left_out"]}
    for split in ("test", "train"):
        images = load_dataset("goodnews", split).rows("id", "image")
        Path(next(image for key, image in images if key not in gone)).unlink()
        shown = cli("reproduce", *options, "--dry-run", "--format=json")
        (row,) = json.loads(shown.stdout)["rows"]
        assert row["left_out"][split] == 3
        assert row["runs"][0]["status"] == {"test": "trained", "train": "missing"}[split]
        assert ("model2 starts anew" in shown.stderr) == (split == "train")


def test_damaged_work_of_a_finished_row_stops_the_table_before_the_next_row_trains(
    imported, small, cli, reproduce, empty_home
):
    (row,) = reproduce("table2", *small, "--only=model1")["rows"]
    captions = Path(row["predictions"][0])
    captions.write_text(captions.read_text().splitlines()[0])
    assert f"Delete {captions}" in cli("reproduce", "table2", *small, exit_code=2).stderr
    captions.unlink()
    weights = captions.parents[1] / "last.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1000] + bytes(1000))
    assert "model1: " in cli("reproduce", "table2", *small, exit_code=2).stderr
    assert len(runs_in(empty_home)) == 1


def test_half_unpacked_images_stop_a_table_unless_they_are_to_be_skipped(imported, small, cli):
    for image in load_dataset("goodnews", "train").column("image")[:7]:
        Path(image or "absent").unlink(missing_ok=True)
    options = ("reproduce", "table2", *small, "--dry-run", "--only=model1")
    assert "--skip-unusable" in cli(*options, exit_code=2).stderr
    assert "of 10 in train" in cli(*options, "--skip-unusable").stdout


def test_all_problems_are_reported_together(without_images, small, cli, tmp_path, empty_home):
    broken = tmp_path / "broken-bart"
    shutil.copytree(small[1].removeprefix("--set=bart="), broken)
    (broken / "model.safetensors").write_bytes(b"cut short")
    short = sources.write_lines(tmp_path / "short.jsonl", [{"id": "other", "caption": "A road."}])
    faults = [f"--set=bart={broken}", "--set=image_encoder=./absent", "--set=ner=no_such_pipeline"]
    faults += ["--device=cpu", "--precision=fp16"]
    remedies = [
        "--images FOLDER",
        "--set bart=",
        "--set image_encoder=",
        "no_such_pipeline",
        "bf16",
    ]

    said = cli("reproduce", "table2", *small, *faults, f"--predictions=model2={short}", exit_code=2)
    assert "6 problems" in said.stderr
    assert all(remedy in said.stderr for remedy in [*remedies, "short.jsonl"])
    said = cli("train", "model5", *small, *faults, exit_code=2)
    assert "5 problems" in said.stderr and all(remedy in said.stderr for remedy in remedies)
    assert not runs_in(empty_home)


@pytest.mark.parametrize("command", ["reproduce table2", "train model2"])
def test_a_dry_run_finds_the_datas_problems_without_torch(without_images, command):
    arguments = [*command.split(), "--dataset=goodnews", "--dry-run"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert "--images FOLDER" in done.stderr and "Not checked: that the backbones" in done.stderr
    assert "estimated" in done.stdout


def test_empty_articles_and_unknown_faces_stop_a_table_or_leave_every_row(cli, tmp_path, reproduce):
    rows = [sources.row(f"{split}{n}", split, faces=[[1.0]]) for split in SIZES for n in range(3)]
    rows[-1]["article"] = " "
    del rows[0]["faces"]
    cli("data", "import", "jsonl", sources.write_lines(tmp_path / "mine.jsonl", rows))
    options = ("table2", "--dataset=mine", "--only=model1", "--dry-run")
    said = cli("reproduce", *options, exit_code=2).stderr
    assert "id 'test2': its article is empty" in said and "id 'train0': its faces" in said
    (row,) = reproduce(*options, "--skip-unusable")["rows"]
    assert row["left_out"] == {"train": 1, "val": 0, "test": 1}


def test_an_article_is_empty_if_the_paragraphs_that_the_model_reads_are(cli, tmp_path):
    rows = [sources.row(f"{split}{n}", split, faces=[[1.0]]) for split in SIZES for n in range(2)]
    rows[-1] |= {"sections": [None], "image_position": 0}
    rows[-2] |= {"sections": [None, {"text": "It opened."}], "image_position": 0, "article": None}
    cli("data", "import", "jsonl", sources.write_lines(tmp_path / "mine.jsonl", rows))
    said = cli("reproduce", "table2", "--dataset=mine", "--only=model1", "--dry-run", exit_code=2)
    assert "1 of 2 in test" in said.stderr and "id 'test1': its article is empty" in said.stderr


def test_too_little_disk_is_refused(imported, small, cli, monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=100_000))
    assert "of disk" in cli("reproduce", "table2", *small, exit_code=2).stderr


def test_too_little_memory_by_the_formula_only_warns(imported, small, cli, monkeypatch):
    monkeypatch.setattr(cost, "_host_memory", lambda: 100_000)
    said = cli("train", "model1", *small, "--device=cpu").stderr
    assert "warning: model1 needs an estimated" in said and "gradient_checkpointing=true" in said
    assert "The run is finished" in said


def test_check_takes_real_steps_and_leaves_no_run(imported, small, cli, reproduce, empty_home):
    rows = reproduce("table2", *small, "--check")["rows"]
    assert [row["measured"] for row in rows] == [None] * 5
    for (run,) in (row["runs"] for row in rows):
        assert run["hours"]["basis"] == "measured" and run["hours"]["value"] > 0
        assert run["status"] == "missing"
    assert "measured" in cli("train", "model2", *small, "--skip-unusable", "--check").stdout
    assert not runs_in(empty_home)


def test_a_trial_says_so_in_every_format(imported, small, cli, reproduce):
    options = ("table2", *small, "--only=model1", "--limit=5", "--precision=bf16")
    (row,) = reproduce(*options)["rows"]
    assert (row["trial"], row["limit"]) == (True, 5)
    assert row["signature"].endswith(f"n:{5 - row['left_out']['test']}")
    record = json.loads((Path(row["predictions"][0]).parents[1] / "run.json").read_text())
    assert record["settings"]["precision"] == "bf16"
    for output_format in ("table", "markdown", "latex"):
        assert (
            "a trial on 5 samples" in cli("reproduce", *options, "--format", output_format).stdout
        )
    (line,) = csv.DictReader(io.StringIO(cli("reproduce", *options, "--format=csv").stdout))
    assert line["trial"] == "true"


def run_piped(cli, line):
    """A printed command line, as a shell would run it."""
    piped = None
    for command in line.split(" | "):
        piped = cli(*shlex.split(command)[1:], stdin=piped).stdout


@pytest.mark.parametrize("options", [[], ["--limit=5"], ["--skip-unusable"]])
def test_table7s_commands_draw_only_the_samples_that_the_runs_captioned(
    imported, small, cli, reproduce, tmp_path, monkeypatch, options
):
    monkeypatch.chdir(tmp_path)
    row, _ = reproduce("table2", *small, *options, "--only=model1", "--only=model5")["rows"]
    captions = Path(row["predictions"][0])
    for note in reproduce("table7", *small, *options)["notes"]:
        if note.startswith("newscap-bench"):
            run_piped(cli, note)
    drawn = {sample.id for sample in open_study(tmp_path / "study").samples}
    assert drawn == {json.loads(line)["id"] for line in captions.read_text().splitlines()}
    if options:
        assert evaluate(captions, dataset="goodnews-scored").signature == row["signature"]


def test_only_the_scored_samples_are_counted_against_vacnics(imported, small, cli):
    shown = cli("reproduce", "table2", *small, "--only=model1").output
    assert "test split has 6 samples" in shown and "test split has 8 samples" not in shown


def test_a_remembered_image_is_decoded_again_only_when_it_changes(imported, monkeypatch, tmp_path):
    monkeypatch.setenv("NEWSCAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(usable, "_CACHED_FROM_SAMPLES", 1)
    split, opened, open_image = load_dataset("goodnews"), [], usable.open_image
    first = usable.lacking(split, "image")
    monkeypatch.setattr(
        usable, "open_image", lambda path, **size: opened.append(path) or open_image(path, **size)
    )
    assert usable.lacking(split, "image") == first and len(opened) == len(first) == 2
    key, image = next(row for row in split.rows("id", "image") if row[0] not in first)
    Path(image).write_bytes(b"no picture")
    assert usable.lacking(split, "image").keys() == {key, *first}


@pytest.mark.parametrize("preset", ["model1", "model2", "model5", "concatenation"])
def test_the_estimate_has_the_models_weights_and_pytorchs_count_of_operations(preset, tmp_path):
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode
    from transformers import BartConfig, BartForConditionalGeneration

    from reference_model.modeling.batch import Batch
    from reference_model.modeling.captioner import CaptionModel

    # BART-base at an eighth of its width, with its layers and its 512 tokens.
    base = {"layers": 6, "attention_heads": 2, "ffn_dim": 384}
    sizes = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in base.items()}
    config = BartConfig(d_model=96, max_position_embeddings=512, **sizes)
    config.save_pretrained(tmp_path)
    changes = {"bart": str(tmp_path), "batch_size": 1, "face_ffn_width": 384}
    settings = presets.resolve(preset, "goodnews", changes)
    model = CaptionModel(BartForConditionalGeneration(config), settings, 96, 64)
    inputs = {"image": torch.zeros(1, 96), "faces": torch.zeros(1, 4, 64)}
    for name, length in {"article": 512, "chain": 80, "caption": 50}.items():
        inputs[name] = torch.zeros(1, length, dtype=torch.long)
    for name, length in {"article": 512, "chain": 80, "caption": 50, "face": 4}.items():
        inputs[f"{name}_mask"] = torch.ones(1, length, dtype=torch.bool)
    # The counter does not see into a CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(Batch(**inputs)).caption.backward()

    estimate = cost.estimate(settings, "goodnews")
    assert estimate.weights == pytest.approx(sum(map(torch.numel, model.parameters())), rel=0.02)
    assert estimate.step_flops == pytest.approx(counter.get_total_flops(), rel=0.02)


def test_the_plans_hours_are_those_operations_at_an_a100s_speed(cli, reproduce):
    (row,) = reproduce("table2", "--dry-run", "--dataset=goodnews", "--only=model5")["rows"]
    operations = cost.estimate(presets.resolve("model5", "goodnews", {}), "goodnews").step_flops
    hours = 16 * 424_000 / 32 * operations / cost.A100_FLOPS / 3600
    assert row["runs"][0]["hours"] == {"value": pytest.approx(hours), "basis": "estimated"}
    shown = cli("reproduce", "table2", "--dry-run", "--dataset=goodnews").stdout
    assert f"≤{hours:.1f}" in shown and "upper bound" in shown


@pytest.mark.parametrize(
    ("hours", "words"), [(0.01, "a minute or two"), (1.5, "90 minutes"), (72, "3 days")]
)
def test_a_duration_is_given_in_a_fitting_unit(hours, words):
    assert cost.spelled(hours) == words


def test_an_unknown_bart_gets_no_estimate():
    assert cost.estimate(Settings(bart="nobody/no-such-bart"), "goodnews") is None
