"""What the README and the site both show: each board's rows, in lists that never mix."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from newscap_bench.errors import CheckFailedError, InputError, counted
from newscap_bench.leaderboard import FACE_POLICIES, FINE_TUNED, UNSTATED, ZERO_SHOT
from newscap_bench.leaderboard.boards import Board, open_boards
from newscap_bench.leaderboard.results import RESAMPLES, StoredResult, read_result
from newscap_bench.leaderboard.submissions import (
    SystemCard,
    admit,
    lacking_samples,
    read_submission,
    size_note,
)
from newscap_bench.published import PublishedRow, papers, published_rows
from newscap_bench.report.columns import TableColumn, table_column
from newscap_bench.report.marks import name_cells, ranks, score_cells
from newscap_bench.report.rows import Row
from newscap_bench.report.table import Cell, Table, Value

FEW_SHOT = "few-shot"
TITLE = "News image captioning leaderboards"
INTRODUCTION = (
    "Nobody types in a score here. A system submits its captions, and newscap-bench computes its "
    "row. Any figures from papers stand apart, marked as quoted."
)
SYNTHETIC = "Synthetic data: these scores say nothing about real news."
EXAMPLE_LINE = '{"id": "the-sample-id", "caption": "Volunteers sort food in Queens on Monday."}'
READING = (
    f"Scores are multiplied by 100. Intervals come from {RESAMPLES:,} bootstrap resamples of whole "
    "articles. To learn whether two rows really differ, run newscap-bench compare on their "
    "predictions.",
    "Faces: " + "; ".join(f"{name} ({text})" for name, text in FACE_POLICIES.items()) + ".",
    f"A {ZERO_SHOT} system was not trained on the board's dataset, a {FEW_SHOT} one saw examples "
    f"from it in its prompt, and a {FINE_TUNED} one was trained on it. Rows with the same prompt "
    "hash were given the same prompt and context.",
    "Training, models, extra data and face policies are as each system's authors state them.",
    "An upper bound reads the references, so it has no rank.",
)


@dataclass(frozen=True)
class Entry:
    """A row of scores, and what a board says of its system."""

    card: SystemCard
    row: Row
    rank: int | None = None
    status: str = ""
    """Why it is pending, if there is more to say than that it awaits its turn."""

    @property
    def badges(self) -> list[str]:
        badges = [self.card.training] if self.card.training else []
        if self.card.has_shots:
            badges = [*(badge for badge in badges if badge != ZERO_SHOT), FEW_SHOT]
        if self.row.quoted and self.row.quoted.second_hand:
            badges.append("second-hand")
        return badges

    @property
    def details(self) -> str:
        card = self.card
        parts = (
            self.status,
            card.backbone,
            card.model and f"model {card.model}",
            card.prompt_hash and f"prompt {card.prompt_hash}",
            card.extra_data and f"†\N{NO-BREAK SPACE}{card.extra_data}",
            card.extra_models and f"‡\N{NO-BREAK SPACE}{card.extra_models}",
        )
        return "; ".join(filter(None, parts))

    @property
    def links(self) -> dict[str, str]:
        links = {"paper": self.card.paper, "code": self.card.code}
        return {label: address for label, address in links.items() if address}


@dataclass(frozen=True)
class Listing:
    kind: Literal["recomputed", "pending", "quoted"]
    explanation: str
    entries: list[Entry]
    columns: Sequence[TableColumn] = ()
    footnotes: Sequence[str] = ()

    @property
    def signature(self) -> str:
        return self.entries[0].row.signature

    @property
    def names(self) -> list[Cell]:
        return name_cells([entry.row for entry in self.entries])

    def cells(self, column: TableColumn, intervals: bool = True) -> list[Cell]:
        return score_cells([entry.row for entry in self.entries], column, intervals=intervals)

    def table(self, intervals_of: str) -> Table:
        """With the intervals of one column only, since Markdown has no room for more."""
        by_heading: dict[str, Sequence[Cell | Value]] = {}
        if self.kind == "recomputed":
            by_heading["Rank"] = [entry.rank for entry in self.entries]
        by_heading["System"] = self.names
        for column in self.columns:
            by_heading[column.heading] = self.cells(column, column.key == intervals_of)
        by_heading["Faces"] = [entry.card.face_policy for entry in self.entries]
        by_heading["About"] = [
            Cell("; ".join(filter(None, (*entry.badges, entry.details))), links=entry.links)
            for entry in self.entries
        ]
        signatures = [f"Signature: {self.signature}"] if self.signature else []
        rows = list(zip(*by_heading.values(), strict=True))
        return Table("", list(by_heading), rows, self.footnotes, signatures)


@dataclass(frozen=True)
class Standings:
    board: Board
    listings: list[Listing]

    @property
    def title(self) -> str:
        return self.board.title + (" (synthetic)" if self.board.synthetic else "")

    @property
    def columns(self) -> list[TableColumn]:
        return _columns(self.board)

    @property
    def description(self) -> str:
        board = self.board
        sentences = [
            f"The {board.split} split of {board.dataset}, under the protocol {board.protocol}."
        ]
        if board.pin:
            size = size_note(board.pin.samples, board) or counted(board.pin.samples, "sample")
            sentences.append(f"It has {size}.")
        if all(listing.kind == "quoted" for listing in self.listings):
            sentences.append("No predictions have been submitted yet.")
        if board.pin:
            change = f": {board.change}" if board.change else "."
            sentences.append(f"Revision {board.revision}{change}")
        return " ".join(sentences)


def all_standings(root: Path) -> list[Standings]:
    """From the stored files alone, so that anyone can build the boards without the references."""
    boards = open_boards(root)
    try:
        return [Standings(board, [*_submitted(board), *_quoted(board)]) for board in boards]
    except InputError as error:
        raise CheckFailedError(str(error)) from error


def best_first(rows: Sequence[Row], column: TableColumn) -> list[int]:
    """The rows' positions. Those without the score come last, and upper bounds after them."""

    def order(position: int) -> tuple[bool, bool, float]:
        score = rows[position].scores.get(column.key)
        return rows[position].upper_bound, score is None, -round(score or 0, column.decimals)

    return sorted(range(len(rows)), key=order)


def _columns(board: Board) -> list[TableColumn]:
    return [table_column(key) for key in board.shown_columns]


def _row(card: SystemCard, result: StoredResult | None = None) -> Row:
    row = Row(
        name=card.system,
        upper_bound=card.upper_bound,
        extra_data=card.extra_data,
        extra_models=card.extra_models,
    )
    if result is None:
        return row
    return replace(
        row, signature=result.signature, scores=result.scores, intervals=result.intervals
    )


def _submitted(board: Board) -> list[Listing]:
    scored: dict[str, list[Entry]] = defaultdict(list)
    pending = []
    for submission in map(read_submission, board.submission_folders()):
        admit(submission, board, None, str(submission.folder))
        card, result = submission.metadata, read_result(board.result_path(submission.name))
        if result is None or result.outdated(submission, board):
            pending.append(Entry(card, _row(card), status=lacking_samples(submission, board) or ""))
        else:
            scored[result.signature].append(Entry(card, _row(card, result)))

    ranked_by = table_column(board.rank_by)
    explanation = f"Computed from the submitted captions, and ranked by {ranked_by.title}."
    if len(scored) > 1:
        explanation += " Only rows of one signature can be compared."
    listings = [
        Listing("recomputed", explanation, _ranked(scored[signature], ranked_by), _columns(board))
        for signature in sorted(scored, key=lambda signature: (-len(scored[signature]), signature))
    ]
    if pending:
        listings.append(Listing("pending", "Submitted, and not yet scored.", pending))
    return listings


def _ranked(entries: list[Entry], column: TableColumn) -> list[Entry]:
    rows = [entry.row for entry in entries]
    places = ranks(rows, column)
    return [replace(entries[n], rank=places[n]) for n in best_first(rows, column)]


def _quoted(board: Board) -> list[Listing]:
    if board.quotes is None:
        return []
    published, ranked_by = published_rows(board.quotes), table_column(board.rank_by)
    entries = _ranked(list(map(_quoted_entry, published)), ranked_by)
    explanation = (
        f"Published figures, best {ranked_by.title} first. They come from their authors' own "
        "scripts, test sets and spaCy models, so they are not ranked, and cannot be compared "
        "exactly with each other or with recomputed ones. A second-hand row was copied from "
        "another paper's table, and not checked against the system's own paper."
    )
    footnotes = [f"{row.system}: {row.note}" for row in published if row.note]
    tables = sorted({row.printed_in for row in published if row.printed_in})
    footnotes += [f"{source}: {papers()[source].citation}." for source in tables]
    return [Listing("quoted", explanation, entries, _columns(board), footnotes)]


def _quoted_entry(published: PublishedRow) -> Entry:
    card = SystemCard(
        system=published.system or "",
        paper=published.url,
        extra_data=published.extra_data,
        extra_models=published.extra_models,
        face_policy=UNSTATED,
        upper_bound=False,
    )
    return Entry(card, Row.from_published(published))
