"""The `table` command."""

import csv
import io
import json
import subprocess

import pytest

from newscap_bench import compare
from newscap_bench.scoring.scorer import Scorer
from tests.conftest import ROOT
from tests.report.latex import compiled, words

BASELINE, PREDS = (ROOT / "examples" / name for name in ("baseline.jsonl", "preds.jsonl"))
RELEASED = ROOT / "tests/released/stored/outputs"
FAST = ("--metrics", "bleu,rouge_l,cider")


@pytest.fixture
def saved(tmp_path):
    """saved("a", cider=1.0) writes a result as eval would."""

    def save(file, refs="aaaa", protocol="vacnic", cider=50.0, **fields):
        signature = f"protocol:{protocol}-1|text:tidy|ner:none|refs:{refs}|faces:none|n:9"
        result = {"format_version": 1, "signature": signature, "n": 9, "entities": {}}
        path = tmp_path / f"{file}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(result | {"scores": {"cider": cider}} | fields))
        return path

    return save


@pytest.fixture
def no_scoring(monkeypatch):
    monkeypatch.setattr(Scorer, "score", lambda *_, **__: pytest.fail("it began to score"))


def grid(cli, *arguments):
    """The Markdown table's heading and rows, as lists of cells."""
    lines = cli("table", *arguments, "--format", "markdown").stdout.splitlines()
    rows = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
    return [rows[0], *rows[2:]]


def on(corpus, split="test"):
    return {"name": "copy", "split": split, "corpus": corpus}


def test_predictions_and_their_saved_comparison_give_one_table(cli, tmp_path):
    path = tmp_path / "both.json"
    path.write_text(cli("compare", BASELINE, PREDS, *FAST, "--format", "json").stdout)
    printed = cli("table", BASELINE, PREDS, *FAST, "--ci", "--format", "latex").stdout
    assert printed == cli("table", path, "--ci", "--format", "latex").stdout

    _, better = compare([BASELINE, PREDS], metrics=FAST[1]).systems
    assert rf"\textbf{{{better.scores['cider']:.2f}}}\rlap{{\textsuperscript{{{{*}}{{*}}" in printed
    assert "{:.2f}, {:.2f}]".format(*better.intervals["cider"]) in printed
    assert r"\label{tab:results}" in printed
    assert better.signature.split("|")[3] in printed


def test_csv_and_json_hold_the_unrounded_scores_and_tests(cli):
    _, better = compare([BASELINE, PREDS], metrics=FAST[1]).systems
    command = ("table", BASELINE, PREDS, *FAST, "--columns", "CIDEr", "--ci", "--format")
    _, row = csv.DictReader(io.StringIO(cli(*command, "csv").stdout))
    (dataset,) = json.loads(cli(*command, "json").stdout)["datasets"]
    system = dataset["systems"][1]
    assert float(row["cider"]) == system["scores"]["cider"] == better.scores["cider"]
    assert float(row["cider_low"]) == system["intervals"]["cider"][0]
    assert float(row["cider_adjusted_p"]) == better.figure("adjusted_p_values", "cider")
    assert (dataset["baseline"], row["signature"]) == ("baseline", better.signature)


def test_results_of_the_first_release_open(cli):
    for path in (RELEASED / "eval.json", RELEASED / "compare.json"):
        stored = json.loads(path.read_bytes())
        (dataset,) = json.loads(cli("table", path, "--format", "json").stdout)["datasets"]
        ciders = [system["scores"]["cider"] for system in stored.get("systems", [stored])]
        assert [system["scores"]["cider"] for system in dataset["systems"]] == ciders


def test_datasets_stand_side_by_side(cli, saved):
    files = [
        saved("1", cider=10.0, name="a", dataset=on("goodnews")),
        saved("2", cider=30.0, name="a", refs="bbbb", dataset=on("nytimes800k", "val")),
        saved("3", cider=20.0, name="b"),  # It has the first one's references.
    ]
    assert grid(cli, *files) == [
        ["System", "GoodNews CIDEr", "NYTimes800k (val) CIDEr"],
        ["a", "10.00", "30.00"],
        ["b", "**20.00**", "-"],
    ]


def test_unnamed_datasets_need_a_heading_or_a_shared_system(cli, saved):
    files = [saved("a"), saved("b", refs="bbbb")]
    assert "--heading" in cli("table", *files, exit_code=2).stderr
    assert grid(cli, *files, "--heading", "X", "--heading", "Y")[0][1:] == ["X CIDEr", "Y CIDEr"]
    assert grid(cli, *files, "--name", "c", "--name", "c")[1:] == [["c", "50.00", "50.00"]]


@pytest.mark.parametrize(
    ("other", "options"),
    [
        ({"protocol": "tell"}, []),
        ({"protocol": "tell", "name": "a"}, []),
        ({"refs": "bbbb", "dataset": on("goodnews")}, []),
        ({"refs": "bbbb"}, ["--heading", "X"]),
    ],
)
def test_different_signatures_never_share_a_dataset(cli, saved, other, options):
    files = [saved("a", dataset=on("goodnews")), saved("b", **other)]
    message = cli("table", *files, *options, exit_code=2).stderr
    assert "signatures differ" in message
    assert all(f"|n:9  {path}" in message for path in files)


def test_an_upper_bound_and_a_self_reported_score_are_marked_and_never_best(cli, saved):
    own = {"scores": {"cider": 10.0, "judge": 1.0}, "self_reported": ["judge"]}
    files = [
        saved("oracle", cider=99.0, upper_bound=True),
        saved("a", **own),
        saved("b", **own | {"scores": {"cider": 10.004, "judge": 2.0}}),
    ]
    assert grid(cli, *files) == [
        ["System", "CIDEr", "judge (self-reported)"],
        ["a", "**10.00**", "1.00"],
        ["b", "**10.00**", "2.00"],
        ["oracle (upper bound)", "99.00", "-"],
    ]
    rows = list(csv.DictReader(io.StringIO(cli("table", *files, "--format", "csv").stdout)))
    assert (rows[0]["upper_bound"], rows[1]["self_reported"]) == ("true", "judge")


def test_marks_of_several_comparisons_are_corrected_together(cli, saved, tmp_path):
    def comparison(first, second, cider):
        baseline = json.loads(saved("x", name=first, cider=float(len(first))).read_text())
        other = baseline | {
            "name": second,
            "scores": {"cider": cider},
            "p_values": {"cider": 0.008},
        }
        path = tmp_path / f"{second}.json"
        path.write_text(json.dumps(baseline | {"systems": [baseline, other]}))
        return path

    files = [comparison("a", "b", 5.0), comparison("a", "c", 6.0), comparison("dd", "e", 7.0)]
    assert grid(cli, files[0])[2] == ["b", r"**5.00**<sup>\*\*</sup>"]
    rows = dict(grid(cli, *files))
    assert list(rows) == ["System", "a", "b", "c", "dd", "e"]
    assert rows["b"] == r"5.00<sup>\*</sup>"
    assert r"\*" not in rows["e"]
    assert "Not tested: dd, e." in cli("table", *files).stdout


def test_files_of_one_name_are_told_apart_by_their_paths(cli, saved):
    files = [saved("x/scores", cider=1.0), saved("y/scores", cider=2.0)]
    assert all(str(path) in cli("table", *files).stdout for path in files)
    assert "both hold" in cli("table", *files, "--name", "a", "--name", "a", exit_code=2).stderr


def test_a_column_brings_its_metric(cli):
    heading, _ = grid(cli, PREDS, "--metrics", "bleu", "--columns", "ROUGE-L,bleu1")
    assert heading == ["System", "ROUGE-L", "BLEU-1"]


def test_results_can_be_appended_piped_or_saved_by_powershell(cli, saved, tmp_path):
    text = saved("a", name="a").read_text() + "\r\n" + saved("b", name="b").read_text()
    (tmp_path / "all.json").write_text(text, encoding="utf-16")
    assert [row[0] for row in grid(cli, tmp_path / "all.json")] == ["System", "a", "b"]
    assert cli("table", "-", stdin=text).stdout == cli("table", tmp_path / "all.json").stdout


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"format_version": 2}, [], "newer than this release"),
        ({"scores": {"cider": "high"}}, [], "'scores.cider' must be a valid number"),
        ({"scores": {"cider": float("nan")}}, [], "a.json"),
        ({"signature": "mine"}, [], "'signature' must be as eval printed it"),
        ({"intervals": {"cider": [1.0]}}, [], "'intervals.cider'"),
        ({}, ["--columns", "meteor"], "no column 'meteor'. Choose from cider."),
        ({}, ["--protocol", "tell"], "--protocol applies to predictions"),
        ({}, ["--label", "a}b"], "--label"),
        ({}, ["--name", "a", "--name", "b"], "hold 1 system"),
        ({}, ["--bib", "a.bib"], "--published"),
    ],
)
def test_bad_input_is_explained(cli, saved, fields, options, message):
    assert message in cli("table", saved("a", **fields), *options, exit_code=2).stderr


def test_what_can_be_known_is_refused_before_scoring(cli, saved, no_scoring):
    for arguments in ([saved("a")], ["--columns", "spice"], ["--with-published"]):
        cli("table", PREDS, *arguments, exit_code=2)


def test_another_protocol_is_refused_before_scoring(cli, tmp_path, request):
    (tmp_path / "a.json").write_text(cli("eval", PREDS, "--format", "json").stdout)
    request.getfixturevalue("no_scoring")
    refused = cli("table", tmp_path / "a.json", PREDS, "--protocol", "tell", exit_code=2)
    assert "protocol:tell-1" in refused.stderr


def test_a_saved_results_warnings_are_repeated(cli, saved):
    printed = cli("table", saved("a", notes=["They open with preambles."]), saved("b")).stderr
    assert "a.json: They open with preambles." in printed


def test_a_bibliography_of_the_users_is_never_replaced(cli, saved, tmp_path):
    command = ("table", saved("a"), "--published", "goodnews", "--bib", tmp_path / "a.bib")
    cli(*command)
    cli(*command)
    (tmp_path / "a.bib").write_text("@misc{mine}")
    assert "Name a new file" in cli(*command, exit_code=2).stderr
    assert (tmp_path / "a.bib").read_text() == "@misc{mine}"


def test_the_whole_table_compiles_and_fits_the_page(cli, saved, tmp_path):
    name = r"[a_b] 5% & $x^2$ #1 ~{\input{no}} <|> Wałęsa 北京 😀"
    files = [
        saved("1", name=name, dataset=on("goodnews"), intervals={"cider": [45.0, 55.0]}),
        saved("2", name=name, refs="bbbb", dataset=on("nytimes800k")),
        saved("3", name="*}\\", upper_bound=True),
    ]
    options = ["--with-published", "--bib", tmp_path / "quoted.bib", "--ci", "--caption", name]
    options += ["--columns", "cider", "--label", "tab:a_b", "--format", "latex"]
    pdf = compiled(cli("table", *files, *options).stdout, tmp_path, "booktabs,graphicx", "quoted")
    text = " ".join(subprocess.check_output(["pdftotext", "-raw", pdf, "-"], text=True).split())
    for expected in ("5% & $x", "input{no}", "BeiJing", "94.54", "Transform and Tell", "55.00]"):
        assert expected in text
    assert max(right for _, _, right in words(pdf)) < 490  # The text ends at 478.


def with_own_scores(folder, **scores):
    """Two systems' files, the second better by 0.003 in each of these scores."""
    paths = [folder / "a.jsonl", folder / "b.jsonl"]
    for gain, path in enumerate(paths):
        own = {field: value + 0.003 * gain for field, value in scores.items()}
        rows = ({"id": n, "caption": "A cat.", "reference": f"{n} cats."} | own for n in range(9))
        path.write_text("\n".join(map(json.dumps, rows)))
    return [*paths, "--metrics", "rouge_l", "--own-scores", ",".join(scores)]


def test_self_reported_fractions_get_four_decimals(cli, tmp_path):
    arguments = with_own_scores(tmp_path, bert=0.871, judge=3.5)
    _, first, _ = grid(cli, *arguments, "--columns", "bert,judge", "--ci")
    assert [cell.partition("<sup>")[0] for cell in first] == ["a", "0.8710", "3.50"]
    assert "0.8710, 0.8710" in first[1]
    lines = [line.split() for line in cli("compare", *arguments).stdout.splitlines()]
    assert ["bert", "(self-reported)", "b", "0.8740**", "0.8740", "0.8740"] in lines
    assert ["b", "bert", "(self-reported)", "0.0030**", "0.0030", "0.0030"] in [
        x[:6] for x in lines
    ]


@pytest.mark.parametrize("field", ["meteor", "f1", "bert_p", "bert_low", "rouge_l_difference"])
def test_an_own_score_cannot_take_the_name_of_another_column(cli, tmp_path, field):
    arguments = with_own_scores(tmp_path, bert=0.5, **{field: 0.5})
    assert f"--own-scores: {field!r} is" in cli("compare", *arguments, exit_code=2).stderr


def test_a_table_too_wide_to_read_gets_a_note(cli, saved):
    scores = {f"s{n}": 5.0 for n in range(15)}
    path = saved("a", scores=scores, self_reported=list(scores))
    assert "15 columns will be too small" in cli("table", path, "--format", "latex").stderr
    assert not cli("table", path, "--format", "latex", "--columns", "s1,s2").stderr


def test_an_upper_bound_is_marked_where_it_is_the_baseline(cli, saved, tmp_path):
    oracle = json.loads(saved("a", name="oracle", upper_bound=True).read_text())
    ours = json.loads(saved("b", name="ours", cider=1.0, p_values={"cider": 0.5}).read_text())
    comparison = {"format_version": 1, "signature": ours["signature"], "systems": [oracle, ours]}
    (path := tmp_path / "both.json").write_text(json.dumps(comparison))
    assert "against oracle (upper bound)," in cli("table", path).stdout
