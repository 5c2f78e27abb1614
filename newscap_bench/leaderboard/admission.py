"""Whether a well-formed submission belongs on a board."""

from collections.abc import Mapping, Sequence

from newscap_bench.datasets.corpora import CORPORA
from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.leaderboard.boards import Board
from newscap_bench.leaderboard.references import References, hash_of_ids
from newscap_bench.leaderboard.submissions import Submission, namesake
from newscap_bench.text.overlap import plain_words

# A system gets a few formulaic captions exactly right. No system gets half of them.
MAX_SHARE_OF_REFERENCES = 0.5


def admit(submission: Submission, board: Board, references: References | None, place: str) -> None:
    """Raise an InputError that says why not. Without references, the board's pin checks the ids."""
    system = submission.metadata.system
    if other := namesake(board, system, other_than=submission.folder):
        raise InputError(f"{place}: {other} is also named {quoted(system)}. Choose another name.")
    if submission.metadata.upper_bound and not board.synthetic:
        raise InputError(
            f"{place}: an upper bound is made from the references, so its captions would give "
            f"them away. Those of {board.name} are private."
        )
    if references is None:
        _check_ids_by_hash(submission, board, place)
        return
    texts = {row["id"]: row["references"] for row in references.rows}
    _check_ids(submission, texts, board, place)
    refuse_references_as_captions(submission.captions, texts, board, place)


def size_note(samples: int, board: Board) -> str | None:
    """Only a note, since copies of these corpora differ in size."""
    corpus = CORPORA.get(board.quotes or "")
    if corpus is None or samples == corpus.test_size:
        return None
    return f"{counted(samples, 'sample')}, where the paper's test split has {corpus.test_size:,}"


def refuse_references_as_captions(
    captions: Mapping[str, str], references: Mapping[str, Sequence[str]], board: Board, place: str
) -> None:
    if board.synthetic:
        return
    copies = sum(
        plain_words(captions[key]) in map(plain_words, texts) for key, texts in references.items()
    )
    if copies > MAX_SHARE_OF_REFERENCES * len(captions):
        raise InputError(
            f"{place}: {copies:,} of {len(captions):,} captions equal their references, which "
            "must not be published. Check that the file's 'caption' field is what the system wrote."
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
    if board.pin and hash_of_ids(submission.captions) != board.pin.ids_sha256:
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
