"""An organiser and a participant, each with a home and a repository of their own."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

from newscap_bench import evaluate
from tests.leaderboard.world import (
    GOOD,
    REFERENCES,
    SECRET,
    contents,
    read_lines,
    write_lines,
)

NAMES = "Ada Bruno Chidi Dana Emil Farah Goran Hana Ivan Jun Kofi Lena".split()  # noqa: SIM905
DEEDS = "paints sells repairs carries washes".split()  # noqa: SIM905
THINGS = "boats lamps melons drums tents kites clocks".split()  # noqa: SIM905


def story(number):
    scene = f"{NAMES[number % 12]} {DEEDS[number % 5]} {THINGS[number % 7]} at stall{number}"
    return {
        "id": f"photo-{number}",
        "split": "test",
        "image": "photo.jpg",
        "article": f"{scene}. The market closes in May.",
        "reference": f"{scene} under a {SECRET}.",
    }


def git(*arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    subprocess.run(["git", *identity, *map(str, arguments)], check=True, capture_output=True)


def commit():
    git("add", "--all")
    git("commit", "--message", "Change")


def readme():
    return Path("leaderboards/README.md").read_text(encoding="utf-8")


def stored_result(board, name):
    return json.loads(Path("leaderboards", board, "results", f"{name}.json").read_bytes())


@pytest.fixture
def acting_as(tmp_path):
    @contextmanager
    def act(person):
        (tmp_path / person / "repository").mkdir(parents=True, exist_ok=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NEWSCAP_HOME", str(tmp_path / person / "home"))
            patch.chdir(tmp_path / person / "repository")
            yield patch

    return act


def test_a_task_from_its_start_to_a_correction(cli, tmp_path, acting_as):
    stories, private = [story(number) for number in range(60)], tmp_path / "private"
    public = []

    def board(*arguments, **expected):
        done = cli("leaderboard", *arguments, **expected)
        public.append(done.output)
        return done

    def import_stories(rows):
        cli("data", "import", "jsonl", write_lines(Path("../task.jsonl"), rows), "--replace")

    with acting_as("organiser"):
        git("init", "--initial-branch", "main")
        Image.new("RGB", (8, 8)).save("../photo.jpg")
        import_stories(stories)
        board("init", "task", "--dataset", "task", "--rank-by", "ROUGE-L")
        board("pin", "task", "--export", private)
        commit()
        for target in re.findall(r"\]\((.*?)\)", readme()):
            assert f"## {target.removeprefix('#').replace('-', ' ').capitalize()}\n" in readme()
        handout = tmp_path / "handout/task.jsonl"
        cli("data", "export", "task", "--no-references", "--copy-images", "-o", handout)

    with acting_as("participant"):
        git("clone", tmp_path / "organiser/repository", ".")
        shutil.move(handout.parent, "../download")
        cli("data", "import", "jsonl", "../download/task.jsonl")
        cli("predict", "lead-sentence", "--dataset", "task", "-o", "../lead.jsonl")
        lead = read_lines(Path("../lead.jsonl"))
        # As from a copy whose articles have all slipped by one row.
        slipped = [{**row, "caption": lead[n - 1]["caption"]} for n, row in enumerate(lead)]
        git("switch", "--create", "proposal")
        submitted = board("submit", "../lead.jsonl", "--board", "task", "--name", "Lead")
        assert "open a pull request" in submitted.stderr
        other = write_lines(Path("../slipped.jsonl"), slipped)
        board("submit", other, "--board", "task", "--name", "Slipped")
        assert "proposed" in board("check", "--base", "main").stdout
        commit()

    with acting_as("organiser") as patch:
        patch.setenv("NEWSCAP_REFERENCES", str(private))
        git("fetch", tmp_path / "participant/repository", "proposal:proposal")
        review = board("review", "--base", "main", "--head", "proposal").stdout
        assert "read the warnings" in review
        assert "- slipped: " in review and "- lead: " not in review
        git("merge", "proposal")
        assert "warning: task/slipped: " in board("update").stderr
        again = ("--board", "task", "--name", "Slipped", "--replace")
        assert "warning: " in board("submit", tmp_path / "participant/slipped.jsonl", *again).stderr
        board("build")
        assert "ranked by ROUGE-L" in readme() and "| 1 | Lead |" in readme()
        commit()
        entries = contents(Path("leaderboards/task/submissions"))

        import_stories(stories[1:])
        before = contents(tmp_path)
        refused = board("pin", "task", "--export", private, exit_code=2)
        assert "59 samples, not 60" in refused.stderr and "--source dataset" in refused.stderr
        assert contents(tmp_path) == before
        change = ("--change", "One photo was taken down.")
        pinned = board("pin", "task", "--export", private, "--source", "dataset", *change)
        assert "revision 2, to the 59 samples of task (test)" in pinned.stderr
        board("update")
        board("build")
        board("check")
        assert "59 samples. Revision 2: One photo was taken down." in readme()
        assert "| 1 | Lead |" in readme()
        expected = evaluate(lead[1:], dataset="task")
        assert stored_result("task", "lead")["signature"] == expected.signature
        assert stored_result("task", "lead")["scores"]["cider"] == pytest.approx(
            expected.scores["cider"]
        )
        assert contents(Path("leaderboards/task/submissions")) == entries
        commit()

    with acting_as("participant"):
        git("pull", "origin", "main")
        assert "not recomputed" in board("check").stdout
        late = board("submit", "../lead.jsonl", "--board", "task", "--name", "Late")
        assert "ids of revision 1" in late.stderr

    assert SECRET not in "".join(public)
    for folder in ("participant", "organiser/repository"):
        assert SECRET.encode() not in b"".join(contents(tmp_path / folder).values())


def test_added_samples_leave_a_submission_pending_with_the_reason(scored):
    # The number of samples stays the same, so it cannot tell.
    write_lines(
        scored.private / "goodnews.jsonl", [{**REFERENCES[0], "id": "new"}, *REFERENCES[1:]]
    )
    scored.run("pin", "goodnews", private=True)
    reason = "no caption for 1 sample added since revision 1"
    assert reason in scored.run("update", private=True).stdout
    scored.run("build")
    assert scored.readme.partition("### Pending")[2].count(reason) == 2
    assert "Revision 2: Against revision 1, its ids differ." in scored.readme
    for private in (True, False):
        assert reason in scored.run("check", private=private).stdout
        assert reason in scored.submit(GOOD, "Late", private=private, exit_code=2).stderr

    write_lines(scored.private / "goodnews.jsonl", REFERENCES[1:])
    scored.run("pin", "goodnews", private=True)
    scored.submit(GOOD, "Late", private=True)
    assert scored.run("update", private=True).stdout.count("result written") == 3


JAPANESE = [
    "東京の市場で野菜を売る農家。",
    "大阪の駅で電車を待つ乗客たち。",
    "京都の寺を訪れた観光客\N{IDEOGRAPHIC SPACE}２０人。",
    "札幌の公園で雪像を作る学生。",
]


def test_a_board_in_japanese(cli, tmp_path, acting_as):
    rows = [
        {"id": f"j{n}", "split": "test", "article": "記事。", "reference": text}
        for n, text in enumerate(JAPANESE)
    ]
    captions = [{"id": row["id"], "caption": row["reference"][3:]} for row in rows]
    init = ("leaderboard", "init", "ja", "--dataset", "ja", "--rank-by", "chrf")
    with acting_as("organiser"):
        cli("data", "import", "jsonl", write_lines(Path("../ja.jsonl"), rows))
        assert "--protocol munichus" in cli(*init, exit_code=2).stderr
        assert not contents(Path())
        cli(*init, "--protocol", "munichus", "--language", "ja")
        cli("leaderboard", "pin", "ja", "--export", tmp_path / "private")
        path = write_lines(Path("../preds.jsonl"), captions)
        cli("leaderboard", "submit", path, "--board", "ja", "--name", "日本語")
        cli("leaderboard", "update", "--references", tmp_path / "private")
        cli("leaderboard", "check")
        cli("leaderboard", "build")
        (result,) = Path("leaderboards/ja/results").iterdir()
        expected = evaluate(path, dataset="ja", protocol="munichus", language="ja")
        assert stored_result("ja", result.stem)["signature"] == expected.signature
        assert stored_result("ja", result.stem)["scores"] == pytest.approx(expected.scores)
        assert "| Rank | System | BLEU-4 | chrF | CIDEr | Faces |" in readme()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("goodnews",), "is taken"),
        (("../out",), "cannot be a board's name"),
        (("site",), "cannot be a board's name"),
        (("new", "--rank-by", "clipscore"), "can rank by one of bleu1"),
        (("new", "--split", "val"), "no split 'val'"),
        (("new",), "--overwrite"),
    ],
)
def test_a_refused_start_writes_nothing(blank, cli, arguments, reason):
    samples = [{**row, "split": "test", "article": "News."} for row in REFERENCES]
    cli("data", "import", "jsonl", write_lines(blank.folder / "mine.jsonl", samples))
    (blank.root / "README.md").write_text("Written by hand.")
    before = contents(blank.root.parent)
    assert reason in blank.run("init", *arguments, "--dataset", "mine", exit_code=2).stderr
    assert contents(blank.root.parent) == before
