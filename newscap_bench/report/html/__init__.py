"""The report that `--html` writes: one file that needs nothing else. See docs/report.md."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from newscap_bench.errors import counted
from newscap_bench.report.columns import PAPER_COLUMNS, long_title
from newscap_bench.report.html.assets import content_security_policy, static_text
from newscap_bench.report.html.charts import entity_charts, subset_charts, systems_of
from newscap_bench.report.html.samples import sample_browser
from newscap_bench.report.mistakes import error_tables
from newscap_bench.report.render import render
from newscap_bench.report.scores import further_table, marks_legend, merged_notes, score_tables
from newscap_bench.report.table import Table
from newscap_bench.scoring.result import Result
from newscap_bench.scoring.significance import CONFIDENCE
from newscap_bench.system.outputs import Kind, beginning
from newscap_bench.system.progress import printable

# Every release has ended the report's title so. Escaping keeps it out of users' text.
REPORT = Kind("an HTML report", lambda path: " · newscap-bench</title>" in beginning(path))


def html_report(
    results: Sequence[Result], extra_tables: Sequence[Table], notes: list[str] | None = None
) -> str:
    """`results` are of the same samples in the same order, and the first is the baseline.

    What the page leaves out is added to `notes`.
    """
    first, systems = results[0], systems_of(results)
    browser = sample_browser(results, [] if notes is None else notes)
    # The opt-in scores are too many for tiles, so their table stands below them.
    tiles = [column for column in PAPER_COLUMNS if column in first.columns()]
    style = static_text("base.css", "report.css")
    script = static_text("samples.js", "cards.js", "controls.js")
    return (
        _environment()
        .get_template("report.html")
        .render(
            policy=content_security_policy(style, script),
            style=Markup(style),
            script=Markup(script),
            first=first,
            systems=systems,
            confidence=f"{CONFIDENCE:.0%}",
            tiles={column: long_title(column) for column in tiles},
            marks_legend=marks_legend(results),
            notes=merged_notes(results),
            extra_tables=[*further_table(results), *extra_tables],
            tables=score_tables(results, errors=True),
            error_tables=error_tables(results),
            entity_charts=entity_charts(systems),
            subset_charts=subset_charts(systems),
            browser=browser,
        )
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("newscap_bench.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping leaves control characters, and those that reverse the text after them.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "counted": counted,
        "table": lambda table: Markup(render([table], "html")),
    }
    # `tojson` writes "<" as an escape, so no caption can end the <script> that holds the data.
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "ensure_ascii": False,
        "allow_nan": False,
    }
    return environment
