"""Judging a pull request. Its files are read as data, and none of its code runs."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.leaderboard import files
from newscap_bench.leaderboard.boards import (
    DEFINITION,
    README,
    RESULTS,
    SUBMISSIONS,
    Board,
    open_boards,
)
from newscap_bench.leaderboard.git import GitFile, Repository, submissions_among
from newscap_bench.leaderboard.pages import readme
from newscap_bench.leaderboard.references import BoardReferences, find_references
from newscap_bench.leaderboard.results import compute
from newscap_bench.leaderboard.standings import all_standings
from newscap_bench.leaderboard.submissions import (
    SIZE_LIMITS,
    Submission,
    admit,
    lacking_samples,
    not_the_test_set,
    read_submission,
    size_note,
    warnings_about,
)
from newscap_bench.report.columns import table_column
from newscap_bench.report.escaping import escape_markdown
from newscap_bench.report.marks import score_cell
from newscap_bench.report.render import render
from newscap_bench.report.rows import Row
from newscap_bench.report.table import Cell, Table

MAX_SUBMISSIONS = 10
_MAX_README_BYTES = 5_000_000
_MAX_LISTED = 20
_GUIDE = re.compile(r"[A-Z]+\.md")
_SUBMISSION_FILE = re.compile(
    rf"([^/]+)/{SUBMISSIONS}/{files.FOLDER_NAME.pattern}/({'|'.join(map(re.escape, SIZE_LIMITS))})"
)

Changes = Mapping[str, GitFile | None]
"""By path under the root. None: removed."""


@dataclass
class Review:
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    @property
    def markdown(self) -> str:
        if not (self.refusals or self.remarks or self.tables):
            return "This change leaves the leaderboards alone.\n"
        verdict = "read the warnings before merging" if self.warnings else "in order"
        blocks = [f"## Leaderboards: {'refused' if self.refusals else verdict}\n"]
        if self.refusals:
            blocks.append(_bullets(self.refusals))
        if self.tables:
            blocks.append(render(self.tables, "markdown"))
        if self.warnings:
            blocks += ["### Warnings\n", _bullets(self.warnings)]
        if self.remarks:
            blocks += ["### For the reviewer\n", _bullets(self.remarks)]
        return "\n".join(blocks)


def review(root: Path, base: str, head: str, references_folder: Path | None) -> Review:
    repository, outcome = Repository(root), Review()
    prefix = repository.prefix
    before = repository.tree(repository.fork_point(base, head))
    after = repository.tree(repository.commit(head))
    changed = sorted(p for p in before.keys() | after.keys() if before.get(p) != after.get(p))
    others = [path for path in changed if not _is_judged(path, prefix)]
    changes = {p.removeprefix(prefix): after.get(p) for p in changed if _is_judged(p, prefix)}
    tree = repository.tree(repository.commit(base))
    trusted = {p.removeprefix(prefix): entry for p, entry in tree.items() if p.startswith(prefix)}

    for path, entry in changes.items():
        try:
            _check_change(path, entry, trusted, quoted(prefix + path, 200))
        except InputError as refusal:
            outcome.refusals.append(str(refusal))
    touched = submissions_among(Path(), set(changes))
    if len(touched) > MAX_SUBMISSIONS:
        outcome.refusals.append(
            f"{len(touched):,} submissions change; the limit is {MAX_SUBMISSIONS} at a time."
        )
    if outcome.refusals or not changes:
        return outcome

    if others:
        outcome.remarks.append(
            f"It also changes {counted(len(others), 'other file')} ({first_few(others)}). Once "
            "merged, code and workflows run with the private references."
        )
    for folder in sorted(touched & submissions_among(Path(), set(trusted))):
        outcome.remarks.append(
            f"It changes or withdraws {prefix}{folder.as_posix()}. Merge only if its authors agree."
        )
    with tempfile.TemporaryDirectory() as scratch:
        # The base's boards with the change laid over them. Every path has been vetted by now.
        for path, entry in {**trusted, **changes}.items():
            if entry and entry.is_plain_file:
                Path(scratch, path).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, path).write_bytes(repository.contents(entry))
        _judge_submissions(Path(scratch), changes, references_folder, outcome)
        outcome.refusals = [text.replace(f"{scratch}/", prefix) for text in outcome.refusals]
    return outcome


def _is_judged(path: str, prefix: str) -> bool:
    """The guides beside the boards are documentation like any other."""
    inside = path.removeprefix(prefix)
    return path.startswith(prefix) and (inside == README or not _GUIDE.fullmatch(inside))


def _check_change(
    path: str, entry: GitFile | None, trusted: Mapping[str, GitFile], place: str
) -> None:
    submitted = _SUBMISSION_FILE.fullmatch(path)
    if path.split("/")[1:2] == [RESULTS]:
        raise InputError(
            f"{place}: a pull request may not add, edit or remove a result. Undo that: CI writes "
            "results after the merge."
        )
    if path.split("/")[1:] == [DEFINITION]:
        raise InputError(f"{place}: only a maintainer defines or changes a board.")
    if entry and not entry.is_plain_file:
        raise InputError(f"{place}: a symbolic link or a submodule, where only files belong.")
    if path != README and not (submitted and f"{submitted[1]}/{DEFINITION}" in trusted):
        raise InputError(
            f"{place}: not a file of a submission to an existing board. Commit only the folder "
            "that `leaderboard submit` makes."
        )
    if entry:
        limit = SIZE_LIMITS[submitted[2]] if submitted else _MAX_README_BYTES
        files.check_size(entry.size, limit, place)


def _judge_submissions(
    root: Path, changes: Changes, references_folder: Path | None, outcome: Review
) -> None:
    folders = sorted(filter(Path.exists, submissions_among(root, set(changes))))
    for board in open_boards(root):
        own = [folder for folder in folders if folder.parent.parent == board.folder]
        references = find_references(board, references_folder) if own else None
        columns = [table_column(key) for key in board.shown_columns]
        rows: list[list[Cell | str]] = []
        for folder in own:
            try:
                submission = read_submission(folder)
                status, scores = _judge(submission, board, references, outcome)
            except InputError as refusal:
                outcome.refusals.append(str(refusal))
                continue
            card = submission.metadata
            row = Row(name=card.system, upper_bound=card.upper_bound, scores=scores)
            figures = [score_cell(row, column) for column in columns]
            rows.append([board.label, row.label, card.face_policy, status, *figures])
        if rows:
            headings = ["Board", "System", "Faces", "Status", *(c.heading for c in columns)]
            outcome.tables.append(Table("", headings, rows))

    if README in changes and not outcome.refusals:
        written = (root / README).read_bytes() if changes[README] else b""
        if written.replace(b"\r\n", b"\n") != readme(all_standings(root)).encode():
            outcome.refusals.append(
                f"{root / README}: not what `leaderboard build` writes. Undo the change: CI "
                "rebuilds the file after the merge."
            )


def _judge(
    submission: Submission, board: Board, references: BoardReferences | None, outcome: Review
) -> tuple[str, Mapping[str, float | None]]:
    """Its status and its scores."""
    admit(submission, board, references, str(submission.folder))
    if lacking := lacking_samples(submission, board, references):
        outcome.warnings.append(f"{submission.name} cannot be scored: it has {lacking}.")
        return f"pending: {lacking}", {}
    if references:
        scores = compute(submission, board, references).scores
        for warning in warnings_about(submission, board, references):
            outcome.warnings.append(f"{submission.name}: {warning}")
        return "scored", scores
    if reason := not_the_test_set(submission, board):
        raise InputError(f"{submission.folder}: {reason}")
    if board.pin is None:
        note = size_note(len(submission.captions), board)
        outcome.remarks.append(
            f"{board.name} is not pinned yet, so the ids of {submission.name} are checked only "
            "for their number and form." + (f" It has {note}." if note else "")
        )
    return "pending: scored after the merge", {}


def _bullets(texts: list[str]) -> str:
    more = [f"And {len(texts) - _MAX_LISTED:,} more."] if len(texts) > _MAX_LISTED else []
    return "".join(f"- {escape_markdown(text)}\n" for text in [*texts[:_MAX_LISTED], *more])
