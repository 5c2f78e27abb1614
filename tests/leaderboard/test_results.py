import gzip
import hashlib
import json
import shutil
import traceback

import pytest

from newscap_bench import NewscapError, __version__, evaluate, load_dataset
from newscap_bench.leaderboard import results, verification
from tests.leaderboard.world import (
    GOOD,
    POOR,
    REFERENCES,
    SECRET,
    contents,
    edit,
    forge,
    write_lines,
)

RESULT, PREDICTIONS = "results/good.json", "submissions/good/predictions.jsonl"
METADATA = "submissions/good/submission.json"


def test_from_submit_to_the_built_board_with_private_references(blank):
    outputs = [blank.submit(GOOD, "Good"), blank.run("update"), blank.run("check")]
    blank.run("build")
    assert "| Good | unstated |" in blank.readme.partition("### Pending")[2]

    stale = blank.run("check", private=True, exit_code=1)
    assert "the result is missing" in stale.stderr
    outputs += [stale, blank.run("update", private=True), blank.run("check", private=True)]
    assert "recomputed: agrees" in outputs[-1].stdout
    assert "not recomputed" in blank.run("check").stdout
    assert "out of date" in blank.run("build", "--check", exit_code=1).stderr
    blank.run("build")
    blank.run("build", "--check")

    expected = evaluate(GOOD, REFERENCES, ci=True)
    stored = json.loads((blank.board / RESULT).read_bytes())
    assert stored["signature"] == expected.signature
    assert stored["scores"] == pytest.approx({c: expected.columns()[c] for c in stored["scores"]})
    assert stored["intervals"]["cider"] == pytest.approx(expected.intervals["cider"])
    submitted = (blank.board / PREDICTIONS).read_bytes()
    assert stored["predictions_sha256"] == hashlib.sha256(submitted).hexdigest()
    cider = f"{expected.scores['cider']:.2f}"
    assert "| 1 | Good |" in blank.readme
    assert f"| {cider}<br>" in blank.readme
    assert cider in (blank.root / "site/index.html").read_text(encoding="utf-8")
    assert SECRET.encode() not in b"".join(contents(blank.root).values())
    assert SECRET not in "".join(done.output for done in outputs)


def test_the_demo_board_needs_no_data_and_shows_an_upper_bound_unranked(blank):
    rows = list(load_dataset("demo").rows("id", "reference"))
    blank.submit([{"id": key, "caption": "A crowd."} for key, _ in rows], "Crowd", board="demo")
    answers = [{"id": key, "caption": text} for key, text in rows]
    blank.submit(answers, "Answers", "--upper-bound", board="demo")
    assert "demo (synthetic)" in blank.run("update").stdout
    blank.run("build")
    demo = blank.readme.partition("## Demo (synthetic)")[2]
    assert "Synthetic data" in demo
    assert demo.index("| 1 | Crowd |") < demo.index("| - | Answers (upper bound) | 100.00 |")


def link_outside(board, name):
    outside = board.parents[2] / "outside"
    (board / name).rename(outside)
    (board / name).symlink_to(outside)


def raise_cider(board):
    scores = json.loads((board / RESULT).read_bytes())["scores"]
    edit(board / RESULT, scores=scores | {"cider": scores["cider"] + 0.01})


TAMPERING = {
    "edited since it was computed": raise_cider,
    "predictions have changed": lambda board: write_lines(board / PREDICTIONS, POOR),
    "good.json: the predictions": lambda b: shutil.copy(b / "results/poor.json", b / RESULT),
    "each of the 12 ids": lambda board: write_lines(board / PREDICTIONS, GOOD[1:]),
    "repeated": lambda board: write_lines(board / PREDICTIONS, [*GOOD, GOOD[0]]),
    "nothing else": lambda b: write_lines(b / PREDICTIONS, [{**r, "ref": "x"} for r in GOOD]),
    "must be text": lambda b: write_lines(b / PREDICTIONS, [{"id": 1, "caption": {"text": "x"}}]),
    "not valid UTF-8": lambda b: (b / PREDICTIONS).write_bytes(gzip.compress(b"{}")),
    "over the limit": lambda board: (board / PREDICTIONS).write_bytes(b" " * 20_000_001),
    "unknown key 'scores'": lambda board: edit(board / METADATA, scores={"cider": 99}),
    "'code' must be an http": lambda board: edit(board / METADATA, code="javascript:alert(1)"),
    "'face_policy' must be": lambda board: edit(board / METADATA, face_policy=["none"]),
    "also named 'Poor'": lambda board: edit(board / METADATA, system="poor\N{NO-BREAK SPACE}"),
    "one line": lambda board: edit(board / METADATA, system="Good\n"),
    "Upgrade": lambda board: edit(board / METADATA, format_version=3),
    "characters of JSON": lambda board: edit(board / METADATA, decoding={"x": "y" * 1000}),
    "'training' must be one of": lambda board: edit(board / METADATA, training="some"),
    "the file is missing": lambda board: (board / METADATA).unlink(),
    "belong here: 'run.py'": lambda board: (board / "submissions/good/run.py").touch(),
    "no such submission": lambda board: shutil.rmtree(board / "submissions/good"),
    "board's protocol, tell": lambda board: edit(board / "board.json", protocol="tell"),
    "columns are not the board's": lambda board: edit(board / "board.json", rank_by="ORG_f1"),
    "does not pin": lambda board: edit(board / "board.json", pin=None),
    "predictions.jsonl: a symbolic link": lambda board: link_outside(board, PREDICTIONS),
    "good: a symbolic link": lambda board: link_outside(board, "submissions/good"),
    "good.json: a symbolic link": lambda board: link_outside(board, RESULT),
}


@pytest.mark.parametrize("reason", TAMPERING)
def test_tampering_is_refused_even_without_the_references(scored, reason):
    scored.run("check")
    TAMPERING[reason](scored.board)
    assert reason in scored.run("check", exit_code=1).stderr


@pytest.mark.parametrize("name", ["results", "submissions", "../README.md", "../site"])
def test_nothing_is_written_through_a_link(scored, name):
    link_outside(scored.board, name)
    before = contents(scored.folder)
    assert "symbolic link" in scored.run("update", private=True, exit_code=2).stderr
    assert contents(scored.folder) == before


def test_an_edited_result_is_never_shown_and_only_recomputing_mends_it(scored):
    before = contents(scored.root)
    raise_cider(scored.board)
    scored.run("build", exit_code=1)
    scored.run("update", exit_code=1)
    assert "written anew" in scored.run("update", private=True).stderr
    assert contents(scored.root) == before


@pytest.mark.parametrize(("shift", "exit_code"), [(1e-9, 0), (1e-5, 1)])
@pytest.mark.parametrize("part", ["scores", "intervals"])
def test_recomputing_finds_a_forgery_but_allows_rounding(scored, part, shift, exit_code):
    values = getattr(results.read_result(scored.board / RESULT), part)
    old = values["cider"]
    new = old + shift if part == "scores" else [old[0], old[1] + shift]
    forge(scored.board / RESULT, **{part: values | {"cider": new}})
    forged = contents(scored.root)
    done = scored.run("check", private=True, exit_code=exit_code)
    assert ("and recomputing gives" in done.stderr) == bool(exit_code)
    scored.run("update", private=True)
    assert (contents(scored.root) != forged) == bool(exit_code)


def test_a_result_names_the_packages_version_which_never_outdates_it(scored):
    path = scored.board / "results/good.json"
    assert json.loads(path.read_bytes())["version"] == __version__
    edit(path, version="0.9.0")
    before = contents(scored.root)
    assert scored.run("update", private=True).stdout.count("recomputed: agrees") == 2
    assert contents(scored.root) == before


def test_a_result_of_a_newer_release_is_never_overwritten(scored):
    edit(scored.board / RESULT, format_version=3)
    before = contents(scored.root)
    assert "Upgrade" in scored.run("update", private=True, exit_code=1).stderr
    assert contents(scored.root) == before


def test_changed_predictions_are_pending_and_withdrawn_ones_lose_their_result(scored):
    scored.submit(POOR, "Good", "--replace")
    shutil.rmtree(scored.board / "submissions/poor")
    scored.run("build")
    assert "| Good" in scored.readme.partition("### Pending")[2]
    assert "Poor" not in scored.readme
    (scored.board / RESULT).unlink()
    scored.run("update")
    assert not list((scored.board / "results").iterdir())
    scored.run("check")


@pytest.mark.parametrize(
    "reason", ["predictions have changed", "board's protocol, tell", "columns are not the board's"]
)
def test_an_outdated_result_is_not_removed_where_it_cannot_be_recomputed(scored, reason):
    TAMPERING[reason](scored.board)
    before = contents(scored.root)
    said = scored.run("update", exit_code=1).stderr
    assert reason in said and "--references" in said
    assert contents(scored.root) == before
    assert "result written" in scored.run("update", private=True).stdout


def test_a_stored_caption_that_looks_like_a_list_is_scored_as_it_stands(scored):
    listed = [{**row, "caption": str([row["caption"], "Or not."])} for row in GOOD]
    write_lines(scored.board / PREDICTIONS, listed)
    scored.run("update", private=True)
    rows = [{**row, "caption": f"x {row['caption']}"} for row in listed]
    expected = evaluate(rows, REFERENCES, metrics="bleu").scores["bleu1"]
    bleu1 = results.read_result(scored.board / RESULT).scores["bleu1"]
    assert expected < bleu1 < 1.2 * expected


def test_a_checkout_with_windows_line_ends_passes(scored):
    for name, data in contents(scored.root).items():
        (scored.root / name).write_bytes(data.replace(b"\n", b"\r\n"))
    (scored.board / "submissions" / ".DS_Store").touch()
    scored.run("check", private=True)
    scored.run("build", "--check")


@pytest.mark.parametrize(
    ("first", "difference"),
    [
        ([], "11 samples, not 12"),
        ([{**REFERENCES[0], "id": "other"}], "ids differ"),
        ([{**REFERENCES[0], "reference": "Another caption."}], "captions, face flags"),
        ([{**REFERENCES[0], "has_face": True}], "captions, face flags"),
    ],
)
def test_a_wrong_copy_of_the_references_scores_nothing(scored, first, difference):
    write_lines(scored.private / "goodnews.jsonl", first + REFERENCES[1:])
    before = contents(scored.root)
    for command in ("check", "update"):
        assert difference in scored.run(command, private=True, exit_code=1).stderr
    assert contents(scored.root) == before


def test_an_update_that_fails_changes_nothing(scored):
    """After a new pin every result is outdated, and a stale copy cannot replace them."""
    write_lines(scored.private / "goodnews.jsonl", REFERENCES[1:])
    scored.run("pin", "goodnews", private=True)
    shutil.rmtree(scored.board / "submissions/poor")
    write_lines(scored.private / "goodnews.jsonl", REFERENCES)
    before = contents(scored.root)
    assert "nothing was changed" in scored.run("update", private=True, exit_code=1).stderr
    assert contents(scored.root) == before

    write_lines(scored.private / "goodnews.jsonl", REFERENCES[1:])
    (scored.board / "submissions/zz-empty").mkdir()
    scored.run("update", private=True, exit_code=1)
    assert contents(scored.root) == before


@pytest.mark.parametrize("key", ["rank_by", "metrics"])
def test_a_board_cannot_name_code_to_run(scored, monkeypatch, key):
    (scored.folder / "own_metric.py").write_text("open('ran', 'w').close()")
    monkeypatch.chdir(scored.folder)
    edit(scored.board / "board.json", **{key: "own_metric:score"})
    assert "board.json" in scored.run("update", private=True, exit_code=2).stderr
    assert not (scored.folder / "ran").exists()


def test_an_imported_dataset_verifies_and_exports_the_same_references(scored, cli, monkeypatch):
    samples = [{**row, "split": "test", "article": "News."} for row in REFERENCES[::-1]]
    dataset = write_lines(scored.folder / "dataset.jsonl", samples)
    cli("data", "import", "jsonl", dataset, "--name", "goodnews")
    assert "recomputed: agrees" in scored.run("check").stdout

    before = contents(scored.root)
    assert "published" in scored.run("pin", "goodnews", "--export", scored.root, exit_code=2).stderr
    scored.run("pin", "goodnews", "--export", scored.folder / "export")
    assert contents(scored.root) == before
    monkeypatch.setenv("NEWSCAP_HOME", str(scored.folder / "another-home"))
    monkeypatch.setenv("NEWSCAP_REFERENCES", str(scored.folder / "export"))
    assert "recomputed: agrees" in scored.run("check").stdout


def test_an_export_never_replaces_the_references_that_somebody_wrote(blank):
    plain = blank.private / "goodnews.jsonl"
    plain.with_suffix(".jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    before = contents(blank.folder)
    export = ("pin", "goodnews", "--export", blank.private, "--overwrite")
    assert "never written over" in blank.run(*export, private=True, exit_code=2).stderr
    assert contents(blank.folder) == before


def test_there_must_be_something_to_pin(blank):
    assert "data import" in blank.run("pin", "goodnews", exit_code=2).stderr


@pytest.mark.parametrize(
    "line", [f'{{"id": "x", "reference": a {SECRET}}}', f'{{"id": ["{SECRET}"], "reference": "x"}}']
)
def test_a_damaged_private_file_is_not_quoted(scored, line):
    with (scored.private / "goodnews.jsonl").open("a") as file:
        file.write(line)
    done = scored.run("update", private=True, exit_code=2)
    assert "goodnews.jsonl, line 13" in done.stderr
    assert SECRET not in done.output


def test_a_crash_while_scoring_quotes_no_reference(scored, monkeypatch):
    def crash(rows, **options):
        raise KeyError(rows[0]["references"])

    monkeypatch.setattr(results, "evaluate", crash)
    with pytest.raises(NewscapError, match=r"failed \(KeyError\)") as raised:
        verification.check(scored.root, scored.private).raise_problems()
    assert SECRET not in "".join(traceback.format_exception(raised.value))
