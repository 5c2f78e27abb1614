"""Every rating here is scripted."""

import csv
import io
import json
import re
from statistics import mean, stdev

import krippendorff
import numpy as np
import pytest
from scipy import stats

from newscap_bench import __version__
from newscap_bench.study.analysis import kendall_tau, krippendorff_alpha
from tests.study.world import CRITERIA, author, caption, make_study, write_lines, write_systems

HEADER = "rater,id,system,correctness,fluency,preferred"
ROWS = [
    *("ann,1,base,2,4,0", "ann,1,ours,4,5,1", "ann,2,base,3,4,0", "ann,2,ours,5,4,1"),
    *("bo,1,base,1,5,0", "bo,1,ours,4,5,1", "bo,2,base,3,3,0", "bo,2,ours,3,4,0"),
]


def favouring(favourite, bonus=0):
    def script(number, captions):
        systems = [*map(author, captions)]
        return {
            "correctness": [4 + bonus if system == favourite else 2 for system in systems],
            "fluency": [1 + system for system in systems],
            "preferred": systems.index(favourite) + 1 if number % 3 else 0,
        }

    return script


def unanswered(number, captions):
    blanks = [None] * len(captions)
    return {"correctness": blanks, "fluency": blanks, "preferred": None}


@pytest.fixture
def sheet(tmp_path, cli):
    def report(lines, *options, encoding="utf-8", exit_code=0):
        path = tmp_path / "ratings.csv"
        path.write_text("\r\n".join(lines) + "\r\n", encoding=encoding, newline="")
        done = cli("study", "report", path, *options, "--format", "json", exit_code=exit_code)
        return done.stderr if exit_code else json.loads(done.stdout)

    return report


def figures(report, measure, figure="mean"):
    return [system[measure][figure] for system in report["systems"]]


@pytest.mark.parametrize("level", ["interval", "nominal"])
@pytest.mark.parametrize("missing", [0, 0.2, 0.6])
@pytest.mark.parametrize("raters", [2, 3, 7])
def test_alpha_equals_the_krippendorff_package(level, missing, raters):
    dice = np.random.default_rng(raters)
    values = (dice.integers(1, 6, 60) + dice.integers(-1, 2, (raters, 60))).clip(1, 5).astype(float)
    values[dice.random(values.shape) < missing] = np.nan
    expected = krippendorff.alpha(values, level_of_measurement=level)
    assert krippendorff_alpha(values, level) == pytest.approx(expected, abs=1e-12)


def test_tau_equals_scipys_with_ties_and_gaps():
    dice = np.random.default_rng(0)
    ratings = dice.integers(1, 6, 100).astype(float)
    scores = (ratings + dice.normal(size=100)).round().clip(2)
    ratings[:5] = scores[3:9] = np.nan
    expected = stats.kendalltau(ratings, scores, nan_policy="omit").statistic
    assert kendall_tau(ratings, scores) == pytest.approx(expected, abs=1e-12)


def test_what_is_undefined_is_none():
    assert kendall_tau(np.ones(4), np.arange(4.0)) is None
    for values in (np.ones((3, 4)), np.array([[1.0, 2]]), np.array([[1, np.nan], [np.nan, 2]])):
        assert krippendorff_alpha(values, "interval") is None


def test_five_systems_are_unblinded_rightly(tmp_path, cli):
    study = make_study(tmp_path, cli, files=write_systems(tmp_path, systems=5))
    report = study.report(*(study.rate(r, favouring(3, bonus=r % 2)) for r in (1, 2, 3)))
    assert figures(report, "fluency") == [1, 2, 3, 4, 5]
    assert figures(report, "correctness") == pytest.approx([2, 2, 2, 14 / 3, 2])
    assert figures(report, "correctness", "deviation")[3] == pytest.approx(stdev([5, 4, 5]))
    assert figures(report, "preferred") == pytest.approx([0, 0, 0, 200 / 3, 0])
    assert report["no_preference"]["mean"] == pytest.approx(100 / 3)
    assert report["agreement"]["fluency"] == 1
    assert len(report["comparisons"]) == 10

    scores = [s["scores"]["cider"] for s in study.key["samples"]]
    expected = stats.kendalltau([[1, 2, 3, 4, 5]] * 6, scores).statistic
    assert report["correlations"]["cider"]["fluency"] == pytest.approx(expected)


def test_unfinished_ratings_are_used_with_a_note(study):
    def stops_early(number, captions):
        return (favouring(1, bonus=1) if number < 2 else unanswered)(number, captions)

    report = study.report(study.rate(1, favouring(1)), study.rate(3, stops_early))
    assert figures(report, "correctness") == [2, 4.5]
    assert figures(report, "correctness", "n") == [8, 8]
    assert "Of 6 samples, rater-3 finished 2." in " ".join(report["notes"])
    assert "no file from 1 rater: 2." in " ".join(report["notes"])
    empty = study.rate(2, unanswered)
    assert "no ratings" in study.cli("study", "report", study.folder, empty, exit_code=2).stderr


def test_identical_captions_share_a_preference(tmp_path, cli):
    files = write_systems(tmp_path, 3, pool=6, caption=lambda s, n: caption(s % 2 * (n > 1), n))
    study = make_study(tmp_path, cli, files=files)

    def script(number, captions):
        pick = [*map(author, captions)].index(0) + 1
        return unanswered(number, captions) | {"preferred": pick}

    report = study.report(study.rate(1, script), study.rate(2, script))
    assert figures(report, "preferred") == pytest.approx([200 / 3, 0, 200 / 3])
    assert report["agreement"]["preferred"] == 1


def test_an_upper_bound_is_marked_and_never_the_best(tmp_path, cli):
    oracle = write_systems(tmp_path / "oracle", systems=3, upper_bound=True)[2]
    study = make_study(tmp_path, cli, files=[*write_systems(tmp_path), oracle])
    done = cli("study", "report", study.folder, study.rate(1, favouring(2)), "--format", "markdown")
    assert (
        "| osprey | 2.00 | **2.00** | 0.0 |\n| merlin (upper bound) | 4.00 | 3.00 |" in done.stdout
    )


def test_files_that_do_not_belong_are_refused_by_name(study, cli, tmp_path):
    def refusal(*files):
        return cli("study", "report", study.folder, *files, exit_code=2).stderr

    ours = study.rate(1, favouring(0))
    foreign = make_study(tmp_path, cli, name="other").rate(2, favouring(0))
    assert f"{foreign}: these are ratings of another study" in refusal(ours, foreign)
    copy = tmp_path / "copy.json"
    copy.write_bytes(ours.read_bytes())
    assert f"{copy} (6 samples finished) are both from rater 1" in refusal(ours, copy)

    saved = json.loads(ours.read_bytes())
    first, *rest = saved["answers"]
    for change, reason in [
        ({"format_version": 3}, "Upgrade"),
        ({"rater": 4}, "do not fit"),
        ({"answers": rest}, "do not fit"),
        ({"answers": [first | {"preferred": 3}, *rest]}, "do not fit"),
        ({"answers": [first | {"fluency": [6, 1]}, *rest]}, "do not fit"),
    ]:
        copy.write_text(json.dumps(saved | change))
        assert reason in refusal(copy)
    assert "Name the raters' files" in refusal()
    assert "Download ratings" in refusal(study.folder / "rater-1.html")
    assert "Name its folder first" in cli("study", "report", ours, exit_code=2).stderr

    key = study.key
    key["pages"][0][0]["systems"] = [0, 0]
    (study.folder / "key.json").write_text(json.dumps(key))
    assert "do not fit together" in refusal(ours)


def test_every_format_from_the_folder_alone_and_the_exported_ratings(study, cli, tmp_path):
    for rater in (1, 2, 3):
        path = study.rate(rater, favouring(1, bonus=rater // 3))
        path.rename(study.folder / path.name)
    for path in (*tmp_path.glob("*.*"), *study.folder.glob("*.html")):
        path.unlink()

    def printed(output_format, *options):
        arguments = (study.folder, study.folder, "--format", output_format, *options)
        return cli("study", "report", *arguments).stdout

    assert "| osprey | **4.33** ± 0.58<sup>\\*</sup> | **2.00** ± 0.00<sup>" in printed("markdown")
    assert r"osprey & \textbf{4.33}" in printed("latex")
    assert "Kendall's tau" in printed("table", "--per-rating", tmp_path / "all.csv")
    row = list(csv.DictReader(io.StringIO(printed("csv"))))[1]
    assert (row["system"], float(row["fluency_difference"])) == ("osprey", 1)

    direct = json.loads(printed("json"))
    again = json.loads(cli("study", "report", tmp_path / "all.csv", "--format", "json").stdout)
    assert all(again[key] == direct[key] for key in ("systems", "agreement", "comparisons"))


def test_a_table_by_hand(sheet):
    report = sheet([HEADER, *ROWS])
    assert [system["name"] for system in report["systems"]] == ["base", "ours"]
    assert report["version"] == __version__
    assert figures(report, "correctness") == [2.25, 4]
    assert figures(report, "correctness", "deviation")[1] == pytest.approx(stdev([4.5, 3.5]))
    assert figures(report, "preferred") == [0, 75]
    expected = krippendorff.alpha([[2, 4, 3, 5], [1, 4, 3, 3]], level_of_measurement="interval")
    assert report["agreement"]["correctness"] == pytest.approx(expected)
    assert report["agreement"]["preferred"] == pytest.approx(0)
    assert report["comparisons"][0]["correctness"]["difference"] == 1.75


def test_excels_own_encoding_is_asked_for_and_then_read(sheet, cli, tmp_path):
    lines = [HEADER, *(row.replace("ours", "Zoë") for row in ROWS)]
    assert "--encoding cp1252" in sheet(lines, encoding="cp1252", exit_code=2)
    assert "Zoë" in cli("study", "report", tmp_path / "ratings.csv", "--encoding", "cp1252").stdout


def test_intervals_and_p_values_agree_with_scipy(sheet):
    dice = np.random.default_rng(1)
    grades = (dice.integers(1, 5, (2, 1, 60)) + (dice.random((2, 3, 60)) < [[[0.3]], [[0.6]]])).T
    rows = [f"{r},{n},{s},{grades[n, r, s]}" for n, r, s in np.ndindex(grades.shape)]
    report = sheet(["rater,id,system,fluency", *rows])
    assert figures(report, "correctness") == [None, None]
    test, gaps = report["comparisons"][0]["fluency"], np.diff(grades.mean(axis=1))[:, 0]
    assert test["difference"] == pytest.approx(mean(gaps))
    bounds = stats.bootstrap([gaps], np.mean, method="percentile", random_state=0)
    assert test["interval"] == pytest.approx(list(bounds.confidence_interval), abs=0.05)
    flips = stats.permutation_test([gaps], np.mean, permutation_type="samples", random_state=0)
    assert test["p_value"] == pytest.approx(flips.pvalue, abs=0.04)


def test_raters_who_saw_one_system_each_give_no_paired_test(sheet):
    report = sheet([HEADER, "ann,1,a,1,1,", "ann,2,a,2,2,", "bo,1,b,5,5,", "bo,2,b,4,4,"])
    assert figures(report, "fluency") == [1.5, 4.5]
    assert set(report["comparisons"][0]["fluency"].values()) == {None}


AS_SAVED = {
    "semicolons, decimal commas": [
        "sep=;",
        HEADER.replace(",", ";"),
        *(row.replace(",", ";").replace(";4;", ";4,0;") for row in ROWS),
    ],
    "titled, with comments": [
        "Our study,,,,,,",
        ",,,,,,",
        "Rater,ID,System,Correctness,Fluency,Preferred,Comment",
        *(f'{row},"so, so"' for row in ROWS),
        ",,,,,,",
    ],
    "check boxes": [HEADER, *(row[:-1] + ("TRUE" if row[-1] == "1" else "FALSE") for row in ROWS)],
    "only the preferred one marked": [HEADER, *(r.removesuffix("0") for r in ROWS[:6]), *ROWS[6:]],
    "labelled grades": [HEADER, *(row.replace(",2,4", ",2 - Poor,4 (good)") for row in ROWS)],
    "the anchors' words": [
        HEADER,
        *(row.replace(",5,0", ",Could be printed as it is,0") for row in ROWS),
    ],
    "Label Studio's cells": [
        HEADER,
        *(re.sub(r"(?<=[es],)(\d)", r'"[{""rating"": \1}]"', row) for row in ROWS),
    ],
    "Qualtrics' header": [
        f"{HEADER},Finished,Duration",
        "rater,id,system,How correct?,How fluent?,Which?,Finished,Duration (in seconds)",
        ",".join(['"{""ImportId"": ""QID1""}"'] * 8),
        *(f"{row},1,{40 + n}" for n, row in enumerate(ROWS)),
    ],
    "sorted otherwise": [HEADER, *ROWS[6:], *ROWS[:6]],
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", AS_SAVED)
def test_a_table_as_spreadsheets_save_it(sheet, kind, encoding):
    assert sheet(AS_SAVED[kind], encoding=encoding) | {"notes": 0} == sheet([HEADER, *ROWS]) | {
        "notes": 0
    }


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([HEADER, *ROWS, ROWS[0]], "line 10 both hold the ratings by 'ann' of 'base'"),
        (
            [HEADER, *ROWS, "ann,3,base,0,4,0"],
            "line 10: 'correctness' must be from 1 to 5",
        ),
        ([HEADER, *ROWS, "ann,3,base,good,4,0"], "not 'good'"),
        ([HEADER, *ROWS, "ann,3,base,4,4,2"], "'preferred' must be 1 or 0"),
        ([HEADER, *ROWS, ",3,base,4,4,0"], "'rater' is empty"),
        ([HEADER, *ROWS, "ann,3,Ours,4,4,0"], "'ours' and 'Ours' may be one system or two"),
        ([HEADER, *ROWS, "an n.,3,ours,4,4,0"], "may be one rater or two"),
        (["rater,id,system,quality", "ann,1,base,73"], "--criteria A,B"),
        (["worker,id,system,fluency", "ann,1,base,3"], "--field rater=COLUMN"),
        ([HEADER, *ROWS, "ann,3,base,2 or 3,4,0"], "must be a number, not '2 or 3'"),
        ([HEADER, *ROWS, 'ann,3,base,"1,000",4,0'], "must be a number, not '1,000'"),
        ([HEADER, "Who,Photo,Model,How correct?,,", *ROWS], "second header or a total, delete"),
        ([HEADER, "Who,Photo,Model,,,", *ROWS], "line 2: the system 'Model' has no rating"),
        ([HEADER, *(f"ann,1,{n},3,3,0" for n in range(21))], "limits are 20 systems"),
        ([HEADER], "ratings"),
        (["rater,id,system,preferred", "ann,1,base,1", "ann,2,ours,1"], "preferred or not"),
        ([HEADER, "ann,1a,base,3,3,0", "ann,1b,ours,4,4,1"], "the same id"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(sheet, lines, reason):
    assert reason in sheet(lines, exit_code=2)


def test_ids_that_pair_no_captions_are_pointed_out(sheet):
    report = sheet(["rater,id,system,fluency", "ann,1a,base,3", "ann,1b,ours,4"])
    assert report["comparisons"][0]["fluency"]["p_value"] is None
    assert "must share an id" in " ".join(report["notes"])
    assert "must share an id" not in " ".join(sheet([HEADER, *ROWS])["notes"])


def figures_alone(report):
    return {key: value for key, value in report.items() if key != "notes"}


def test_another_tools_columns_are_named_by_field(sheet):
    lines = [
        "HITId,WorkerId,id,Input.id,Input.model,Answer.q1,Answer.q2,Answer.best",
        *(f"h{n},{row.replace(',', f',{100 + n},', 1)}" for n, row in enumerate(ROWS)),
    ]
    assert "WorkerId: 'ann'" in sheet(lines, exit_code=2)
    names = ("rater=WorkerId", "id=Input.id", "system=Input.model", "preferred=Answer.best")
    fields = [f"--field={pair}" for pair in (*names, "correctness=Answer.q1", "fluency=Answer.q2")]
    assert figures_alone(sheet(lines, *fields)) == figures_alone(sheet([HEADER, *ROWS]))
    assert "no column 'Answer.q3'" in sheet(lines, *fields, "--field=style=Answer.q3", exit_code=2)


def test_the_advice_on_real_exports_leads_to_the_clean_tables_result(real_data, cli):
    def report(name, *options, exit_code=0):
        path = real_data / "exports" / name
        done = cli("study", "report", path, *options, "--format", "json", exit_code=exit_code)
        return done.stderr if exit_code else figures_alone(json.loads(done.stdout))

    clean, rater = report("ratings_clean.csv"), "--field=rater=annotator"
    assert report("qualtrics.csv") == clean
    assert "--field rater=COLUMN" in report("label_studio.csv", exit_code=2)
    assert "--field id=image" in report("label_studio.csv", rater, exit_code=2)
    assert report("label_studio.csv", rater, "--field=id=image") == clean


def test_a_tables_own_criteria(sheet, write, cli, tmp_path):
    lines = [
        "rater,id,system,informativeness,false_facts,seconds,comment",
        *("ann,1,base,2,2,31,", "ann,1,ours,7,0,12,fine", "ann,2,base,3,1,9,", "ann,2,ours,6,0,8,"),
    ]
    report = sheet(lines)
    assert figures(report, "informativeness") == [2.5, 6.5]
    assert figures(report, "false_facts") == [1.5, 0]
    assert "Ignored the numbers in 'seconds'" in report["notes"][0]
    with_a_slip = sheet([*lines, "ann,3,ours,five,0,8,"])
    assert "Ignored the numbers in 'informativeness'" in with_a_slip["notes"][0]
    assert list(sheet(lines, "--criteria", "seconds")["criteria"]) == ["seconds"]
    assert "no column 'style'" in sheet(lines, "--criteria", "style", exit_code=2)

    criteria = write("criteria.toml", CRITERIA)
    assert "from 0 to 2" in sheet(
        [*lines, "ann,3,ours,1,3,1,"], "--criteria", criteria, exit_code=2
    )
    sheet(lines)
    options = ("--criteria", criteria, "--format", "markdown")
    printed = cli("study", "report", tmp_path / "ratings.csv", *options).stdout
    assert "| ours | **6.50** | **0.00** |" in printed
    assert "Informativeness runs from 1 to 7." in printed


def test_a_tables_own_scores_are_correlated(sheet):
    scores = [0.2, 0.9, "", 0.7, '"0,200"', '"0,9000"', "", 0.7]
    lines = [f"{HEADER},bert", *(f"{row},{score}" for row, score in zip(ROWS, scores, strict=True))]
    report = sheet(lines, "--own-scores", "bert=BERTScore")
    expected = stats.kendalltau([1.5, 4, 4], [0.2, 0.9, 0.7]).statistic
    assert report["correlations"]["bert"]["correctness"] == pytest.approx(expected)
    assert report["scores"]["bert"] == {"heading": "BERTScore", "n": 3, "signature": None}
    lines[-1] += "5"
    assert "A caption has one score" in sheet(lines, "--own-scores", "bert", exit_code=2)
    assert "--predictions" in sheet(lines[:-1], "--metrics", "cider", exit_code=2)


def rains(prediction, references):
    return "rain" in prediction


def test_a_finished_study_is_correlated_with_new_scores(study, cli, tmp_path):
    ratings = study.rate(1, favouring(1))
    own_metric = ("--metrics", f"{__name__}:rains")
    taus = study.report(ratings, *own_metric)["correlations"]
    assert list(taus) == ["rouge_l", "cider", "rains"]
    assert taus["rains"]["correctness"] == 1

    files = [
        write_lines(
            path, [json.loads(row) | {"judge": -n} for row in path.read_text().splitlines()]
        )
        for n, path in enumerate([tmp_path / "kestrel.jsonl", tmp_path / "osprey.jsonl"])
    ]
    given = ("--own-scores", "judge", *(f"--predictions={path}" for path in reversed(files)))
    rescored = study.report(ratings, *given, "--per-rating", tmp_path / "all.csv")["correlations"]
    assert (rescored["judge"]["correctness"], rescored["cider"]) == (-1, taus["cider"])
    of_table = cli("study", "report", tmp_path / "all.csv", *given, "--format", "json")
    assert json.loads(of_table.stdout)["correlations"] == rescored

    def refusal(*options):
        return cli("study", "report", study.folder, ratings, *options, exit_code=2).stderr

    assert "--own-scores needs the systems' files" in refusal("--own-scores", "judge")
    assert "--protocol needs the systems' files" in refusal("--protocol", "tell")
    assert "Kept the key's 'CIDEr'" in " ".join(
        study.report(ratings, "--metrics", "cider")["notes"]
    )
    assert "but the raters saw" in refusal(*given, "--name", "kestrel", "--name", "osprey")
    assert "a --name for each file" in refusal(*given[:3])


def test_own_scores_given_at_the_start_are_kept_in_the_key(tmp_path, cli):
    files = [write_systems(tmp_path / str(n), judge=n)[n] for n in (0, 1)]
    study = make_study(tmp_path, cli, "--own-scores", "judge=A judge", files=files)
    report = study.report(study.rate(1, favouring(1)))
    assert report["correlations"]["judge"]["correctness"] == 1
    assert report["scores"]["judge"]["heading"] == "A judge"


def test_per_rating_replaces_no_rating_that_it_lacks(study, cli, tmp_path):
    def save(*files, exit_code=0):
        options = ("--per-rating", tmp_path / "all.csv")
        return cli("study", "report", study.folder, *files, *options, exit_code=exit_code).stderr

    first, second = (study.rate(rater, favouring(0)) for rater in (1, 2))
    for files in ([first], [first], [first, second]):
        save(*files)
    assert "--overwrite" in save(first, exit_code=2)
    assert "rater-2" in (tmp_path / "all.csv").read_text()
    save(first, "--overwrite")
    assert "rater-2" not in (tmp_path / "all.csv").read_text()


def test_per_rating_never_replaces_the_key_or_a_raters_file(study, cli):
    ratings = study.rate(1, favouring(0))
    ratings = ratings.rename(study.folder / ratings.name)
    for kept in (study.folder / "key.json", ratings, study.page()):
        before = kept.read_bytes()
        options = ("--per-rating", kept, "--overwrite")
        refusal = cli("study", "report", study.folder, study.folder, *options, exit_code=2).stderr
        assert "never written over" in refusal
        assert kept.read_bytes() == before
