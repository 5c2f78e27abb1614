"""Each test is a branch of a real repository."""

import shutil

import pytest

from tests.leaderboard.world import GOOD, POOR, SECRET, contents, edit, forge, write_lines

NEW = "submissions/new"


@pytest.fixture
def branch(scored):
    """A branch off main that has made a submission, and not yet committed it."""
    scored.git("init", "--initial-branch", "main")
    scored.commit()
    scored.git("switch", "--create", "proposal")
    scored.submit(POOR, "New | <b>one</b>")
    (scored.board / "submissions/new-b-one-b").rename(scored.board / NEW)
    return scored


def review(branch, **expected):
    """As CI does it: the work tree is main's."""
    branch.commit()
    branch.git("switch", "main")
    before = contents(branch.root)
    done = branch.run("review", "--base", "HEAD", "--head", "proposal", **expected)
    assert contents(branch.root) == before
    return done.stdout.replace("\\", "")


def test_a_submission_is_pending_without_references_and_scored_with_them(branch):
    summary = review(branch)
    assert summary.startswith("## Leaderboards: in order")
    assert "| unstated | pending: scored after the merge | - |" in summary
    scored = branch.run("review", "--base", "main", "--head", "proposal", private=True).stdout
    assert r"| goodnews | New \| \<b\>one\</b\> | unstated | scored |" in scored
    poor = next(line for line in branch.readme.splitlines() if "| Poor |" in line)
    assert poor.split(" | ")[3] in scored
    assert SECRET not in scored


def test_a_submission_passes_ordinary_ci_and_gets_its_result_on_main(branch, monkeypatch):
    branch.run("check", private=True, exit_code=1)
    branch.run("build", "--check", exit_code=1)
    branch.run("check", "--base", "main", private=True)
    branch.commit()
    monkeypatch.setenv("NEWSCAP_BASE_REVISION", "main")
    assert "proposed" in branch.run("check", private=True).stdout
    branch.run("build", "--check")

    branch.git("switch", "main")
    branch.git("merge", "proposal")
    branch.run("check", private=True, exit_code=1)
    branch.run("build", "--check", exit_code=1)
    branch.run("update", private=True)
    branch.run("build")
    branch.commit()
    branch.run("check", private=True)
    branch.run("build", "--check")
    assert branch.readme.count("| 2 | ") == 2  # It ties with Poor.


def test_the_base_excuses_only_the_changed_submissions(branch):
    (branch.board / "results/good.json").unlink()
    failed = branch.run("check", "--base", "main", private=True, exit_code=1)
    assert "1 problem" in failed.stderr
    branch.git("restore", ".")
    (branch.root / "README.md").write_text(branch.readme.replace("Poor", "Best"), encoding="utf-8")
    branch.run("build", "--check", "--base", "main", exit_code=1)
    write_lines(branch.board / NEW / "predictions.jsonl", POOR[1:])
    assert "11 ids" in branch.run("check", "--base", "main", exit_code=1).stderr


def test_replacing_and_withdrawing_pass_with_a_remark(branch):
    branch.submit(GOOD, "Poor", "--replace")
    shutil.rmtree(branch.board / "submissions/good")
    (branch.root.parent / "setup.py").write_text("raise SystemExit")
    branch.run("check", "--base", "main", private=True)
    branch.run("build", "--check", "--base", "main")
    summary = review(branch)
    assert "withdraws leaderboards/goodnews/submissions/good." in summary
    assert "withdraws leaderboards/goodnews/submissions/poor." in summary
    assert "1 other file ('setup.py')" in summary


def test_a_rebuilt_readme_passes(branch):
    branch.run("build")
    assert "in order" in review(branch)


def test_results_that_main_gained_meanwhile_are_not_held_against_a_branch(branch):
    branch.commit()
    branch.git("switch", "main")
    branch.submit(GOOD, "Later")
    branch.run("update", private=True)
    branch.commit()
    assert "in order" in branch.run("review", "--base", "main", "--head", "proposal").stdout


def test_a_change_elsewhere(branch):
    shutil.rmtree(branch.board / NEW)
    (branch.root.parent / "leaderboards.txt").write_text("Notes")
    (branch.root / "ORGANISING.md").write_text("A guide")
    assert review(branch) == "This change leaves the leaderboards alone.\n"


def link(path, target):
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    path.symlink_to(target)


def copies(board, count):
    for number in range(count):
        shutil.copytree(board / NEW, board / f"{NEW}{number}")


REFUSED = {
    "new.json': a pull request may not": lambda b: shutil.copy(
        b / "results/poor.json", b / "results/new.json"
    ),
    "good.json': a pull request may not": lambda b: forge(b / "results/good.json", signature="x"),
    "poor.json': a pull request may not": lambda b: (b / "results/poor.json").unlink(),
    "goodnews/board.json': only a maintainer": lambda b: edit(b / "board.json", pin=None),
    "mine/board.json': only a maintainer": lambda b: shutil.copytree(b, b.parent / "mine"),
    "existing board": lambda b: shutil.copytree(b / NEW, b.parent / "mine" / NEW),
    "jsonl': a symbolic link": lambda b: link(
        b / NEW / "predictions.jsonl", b.parents[2] / "private/goodnews.jsonl"
    ),
    "new': a symbolic link": lambda board: link(board / NEW, "good"),
    "run.py': not a file of": lambda board: (board / NEW / "run.py").touch(),
    ".gitignore': not a file of": lambda board: (board.parent / ".gitignore").unlink(),
    "over the limit of 20,000,000": lambda b: (b / NEW / "predictions.jsonl").write_bytes(
        b" " * 20_000_001
    ),
    "the limit is 10": lambda board: copies(board, 10),
    "also named": lambda board: copies(board, 1),
    "leaderboards/goodnews/submissions/new: 11 ids": lambda b: write_lines(
        b / NEW / "predictions.jsonl", POOR[1:]
    ),
    "unknown key 'cider'": lambda board: edit(board / NEW / "submission.json", cider=99),
    "README.md: not what": lambda board: (board.parent / "README.md").write_text("New is best"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(branch, reason):
    REFUSED[reason](branch.board)
    summary = review(branch, exit_code=1)
    assert summary.startswith("## Leaderboards: refused")
    assert reason in summary
    assert SECRET not in summary


def test_ids_that_cannot_be_the_test_set_are_refused_though_they_fit_the_submitters_copy(unpinned):
    unpinned.git("init", "--initial-branch", "main")
    unpinned.commit()
    unpinned.git("switch", "--create", "proposal")
    said = unpinned.submit(GOOD, "Mine", private=True).stderr
    assert "pull request will be refused" in said
    assert "open a pull request" not in said
    assert "cannot be the test set" in unpinned.run("check", "--base", "main", exit_code=1).stderr
    assert "cannot be the test set of GoodNews: it has 12 ids" in review(unpinned, exit_code=1)


def test_a_submodule_is_refused(branch):
    commit = branch.git("rev-parse", "HEAD")
    path = "leaderboards/goodnews/submissions/module"
    branch.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    branch.git("commit", "--message", "Change")
    assert "submodule" in branch.run("review", "--base", "main", exit_code=1).stdout


def test_a_path_that_leaves_the_folder_is_refused(branch):
    # Git's own commands would not stage such a path, but its object format can hold one.
    tree = branch.git("rev-parse", "main:leaderboards/demo")
    for name in ("..", "..", "..", "..", "submissions", "goodnews", "leaderboards"):
        tree = branch.git("mktree", stdin=f"040000 tree {tree}\t{name}\n")
    commit = branch.git("commit-tree", tree, "-p", "main", "-m", "Change")
    summary = branch.run("review", "--base", "main", "--head", commit, exit_code=1).stdout
    assert "submissions/../../../../board.json': not a file of" in summary


def test_an_unknown_revision(branch):
    assert "not a commit" in branch.run("review", "--base=--help", exit_code=2).stderr
