"""`newscap-bench leaderboard`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from newscap_bench.cli.output import print_tables
from newscap_bench.cli.reading import say_what_was_read
from newscap_bench.cli.saving import Output, overwrite_option
from newscap_bench.cli.scoring import option, reading_options
from newscap_bench.errors import CheckFailedError, counted
from newscap_bench.leaderboard import FACE_POLICIES, FINE_TUNED, ZERO_SHOT
from newscap_bench.scoring.options import Options
from newscap_bench.system.progress import printable, say

root_option = click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    default="leaderboards",
    show_default=True,
    help="The boards' folder.",
)
references_option = click.option(
    "--references",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="NEWSCAP_REFERENCES",
    show_envvar=True,
    help="A private folder of BOARD.jsonl.gz files. Otherwise the imported datasets are used.",
)
base_option = click.option(
    "--base",
    metavar="REVISION",
    envvar="NEWSCAP_BASE_REVISION",
    show_envvar=True,
    help="Submissions that changed since this git revision may await their results.",
)


@click.group("leaderboard")
def command() -> None:
    """Start, submit to, verify and build leaderboards."""


@command.command()
@click.argument("board")
@click.option("--dataset", metavar="NAME", required=True, help="An imported one, with references.")
@click.option("--split", metavar="NAME", default="test", show_default=True, help="What is scored.")
@click.option(
    "--rank-by",
    metavar="COLUMN",
    default="cider",
    show_default=True,
    help="The score that ranks the rows, such as bleu4, chrf or f1.",
)
@click.option("--title", help="The board's heading.  [default: BOARD]")
@option("protocol")
@option("language")
@root_option
@overwrite_option
def init(board: str, root: Path, overwrite: bool, **choices: Any) -> None:
    """Start a board, in any repository.

    It writes the board's board.json, a .gitignore and the README, none of which holds a reference.
    """
    from newscap_bench.leaderboard import organising

    for path in organising.init(root, board, choices, overwrite):
        click.echo(printable(str(path)))


@command.command()
@click.argument("predictions", metavar="PREDS")
@click.option("--board", required=True, help="Such as goodnews, nytimes800k or demo.")
@click.option("--name", "system", required=True, help="The system's name, as its row shows it.")
@click.option("--paper", metavar="URL", help="A link to the paper.")
@click.option("--code", metavar="URL", help="A link to the code.")
@click.option("--backbone", help="The pretrained language and vision models that it builds on.")
@click.option("--extra-data", help="What it was trained on besides the dataset, if anything.")
@click.option("--extra-models", help="Pretrained models besides the backbones, if any.")
@click.option(
    "--face-policy",
    type=click.Choice(list(FACE_POLICIES)),
    help="Which faces it was given.  [default: as PREDS says, or unstated]",
)
@click.option(
    "--zero-shot/--fine-tuned",
    default=None,
    help="Whether it was trained on the dataset.  [default: as PREDS says, or unstated]",
)
@click.option(
    "--upper-bound/--no-upper-bound",
    default=None,
    help="It looks at the references: do not rank it.",
)
@click.option(
    "--replace",
    is_flag=True,
    help='Replace the submission of this name. What you do not give again is kept; "" removes it.',
)
@root_option
@references_option
@reading_options
def submit(
    predictions: str,
    board: str,
    zero_shot: bool | None,
    replace: bool,
    root: Path,
    references: Path | None,
    **description: Any,
) -> None:
    """Make a submission's folder from a predictions file.

    It keeps the ids and captions, and the model, prompt hash and decoding that `predict` recorded.
    """
    from newscap_bench.leaderboard import boards
    from newscap_bench.leaderboard import submit as submitting

    flags = [field.name for field in fields(Options) if field.name in description]
    options = Options(**{flag: description.pop(flag) for flag in flags})
    description["training"] = {True: ZERO_SHOT, False: FINE_TUNED, None: None}[zero_shot]
    chosen = boards.open_board(root, board)
    earlier = submitting.replaced_card(chosen, description["system"], replace)
    copy = submitting.references_at_hand(chosen, references)
    samples = submitting.read_captions(predictions, options, chosen, copy)
    say_what_was_read([samples])
    card = submitting.describe(predictions, samples, description, earlier, options.encoding)
    submission = submitting.submit(predictions, samples, card, chosen, copy)
    click.echo(printable(str(submission.folder)))


@command.command()
@root_option
@references_option
@base_option
def check(root: Path, references: Path | None, base: str | None) -> None:
    """Validate and recompute. Exit 1 on any mismatch."""
    from newscap_bench.leaderboard import git, verification

    changed = git.Repository(root).changed_since(base) if base else set()
    findings = verification.check(root, references, git.submissions_among(root, changed))
    print_tables([findings.table], "table")
    findings.raise_problems()


@command.command()
@root_option
@references_option
def update(root: Path, references: Path | None) -> None:
    """Score the submissions and write their results. If one fails, nothing changes."""
    from newscap_bench.leaderboard import verification

    print_tables([verification.update(root, references).table], "table")


@command.command()
@root_option
@click.option(
    "--site", type=Output(None, folder=True), help="Where index.html goes.  [default: ROOT/site]"
)
@click.option("--repository", metavar="URL", help="Where the site sends those who want to submit.")
@click.option("--check", "only_check", is_flag=True, help="Write nothing; exit 1 if stale.")
@base_option
@overwrite_option
def build(
    root: Path,
    site: Path | None,
    repository: str | None,
    only_check: bool,
    base: str | None,
    overwrite: bool,
) -> None:
    """Write the boards' README.md and the static site."""
    from newscap_bench.leaderboard import pages

    if only_check:
        click.echo(printable(pages.check_readme(root, base)))
        return
    for path in pages.build(root, site, repository, overwrite):
        click.echo(printable(str(path)))


@command.command()
@click.option("--base", metavar="REVISION", required=True, help="The branch to merge into.")
@click.option("--head", metavar="REVISION", default="HEAD", show_default=True, help="The change.")
@root_option
@references_option
def review(base: str, head: str, root: Path, references: Path | None) -> None:
    """Judge a pull request, in Markdown. Exit 1 if it is refused."""
    from newscap_bench.leaderboard.review import review

    outcome = review(root, base, head, references)
    click.echo(outcome.markdown, nl=False)
    if outcome.refusals:
        raise CheckFailedError(f"Refused, for {counted(len(outcome.refusals), 'reason')}.")


@command.command()
@click.argument("board")
@click.option(
    "--export",
    type=Output(None, folder=True),
    help="Also write the file that --references reads, in this private folder.",
)
@click.option("--change", metavar="TEXT", help="One line on what changed, which the board shows.")
@click.option(
    "--source",
    type=click.Choice(["dataset", "references"]),
    help="Which copy to pin, where the imported dataset and the private folder differ.",
)
@root_option
@references_option
@overwrite_option
def pin(
    board: str,
    export: Path | None,
    change: str | None,
    source: str | None,
    root: Path,
    references: Path | None,
    overwrite: bool,
) -> None:
    """Make your copy of the references the board's own.

    If the board had other references, this starts a new revision of it.
    """
    from newscap_bench.leaderboard import boards, organising
    from newscap_bench.leaderboard.references import export as export_references

    before = boards.open_board(root, board)
    copy = organising.copy_to_pin(before, references, source)
    after = organising.pinned(before, copy, change)
    if export:
        inputs = [references] if references else []
        click.echo(printable(str(export_references(after, copy, export, inputs, overwrite))))
    organising.save_pinned(after, copy)
    if after.revision > before.revision:
        say(f"The board will say: {after.change}")
        say("Run `leaderboard update` and `leaderboard build` to rescore it.")
