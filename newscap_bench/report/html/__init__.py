"""The report that `--html` writes: one file that needs nothing else. See docs/report.md."""

from collections.abc import Sequence

from markupsafe import Markup

from newscap_bench.errors import counted
from newscap_bench.report.html import charts
from newscap_bench.report.html.assets import own_assets, static_text, templates
from newscap_bench.report.html.samples import sample_browser
from newscap_bench.report.mistakes import error_tables
from newscap_bench.report.render import render
from newscap_bench.report.scores import further_table, merged_notes, score_tables
from newscap_bench.report.table import Table
from newscap_bench.scoring.result import Result
from newscap_bench.scoring.significance import CONFIDENCE
from newscap_bench.system.outputs import Kind, beginning

# Every release has ended the report's title so. Escaping keeps it out of users' text.
REPORT = Kind("an HTML report", lambda path: " · newscap-bench</title>" in beginning(path))


def html_report(
    results: Sequence[Result], extra_tables: Sequence[Table], notes: list[str] | None = None
) -> str:
    """`results` are of the same samples in the same order, and the first is the baseline.

    What the page leaves out is added to `notes`.
    """
    systems = charts.systems_of(results)
    tiles = charts.tiles(systems)
    scores = (score for tile in tiles for score in tile.scores)
    environment = templates()
    environment.filters |= {
        "counted": counted,
        "table": lambda table: Markup(render([table], "html")),
    }
    return environment.get_template("report.html").render(
        **own_assets(
            static_text("base.css", "report.css"),
            static_text("text.js", "samples.js", "cards.js", "controls.js"),
        ),
        first=results[0],
        systems=systems,
        confidence=f"{CONFIDENCE:.0%}",
        tiles=tiles,
        marks_legend=dict.fromkeys(sentence for score in scores for sentence in score.cell.legend),
        notes=merged_notes(results),
        extra_tables=[*further_table(results), *extra_tables],
        tables=score_tables(results, True),
        error_tables=error_tables(results),
        entity_charts=charts.entity_charts(systems),
        subset_charts=charts.subset_charts(systems),
        group_charts=charts.group_charts(systems),
        browser=sample_browser(systems, [] if notes is None else notes),
    )
