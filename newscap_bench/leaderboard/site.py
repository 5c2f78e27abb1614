"""The boards as one web page that fetches nothing."""

import math
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from newscap_bench.leaderboard import standings
from newscap_bench.leaderboard.options import GATED
from newscap_bench.leaderboard.standings import Standings
from newscap_bench.report.html.assets import content_security_policy, static_text

_MOST_TICKS = 5


def site(boards: Sequence[Standings]) -> str:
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
        text=standings,
        gated=GATED,
        ticks_of=_ticks,
        style=style,
        script=script,
        policy=content_security_policy(style, script),
    )


def _page_file(name: str) -> str:
    return (files("newscap_bench.leaderboard") / "page" / name).read_text(encoding="utf-8")


def _ticks(board: Standings, column: str) -> range:
    """Round numbers from zero to past every score and interval of the board."""
    rows = [row for listing in board.listings for row in listing.rows]
    ends = [max([row.scores.get(column) or 0, *(row.intervals.get(column) or ())]) for row in rows]
    longest = max([1, *ends])
    steps = (digit * 10**power for power in range(309) for digit in (1, 2, 5))
    step: int = next(step for step in steps if longest <= step * _MOST_TICKS)
    return range(0, math.ceil(longest / step) * step + 1, step)
