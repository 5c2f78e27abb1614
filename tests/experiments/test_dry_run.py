"""Everything here is answered before any model is built."""

import csv
import io
import json
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.datasets.store import Origin
from tests.datasets.sources import write_dataset

pytestmark = pytest.mark.usefixtures("empty_home")

WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "open_clip", "accelerate"]))
from newscap_bench.cli import main
main()
"""


def test_a_dry_run_needs_no_torch_and_no_dataset_and_writes_nothing(empty_home):
    datasets = ["--dataset=goodnews", "--dataset=nytimes800k", "--dataset=demo"]
    arguments = ["reproduce", "all", "--dry-run", "--format=json", *datasets]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    tables = {table["table"]: table["rows"] for table in json.loads(done.stdout)}
    assert list(tables) == [f"table{number}" for number in range(1, 18) if number != 7]
    assert "data import goodnews" in done.stderr and "human study" in done.stderr
    assert all(row["measured"] is None for rows in tables.values() for row in rows)
    assert [row["published"] and row["published"]["cider"] for row in tables["table2"][4::5]] == [
        65.42,
        64.64,
        None,
    ]
    assert not empty_home.exists()


@pytest.mark.parametrize(
    ("options", "policy"),
    [
        (["--dataset", "GoodNews"], "caption-gated"),
        (["--dataset", "nytimes800k", "--faces", "detected"], "detected"),
        ([], "detected"),
    ],
)
def test_the_gate_is_on_where_the_paper_has_it(reproduce, options, policy):
    rows = reproduce("table2", "--dry-run", *options)["rows"]
    assert [row["face_policy"] for row in rows] == [None, None, policy, policy, policy]
    assert rows[2]["runs"][0]["settings"]["faces"] == policy


def test_seeds_count_up_from_the_first(reproduce):
    (row,) = reproduce("table2", "--dry-run", "--only=base", "--seeds=2", "--set=seed=5")["rows"]
    assert (row["preset"], row["seeds"]) == ("model5", 2)
    assert [run["settings"]["seed"] for run in row["runs"]] == [5, 6]


def test_only_keeps_the_tables_that_have_the_row(reproduce):
    tables = reproduce("all", "--dry-run", "--only", "model1")
    assert [table["table"] for table in tables] == ["table2", "table3", "table9"]


def test_table4_on_goodnews_quotes_table11_for_every_caption_without_a_name(reproduce):
    row = reproduce("table4", "--dry-run", "--dataset", "goodnews")["rows"][0]
    assert (row["subset"], row["published"]["cider"]) == ("noname", 44.30)


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex"])
def test_other_systems_are_marked_as_quoted(cli, output_format):
    shown = cli("reproduce", "all", "--dry-run", "--dataset=goodnews", "--format", output_format)
    lines = [line for line in shown.stdout.splitlines() if "JoGANIC" in line]
    assert len(lines) == 1 and "quoted" in lines[0] and "61.22" in lines[0]
    assert "facebook/bart-base" in shown.stdout and "caption-gated" in shown.stdout


def test_csv_never_puts_a_published_figure_in_a_measured_column(cli):
    shown = cli("reproduce", "table1", "--dry-run", "--dataset=goodnews", "--format=csv")
    row = next(csv.DictReader(io.StringIO(shown.stdout)))
    assert (row["quoted_from"], row["cider_published"]) == ("Biten et al., 2019", "13.1")
    assert "cider" not in row


def test_a_dataset_without_a_train_split_can_be_previewed_but_not_trained_on(cli):
    sample = DatasetSample(id="a", split="test", reference="A bridge.", article="It opened.")
    write_dataset("goodnews", [sample], Origin(kind="jsonl", source="test", corpus="goodnews"))
    shown = cli("reproduce", "table2", "--dataset=goodnews", "--dry-run")
    assert "65.42" in shown.stdout and shown.stderr.count("no train split") == 1
    assert "no train split" in cli("reproduce", "table2", "--dataset=goodnews", exit_code=2).stderr


def test_a_copy_of_a_file_is_not_a_second_seed(cli, tmp_path):
    files = [tmp_path / "one.jsonl", tmp_path / "two.jsonl"]
    for file in files:
        file.write_text('{"id": "a", "caption": "A bridge."}\n')
    given = [f"--predictions=model2={file}" for file in files]
    assert "same predictions" in cli("reproduce", "table2", *given, exit_code=2).stderr


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex", "csv", "json"])
def test_table7_shows_the_published_figures_and_how_to_run_a_study(cli, output_format):
    shown = cli("reproduce", "table7", "--dataset=goodnews", "--format", output_format)
    assert "3.83" in shown.stdout and "0.19" in shown.stdout and "published" in shown.stdout
    assert "study create model1.jsonl model5.jsonl" in shown.output
    assert ("study create" in shown.stdout) == (output_format not in ("latex", "csv"))


@pytest.mark.parametrize("dataset", ["goodnews", "nytimes800k"])
def test_an_erratum_about_one_corpus_stands_only_under_its_table(reproduce, dataset):
    notes = " ".join(reproduce("table2", "--dry-run", "--dataset", dataset)["notes"])
    assert ("22.04" in notes) == (dataset == "nytimes800k")
    assert "our copy of Table 2 lacks it" in notes


@pytest.mark.parametrize("face_model", [None, "facenet"])
def test_a_table_says_when_its_faces_are_not_vacnics(reproduce, face_model):
    faces = face_model and np.ones((1, 4), np.float32)
    sample = DatasetSample(id="a", split="test", reference="A road.", article="Open.", faces=faces)
    origin = Origin(kind="jsonl", source="test", corpus="goodnews", face_model=face_model)
    write_dataset("goodnews", [sample], origin)
    notes = " ".join(reproduce("table2", "--dry-run", "--dataset=goodnews")["notes"])
    assert ("The faces are from dlib-resnet-v1" in notes) == (face_model is None)


def test_the_plan_gives_costs_and_each_rows_differences_from_the_one_above(cli, reproduce):
    shown = cli("reproduce", "table2", "--dry-run", "--dataset=goodnews")
    lines = [" ".join(line.split()) for line in shown.stdout.splitlines()]
    assert "model5 colam=decoder, colam_weight=2.0, colam_margin=1.0, length_penalty=2.0" in lines
    assert "Not checked: that the backbones" in shown.stderr

    rows = reproduce("table2", "--dry-run", "--dataset=goodnews")["rows"]
    assert {run["hours"]["basis"] for row in rows for run in row["runs"]} == {"estimated"}


def test_table1_quotes_only_what_vacnic_does(reproduce):
    rows = reproduce("table1", "--dry-run", "--dataset=goodnews")["rows"]
    assert [row["preset"] for row in rows] == [None] * 8 + ["base", "large"]


def test_no_two_columns_share_a_heading(cli):
    shown = cli("reproduce", "all", "--dry-run", "--dataset=goodnews", "--format=markdown").stdout
    lines = shown.splitlines()
    headings = [above.split(" | ") for above, line in pairwise(lines) if line.startswith("| :--")]
    assert len(headings) > 16 and all(len(set(row)) == len(row) for row in headings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("table18", "table1 to table17"),
        ("table2 --dataset goodnews", "data import goodnews"),
        ("table2 --dataset godnews --dry-run", "no dataset godnews"),
        ("table7 --dataset godnews", "no dataset godnews"),
        ("table2 --dataset ../demo", "not a dataset's name"),
        ("table2 --only model9", "no preset 'model9'"),
        ("table4 --only model5", "Its rows are model2, model3"),
        ("table5 --only model5", "involves no model"),
        ("table2 --predictions preds.jsonl", "PRESET=FILE"),
        ("table2 --predictions model1=absent.jsonl", "no such file"),
        ("table2 --predictions large=FILE", "no row for the preset large"),
        ("table2 --predictions model1=FILE --dataset demo --dataset goodnews", "demo:model1="),
        ("table2 --predictions model1=FILE --shared-ids", "model2 on demo has no file"),
        ("table2 --seed 1", "--set seed=N"),
        ("table2 --dataset goodnews --published nytimes800k", "goodnews is GoodNews"),
        ("table2 --predictions mine:model1=FILE", "say which corpus"),
        ("table2 --predictions goodnews:model1=FILE --limit 5", "use --sample"),
        ("clip-reinit --set reinitialise_clip=false", "Leave --set reinitialise_clip out"),
        ("table2 --predictions model5=FILE --predictions base=FILE", "cannot be two seeds"),
        ("face-gate --predictions model3=FILE", "no file can fill it"),
        ("face-gate --faces detected", "Leave --faces out"),
        ("table10 --set retrieved_sentences=5", "would be the same model"),
        ("table2 --max-steps -1", "max_steps"),
        ("table2 --dry-run --check", "Give one of them"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_at_once(cli, empty_home, arguments, message):
    words = [word.replace("=FILE", f"={__file__}") for word in arguments.split()]
    assert message in cli("reproduce", *words, exit_code=2).stderr
    assert not empty_home.exists()
