import csv
import io
import json
import os
import re
import subprocess
import sys

import pytest

from newscap_bench import compare, evaluate
from newscap_bench.cli import output
from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.datasets.store import Origin
from newscap_bench.errors import InputError
from newscap_bench.report.columns import known_columns, table_column
from newscap_bench.report.mistakes import error_tables
from newscap_bench.report.render import render
from newscap_bench.report.scores import score_tables
from newscap_bench.scoring.scorer import Scorer
from tests.datasets.sources import write_dataset
from tests.report.inputs import mistaken
from tests.scoring.captions import EXAMPLES, FAST, rows

PREDS = EXAMPLES / "preds.jsonl"


def test_the_json_has_the_documented_keys_and_equals_the_api(cli):
    document = json.loads(cli("eval", PREDS, "--format", "json").stdout)
    assert document == evaluate(PREDS).to_dict()
    assert " ".join(document) == (
        "format_version version signature n scores entities subsets columns input "
        "diagnostics errors notes"
    )
    assert " ".join(document["scores"]) == "bleu1 bleu2 bleu3 bleu4 meteor rouge_l cider"
    assert " ".join(document["entities"]["ORG"]) == (
        "precision recall f1 predicted reference predicted_matched reference_matched"
    )
    assert " ".join(document["subsets"]) == "face_name noface_name noface_noname face_noname noname"
    assert " ".join(document["subsets"]["noname"]) == "n scores entities"


def test_the_terminal_table_reads_like_the_papers(cli):
    result = evaluate(PREDS)
    lines = [line.split() for line in cli("eval", PREDS).stdout.splitlines()]
    assert " ".join(lines[1][:9]) == "System BLEU-4 METEOR ROUGE-L CIDEr Entity P Entity R"
    wanted = ("bleu4", "meteor", "rouge_l", "cider", "precision", "recall")
    assert lines[3][:7] == ["preds", *(f"{result.columns()[column]:.2f}" for column in wanted)]


@pytest.mark.parametrize("output_format", ["table", "csv", "markdown", "latex"])
def test_every_format_carries_the_signature(cli, output_format):
    printed = cli("eval", PREDS, "--ci", "--format", output_format).stdout
    assert evaluate(PREDS).signature.split("|")[3] in printed


def test_csv_and_pandas_hold_the_unrounded_scores(cli):
    result = evaluate(PREDS, ci=True)
    table = list(csv.DictReader(io.StringIO(cli("eval", PREDS, "--ci", "--format", "csv").stdout)))
    assert [row["subset"] for row in table] == list(result.to_pandas().index)
    assert float(table[0]["cider"]) == result.to_pandas().cider["all"] == result.scores["cider"]
    assert float(table[0]["recall_low"]) == result.intervals["recall"][0]


def test_per_sample_files(cli, tmp_path):
    for name in ("each.jsonl", "each.csv"):
        cli("eval", PREDS, "--per-sample", tmp_path / name)
    result = evaluate(PREDS)
    lines = [json.loads(line) for line in (tmp_path / "each.jsonl").read_bytes().splitlines()]
    assert lines == list(result.per_sample())
    assert sum(row["scores"]["cider"] for row in lines) / 30 == pytest.approx(
        result.scores["cider"]
    )
    for name in ("each.jsonl", "each.csv"):
        assert evaluate(tmp_path / name).scores == result.scores


def test_an_output_never_overwrites_an_input(cli, write):
    path = write("p.jsonl", rows())
    before = path.read_bytes()
    assert "is an input" in cli("eval", path, "--per-sample", path, exit_code=2).stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metrics", "spice"], "Unknown metric 'spice'"),
        (["--refs", PREDS, "--dataset", "demo"], "not both"),
        (["--split", "val"], "--split needs --dataset"),
        (["--resamples", "5"], "from 100"),
        (["--with-published"], "GoodNews and NYTimes800k"),
        (["--per-sample", PREDS / "below-a-file"], "below-a-file"),
        (["--html", PREDS / "below-a-file"], "below-a-file"),
        (["--html", "same", "--per-sample", "same"], "two outputs"),
        (["--errors", "--metrics", "cider"], "must include entities"),
    ],
)
def test_bad_options_are_refused_before_scoring(cli, monkeypatch, options, message):
    monkeypatch.delattr(Scorer, "score")
    assert message in cli("eval", PREDS, *options, exit_code=2).stderr


def test_published_rows_are_ranked_apart_from_another_test_set(cli, write, empty_home):
    samples = [DatasetSample(row["id"], "test", row["reference"], "Text.") for row in rows()]
    write_dataset("copy", samples, Origin(kind="jsonl", source="test", corpus="goodnews"))
    command = ("eval", write("mine.jsonl", rows(reference=None)), "--dataset", "copy")
    command += ("--metrics", FAST)
    _, table, notes = cli(*command, "--with-published", "--format", "markdown").stdout.split(
        "\n\n", 2
    )
    # Three samples are not the test set, so the quoted rows have their own best.
    assert all(f"**{best}**" in table for best in ("10.19", "28.68", "94.54"))
    assert table.count("**") == 6
    assert table.count(" et al., 20") == 16
    assert "each block has its own best" in notes
    assert "23,053" in cli(*command, "--with-published", "--format", "latex").stdout
    assert "are from GoodNews" in cli(*command, "--published", "nytimes800k", exit_code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "rich", "pyarrow"}),
        (["eval", str(PREDS)], {"torch", "pandas", "jinja2"}),
    ],
)
def test_commands_import_only_what_they_need(arguments, unwanted):
    script = (
        "import sys; from newscap_bench.cli import main;"
        f"main({arguments!r}, standalone_mode=False); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "click" in modules
    assert not unwanted.intersection(modules)


def test_files_are_written_though_nobody_reads_the_output(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    files = ["--html", tmp_path / "a.html", "--per-sample", tmp_path / "a.csv"]
    command = [sys.executable, "-m", "newscap_bench", "eval", PREDS, "--metrics", "rouge_l", *files]
    subprocess.run(command, stdout=writing, stderr=writing, check=False)
    os.close(writing)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.html"]


def test_a_file_that_fails_late_does_not_cost_the_scores(cli, tmp_path, monkeypatch):
    def full_disk(path, text):
        raise InputError(f"{path}: no space left.")

    monkeypatch.setattr(output, "write_text", full_disk)
    printed = cli("eval", PREDS, "--metrics", FAST, "--per-sample", tmp_path / "a", exit_code=2)
    assert "CIDEr" in printed.stdout


def test_errors_are_shown_on_request(cli, write):
    path = write("p.jsonl", [mistaken("a"), mistaken("b")])
    command = ("eval", path, "--ner", "stored", "--metrics", "entities")
    assert "invented" not in cli(*command).stdout
    lines = [" ".join(line.split()) for line in cli(*command, "--errors").stdout.splitlines()]
    assert "PERSON 4 50.00 0.00 50.00 0.00" in lines
    assert lines[lines.index("Names most often invented") + 3] == "Rome GPE 2"
    row = next(csv.DictReader(io.StringIO(cli(*command, "--errors", "--format", "csv").stdout)))
    assert (row["GPE_spurious_invented"], row["invented"]) == ("100.0", "Rome (GPE, 2)")
    without_articles = write("q.jsonl", rows())
    assert "no sample has one" in cli("eval", without_articles, "--errors", exit_code=2).stderr


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex", "csv", "json"])
def test_further_scores_and_their_marks_reach_every_format(cli, write, output_format):
    path = write("p.jsonl", [row | {"judge": 3.25, "upper_bound": True} for row in rows()])
    options = ["--metrics", "style", "--own-scores", "judge", "--format", output_format]
    flesch = evaluate(path, metrics="style").scores["reference_flesch"]
    for command in (["eval", path], ["compare", path, path], ["table", path]):
        printed = cli(*command, *options).stdout
        assert re.search("upper.bound", printed)
        assert re.search("self.reported", printed)
        assert "3.25" in printed
        assert (repr(flesch) if output_format in ("csv", "json") else f"{flesch:.2f}") in printed


def test_no_two_columns_share_a_heading():
    headings = [table_column(column).heading for column in known_columns()]
    assert len(set(headings)) == len(headings)
    results = compare([EXAMPLES / "baseline.jsonl", PREDS]).systems
    tables = [*score_tables(results, details=True), *error_tables(results)]
    assert all(len(set(table.headings)) == len(table.headings) for table in tables)


def test_a_p_at_its_floor_is_printed_as_a_limit():
    references = [f"a ferry {n}" for n in range(40)]
    results = compare([["a"] * 40, references], references, metrics="rouge_l").systems
    assert render(score_tables(results), "table").split()[-1] == "≤0.001"


def test_exported_synthetic_references_keep_their_label(cli, write):
    references = write("r.jsonl", [row | {"synthetic": True} for row in rows(None)])
    printed = cli("eval", write("p.jsonl", rows()), "--refs", references, "--metrics", FAST)
    assert "(synthetic data)" in printed.stdout


def test_the_default_output_is_short_and_details_has_the_rest(cli):
    command = ("compare", EXAMPLES / "baseline.jsonl", PREDS)
    printed = cli(*command).stdout
    assert printed.startswith("Results on 30 captions")
    assert len(printed.splitlines()) <= 20
    assert "Holm p" not in printed  # With two systems it would repeat p.
    assert "Entities by type" in cli(*command, "--details").stdout
    for arguments in (command, ("eval", PREDS)):
        assert cli(*arguments, "--format", "latex").stdout.count(r"\caption") == 1


def test_a_name_that_is_wrong_once_is_not_among_the_most_frequent(cli, write):
    options = ("--ner", "stored", "--metrics", "entities", "--errors")
    printed = cli("eval", write("p.jsonl", [mistaken("a")]), *options).stdout
    assert "Spurious mentions" in printed
    assert "most often" not in printed


def test_without_references_only_invented_names_are_called_wrong(cli, write):
    row = {"caption": "Barack Obama visits Paris.", "article": "Barack Obama spoke."}
    path = write("p.jsonl", [row | {"id": key} for key in "ab"])
    printed = cli("eval", path, "--metrics", "invented", "--errors").stdout
    assert re.search(r"Paris +GPE +2", printed)
    assert "by kind" not in printed
    assert "(references)" not in printed
