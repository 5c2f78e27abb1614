"""Published rows beside the user's."""

import csv
import io
import json

import pytest

from newscap_bench.scoring.scorer import Scorer
from tests.conftest import ROOT

PREDS = ROOT / "examples/preds.jsonl"
EVAL = ("eval", PREDS, "--metrics", "cider")


def quoted(cli, *options):
    rows = json.loads(cli(*EVAL, *options, "--format", "json").stdout)["published"]
    return {row["system"]: row for row in rows}


def test_quoting_needs_no_corpus_and_says_that_the_size_differs(cli):
    printed = cli(*EVAL, "--published", "goodnews")
    lines = [" ".join(line.split()) for line in printed.stdout.splitlines()]
    assert "EAMA¶ (Zhang et al., 2024) 87.70" in lines
    rule = lines.index("MERGE† (You et al., 2026) 94.54") + 1
    assert (set(lines[rule]), lines[rule + 1].split()[0]) == ({"─"}, "preds")
    assert "¶: second-hand, from You et al., 2026." in printed.stdout
    assert all("23,053 samples" in text for text in (printed.stdout, printed.stderr))


def test_a_test_set_of_the_right_size_draws_no_note(cli, tmp_path):
    result = json.loads(cli(*EVAL, "--format", "json").stdout) | {"n": 21_537, "notes": []}
    (tmp_path / "a.json").write_text(json.dumps(result))
    assert not cli("table", tmp_path / "a.json", "--published", "nytimes800k").stderr


def test_json_and_csv_give_each_rows_provenance(cli):
    eama = quoted(cli, "--published", "NYTimes800k")["EAMA"]
    assert (eama["scores"]["cider"], eama["second_hand"]) == (87.0, True)
    assert (eama["source"], eama["printed_in"]) == ("Zhang et al., 2024", "You et al., 2026")
    printed = cli(*EVAL, "--published", "goodnews", "--format", "csv").stdout
    last = list(csv.DictReader(io.StringIO(printed)))[-1]
    assert (last["system"], last["second_hand"], last["cider"]) == ("MERGE", "false", "94.54")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'system,source,cider,recall\nNew,"Lee, 2027",99.5,\n'),
        ("a.csv", "My rows\r\n\r\nSystem;Source;CIDEr;Entity R\r\nNew;Lee, 2027;99,5;-\r\n"),
        ("a.json", '[{"system": "New", "source": "Lee, 2027", "scores": {"cider": 99.5}}]'),
        (
            "a.jsonl",
            '{"system": "New", "source": "Lee, 2027", "cider": 99.5, "dataset": "GoodNews"}',
        ),
    ],
)
def test_a_user_adds_rows_from_a_file(cli, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    rows = quoted(cli, "--published", "goodnews", "--published-rows", tmp_path / name)
    assert len(rows) == 19
    assert (rows["New"]["source"], rows["New"]["scores"]["cider"]) == ("Lee, 2027", 99.5)


def test_a_users_row_replaces_ours_and_can_stand_alone(cli, tmp_path):
    (path := tmp_path / "a.csv").write_text("system,source,cite,cider\nEAMA,Its v4,eama,88.39\n")
    rows = quoted(cli, "--published", "goodnews", "--published-rows", path)
    assert (len(rows), rows["EAMA"]["scores"]) == (18, {"cider": 88.39})
    assert list(quoted(cli, "--published-rows", path)) == ["EAMA"]
    assert r"EAMA~\cite{eama}" in cli(*EVAL, "--published-rows", path, "--format", "latex").stdout


def test_rows_as_excel_saves_them_need_the_encoding_that_the_refusal_names(cli, tmp_path):
    (path := tmp_path / "a.csv").write_text("system,source,cider\nZoë,B,1\n", encoding="cp1252")
    assert "--encoding cp1252" in cli(*EVAL, "--published-rows", path, exit_code=2).stderr
    assert list(quoted(cli, "--published-rows", path, "--encoding", "cp1252")) == ["Zoë"]


def test_rows_on_another_dataset_are_left_out_with_a_note(cli, tmp_path):
    (path := tmp_path / "a.csv").write_text("system,source,dataset,f1\nA,B,goodnews,1\nC,D,good,2")
    printed = cli(*EVAL, "--published", "goodnews", "--published-rows", path)
    assert "rows of --published-rows that are on 'good'" in printed.stderr
    assert ("A (B)" in printed.stdout, "C (D)" in printed.stdout) == (True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("system,source,cidre\nA,B,1", "line 2: 'cidre' is neither a score"),
        ("system,source,cider\nA,,1", "line 2: 'source' is missing"),
        ("system,source,cider\nA,B,high", "'scores.cider' must be a valid number"),
        ("system,source,cider\nA,B,inf", "'scores.cider' must be a finite number"),
        ("system,source,cider\nA,B,", "'A' has no score"),
        ("system,source,cider\nA,B,1\nA,B,2", "line 3: a second row for 'A'"),
        ("system,source,cider,cite\nA,B,1,}\\x", "'cite' must be a key for LaTeX"),
        ("system,source,cider,dataset\nA,B,1,visualnews", "are on 'visualnews'"),
    ],
)
def test_bad_rows_are_refused_before_scoring(cli, tmp_path, monkeypatch, text, message):
    monkeypatch.delattr(Scorer, "score")
    (tmp_path / "a.csv").write_text(text)
    assert message in cli(*EVAL, "--published-rows", tmp_path / "a.csv", exit_code=2).stderr


def test_a_row_that_says_no_to_extra_data_has_no_mark(cli, tmp_path):
    answers = {"A": False, "B": "No", "C": "-", "D": 0, "E": True, "F": "Wikipedia"}
    rows = [
        {"system": name, "source": "S", "cider": 1, "extra_data": answer, "extra_models": answer}
        for name, answer in answers.items()
    ]
    (path := tmp_path / "a.json").write_text(json.dumps(rows))
    lines = cli(*EVAL, "--published-rows", path).stdout.splitlines()
    assert [line.split()[0] for line in lines if "(S)" in line] == [*"ABCD", "E†‡", "F†‡"]
