"""Making a submission's folder from a predictions file in any format."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from newscap_bench.captioners.labels import shareable
from newscap_bench.errors import CheckFailedError, InputError, counted, first_few, quoted
from newscap_bench.leaderboard import FINE_TUNED, UNSTATED, ZERO_SHOT, files
from newscap_bench.leaderboard.boards import Board
from newscap_bench.leaderboard.references import (
    BoardReferences,
    find_references,
    hash_of_ids,
    stored_split,
)
from newscap_bench.leaderboard.submissions import (
    PREDICTIONS,
    SIZE_LIMITS,
    Submission,
    SystemCard,
    admit,
    lacking_samples,
    namesake,
    not_the_test_set,
    read_metadata,
    refuse_references_as_captions,
    size_note,
    warnings_about,
)
from newscap_bench.records.rows import read_rows
from newscap_bench.records.values import is_null
from newscap_bench.scoring.options import Options
from newscap_bench.scoring.samples import Samples, identified
from newscap_bench.system.documents import validated
from newscap_bench.system.progress import say
from newscap_bench.text.tidy import tidy, transliterate

_CARRIED_OVER = (
    "face_policy",
    "training",
    "model",
    "revision",
    "prompt_hash",
    "prompt_settings",
    "decoding",
)
_NAME_LENGTH = 48
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d")


def references_at_hand(board: Board, folder: Path | None) -> BoardReferences | None:
    try:
        return find_references(board, folder)
    except CheckFailedError as error:  # The wrong copy is no worse than none.
        say(f"note: {error}")
        return None


def read_captions(
    predictions: str, options: Options, board: Board, references: BoardReferences | None
) -> Samples:
    """Each caption under its sample's id, paired as `eval` would pair it."""
    if board.earlier_ids and Path(predictions).is_file():
        # Made for an earlier revision, it may have ids that the board has dropped since.
        with suppress(InputError):
            alone = identified(predictions, None, options)
            if board.earlier_revision(hash_of_ids(record.id or "" for record in alone.records)):
                return alone
    if references:
        # Of a private file only the ids, since a message about the pairing shows the first row.
        ids = [{"id": key} for key in references.by_id]
        return identified(predictions, references.split or ids, options)
    # A participant's copy has no references, and can still tell which sample a caption is for.
    split = stored_split(board)
    if split and board.pin and hash_of_ids(split.column("id")) == board.pin.ids_sha256:
        return identified(predictions, split, options)
    return identified(predictions, None, options)


def submit(
    predictions: str,
    samples: Samples,
    card: SystemCard,
    board: Board,
    references: BoardReferences | None,
) -> Submission:
    """Write the folder, if the board admits it, and say what is to be done next."""
    captions = {record.id or "": record.prediction or "" for record in samples.records}
    submission = Submission(_folder(board, card.system), card, captions)
    size = len(submission.text.encode())
    files.check_size(size, SIZE_LIMITS[PREDICTIONS], f"{predictions}'s ids and captions")
    inline = {record.id or "": record.references for record in samples.records}
    refuse_references_as_captions(captions, inline, board, predictions)
    admit(submission, board, references, predictions)
    if lacking := lacking_samples(submission, board, references):
        raise InputError(
            f"{predictions} has {lacking}. Get the samples of revision {board.revision} from the "
            "organisers, and caption them all."
        )
    obstacle = not_the_test_set(submission, board)
    if obstacle and references is None:
        raise InputError(f"{predictions}: {obstacle}")

    for note in [*samples.notes, *_notes(submission, board, references)]:
        say(f"note: {note}")
    for warning in warnings_about(submission, board, references) if references else ():
        say(f"warning: {warning}")
    submission.save()
    saved = f"Saved {counted(len(captions), 'caption')} for {board.label}."
    if obstacle:
        say(
            f"{saved} Their ids fit your copy, but the board is not pinned to it. Until a "
            f"maintainer has run `leaderboard pin`, a pull request will be refused: {obstacle}"
        )
    else:
        say(
            f"{saved} Commit this folder alone and open a pull request: the row is pending until "
            "it has been scored."
        )
    return submission


def _notes(submission: Submission, board: Board, references: BoardReferences | None) -> list[str]:
    notes, card = [], submission.metadata
    if earlier := board.earlier_revision(submission.ids_sha256):
        notes.append(
            f"These are the ids of revision {earlier.revision}. The board is at revision "
            f"{board.revision}, and scores only the samples that it has now."
        )
    if board.pin is None and references is None:
        notes.append("The ids will be checked when the submission is scored.")
        if size := size_note(len(submission.captions), board):
            notes.append(f"The file has {size}. Is it the whole split?")
    if card.training is None and not card.has_shots:
        notes.append("Pass --zero-shot or --fine-tuned to say how the system was trained.")
    if card.face_policy == UNSTATED:
        notes.append("The row will show its face policy as unstated: see --face-policy.")
    return notes


def describe(
    predictions: str,
    samples: Samples,
    typed: Mapping[str, Any],
    earlier: SystemCard | None,
    encoding: str | None,
) -> SystemCard:
    """From the user's options, then the file's lines, then the submission that this replaces.

    `typed` holds SystemCard's fields. None stands for one not given, and "" removes one.
    """
    fields: dict[str, Any] = {
        key: (tidy(value) or None) if isinstance(value, str) else value
        for key, value in typed.items()
    }
    if Path(predictions).is_file():
        fields = _with_the_lines(fields, predictions, encoding)
    else:
        say(
            "note: A pipe can be read only once, so its lines' model, prompt and face policy are "
            "not carried over. Name a file to keep them."
        )
    if any(record.upper_bound for record in samples.records):
        fields["upper_bound"] = True
    if earlier:
        unsaid = [key for key in typed if typed[key] is None and fields[key] is None]
        stated = {key: value for key, value in earlier if value not in (None, False, UNSTATED)}
        kept = {key: stated[key] for key in unsaid if key in stated}
        fields |= kept
        if kept:
            listed = ", ".join(f"{key} {quoted(value, 100)}" for key, value in kept.items())
            say(f"note: Kept from the earlier submission: {listed}.")
        # These describe the captions that are replaced, so they must come from the new lines.
        if dropped := [key for key in stated if key not in typed and fields.get(key) is None]:
            say(f"note: These lines give no {', '.join(dropped)}, so the row no longer does.")
    fields["face_policy"] = fields["face_policy"] or UNSTATED
    fields["upper_bound"] = bool(fields["upper_bound"])
    return validated(SystemCard, fields, "The submission")


def replaced_card(board: Board, system: str, replace: bool) -> SystemCard | None:
    existing = namesake(board, system)
    if existing and not replace:
        raise InputError(
            f"{existing} already holds {quoted(system)}. Pass --replace to overwrite it, or "
            "choose another --name."
        )
    return read_metadata(existing) if existing else None


def _with_the_lines(
    options: Mapping[str, Any], predictions: str, encoding: str | None
) -> dict[str, Any]:
    """Add what `predict` writes on each line. Options and lines must all agree."""
    found: dict[str, dict[str, Any]] = {field: {} for field in _CARRIED_OVER}
    with suppress(InputError):  # Not every format is made of rows.
        for _, row in read_rows(predictions, encoding=encoding):
            for field in found.keys() & row.keys():
                if (value := _carried_value(field, row[field])) is not None:
                    found[field][json.dumps(value, sort_keys=True, default=str)] = value

    fields = dict(options)
    for field, distinct in found.items():
        values, option = [*distinct.values()], fields.get(field)
        if len(values) > 1 or (values and option not in (None, values[0])):
            stated = f", and the command says {quoted(option)}" if option else ""
            raise InputError(
                f"{predictions}: its lines give {field!r} as {first_few(values, 3)}{stated}. A "
                "submission is one system, with one policy, model, prompt and decoding. If it "
                "combines several on purpose, remove the field from its lines."
            )
        fields[field] = values[0] if values else option
    return fields | shareable({field: fields[field] for field in _CARRIED_OVER})


def _carried_value(field: str, value: Any) -> Any:
    text = "" if is_null(value) else tidy(str(value))
    if field == "face_policy":
        return text.lower() or "none"
    if field == "training":  # Another tool's field of this name may mean something else.
        return text.lower() if text.lower() in (ZERO_SHOT, FINE_TUNED) else None
    return value if isinstance(value, dict) else text or None


def _folder(board: Board, system: str) -> Path:
    if existing := namesake(board, system):
        return existing
    words = re.findall("[a-z0-9]+", transliterate(system).lower())
    name = "-".join(words)[:_NAME_LENGTH].rstrip("-")
    taken = {folder.name for folder in board.submission_folders()}
    if not name or name in taken or _RESERVED_ON_WINDOWS.fullmatch(name):
        name = f"{name or 'system'}-{files.sha256(system)[:8]}"
    if name in taken:
        raise InputError(f"{board.submission_folder(name)} is in the way. Remove it.")
    return board.submission_folder(name)
