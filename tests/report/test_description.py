"""`table results.toml`."""

import json

import pytest

from newscap_bench import compare, evaluate
from newscap_bench.metrics import load_metric
from tests.report.inputs import figures, grid, system

ROWS = """
[scoring]
metrics = "rouge_l,cider"
resamples = 200

[[rows]]
name = "Old"
files = "old.jsonl"

[[rows]]
name = "New"
files = "runs/seed*.jsonl"
"""


@pytest.fixture
def described(write):
    """Write a description beside the predictions of a baseline and of two runs."""
    write("old.jsonl", system(0))
    write("runs/seed1.jsonl", system(2))
    write("runs/seed2.jsonl", system(3))
    return lambda text: write("results.toml", text)


def test_an_ablation_has_its_ticks_headings_decimals_and_differences(cli, described, tmp_path):
    top = """
        ticks = ["Faces"]
        columns = ["ROUGE-L", {score = "cider", heading = "C", decimals = 0}]
        decimals = 1
        baseline = "New"
        differences = ["cider"]
    """
    path = described(top + ROWS + 'ticks = ["Faces"]\ngroup = "Ours"')
    runs = sorted(tmp_path.glob("runs/*"))
    new, old = compare({"New": runs, "Old": system(0)}, metrics="rouge_l,cider").systems
    a, b, spread = old.scores, new.scores, new.deviations
    assert list(map(figures, grid(cli, path))) == [
        ["System", "Faces", "ROUGE-L", "C", "Δ"],
        ["Old", "", f"{a['rouge_l']:.1f}", f"{a['cider']:.0f}", f"{a['cider'] - b['cider']:.0f}"],
        ["Ours", "", "", "", ""],
        [
            *("New", "✓", f"{b['rouge_l']:.1f} ± {spread['rouge_l']:.1f}"),
            *(f"{b['cider']:.0f} ± {spread['cider']:.0f}", ""),
        ],
    ]
    assert "Δ: difference from New." in cli("table", path).stdout


def test_each_dataset_has_its_own_files_options_and_quoted_rows(cli, described, write):
    write("references.jsonl", [{"id": row["id"], "reference": "A ferry."} for row in system(0)])
    write("fields.jsonl", [{"id": row["id"], "answer": "A ferry."} for row in system(0)])
    path = described("""
        columns = "rouge_l"
        published = ["MERGE"]
        scoring.metrics = "rouge_l"
        datasets.GoodNews = {}
        datasets.Other.refs = "references.jsonl"
        [[rows]]
        name = "Old"
        files.GoodNews = "old.jsonl"
        [[rows]]
        name = "New"
        prediction_field = "answer"
        files.Other = "fields.jsonl"
    """)
    heading, _, quoted, _, old, new = map(figures, grid(cli, path))
    assert heading == ["System", "GoodNews ROUGE-L", "Other ROUGE-L"]
    assert quoted == ["MERGE", "28.02", "-"]
    assert old == ["Old", f"{evaluate(system(0), metrics='rouge_l').scores['rouge_l']:.2f}", "-"]
    assert new == ["New", "-", "100.00"]


@pytest.mark.parametrize(
    ("direction", "heading"),
    [("across", ["System", "all", "arts", "sport"]), ("down", ["Topic", "System", "n", "CIDEr"])],
)
def test_a_breakdown_runs_across_or_down(cli, described, direction, heading):
    path = described(f'by = "topic"\nbreakdown = "{direction}"\ncolumns = ["cider"]' + ROWS)
    assert grid(cli, path)[0] == heading


def test_a_row_takes_its_system_from_a_saved_comparison(cli, described, write, tmp_path):
    names = ("--name=Old", "--name=New", "--name=New", "--metrics=rouge_l,cider", "--resamples=200")
    files = [tmp_path / "old.jsonl", *sorted(tmp_path.glob("runs/*"))]
    write("saved.json", cli("compare", *files, *names, "--format", "json").stdout)
    from_predictions = grid(cli, described(ROWS))
    saved = ROWS.replace("old.jsonl", "saved.json").replace("runs/seed*.jsonl", "saved.json")
    assert grid(cli, described(saved)) == from_predictions


def test_text_is_escaped_unless_its_key_says_latex(cli, described):
    text = "caption = '50% of $x$'\nlabel = 'tab:a'\nlatex.New = '$\\beta$'" + ROWS
    latex = cli("table", described(text.replace("Old", "a_b")), "--format", "latex").stdout
    assert all(part in latex for part in (r"{50\% of \$x\$.}", "\n$\\beta$ &", r"a\_b", "{tab:a}"))
    path = described("caption_latex = 'With $x$.'" + ROWS)
    assert r"\caption{With $x$.}" in cli("table", path, "--format", "latex").stdout


def test_a_file_as_windows_saves_it_gives_the_same_table(cli, described):
    expected = grid(cli, described(ROWS))
    for encoding in ("utf-8-sig", "utf-16"):
        assert grid(cli, described(ROWS.replace("\n", "\r\n").encode(encoding))) == expected


def test_scoring_flags_overrule_the_file_and_others_are_refused(cli, described):
    path = described(ROWS)
    table = json.loads(cli("table", path, "--protocol", "tell", "--format", "json").stdout)
    assert table["datasets"][0]["signature"].startswith("protocol:tell-")
    assert "what --columns says" in cli("table", path, "--columns", "cider", exit_code=2).stderr
    assert "give it alone" in cli("table", path, path, exit_code=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colums = []" + ROWS, "unknown key 'colums'"),
        ('caption = "$\\lambda$"' + ROWS, "'single quotes'"),
        ('caption = "A"', "'rows' is missing"),
        ('decimals = "1"' + ROWS, "'decimals' must be a valid integer"),
        ('label = "a}b"' + ROWS, "'label' must be a key for LaTeX"),
        ('columns = ["cidre"]' + ROWS, "'columns': there is no column 'cidre'"),
        ('columns = [{score = "cider", head = "C"}]' + ROWS, "column 1: unknown key 'head'"),
        ('columns = "cider"\ndifferences = "bleu4"' + ROWS, "'differences': there is no column"),
        ("baseline = false\ndifferences = true" + ROWS, "they need a 'baseline'"),
        ('baseline = "old"' + ROWS, "'baseline': 'old' is not a row: 'Old', 'New'"),
        ('by = "year:2,1"' + ROWS, "'by': "),
        ('published = ["Told"]' + ROWS, "'published': we quote no 'Told'"),
        ('latex.Neu = "$x$"' + ROWS, "'latex': 'Neu' is not a name"),
        ("datasets = {A = {}, B = {}}" + ROWS, "row 1: 'files': name the dataset"),
        (ROWS.replace("files", "files.A"), "row 1: 'files.A': there is no [datasets.A]"),
        ("datasets = {A = {}, B = {}}" + ROWS.replace("files", "files.A"), "'datasets.B': no row"),
        (ROWS.replace("seed*", "run*"), "row 2: 'files': no file matches"),
        (ROWS.replace('"old.jsonl"', "[]"), "row 1: 'files' must be a file, a glob or a list"),
        (ROWS.replace("New", "Old"), "row 2: 'name': 'Old' is taken"),
        (ROWS + 'ticks = ["Faces"]', "row 2: 'ticks': 'Faces' is not among"),
        (ROWS + 'caption = "A"', "row 2: 'caption': is a key of the whole table"),
        (ROWS.replace("resamples", "resample"), "'scoring.resample': is not an option of eval"),
        (ROWS.replace("200", '"200"'), "'scoring.resamples': must be a whole number"),
        (ROWS.replace("rouge_l", "spice"), "'scoring.metrics': Unknown metric 'spice'"),
        (ROWS.replace("resamples = 200", 'refs = "no.json"'), "no.json does not exist"),
        (ROWS.replace("rouge_l", "mine:metric"), "'scoring.metrics': names code to run"),
        (ROWS.replace("resamples = 200", 'ner_python = "python"'), "Pass --ner-python"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_mistake_is_refused_with_its_key_before_scoring(
    cli, described, no_scoring, text, message
):
    path = described(text)
    refusal = cli("table", path, exit_code=2).stderr
    assert refusal.startswith(f"error: {path}")
    assert message in refusal


def test_only_the_metrics_behind_the_columns_are_computed(cli, described, write, monkeypatch):
    for metric in ("entities", "meteor"):
        monkeypatch.setattr(load_metric(metric), "statistics", lambda _: pytest.fail("Not shown."))
    path = described('columns = ["cider"]' + ROWS.replace('metrics = "rouge_l,cider"', ""))
    own = write("own.jsonl", [row | {"bert": 0.5} for row in system(0)])
    for arguments, expected in (
        ([path], {"cider": evaluate(system(0), metrics="cider").scores["cider"]}),
        ([own, "--own-scores=bert", "--columns=bert"], {"bert": 0.5}),
    ):
        (dataset,) = json.loads(cli("table", *arguments, "--format=json").stdout)["datasets"]
        assert "|ner:none|" in dataset["signature"]
        assert dataset["systems"][0]["scores"] == expected


@pytest.mark.heavy
def test_predictions_still_fit_beside_a_result_that_was_saved_with_entities(cli, write):
    old, new = write("old.jsonl", system(0)), write("new.jsonl", system(2))
    saved = write("old.json", cli("eval", old, "--format=json").stdout)
    assert "ner:en_core_web_lg" in cli("table", saved, new, "--columns=cider").stdout
