"""`check` and `update`: holding every stored result against what can be recomputed here."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from newscap_bench.errors import CheckFailedError, InputError, counted
from newscap_bench.leaderboard import files
from newscap_bench.leaderboard.boards import Board, open_boards
from newscap_bench.leaderboard.organising import copy_to_pin, pinned, save_pinned
from newscap_bench.leaderboard.references import BoardReferences, find_references
from newscap_bench.leaderboard.results import compute, read_result
from newscap_bench.leaderboard.submissions import (
    Submission,
    admit,
    lacking_samples,
    not_the_test_set,
    read_submission,
    warnings_about,
)
from newscap_bench.report.table import Table
from newscap_bench.system.documents import NewerFormatError
from newscap_bench.system.progress import say

_UPDATE = "A maintainer or CI runs `leaderboard update`."
_NO_REFERENCES = "no references here"

Change = Callable[[], None]


@dataclass
class Findings:
    statuses: list[list[str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def add(self, board: Board, name: str, status: str) -> None:
        self.statuses.append([board.label, name, status])

    def fail(self, board: Board, name: str, problem: object) -> None:
        self.add(board, name, "FAILED")
        self.problems.append(str(problem))

    @property
    def table(self) -> Table:
        return Table("", ["Board", "Submission", "Status"], self.statuses)

    def raise_problems(self, consequence: str = "") -> None:
        if self.problems:
            listed = "".join(f"\n  {problem}" for problem in self.problems)
            raise CheckFailedError(
                f"{counted(len(self.problems), 'problem')}{consequence}:{listed}"
            )


def check(root: Path, references_folder: Path | None, proposed: Collection[Path] = ()) -> Findings:
    """The `proposed` submissions come from a pull request, which may not write their results."""
    findings = Findings()
    for board in open_boards(root):
        try:
            references = _references(board, references_folder, findings)
        except CheckFailedError as problem:
            findings.fail(board, "-", problem)
            references = None
        for folder in board.submission_folders():
            try:
                status = _check_one(
                    _admitted(folder, board, references), board, references, proposed
                )
                findings.add(board, folder.name, status)
            except (InputError, CheckFailedError) as problem:
                findings.fail(board, folder.name, problem)
        for path in board.orphaned_results():
            if board.submission_folder(path.stem) not in proposed:
                findings.fail(board, path.name, f"{path}: there is no such submission. {_UPDATE}")
    return findings


def update(root: Path, references_folder: Path | None) -> Findings:
    """Nothing is written or removed until every board is known to be in order."""
    findings = Findings()
    changes: list[Change] = []
    for board in open_boards(root):
        try:
            references = _references(board, references_folder, findings)
        except CheckFailedError as problem:
            findings.fail(board, "-", problem)
            continue
        if references and board.pin is None and board.submission_folders():
            references = copy_to_pin(board, references_folder, source=None)
            board = pinned(board, references)
            changes.append(partial(save_pinned, board, references))
        for folder in board.submission_folders():
            try:
                submission = _admitted(folder, board, references)
                status = _update_one(submission, board, references, changes)
                findings.add(board, folder.name, status)
            except InputError as problem:
                findings.fail(board, folder.name, problem)
        for path in board.orphaned_results():
            if path.suffix == ".json" and path.is_file():
                changes.append(path.unlink)
                findings.add(board, path.stem, "withdrawn: result removed")
            else:
                findings.fail(board, path.name, f"{path}: not a result. Remove it.")
    findings.raise_problems(", so nothing was changed")
    for change in changes:
        change()
    return findings


def _references(board: Board, folder: Path | None, findings: Findings) -> BoardReferences | None:
    if not board.submission_folders():
        findings.add(board, "-", "no submissions")
        # With nothing to score, only CI's private copy is worth checking ahead of its use.
        if folder is None or board.synthetic:
            return None
    return find_references(board, folder)


def _admitted(folder: Path, board: Board, references: BoardReferences | None) -> Submission:
    submission = read_submission(folder)
    admit(submission, board, references, str(folder))
    return submission


def _check_one(
    submission: Submission,
    board: Board,
    references: BoardReferences | None,
    proposed: Collection[Path],
) -> str:
    path = board.result_path(submission.name)
    stored = read_result(path)
    outdated = stored.outdated(submission, board) if stored else "the result is missing"
    lacking = lacking_samples(submission, board, references)
    if stored and not outdated and not lacking:
        if references is None:
            return f"intact, but not recomputed: {_NO_REFERENCES}"
        if disagreement := stored.disagreement(compute(submission, board, references)):
            raise CheckFailedError(f"{path}: {disagreement}. {_UPDATE}")
        return "recomputed: agrees"
    if lacking and stored is None:
        return f"pending: {lacking}"
    if submission.folder in proposed:
        if references and not lacking:
            compute(submission, board, references)  # So that it cannot fail once it is merged.
        elif reason := not_the_test_set(submission, board):
            raise InputError(f"{submission.folder}: {reason}")
        return "proposed: gets its result once merged"
    if stored is None and references is None:
        return f"pending: {_NO_REFERENCES}"
    raise CheckFailedError(
        f"{path}: {outdated or lacking}. {_UPDATE} To check a submission of your own, pass "
        "--base and the branch that you started from."
    )


def _update_one(
    submission: Submission, board: Board, references: BoardReferences | None, changes: list[Change]
) -> str:
    path = files.refuse_link(board.result_path(submission.name))
    try:
        stored = read_result(path)
    except InputError as error:
        if references is None or isinstance(error, NewerFormatError):
            raise
        say(f"warning: {path} was edited or damaged, and must be written anew.")
        stored = None
    lacking = lacking_samples(submission, board, references)
    if stored and (outdated := stored.outdated(submission, board)):
        if references is None and not lacking:
            raise InputError(
                f"{path}: {outdated}, and there are no references here to recompute it. Import "
                "the dataset or pass --references. To leave the entry pending, delete this file."
            )
        stored = None
    if references is None and stored:
        return f"kept, but not recomputed: {_NO_REFERENCES}"
    if references is None or lacking:
        changes.append(partial(path.unlink, missing_ok=True))
        return f"pending: {lacking or _NO_REFERENCES}"

    fresh = compute(submission, board, references)
    for warning in warnings_about(submission, board, references):
        say(f"warning: {board.name}/{submission.name}: {warning}")
    if stored:
        disagreement = stored.disagreement(fresh)
        # Within the tolerance the file is left alone, so that two machines never take turns.
        if disagreement is None:
            return "recomputed: agrees"
        say(f"warning: {path} must be written anew: {disagreement}.")
    changes.append(partial(fresh.save, path))
    return "result written"
