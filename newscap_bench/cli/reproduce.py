"""`newscap-bench reproduce`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newscap_bench.cli import model_options
from newscap_bench.cli.output import format_option, print_json, print_tables
from newscap_bench.errors import InputError, quoted
from newscap_bench.system.progress import say

if TYPE_CHECKING:
    from reference_model.experiments.plan import Plan


@click.command("reproduce")
@click.argument("table")
@click.option(
    "--dataset",
    "datasets",
    metavar="NAME",
    multiple=True,
    help="An imported dataset. Can be repeated.  [default: demo, which is synthetic]",
)
@model_options.dry_run_option
@model_options.check_option
@click.option("--only", metavar="PRESET", multiple=True, help="Just this row. Can be repeated.")
@click.option(
    "--predictions",
    metavar="PRESET=FILE",
    multiple=True,
    help="Fill a row from a file. Several files for one row count as its seeds.",
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    default=1,
    show_default=True,
    help="Train each row this many times, for means and deviations.",
)
@click.option(
    "--faces",
    type=click.Choice(["detected", "caption-gated"]),
    help="[default: caption-gated on GoodNews and NYTimes800k, as in VACNIC; else detected]",
)
@model_options.recipe_option
@click.option("--max-steps", type=int, help="Train each run for this many steps only.")
@model_options.limit_option
@model_options.precision_option
@model_options.set_option
@click.option(
    "--skip-unusable",
    is_flag=True,
    default=None,
    help="Also leave out samples without an article or known faces, and any number without a "
    "usable image.",
)
@model_options.device_option
@format_option
def command(
    table: str,
    datasets: tuple[str, ...],
    dry_run: bool,
    check: bool,
    only: tuple[str, ...],
    predictions: tuple[str, ...],
    seeds: int,
    recipe: str,
    assignments: tuple[str, ...],
    device: str,
    output_format: str,
    **flags: Any,
) -> None:
    """Train, predict and score one of VACNIC's tables.

    TABLE is table1 to table17 of the VACNIC paper, all, face-gate, face-shuffle or clip-reinit.
    Tables share their runs, and the same command resumes one that was stopped.
    """
    from reference_model.config import usable
    from reference_model.experiments import human_study
    from reference_model.experiments.plan import ReproduceOptions, make_plans
    from reference_model.experiments.tables import HUMAN_STUDY, find_experiments

    model_options.require_one_preview(dry_run, check)
    experiments = find_experiments(table)
    if is_all := len(experiments) > 1:
        say(f"note: {human_study.POINTER}")
    request = ReproduceOptions(
        datasets=list(dict.fromkeys(name.lower() for name in datasets or ["demo"])),
        only=() if HUMAN_STUDY in experiments else only,
        predictions=_given_files(predictions),
        seeds=seeds,
        recipe=recipe,
        overrides=model_options.overrides_from(assignments, **flags),
    )
    plans = make_plans(experiments, request)
    with usable.looking_once():
        if HUMAN_STUDY in experiments:
            _print_human_study(plans, output_format)
        else:
            _reproduce(plans, dry_run, check, device, output_format, is_all)


def _reproduce(
    plans: Sequence["Plan"], dry_run: bool, check: bool, device: str, form: str, is_all: bool
) -> None:
    from reference_model.experiments import output, preview, reproduce
    from reference_model.training import checks

    problems, steps = [], {}
    if dry_run:
        problems = reproduce.dry_check(plans)
    elif jobs := reproduce.check(
        plans, device, model_options.require_model_extra, real_steps=check
    ):
        if check:
            steps = preview.take_steps(jobs, device)
        else:
            reproduce.run_jobs(plans, jobs, device)
    if not model_options.is_first_process():
        return

    tables = reproduce.planned(plans, steps) if dry_run or check else reproduce.measure(plans)
    if form == "json":
        documents = output.documents(tables)
        print_json(documents if is_all else documents[0])
    elif form == "csv":
        print_tables([output.spreadsheet(tables)], "csv")
    else:
        print_tables([shown for table in tables for shown in table.tables()], form)
    if dry_run or check:
        say(checks.LEFT_OUT_WITHOUT_TORCH if dry_run else checks.PASSED)
    checks.refuse(problems)


def _print_human_study(plans: Sequence["Plan"], form: str) -> None:
    from newscap_bench.report.spreadsheet import flat_table
    from reference_model.experiments import human_study, output, reproduce

    reproduce.require_known_datasets(plans)
    name, rows = plans[0].experiment.name, human_study.study_rows()
    sources, commands = human_study.published_notes(), human_study.instructions(plans)
    if form == "json":
        print_json(output.document(name, rows, sources + commands))
    elif form == "csv":
        print_tables([flat_table([output.flat_row(name, row) for row in rows])], "csv")
        say("\n".join(sources + commands))
    elif form == "latex":  # The table goes into a paper, and its commands do not.
        print_tables([human_study.study_table(sources)], form)
        say("\n".join(commands))
    else:
        print_tables([human_study.study_table(sources + commands)], form)


def _given_files(assignments: tuple[str, ...]) -> list[tuple[str, Path]]:
    given = []
    for assignment in assignments:
        preset, _, name = assignment.partition("=")
        if not name:
            raise InputError(
                f"--predictions {quoted(assignment)}: write PRESET=FILE, as in model5=preds.jsonl."
            )
        # A shell leaves a ~ after the equals sign alone.
        file = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises for ~nobody)
        if not file.is_file():
            raise InputError(f"--predictions {quoted(assignment, 200)}: there is no such file.")
        given.append((preset, file))
    return given
