"""The `table` command."""

import csv
import io
import json

import pytest

from newscap_bench import compare, evaluate
from tests.conftest import ROOT
from tests.report.inputs import figures, grid, on, system

BASELINE, PREDS = (ROOT / "examples" / name for name in ("baseline.jsonl", "preds.jsonl"))
RELEASED = ROOT / "tests/released/stored/outputs"
FAST = ("--metrics", "bleu,rouge_l,cider")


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
        saved("c", cider=5.0),
    ]
    assert grid(cli, *files) == [
        ["System", "CIDEr", "judge (self-reported)"],
        ["a", "**10.00**", "1.00"],
        ["b", "**10.00**", "2.00"],
        ["c", "5.00", "-"],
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
        ({"datasets": []}, [], "is a finished table"),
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


def test_a_saved_results_warnings_are_repeated(cli, saved):
    printed = cli("table", saved("a", notes=["They open with preambles."]), saved("b")).stderr
    assert "a.json: They open with preambles." in printed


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
    assert ["b", "0.00", "0.8740**", "3.50**"] in lines
    assert ["bert", "(self-reported)", "+0.0030**", "+0.0030", "+0.0030"] in [x[:5] for x in lines]


@pytest.mark.parametrize("field", ["meteor", "f1", "bert_p", "bert_low", "rouge_l_difference"])
def test_an_own_score_cannot_take_the_name_of_another_column(cli, tmp_path, field):
    arguments = with_own_scores(tmp_path, bert=0.5, **{field: 0.5})
    assert f"{field!r} is" in cli("compare", *arguments, exit_code=2).stderr


def test_an_upper_bound_is_marked_where_it_is_the_baseline(cli, saved, tmp_path):
    oracle = json.loads(saved("a", name="oracle", upper_bound=True).read_text())
    ours = json.loads(saved("b", name="ours", cider=1.0, p_values={"cider": 0.5}).read_text())
    comparison = {"format_version": 1, "signature": ours["signature"], "systems": [oracle, ours]}
    (path := tmp_path / "both.json").write_text(json.dumps(comparison))
    assert "against oracle (upper bound)," in cli("table", path).stdout


def test_another_protocol_is_refused_before_scoring(cli, tmp_path, request):
    (tmp_path / "a.json").write_text(cli("eval", PREDS, *FAST, "--format", "json").stdout)
    request.getfixturevalue("no_scoring")
    refused = cli("table", tmp_path / "a.json", PREDS, *FAST, "--protocol", "tell", exit_code=2)
    assert "protocol:tell-1" in refused.stderr


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("{Zhang and others},", "{Zhang, Wei},\n  title = {Its title},"),
        lambda text: text + "@misc{mine}\n",
        lambda text: "@misc{mine}\n",
    ],
    ids=["completed", "added to", "the user's own"],
)
def test_an_edited_bibliography_is_replaced_only_on_request(cli, saved, tmp_path, edit):
    bib = tmp_path / "a.bib"
    command = ("table", saved("a"), "--bib", bib, "--published")
    cli(*command, "nytimes800k")
    cli(*command, "goodnews")
    written = bib.read_text()
    assert "hu2020icecap" in written
    bib.write_text(edit(written))
    assert "--overwrite" in cli(*command, "goodnews", exit_code=2).stderr
    assert bib.read_text() == edit(written) != written
    cli(*command, "goodnews", "--overwrite")
    assert bib.read_text() == written


def as_json(cli, *arguments):
    return json.loads(cli(*arguments, "--format", "json").stdout)


@pytest.fixture
def seeds(write):
    """The arguments for a baseline, a rival, and a system of two runs."""
    files = [write(f"{skill}.jsonl", system(skill)) for skill in range(4)]
    names = [f"--name={name}" for name in ("old", "rival", "new", "new")]
    return [*files, *names, "--metrics", "bleu,cider", "--resamples", 200]


def test_runs_and_groups_have_the_figures_and_tests_of_compare(cli, seeds, write):
    compared = as_json(cli, "compare", *seeds, "--by", "topic")
    (dataset,) = as_json(cli, "table", *seeds, "--by", "topic", "--ci")["datasets"]
    ours, theirs = dataset["systems"][2], compared["systems"][2]
    for key in ("scores", "deviations", "intervals", "adjusted_p_values"):
        assert ours[key]["cider"] == theirs[key]["cider"] is not None
        in_sport = [one["groups"]["topic"]["sport"][key]["cider"] for one in (ours, theirs)]
        assert in_sport[0] == in_sport[1] is not None
    assert [run["scores"]["cider"] for run in ours["runs"]] == [
        run["scores"]["cider"] for run in theirs["runs"]
    ]
    shown = grid(cli, *seeds, "--by", "topic", "--columns", "cider")
    assert shown[0] == ["System", "all", "arts", "sport"]
    assert shown[3][1].startswith(
        f"**{theirs['scores']['cider']:.2f}** ± {theirs['deviations']['cider']:.2f}<sup>"
    )
    assert grid(cli, write("saved.json", json.dumps(compared)), "--columns", "cider") == shown


def test_a_groups_line_in_csv_equals_an_eval_of_its_rows(cli, write):
    options = ("--metrics", "bleu,cider", "--format", "csv")
    printed = cli("table", write("a.jsonl", system(2)), "--by", "topic", *options).stdout
    line = next(r for r in csv.DictReader(io.StringIO(printed)) if r["subset"] == "topic=sport")
    alone = evaluate([row for row in system(2) if row["topic"] == "sport"], metrics="bleu,cider")
    for column in ("bleu4", "cider"):
        assert float(line[column]) == pytest.approx(alone.scores[column], abs=1e-9)


def test_a_group_that_is_too_small_for_a_test_is_named(cli, write):
    files = [
        write(f"{n}.jsonl", [*system(n)[1:], system(n)[0] | {"topic": "x"}]) for n in (0, 1, 2)
    ]
    names = ["--name=a", "--name=b", "--name=b"]
    printed = cli("table", *files, *names, "--by", "topic", "--metrics", "rouge_l").stdout
    assert "Not tested: the group x." in printed


def test_a_rivals_partial_file_is_scored_on_chosen_or_shared_ids(cli, write):
    files = [write("all.jsonl", system(0)), write("part.jsonl", system(2)[:30]), "--metrics=cider"]
    assert "--shared-ids" in cli("table", *files, exit_code=2).stderr
    ids = write("ids.txt", "".join(f"s{n}\n" for n in range(30)))
    expected = [evaluate(system(n)[:30], metrics="cider").scores for n in (0, 2)]
    for options in (["--shared-ids"], ["--ids", ids]):
        (dataset,) = as_json(cli, "table", *files, *options)["datasets"]
        assert (dataset["n"], [one["scores"] for one in dataset["systems"]]) == (30, expected)
    assert "30 samples that every system has" in cli("table", *files, "--shared-ids").stderr


def words_missing(prediction, references):
    return len(set(references[0].split()) - set(prediction.split()))


def test_an_own_metric_is_ranked_and_tested_in_its_direction(cli, write):
    files = [write(f"{n}.jsonl", system(n)) for n in (0, 2)]
    metric = "tests.report.test_table:words_missing=Missing:lower"
    heading, old, new = grid(cli, *files, "--metrics", metric, "--columns", "words_missing,cider")
    assert heading == ["System", "Missing ↓", "CIDEr"]
    assert (old[1].partition("<")[0], new[1]) == ("5.03", r"**4.00**<sup>\*\*</sup>")


def test_what_was_read_is_shown_and_two_columns_of_a_file_are_two_systems(cli, write):
    rows = [a | {"second": b["caption"]} for a, b in zip(system(0), system(2), strict=True)]
    path = write("both.jsonl", rows)
    fields = ("--prediction-field", "caption", "--prediction-field", "second", "--metrics", "cider")
    printed = cli("table", path, path, *fields, "--format", "json")
    systems = json.loads(printed.stdout)["datasets"][0]["systems"]
    assert [(one["name"], one["input"][0]["prediction_field"]) for one in systems] == [
        ("caption", "caption"),
        ("second", "second"),
    ]
    assert systems[1]["scores"] == evaluate(system(2), metrics="cider").scores
    assert f"read {path}: 'second' against 'reference'" in printed.stderr
    assert "once for each" in cli("table", path, path, path, *fields, exit_code=2).stderr


def test_a_second_dataset_is_refused_and_not_dropped(cli):
    message = cli("table", PREDS, "--dataset", "a", "--dataset", "b", exit_code=2).stderr
    assert "--dataset is given 2 times" in message


def test_several_languages_get_a_column_each_and_their_mean(cli, write):
    pytest.importorskip("sacrebleu")
    systems = [
        [row | {"language": "fr" if n < 10 else "id"} for n, row in enumerate(system(skill))]
        for skill in (0, 2)
    ]
    files = [write(f"{n}.jsonl", rows) for n, rows in enumerate(systems)]
    heading, old, *_, sizes = grid(cli, *files, "--protocol", "munichus", "--columns", "chrf")
    assert heading == ["System", "mean", "fr", "id"]
    assert figures(sizes) == ["Samples", "40", "10", "30"]
    each = [
        evaluate(rows, protocol="munichus").scores["chrf"]
        for rows in (systems[0][:10], systems[0][10:])
    ]
    assert figures(old[1:]) == [f"{score:.2f}" for score in (sum(each) / 2, *each)]
