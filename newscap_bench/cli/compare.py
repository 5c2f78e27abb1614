"""`newscap-bench compare`."""

from typing import Any

import click

from newscap_bench.cli.output import Outputs, output_options
from newscap_bench.cli.scoring import scoring_options, tuned_for_scoring


@click.command("compare")
@click.argument("files", metavar="PREDS PREDS...", nargs=-1, required=True)
@click.option(
    "--name",
    "names",
    multiple=True,
    help="Once per file. Files of the same name are runs of one system.  [default: the files']",
)
@scoring_options
@output_options
@tuned_for_scoring()
def command(
    files: tuple[str, ...], names: tuple[str, ...], overwrite: bool, **arguments: Any
) -> None:
    """Test whether systems differ from the first one."""
    from newscap_bench.scoring.comparison import Comparison, runs_to_compare
    from newscap_bench.scoring.scorer import Scorer

    runs, systems = runs_to_compare(files, names, arguments["prediction_field"])
    outputs = Outputs.take_from(arguments, overwrite)
    scorer = Scorer(prepare_rewards=False, **arguments)
    gathered = scorer.gather(runs)
    outputs.check(gathered)
    results = scorer.score(gathered, systems, ci=True)
    outputs.show(results, Comparison(tuple(results)).to_dict())
