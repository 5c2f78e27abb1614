"""The boards as Markdown."""

from collections.abc import Sequence
from urllib.parse import quote

from newscap_bench.leaderboard import standings
from newscap_bench.leaderboard.standings import COLUMNS, RANKED_BY, Listing, Row, Standings
from newscap_bench.report.escaping import escape_markdown
from newscap_bench.report.table import Cell

# Brackets, bars, quotes and the like would end the link or its table cell.
_KEPT_IN_LINKS = "%/:?#=&;+,@!"


def readme(boards: Sequence[Standings]) -> str:
    blocks = [
        "<!-- Written by `newscap-bench leaderboard build`. Do not edit. -->",
        f"# {standings.TITLE}",
        f"{standings.INTRODUCTION} See [how to submit](../CONTRIBUTING.md#submitting-to-a-"
        "leaderboard) and [how the boards work](../docs/leaderboard.md).",
    ]
    for board in boards:
        blocks.append(f"## {escape_markdown(board.title)}")
        if board.board.synthetic:
            blocks.append(f"**{standings.SYNTHETIC}**")
        blocks.append(escape_markdown(board.description))
        for listing in board.listings:
            synthetic = " (synthetic)" if board.board.synthetic else ""
            blocks.append(f"### {listing.kind.capitalize()}{synthetic}")
            blocks += [escape_markdown(listing.explanation), _table(listing)]
            if listing.signature:
                blocks.append(f"Signature: {escape_markdown(listing.signature)}")
        blocks += map(escape_markdown, board.board.notes)
    blocks.append("## Reading the tables")
    blocks.append("\n".join(f"- {escape_markdown(line)}" for line in standings.LEGEND))
    return "\n\n".join(blocks) + "\n"


def _table(listing: Listing) -> str:
    lines = [
        ["Rank", "System", *COLUMNS.values(), "Faces", "About"],
        ["---:", ":---", *["---:"] * len(COLUMNS), ":---", ":---"],
        *(_cells(row, listing) for row in listing.rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row: Row, listing: Listing) -> list[str]:
    unranked = "upper bound" if row.metadata.upper_bound else listing.kind
    links = (f"[{label}]({quote(url, safe=_KEPT_IN_LINKS)})" for label, url in row.links.items())
    return [
        str(row.rank or f"*{unranked}*"),
        escape_markdown(row.metadata.system) + (f"<sup>{row.marks}</sup>" if row.marks else ""),
        *(_score(row, column, listing) for column in COLUMNS),
        row.metadata.face_policy,
        "; ".join(filter(None, (escape_markdown(row.details), *links))),
    ]


def _score(row: Row, column: str, listing: Listing) -> str:
    value = row.scores.get(column)
    text = Cell(value).text
    if listing.kind == "quoted" and value is not None:
        return f"*{text}*"
    if listing.is_best(row, column):
        text = f"**{text}**"
    if column == RANKED_BY and (interval := row.intervals.get(column)):
        text += f"<br><sub>{interval[0]:.1f}–{interval[1]:.1f}</sub>"
    return text
