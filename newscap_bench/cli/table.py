"""`newscap-bench table`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from newscap_bench.cli.output import (
    format_option,
    label_option,
    print_json,
    print_tables,
    published_options,
    take_quoting,
)
from newscap_bench.cli.reading import say_what_was_read
from newscap_bench.cli.saving import Output, overwrite_option
from newscap_bench.cli.scoring import scoring_options, tuned_for_scoring
from newscap_bench.errors import InputError
from newscap_bench.report.published import BIBLIOGRAPHY, bibliography
from newscap_bench.scoring.options import Options, listed
from newscap_bench.system.outputs import check_output
from newscap_bench.system.progress import say
from newscap_bench.system.storage import write_text

if TYPE_CHECKING:
    from newscap_bench.report.assembly import Request

_SCORING = {"references", *Options.__dataclass_fields__}


@click.command("table")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--name",
    "names",
    multiple=True,
    help="Once per file, or per system of a saved comparison. Files of the same name are runs of "
    "one system.  [default: the files']",
)
@click.option(
    "--heading",
    "headings",
    multiple=True,
    help="The dataset to put a file under: once per file, or once for all.",
)
@click.option(
    "--columns",
    metavar="A,B",
    help="Scores to show, such as cider,PERSON_recall.  [default: VACNIC's six, and opt-in ones]",
)
@click.option("--decimals", type=click.IntRange(0, 6), help="How many to show.  [default: 2]")
@click.option("--ci", is_flag=True, help="Show 95% intervals.")
@click.option("--caption", help="The table's caption.")
@label_option("tab:results")
@published_options
@click.option("--bib", type=Output(BIBLIOGRAPHY), help="Write the quoted papers' BibTeX entries.")
@overwrite_option
@format_option
@scoring_options
@tuned_for_scoring()
def command(
    files: tuple[str, ...], bib: Path | None, overwrite: bool, output_format: str, **arguments: Any
) -> None:
    """Print one table of results, to paste into a paper.

    Each FILE holds predictions, or what eval or compare printed with --format json. Systems get a
    row each, and datasets stand side by side. Predictions are scored with the options from --refs
    on, and tested against the first system of their dataset.

    A single .toml file describes the whole table instead, and can also give it groups of rows,
    ticks for an ablation, and differences. docs/tables.md has its keys.

    \b
    newscap-bench table baseline.jsonl ours.jsonl --format latex
    newscap-bench table results.toml --format latex
    """
    from newscap_bench.report.assembly import assemble
    from newscap_bench.report.documents import table_document, table_lines
    from newscap_bench.report.paper import paper_table
    from newscap_bench.report.spreadsheet import flat_table

    if any(file.lower().endswith(".toml") for file in files):
        request, inputs = _described(files, arguments)
        if bib:
            check_output(bib, BIBLIOGRAPHY, inputs=inputs, overwrite=overwrite)
    else:
        request = _from_flags(files, arguments)
    if all(entry.document for entry in request.entries):
        _refuse_scoring_flags(arguments)
    if bib and not request.quoting:
        raise InputError("--bib writes the entries of quoted rows. Add --published to quote some.")

    lineups, layout, notes = assemble(request, say_what_was_read)
    if bib:
        write_text(bib, bibliography([row for lineup in lineups for row in lineup.quoted]))
    for note in notes:
        say(f"note: {note}")
    if output_format == "json":
        print_json(table_document(lineups, layout) | {"notes": notes})
    elif output_format == "csv":
        print_tables([flat_table(list(table_lines(lineups, layout)))], "csv")
    else:
        print_tables([paper_table(lineups, layout)], output_format)


def _from_flags(files: tuple[str, ...], arguments: dict[str, Any]) -> "Request":
    from newscap_bench.report.assembly import Request, entries_given
    from newscap_bench.report.paper import ColumnChoice, Layout

    quoting = take_quoting(arguments)
    entries = entries_given(
        files, arguments["names"], arguments["headings"], arguments["prediction_field"]
    )
    columns = arguments["columns"]
    layout = Layout(
        columns=[] if columns is None else list(map(ColumnChoice, listed(columns) or [""])),
        decimals=arguments["decimals"],
        intervals=arguments["ci"],
        by=[grouping.field for grouping in Options(by=arguments["by"]).groupings] or None,
        caption=arguments["caption"],
        label=arguments["label"],
    )
    options = {name: value for name, value in arguments.items() if name in _SCORING}
    return Request(entries, {entry.heading: options for entry in entries}, layout, quoting)


def _described(files: tuple[str, ...], arguments: dict[str, Any]) -> tuple["Request", list[Path]]:
    from newscap_bench.report.description import described

    if len(files) > 1:
        raise InputError("A .toml file describes a whole table, so give it alone.")
    given = _flags_given(arguments)
    for name, flag in given.items():
        if name not in _SCORING or name == "prediction_field":
            raise InputError(f"{files[0]} describes this table. Say there what {flag} says.")
    return described(files[0], {name: arguments[name] for name in given})


def _flags_given(arguments: dict[str, Any]) -> dict[str, str]:
    """By the argument's name, the flags that the user typed."""
    context = click.get_current_context()
    return {
        option.name: option.opts[0]
        for option in context.command.params
        if option.name in arguments
        and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
    }


def _refuse_scoring_flags(arguments: dict[str, Any]) -> None:
    for name, flag in _flags_given(arguments).items():
        # --encoding applies to --published-rows too, and --by chooses among saved groups.
        if name in _SCORING - {"encoding", "by"}:
            raise InputError(
                f"{flag} applies to predictions, and these files hold saved results. Leave it "
                "out. --columns chooses among their scores, and --heading names a dataset."
            )
