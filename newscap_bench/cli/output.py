"""`--format`, and the other options that say what becomes of a result."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newscap_bench.cli.reading import check_images_may_be_shown, say_what_was_read
from newscap_bench.cli.saving import Output, overwrite_option
from newscap_bench.errors import InputError
from newscap_bench.metrics import METRICS
from newscap_bench.published import DATASET_TITLES
from newscap_bench.report.published import Quoting, documents, provenance
from newscap_bench.report.render import render
from newscap_bench.report.table import LATEX_KEY, Table
from newscap_bench.scoring.options import Options
from newscap_bench.system.outputs import check_output
from newscap_bench.system.progress import say
from newscap_bench.system.storage import write_text

if TYPE_CHECKING:
    from newscap_bench.report.lineup import Lineup
    from newscap_bench.scoring.result import Result
    from newscap_bench.scoring.samples import Samples

Command = Callable[..., None]

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv", "markdown", "latex"]),
    default="table",
    show_default=True,
    help="How to print the result.",
)


def label_option(default: str) -> Callable[[Command], Command]:
    def checked(_context: click.Context, _option: click.Parameter, label: str) -> str:
        if not LATEX_KEY.fullmatch(label):
            raise InputError("--label may hold only letters, digits and : . + / _ -")
        return label

    return click.option(
        "--label", default=default, show_default=True, callback=checked, help="The LaTeX label."
    )


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_tables(tables: Sequence[Table], output_format: str) -> None:
    click.echo(render(tables, output_format), nl=False)


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


published_options = _together(
    click.option(
        "--with-published",
        is_flag=True,
        help="Quote the published results on an imported GoodNews or NYTimes800k.",
    ),
    click.option(
        "--published",
        type=click.Choice(list(DATASET_TITLES), case_sensitive=False),
        multiple=True,
        help="Quote those on this test set, which need not be imported.",
    ),
    click.option("--published-rows", metavar="FILE", help="Quote the rows of this CSV or JSON."),
)
output_options = _together(
    click.option("--ci", is_flag=True, help="Show each score's 95% interval."),
    click.option("--details", is_flag=True, help="Show every table, not only the main ones."),
    click.option("--errors", is_flag=True, help="Show which names are invented or missed."),
    published_options,
    click.option(
        "--per-sample",
        type=Output("newscap_bench.report.spreadsheet:PER_SAMPLE"),
        help="Write each caption's scores and entities, as JSON lines or to a .csv. To score "
        "groups of samples, use --by: most scores are not means of these.",
    ),
    click.option(
        "--html",
        type=Output("newscap_bench.report.html:REPORT"),
        help="Write a report that opens in a browser.",
    ),
    overwrite_option,
    format_option,
)


def take_quoting(arguments: dict[str, Any]) -> Quoting:
    """Remove `published_options` from a command's arguments."""
    own_rows = []
    if path := arguments.pop("published_rows"):
        from newscap_bench.report.saved import users_rows  # It imports pydantic.

        own_rows = users_rows(path, arguments["encoding"])
    return Quoting(arguments.pop("with_published"), arguments.pop("published"), own_rows)


@dataclass(frozen=True)
class Outputs:
    """What `output_options` ask of `eval` and `compare`."""

    shows_intervals: bool
    details: bool
    errors: bool
    quoting: Quoting
    per_sample: Path | None
    html: Path | None
    output_format: str
    overwrite: bool
    options: Options
    """Those that decide a per-sample file's columns."""

    @classmethod
    def take_from(cls, arguments: dict[str, Any], overwrite: bool) -> "Outputs":
        """Remove them from a command's arguments, which leaves the keywords of a Scorer."""
        options = Options(**{name: arguments[name] for name in ("metrics", "own_scores", "by")})
        if arguments["errors"] and not options.sorts_errors:
            raise InputError("--errors sorts entity mentions, so --metrics must include entities.")
        return cls(
            shows_intervals=arguments.pop("ci"),
            details=arguments.pop("details"),
            errors=arguments.pop("errors"),
            quoting=take_quoting(arguments),
            per_sample=arguments.pop("per_sample"),
            html=arguments.pop("html"),
            output_format=arguments.pop("output_format"),
            overwrite=overwrite,
            options=options,
        )

    @property
    def ci(self) -> bool:
        """Whether intervals must be computed. The report always shows them."""
        return self.shows_intervals or self.html is not None

    def check(self, systems: Sequence["Samples"]) -> None:
        """Say what was read, and refuse before scoring what cannot be shown of these samples."""
        say_what_was_read(systems)
        # The user's own metric may name its columns only as it scores.
        if self.per_sample and all(metric in METRICS for metric in self.options.named_metrics):
            self._check_per_sample(self.per_sample, self.options.own_columns)
        if self.html:
            check_images_may_be_shown(systems)
        if self.errors and not any(record.article for s in systems for record in s.records):
            raise InputError(
                "--errors looks for each name in its article, and no sample has one. Add 'article' "
                "to the records, or score with --dataset."
            )
        if self.quoting:
            from newscap_bench.report.lineup import Entry, line_up
            from newscap_bench.report.rows import Row

            row = Row(name="", n=len(systems[0].records))
            line_up([Entry(row=row, place="", origin=systems[0].origin)], self.quoting)

    def _check_per_sample(self, path: Path, scores: Collection[str]) -> None:
        from newscap_bench.report.spreadsheet import per_sample_kind

        kind = per_sample_kind(scores, [grouping.field for grouping in self.options.groupings])
        check_output(path, kind, overwrite=self.overwrite)

    def show(self, results: Sequence["Result"], document: dict[str, Any]) -> None:
        from newscap_bench.report.lineup import entries_of, line_up, quotation_notes
        from newscap_bench.report.scores import merged_notes

        notes, beside = merged_notes(results), None
        if self.quoting:
            named = [result.to_dict() | {"name": result.name} for result in results]
            (beside,) = line_up(entries_of(named, ""), self.quoting)
            document = document | {"published": documents(beside.quoted)}
            if cautions := quotation_notes([beside], self.quoting):
                notes += cautions
                document["notes"] = [*document.get("notes", ()), *cautions]
        # Files first, since a reader such as `head` ends the command by closing its pipe. And a
        # file that cannot be written must not cost the scores.
        try:
            self._write_files(results, beside, notes)
        finally:
            for note in notes:
                say(f"note: {note}")
            if self.output_format == "json":
                print_json(document)
            else:
                print_tables(self._tables(results, beside), self.output_format)

    def _write_files(
        self, results: Sequence["Result"], beside: "Lineup | None", notes: list[str]
    ) -> None:
        if self.per_sample:
            from newscap_bench.report.spreadsheet import per_sample_file

            self._check_per_sample(self.per_sample, results[0].scores)
            write_text(self.per_sample, per_sample_file(results, self.per_sample))
        if self.html:
            from newscap_bench.report.html import html_report
            from newscap_bench.report.scores import paper_table_of

            quoted = [paper_table_of(results, False, beside)] if beside else []
            write_text(self.html, html_report(results, quoted, notes))

    def _tables(self, results: Sequence["Result"], beside: "Lineup | None") -> list[Table]:
        from newscap_bench.report.mistakes import error_tables
        from newscap_bench.report.scores import paper_table_of, score_tables
        from newscap_bench.report.spreadsheet import flat_rows, flat_table

        if self.output_format == "csv":
            lines = flat_rows(results, self.errors)
            for row in beside.quoted if beside else ():
                lines.append(
                    {"system": row.system, "subset": "all", **row.scores, **provenance(row)}
                )
            return [flat_table(lines)]
        errors = error_tables(results) if self.errors else []
        if self.output_format == "latex" and not self.details:
            return [paper_table_of(results, self.shows_intervals, beside), *errors]
        return [*score_tables(results, self.details, self.shows_intervals, beside), *errors]
