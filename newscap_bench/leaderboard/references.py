"""A board's references: finding a copy, holding it against the pin, and keeping it private."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.dataset import Split
from newscap_bench.errors import CheckFailedError, InputError, MissingRequirementError
from newscap_bench.leaderboard.boards import DEFINITION, Board, Pin
from newscap_bench.leaderboard.files import sha256
from newscap_bench.records.record import Record
from newscap_bench.records.source import read_source
from newscap_bench.system.outputs import Kind, check_output
from newscap_bench.system.storage import writing
from newscap_bench.text.tidy import tidy

_ROW_KEYS = {"id", "references", "has_face", "article_id"}


@dataclass(frozen=True)
class BoardReferences:
    source: str
    rows: list[dict[str, Any]]
    """All that scoring reads, sorted by id: `_ROW_KEYS`, and `language` where that counts."""
    split: Split | None = None
    """If they come from the store."""

    @cached_property
    def text(self) -> str:
        return "".join(json.dumps(row) + "\n" for row in self.rows)

    @cached_property
    def by_id(self) -> dict[str, list[str]]:
        return {row["id"]: row["references"] for row in self.rows}

    @cached_property
    def pin(self) -> Pin:
        ids = hash_of_ids(self.by_id)
        return Pin(samples=len(self.rows), ids_sha256=ids, references_sha256=sha256(self.text))


def hash_of_ids(ids: Iterable[str]) -> str:
    return sha256(json.dumps(sorted(ids)))


def difference(pin: Pin, other: Pin) -> str:
    """How the first differs from the second."""
    if pin.samples != other.samples:
        return f"it has {pin.samples:,} samples, not {other.samples:,}"
    if pin.ids_sha256 != other.ids_sha256:
        return "its ids differ"
    return "its captions, face flags or article ids differ"


def find_references(board: Board, folder: Path | None) -> BoardReferences | None:
    """The private folder's copy, or else the store's, provided that it is the pinned one."""
    copy = copy_in_folder(board, folder) or copy_in_store(board)
    if copy is None or board.pin is None or board.pin == copy.pin:
        return copy
    raise CheckFailedError(
        f"{copy.source} is not the copy that {board.folder / DEFINITION} pins: "
        f"{difference(copy.pin, board.pin)}. Get that copy. If the board is meant to change, run "
        f"`leaderboard pin {board.name}`."
    )


def stored_split(board: Board) -> Split | None:
    """The board's split in the store. A participant's copy of it has no references."""
    if not board.synthetic and not store.is_stored(board.dataset):
        return None
    # Faces that somebody has detected since the import must not make their copy a different one.
    dataset = open_dataset(board.dataset).with_source_faces()
    return dataset.split(board.split) if board.split in dataset.split_names else None


def copy_in_store(board: Board) -> BoardReferences | None:
    split = stored_split(board)
    if split is None or not split.has_references:
        return None
    records = (
        Record("", key, references=(text,), has_face=face, article_id=article, language=language)
        for key, text, face, article, language in split.rows(
            "id", "reference", "has_face", "article_id", "language"
        )
    )
    return BoardReferences(str(split), _rows(records, board), split)


def copy_in_folder(board: Board, folder: Path | None) -> BoardReferences | None:
    if folder is None:
        return None
    paths = (folder / f"{board.name}.jsonl.gz", folder / f"{board.name}.jsonl")
    path = next(filter(Path.exists, paths), None)
    if path is None:
        return None
    try:
        records = read_source(path, "references").records
    except InputError as error:
        line = re.match(rf"{re.escape(str(path))}(, line \d+)", str(error))
        raise InputError(
            f"{path}{line[1] if line else ''}: not a readable file of references. The reason is "
            "withheld, since it may quote one. Write the file again with `leaderboard pin "
            "--export`, or pass it to `eval --refs` in private to see the reason."
        ) from None
    seen = set()
    for record in records:
        if record.id is None or record.id in seen or not record.references:
            raise InputError(f"{record.place}: every line needs a reference, and an id of its own.")
        seen.add(record.id)
    return BoardReferences(str(path), _rows(records, board))


def _rows(records: Iterable[Record], board: Board) -> list[dict[str, Any]]:
    rows = []
    for record in records:
        # A multilingual protocol scores texts as they are written.
        texts = record.references if board.multilingual else map(tidy, record.references)
        row = {
            "id": record.id,
            "references": sorted(texts),
            "has_face": record.has_face,
            "article_id": record.article_id,
        }
        if board.multilingual:
            row["language"] = record.language
        rows.append(row)
    return sorted(rows, key=lambda row: str(row["id"]))


def _is_exported(path: Path) -> bool:
    try:
        with gzip.open(path) as lines:
            return bool(json.loads(lines.readline(1 << 20)).keys() - {"language"} == _ROW_KEYS)
    except EOFError:
        return False


EXPORT = Kind("an export of a board's references", _is_exported)


def export(
    board: Board, references: BoardReferences, folder: Path, inputs: list[Path], overwrite: bool
) -> Path:
    """Write the file that --references reads."""
    root = board.folder.resolve().parent
    public = next((top for top in (root, *root.parents) if (top / ".git").exists()), root)
    if folder.resolve().is_relative_to(public):
        raise InputError(f"{folder} is inside {public}, which is published. Choose another folder.")
    target = folder / f"{board.name}.jsonl.gz"
    check_output(target, EXPORT, inputs=inputs, overwrite=overwrite)
    with writing(target) as file:
        file.write(gzip.compress(references.text.encode(), mtime=0))
    return target


@contextmanager
def withholding_errors(
    board: Board, references: BoardReferences, predictions: Path
) -> Iterator[None]:
    """An error that is raised while scoring may quote a reference, and CI's logs are public."""
    try:
        yield
    except Exception as error:
        if board.synthetic:
            raise
        kind = MissingRequirementError if isinstance(error, MissingRequirementError) else InputError
        raise kind(
            f"Scoring {predictions} against {references.source} failed ({type(error).__name__}). "
            "The reason is withheld, since it may quote a reference. To see it, run "
            "`newscap-bench setup`, then `newscap-bench eval` on these files, in private."
        ) from None
