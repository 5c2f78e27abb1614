"""The options that the model's commands share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from newscap_bench.errors import InputError

if TYPE_CHECKING:
    from reference_model.preflight import Level

device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    show_default=True,
    help="auto takes a GPU if there is one.",
)
set_option = click.option(
    "--set",
    "assignments",
    metavar="NAME=VALUE",
    multiple=True,
    help="Change a setting; docs/training.md lists them. Can be repeated.",
)
recipe_option = click.option(
    "--recipe",
    type=click.Choice(["paper", "released", "authors"]),
    default="paper",
    show_default=True,
    help="paper follows the VACNIC paper. released is only three hyperparameters of its authors' "
    "script. authors is the whole computation of their code, with its re-initialised CLIP.",
)
skip_option = click.option(
    "--skip-unusable",
    is_flag=True,
    default=None,
    help="Go on past samples with a broken image or an empty article.",
)
limit_option = click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=1),
    help="A trial: prepare and use only the first N samples of each split.",
)
precision_option = click.option(
    "--precision",
    type=click.Choice(["fp32", "bf16", "fp16"]),
    help="Of training. On a GPU, fp32 multiplies matrices in TF32.  [default: fp32]",
)
dry_run_option = click.option(
    "--dry-run",
    is_flag=True,
    help="Show the plan, make the checks that need neither PyTorch nor downloads, and stop.",
)
check_option = click.option(
    "--check", is_flag=True, help="Make all checks, take a few real steps, show the plan, and stop."
)
checkpoint_option = click.option(
    "--checkpoint",
    type=click.Choice(["last", "best"]),
    default="last",
    show_default=True,
    help="best has the lowest validation loss.",
)


def preflight_level(dry_run: bool, check: bool) -> "Level":
    if dry_run and check:
        raise InputError("--check does all that --dry-run does. Give one of them.")
    if dry_run:
        return "dry-run"
    return "check" if check else "start"


def overrides_from(assignments: Iterable[str], **flags: Any) -> dict[str, Any]:
    """The settings named by --set, and by those flags that were given."""
    from reference_model.config.settings import parse_overrides

    given = {name: value for name, value in flags.items() if value is not None}
    return {**parse_overrides(assignments), **given}
