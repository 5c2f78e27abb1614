"""A submission's scores: computing them, and the file that stores them."""

import json
import math
import os
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, InstanceOf

from newscap_bench import __version__, evaluate
from newscap_bench.errors import InputError
from newscap_bench.leaderboard import files
from newscap_bench.leaderboard.boards import Board
from newscap_bench.leaderboard.files import BoardFile, Hash, must_be, one_line
from newscap_bench.leaderboard.references import BoardReferences, withholding_errors
from newscap_bench.leaderboard.submissions import PREDICTIONS, Submission

TOLERANCE = 1e-6
"""On the scale of 100. Processors round sums differently, by far less than this."""

RESAMPLES, _SEED = 1000, 0

_Score = Annotated[InstanceOf[float], must_be("a finite number", math.isfinite)]
_Interval = Annotated[list[_Score], Field(min_length=2, max_length=2)]


class StoredResult(BoardFile):
    """The scores, with the hashes of what they were computed from."""

    FORMAT_VERSION: ClassVar[int] = 2

    predictions_sha256: Hash
    references_sha256: Hash
    signature: Annotated[str, one_line(300)]
    scores: dict[str, _Score | None]
    intervals: dict[str, _Interval | None]
    checksum: Hash | None = None
    """Shows an edit to those who cannot recompute. Only recomputing shows a forgery."""
    # Format 1 ends here.
    version: Annotated[str, one_line(40)] | None = None
    """Of the newscap-bench that computed it. Only the signature says whether it still holds."""

    @property
    def due_checksum(self) -> str:
        fields = self.model_dump(exclude={"checksum", "version"})
        return files.sha256(json.dumps(fields, sort_keys=True))

    def save(self, path: Path) -> None:
        files.write_document(path, self.model_copy(update={"checksum": self.due_checksum}))

    def outdated(self, submission: Submission, board: Board) -> str | None:
        """Why this is no longer the result of the submission on the board."""
        if self.predictions_sha256 != submission.sha256:
            return "the predictions have changed since they were scored"
        if board.pin is None or self.references_sha256 != board.pin.references_sha256:
            return "it was scored against references that the board does not pin"
        if not self.signature.startswith(f"protocol:{board.protocol}-"):
            return f"it was not scored under the board's protocol, {board.protocol}"
        if not self.scores.keys() == self.intervals.keys() == board.metric_by_column.keys():
            return "its columns are not the board's"
        return None

    def disagreement(self, fresh: "StoredResult") -> str | None:
        """The first way in which this differs from a recomputed result."""
        if self.signature != fresh.signature:
            return f"its signature is {self.signature}, and recomputing gives {fresh.signature}"
        for column in fresh.scores:
            score = self.scores[column], fresh.scores[column]
            if not _close(*score):
                return f"{column} is {score[0]}, and recomputing gives {score[1]}"
            ours, theirs = self.intervals[column], fresh.intervals[column]
            if not all(map(_close, ours or (None, None), theirs or (None, None))):
                return f"{column}'s interval is {ours}, and recomputing gives {theirs}"
        return None


def read_result(path: Path) -> StoredResult | None:
    if not os.path.lexists(path):
        return None
    result = files.read_document(path, StoredResult)
    if result.checksum != result.due_checksum:
        raise InputError(
            f"{path}: edited since it was computed. Restore it from git, or have "
            "`leaderboard update` recompute it."
        )
    return result


def compute(submission: Submission, board: Board, references: BoardReferences) -> StoredResult:
    # As a per-sample file's rows, whose texts are taken literally even if they look like lists. In
    # the references' order, since under `coco` the order can move the last digits.
    rows = [
        {"format_version": 1, **row, "caption": submission.captions[row["id"]]}
        for row in references.rows
    ]
    columns = board.metric_by_column
    with withholding_errors(board, references, submission.folder / PREDICTIONS):
        result = evaluate(
            rows,
            protocol=board.protocol,
            language=board.language,
            metrics=sorted(set(columns.values())),
            clean=False,  # That was the submitter's to choose.
            ci=True,
            resamples=RESAMPLES,
            seed=_SEED,
        )
    scores, intervals = result.columns(), result.intervals
    return StoredResult(
        predictions_sha256=submission.sha256,
        references_sha256=references.pin.references_sha256,
        signature=result.signature,
        scores={column: scores[column] for column in columns},
        intervals={column: intervals[column] for column in columns},
        version=__version__,
    )


def _close(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return abs(first - second) <= TOLERANCE
