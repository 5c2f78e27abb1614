"""The boards as a README, and as one web page that fetches nothing."""

import math
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from newscap_bench.errors import CheckFailedError, InputError, quoted
from newscap_bench.leaderboard import GATED, standings
from newscap_bench.leaderboard.boards import README, SITE
from newscap_bench.leaderboard.files import is_link, refuse_link
from newscap_bench.leaderboard.git import Repository, submissions_among
from newscap_bench.leaderboard.standings import Standings, all_standings
from newscap_bench.report.escaping import escape_markdown
from newscap_bench.report.html.assets import content_security_policy, static_text
from newscap_bench.report.render import html_cell, render
from newscap_bench.system.outputs import Kind, beginning, check_output
from newscap_bench.system.storage import write_text

_README_MARK = "<!-- Written by `newscap-bench leaderboard build`. Do not edit. -->"
_SITE_MARKS = (f"<title>{standings.TITLE}</title>", '<p class="brand">newscap-bench</p>')
_MOST_TICKS = 5

GENERATED_README = Kind(
    "a README that `leaderboard build` wrote", lambda path: beginning(path).startswith(_README_MARK)
)
SITE_PAGE = Kind(
    "a site that `leaderboard build` wrote",
    lambda path: all(mark in beginning(path) for mark in _SITE_MARKS),
)


def build(
    root: Path, site_folder: Path | None, repository: str | None, overwrite: bool
) -> list[Path]:
    if repository and not is_link(repository):
        raise InputError(f"--repository must be an http(s):// address, not {quoted(repository)}.")
    boards = all_standings(root)
    front = refuse_link(root / README)
    page = refuse_link((site_folder or refuse_link(root / SITE)) / "index.html")
    check_output(front, GENERATED_README, overwrite=overwrite)
    check_output(page, SITE_PAGE, overwrite=overwrite)
    texts = {front: readme(boards), page: site(boards, repository)}
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)


def check_readme(root: Path, base: str | None) -> str:
    """Say how the README stands, or raise if it is stale."""
    expected, path = readme(all_standings(root)), refuse_link(root / README)
    if path.is_file() and path.read_text(encoding="utf-8", errors="replace") == expected:
        return f"{path} is up to date."
    changed = Repository(root).changed_since(base) if base else set()
    if changed and all(submissions_among(root, {name}) for name in changed):
        return f"{path} will be rebuilt once the changed submissions are merged."
    raise CheckFailedError(f"{path} is out of date. Run `newscap-bench leaderboard build`.")


def readme(boards: Sequence[Standings]) -> str:
    """It links to no other file, since it may stand in any repository."""
    blocks = [
        _README_MARK,
        f"# {standings.TITLE}",
        f"{standings.INTRODUCTION} See [how to submit](#submitting) and "
        "[how to read the tables](#reading-the-tables).",
    ]
    for board in boards:
        blocks.append(f"## {escape_markdown(board.title)}")
        if board.board.synthetic:
            blocks.append(f"**{standings.SYNTHETIC}**")
        blocks.append(escape_markdown(board.description))
        for listing in board.listings:
            synthetic = " (synthetic)" if board.board.synthetic else ""
            blocks.append(f"### {listing.kind.capitalize()}{synthetic}")
            blocks.append(escape_markdown(listing.explanation))
            blocks.append(render([listing.table(board.board.rank_by)], "markdown").strip())
        blocks += map(escape_markdown, board.board.notes or ())
    blocks += [
        "## Submitting",
        "You need newscap-bench, a caption for each id of the board's split, and no references. "
        "Each line of your file looks like this, as those of `newscap-bench predict` do:",
        f"```json\n{standings.EXAMPLE_LINE}\n```",
        "Run this at the top of a clone, with `--root` if this folder is not `leaderboards`. "
        "Commit only the folder that it makes, and open a pull request.",
        f"```sh\n{_submit_command(boards)}\n```",
        "## Reading the tables",
        "\n".join(f"- {escape_markdown(line)}" for line in standings.READING),
    ]
    return "\n\n".join(blocks) + "\n"


def _submit_command(boards: Sequence[Standings]) -> str:
    return (
        f"newscap-bench leaderboard submit preds.jsonl --board {boards[0].board.name} "
        '--name "My system"'
    )


def site(boards: Sequence[Standings], repository: str | None) -> str:
    style = static_text("base.css") + _page_file("site.css")
    script = _page_file("site.js")
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.from_string(_page_file("site.html")).render(
        boards=boards,
        repository=repository and repository.rstrip("/").removesuffix(".git"),
        text=standings,
        gated=GATED,
        ticks_of=_ticks,
        html_cell=html_cell,
        submit_command=_submit_command(boards),
        style=style,
        script=script,
        policy=content_security_policy(style, script),
    )


def _page_file(name: str) -> str:
    return (resources.files("newscap_bench.leaderboard") / "page" / name).read_text(
        encoding="utf-8"
    )


def _ticks(board: Standings, column: str) -> range:
    """Round numbers from zero to past every score and interval of the board."""
    rows = [entry.row for listing in board.listings for entry in listing.entries]
    ends = [max([row.scores.get(column) or 0, *(row.intervals.get(column) or ())]) for row in rows]
    longest = max([1, *ends])
    steps = (digit * 10**power for power in range(309) for digit in (1, 2, 5))
    step: int = next(step for step in steps if longest <= step * _MOST_TICKS)
    return range(0, math.ceil(longest / step) * step + 1, step)
