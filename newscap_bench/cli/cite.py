"""`newscap-bench cite`."""

import click

from newscap_bench.published import DATASET_PAPERS
from newscap_bench.system.progress import say


@click.command("cite")
@click.argument("result", metavar="RESULT.json")
@click.option(
    "--corpus",
    type=click.Choice(list(DATASET_PAPERS), case_sensitive=False),
    help="Where the references are from, if they were not imported.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "latex", "bibtex"]),
    default="text",
    show_default=True,
    help="The paragraph and its BibTeX, the paragraph alone with \\cite, or the BibTeX alone.",
)
def command(result: str, corpus: str | None, output_format: str) -> None:
    """Print a methods paragraph and its BibTeX.

    RESULT.json is what eval, compare or table printed with --format json, or - for standard input.
    """
    from newscap_bench.report.methods import Methods

    methods = Methods(result, corpus, latex=output_format == "latex")
    for note in dict.fromkeys(methods.notes):
        say(f"note: {note}")
    blocks = [] if output_format == "bibtex" else methods.paragraphs
    if output_format != "latex":
        blocks.append(methods.bibtex.rstrip())
    click.echo("\n\n".join(blocks))
