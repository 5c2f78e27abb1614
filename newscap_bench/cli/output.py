"""`--format`, and printing a result in it."""

import json
from collections.abc import Sequence

import click

from newscap_bench.report.render import render
from newscap_bench.report.table import Table

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv", "markdown", "latex"]),
    default="table",
    show_default=True,
    help="How to print the result.",
)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_tables(tables: Sequence[Table], output_format: str) -> None:
    click.echo(render(tables, output_format), nl=False)
