"""A submission's folder, of captions and never scores, and whether it belongs on a board."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

from newscap_bench.datasets.corpora import CORPORA
from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.leaderboard import FACE_POLICIES, FINE_TUNED, ZERO_SHOT, files
from newscap_bench.leaderboard.boards import Board
from newscap_bench.leaderboard.files import BoardFile, Link, must_be, one_line, one_of
from newscap_bench.leaderboard.references import BoardReferences, hash_of_ids
from newscap_bench.records.record import Record
from newscap_bench.records.values import parse_id, parse_prediction
from newscap_bench.system.progress import printable
from newscap_bench.system.storage import atomic_path, write_text
from newscap_bench.text.overlap import plain_words
from newscap_bench.text.protocols import PROTOCOLS
from newscap_bench.text.tidy import tidy
from newscap_bench.text.warnings import suspicious_text

METADATA, PREDICTIONS = "submission.json", "predictions.jsonl"
SIZE_LIMITS = {METADATA: files.MAX_DOCUMENT_BYTES, PREDICTIONS: 20_000_000}

# A system gets a few formulaic captions exactly right. No system gets half of them.
MAX_SHARE_OF_REFERENCES = 0.5

# Copies of a corpus differ by the images that could be fetched, which is a few per cent.
_SIZE_TOLERANCE = 0.1
_ID_SHAPES = {
    "goodnews": (r"[0-9a-f]{24}_\d+", "the article's id of 24 hex digits, '_' and a number"),
    "nytimes800k": (r"[0-9a-f]{64}", "the image's hash of 64 hex digits"),
}
_MAX_SETTINGS = 1000


def _is_short_json(value: object) -> bool:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return len(text) <= _MAX_SETTINGS and printable(text) == text


_Line = Annotated[str, one_line(200)]
_Settings = Annotated[Any, must_be(f"up to {_MAX_SETTINGS:,} characters of JSON", _is_short_json)]


class SystemCard(BoardFile):
    """What submission.json says of the system."""

    FORMAT_VERSION: ClassVar[int] = 2

    system: Annotated[str, one_line(120)]
    paper: Link | None = None
    code: Link | None = None
    backbone: _Line | None = None
    extra_data: _Line | None = None
    extra_models: _Line | None = None
    face_policy: Annotated[str, one_of(*FACE_POLICIES)]
    upper_bound: bool
    """The system looks at the references, so it is shown but not ranked."""
    # Format 1 ends here.
    training: Annotated[str, one_of(ZERO_SHOT, FINE_TUNED)] | None = None
    model: _Line | None = None
    revision: _Line | None = None
    prompt_hash: _Line | None = None
    prompt_settings: _Settings = None
    decoding: _Settings = None

    @property
    def has_shots(self) -> bool:
        """Whether its prompt held examples."""
        return isinstance(self.prompt_settings, dict) and bool(self.prompt_settings.get("shots"))


@dataclass(frozen=True)
class Submission:
    folder: Path
    metadata: SystemCard
    captions: Mapping[str, str]
    """By id."""

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def text(self) -> str:
        """The predictions' file as we write it."""
        return "".join(
            json.dumps({"id": key, "caption": caption}, ensure_ascii=False) + "\n"
            for key, caption in sorted(self.captions.items())
        )

    @property
    def sha256(self) -> str:
        """Of the content, so that a checkout with other line ends has the same hash."""
        return files.sha256(self.text)

    @cached_property
    def ids_sha256(self) -> str:
        return hash_of_ids(self.captions)

    def save(self) -> None:
        if self.folder.exists():
            self._write_into(self.folder)
        else:
            with atomic_path(self.folder) as draft:
                self._write_into(draft)

    def _write_into(self, folder: Path) -> None:
        write_text(files.refuse_link(folder / PREDICTIONS), self.text)
        files.write_document(folder / METADATA, self.metadata)


def read_metadata(folder: Path) -> SystemCard:
    if not files.FOLDER_NAME.fullmatch(folder.name):
        raise InputError(
            f"{folder.parent}: {quoted(folder.name)} is not a submission's name, which has small "
            "letters, digits and dashes only. Make the folder with `leaderboard submit`."
        )
    files.refuse_other_entries(folder, tuple(SIZE_LIMITS))
    return files.read_document(folder / METADATA, SystemCard)


def read_submission(folder: Path) -> Submission:
    metadata, path = read_metadata(folder), folder / PREDICTIONS
    captions: dict[str, str] = {}
    for place, row in files.read_values(path, SIZE_LIMITS[PREDICTIONS]):
        # Any other field could carry references into the repository.
        if not isinstance(row, dict) or row.keys() != {"id", "caption"}:
            raise InputError(
                f"{place}: a line holds 'id' and 'caption' and nothing else. Make the file with "
                "`leaderboard submit`."
            )
        key = parse_id(row["id"], place, "id")
        if key is None or key in captions:
            raise InputError(f"{place}: the id {quoted(row['id'])} is empty or repeated.")
        texts = row["caption"] if isinstance(row["caption"], list) else [row["caption"]]
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"{place}: the caption must be text.")
        captions[key] = parse_prediction(texts, place, literal=True)
    if not captions:
        raise InputError(f"{path}: there are no predictions in it.")
    return Submission(folder, metadata, captions)


def namesake(board: Board, system: str, other_than: Path | None = None) -> Path | None:
    """The board's submission of this name, if it has one. Each row needs a name of its own."""
    for folder in board.submission_folders():
        try:
            if folder != other_than and _plain(read_metadata(folder).system) == _plain(system):
                return folder
        except InputError:
            continue  # It is reported when its own turn comes.
    return None


def _plain(name: str) -> str:
    return tidy(name).casefold()


def admit(
    submission: Submission, board: Board, references: BoardReferences | None, place: str
) -> None:
    """Raise an InputError that says why not. Without references, the board's pin checks the ids.

    The ids of an earlier revision are admitted too, so that a correction costs nobody their place.
    """
    system = submission.metadata.system
    if other := namesake(board, system, other_than=submission.folder):
        raise InputError(f"{place}: {other} is also named {quoted(system)}. Choose another name.")
    if submission.metadata.upper_bound and not board.synthetic:
        raise InputError(
            f"{place}: an upper bound is made from the references, so its captions would give "
            f"them away. Those of {board.name} are private."
        )
    if not board.earlier_revision(submission.ids_sha256):
        if references:
            _check_ids(submission, references.by_id, board, place)
        else:
            _check_ids_by_hash(submission, board, place)
    if references:
        refuse_references_as_captions(submission.captions, references.by_id, board, place)


def lacking_samples(
    submission: Submission, board: Board, references: BoardReferences | None = None
) -> str | None:
    """Why a submission to an earlier revision cannot be scored, as far as is known here."""
    earlier = board.earlier_revision(submission.ids_sha256)
    if earlier is None or board.pin is None:
        return None
    if references:
        count = len(references.by_id.keys() - submission.captions.keys())
    else:
        count = earlier.lacks or board.pin.samples - len(submission.captions)
    if count <= 0:
        return None
    return f"no caption for {counted(count, 'sample')} added since revision {earlier.revision}"


def warnings_about(submission: Submission, board: Board, references: BoardReferences) -> list[str]:
    """Those of `eval`. They quote no private reference."""
    records = [
        Record(f"id {quoted(key)}", key, submission.captions[key], tuple(texts))
        for key, texts in references.by_id.items()
    ]
    cased = PROTOCOLS[board.protocol].keeps_case
    warnings = suspicious_text(records, cased, cleaned=False, private=not board.synthetic)
    if empty := [record.id for record in records if not record.prediction]:
        warnings.append(
            f"{counted(len(empty), 'empty prediction')} ({first_few(empty, 3)}), scored as such."
        )
    return warnings


def not_the_test_set(submission: Submission, board: Board) -> str | None:
    """Why these cannot be a corpus's test ids. It is all that an unpinned board can check."""
    name = board.quotes or board.dataset
    if board.pin or board.split != "test" or name not in _ID_SHAPES:
        return None
    corpus, (pattern, shape), ids = CORPORA[name], _ID_SHAPES[name], submission.captions
    odd = [key for key in ids if not re.fullmatch(pattern, key)]
    faults = []
    if abs(len(ids) - corpus.test_size) > _SIZE_TOLERANCE * corpus.test_size:
        faults.append(f"it has {counted(len(ids), 'id')}, and that has about {corpus.test_size:,}")
    # Half, since the shapes are known from excerpts, and the corpus may hold exceptions.
    if len(odd) > len(ids) / 2:
        faults.append(f"its ids ({first_few(odd, 3)}) are not {shape}")
    if not faults:
        return None
    return (
        f"this cannot be the test set of {corpus.title}: {'; '.join(faults)}. Submit a caption for "
        "every sample of the split, under the dataset's own ids."
    )


def size_note(samples: int, board: Board) -> str | None:
    """Only a note, since copies of these corpora differ in size."""
    corpus = CORPORA.get(board.quotes or "")
    if corpus is None or samples == corpus.test_size:
        return None
    return f"{counted(samples, 'sample')}, where VACNIC's test split has {corpus.test_size:,}"


def refuse_references_as_captions(
    captions: Mapping[str, str], references: Mapping[str, Sequence[str]], board: Board, place: str
) -> None:
    if board.synthetic:
        return
    copies = sum(
        plain_words(caption) in map(plain_words, references.get(key, ()))
        for key, caption in captions.items()
    )
    if copies > MAX_SHARE_OF_REFERENCES * len(captions):
        raise InputError(
            f"{place}: {copies:,} of {len(captions):,} captions equal their references, which "
            "must not be published. Name the field that the system wrote with --prediction-field."
        )


def _check_ids(
    submission: Submission, expected: Mapping[str, object], board: Board, place: str
) -> None:
    missing = [key for key in expected if key not in submission.captions]
    unknown = [key for key in submission.captions if key not in expected]
    faults = [
        f"{counted(len(ids), f'{kind} id')} ({first_few(ids)})"
        for kind, ids in (("missing", missing), ("unknown", unknown))
        if ids
    ]
    if faults:
        raise InputError(f"{place}: {' and '.join(faults)}. {_remedy(board, len(expected))}")


def _check_ids_by_hash(submission: Submission, board: Board, place: str) -> None:
    if board.pin and submission.ids_sha256 != board.pin.ids_sha256:
        count = len(submission.captions)
        fault = (
            "the ids are not the board's" if count == board.pin.samples else counted(count, "id")
        )
        raise InputError(f"{place}: {fault}. {_remedy(board, board.pin.samples)}")


def _remedy(board: Board, samples: int) -> str:
    return (
        f"The board {board.name} needs a caption for each of the {samples:,} ids of "
        f'{board.dataset} ({board.split}); write "" where the system has none.'
    )
