"""`newscap-bench eval`."""

from typing import Any

import click

from newscap_bench.cli.output import Outputs, output_options
from newscap_bench.cli.scoring import scoring_options, tuned_for_scoring
from newscap_bench.errors import InputError


@click.command("eval")
@click.argument("runs", metavar="PREDS...", nargs=-1, required=True)
@click.option(
    "--name",
    "names",
    multiple=True,
    help="The system's name in tables. With it, several files are that system's runs.  "
    "[default: the file's]",
)
@scoring_options
@output_options
@tuned_for_scoring()
def command(
    runs: tuple[str, ...], names: tuple[str, ...], overwrite: bool, **arguments: Any
) -> None:
    """Score one system's captions.

    PREDS is a file in any known format, or - for standard input. The usual one has a JSON object
    on each line:

    \b
    {"id": "a17_0", "caption": "...", "reference": "...", "has_face": true}
    """
    from newscap_bench.scoring.samples import default_name
    from newscap_bench.scoring.scorer import Scorer

    if len(set(names)) > 1 or (len(runs) > 1 and not names):
        raise InputError(
            "eval scores one system. If these files are its runs, such as seeds, give them one "
            "--name. Give references with --refs, and several systems to `newscap-bench compare`."
        )
    name = names[0] if names else default_name(runs[0], "system")
    outputs = Outputs.take_from(arguments, overwrite)
    scorer = Scorer(prepare_rewards=False, **arguments)
    gathered = scorer.gather(runs)
    outputs.check(gathered)
    results = scorer.score(gathered, [name] * len(runs), outputs.ci)
    outputs.show(results, ({"name": name} if names else {}) | results[0].to_dict())
