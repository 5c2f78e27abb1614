"""What only an organiser does: starting a board, and pinning it to its references."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from newscap_bench import evaluate
from newscap_bench.datasets import open_dataset
from newscap_bench.errors import InputError, MissingRequirementError, counted, quoted
from newscap_bench.leaderboard import files, pages
from newscap_bench.leaderboard.boards import (
    DEFINITION,
    IGNORED,
    README,
    SITE,
    Board,
    BoardDefinition,
    EarlierIds,
    board_folders,
)
from newscap_bench.leaderboard.references import (
    BoardReferences,
    copy_in_folder,
    copy_in_store,
    difference,
    hash_of_ids,
)
from newscap_bench.leaderboard.standings import all_standings
from newscap_bench.leaderboard.submissions import read_submission, size_note
from newscap_bench.report.columns import column_called, known_columns
from newscap_bench.system.documents import validated
from newscap_bench.system.outputs import check_output
from newscap_bench.system.progress import say
from newscap_bench.system.storage import write_text
from newscap_bench.text.protocols import DEFAULT_PROTOCOL

# The site is built anew for each deployment, and the second is the name of exported references.
_TO_IGNORE = (f"/{SITE}/", "*.jsonl.gz")


def init(root: Path, name: str, choices: dict[str, Any], overwrite: bool) -> list[Path]:
    """Start a board that is pinned to an imported split. `choices` are keys of board.json."""
    if not files.FOLDER_NAME.fullmatch(name) or name == SITE:
        raise InputError(
            f"{quoted(name)} cannot be a board's name, which has small letters, digits and dashes "
            f"only, and is not {SITE!r}."
        )
    folder = root / name
    if files.entries(folder):
        raise InputError(
            f"{folder} is taken. Choose another name, or change that board with `leaderboard pin` "
            f"or in its {DEFINITION}."
        )
    split = open_dataset(choices["dataset"]).split(choices["split"])
    split.require_references("A board")
    fields = choices | {
        "title": choices["title"] or name,
        "dataset": split.dataset.name,
        "split": split.name,
        "protocol": choices["protocol"] or split.protocol or DEFAULT_PROTOCOL,
        "rank_by": column_called(choices["rank_by"], known_columns()) or choices["rank_by"],
    }
    board = Board(folder=folder, **dict(validated(BoardDefinition, fields, "The board")))
    # A protocol that does not fit the language is refused now, and not at the first submission.
    trial = [{"id": key, "caption": "trial"} for key in split.column("id")]
    evaluate(trial, split, metrics="bleu", protocol=choices["protocol"], language=board.language)
    references = copy_in_store(board)
    assert references is not None
    readme, ignored = files.refuse_link(root / README), files.refuse_link(root / IGNORED)
    check_output(readme, pages.GENERATED_README, overwrite=overwrite)
    if board_folders(root):
        all_standings(root)  # A fault in another board must stop this before anything is written.

    save_pinned(pinned(board, references), references)
    present = ignored.read_text("utf-8").splitlines() if ignored.exists() else []
    lines = present + [line for line in _TO_IGNORE if line not in present]
    write_text(ignored, "\n".join(lines) + "\n")
    write_text(readme, pages.readme(all_standings(root)))
    return [folder / DEFINITION, ignored, readme]


def copy_to_pin(board: Board, folder: Path | None, source: str | None) -> BoardReferences:
    """`source` is "dataset", "references", or None if the user has not chosen."""
    private = None if source == "dataset" else copy_in_folder(board, folder)
    imported = None if source == "references" else copy_in_store(board)
    if private and imported and private.pin != imported.pin:
        raise InputError(
            f"There are two copies to pin. {imported.source} is not the same as {private.source}: "
            f"{difference(imported.pin, private.pin)}. Run `leaderboard pin {board.name}` with "
            "--source dataset for the first, or --source references for the second."
        )
    copy = imported or private
    if copy is None:
        raise MissingRequirementError(
            f"There are no references of {board.dataset} ({board.split}) to pin"
            f"{f' under --source {source}' if source else ''}. Import them with `newscap-bench "
            f"data import`, or pass --references and a folder that has {board.name}.jsonl."
        )
    return copy


def pinned(board: Board, references: BoardReferences, change: str | None = None) -> Board:
    """The board with these references. If it had others, that is a new revision."""
    old, new = board.pin, references.pin
    fields = dict(board) | {"pin": new, "change": change or board.change}
    if old is not None and old != new:
        revisions = {ids.ids_sha256: ids.revision for ids in board.earlier_ids}
        revisions[old.ids_sha256] = board.revision
        revisions.pop(new.ids_sha256, None)
        lacking = _lacking_by_ids(board, references)
        summary = f"Against revision {board.revision}, {difference(new, old)}."
        fields |= {
            "revision": board.revision + 1,
            "change": change or summary,
            "earlier_ids": [
                EarlierIds(revision=revision, ids_sha256=ids, lacks=lacking.get(ids))
                for ids, revision in revisions.items()
            ],
        }
    return validated(Board, fields, "The board")


def _lacking_by_ids(board: Board, references: BoardReferences) -> dict[str, int]:
    """A pin keeps only a hash of its ids, so the submissions tell what those were."""
    lacking = {}
    for folder in board.submission_folders():
        with suppress(InputError):  # `check` reports it.
            ids = read_submission(folder).captions.keys()
            lacking[hash_of_ids(ids)] = len(references.by_id.keys() - ids)
    return lacking


def save_pinned(board: Board, references: BoardReferences) -> None:
    board.save()
    say(
        f"Pinned {board.label}, revision {board.revision}, to the "
        f"{counted(len(references.rows), 'sample')} of {references.source}."
    )
    if note := size_note(len(references.rows), board):
        say(f"warning: that is {note}.")
