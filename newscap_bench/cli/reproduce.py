"""`newscap-bench reproduce`."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newscap_bench.cli import model_options
from newscap_bench.cli.output import format_option, print_json, print_tables
from newscap_bench.cli.reading import say_what_was_read
from newscap_bench.cli.scoring import scoring_options
from newscap_bench.errors import InputError, quoted
from newscap_bench.scoring.options import Options
from newscap_bench.system.progress import say

if TYPE_CHECKING:
    from reference_model.experiments.plan import GivenFile, Plan
    from reference_model.preflight import Level


# A table is of the test split and has subsets of its own. The others have a flag here already.
_NOT_OFFERED = ("split", "by", "dataset", "references", "device")


@click.command("reproduce")
@click.argument("table")
@click.option(
    "--dataset",
    "datasets",
    metavar="NAME",
    multiple=True,
    help="An imported dataset, or the corpus that --predictions are for. Can be repeated.  "
    "[default: demo, which is synthetic]",
)
@model_options.dry_run_option
@model_options.check_option
@click.option("--only", metavar="PRESET", multiple=True, help="Just this row. Can be repeated.")
@click.option(
    "--predictions",
    metavar="[DATASET:]PRESET=FILE",
    multiple=True,
    help="Fill a row from a file. Several files for one row count as its seeds. Files that hold "
    "their references need no imported dataset.",
)
@click.option(
    "--refs",
    "references",
    metavar="[DATASET:]FILE",
    multiple=True,
    help="The references of those files, in place of their own or an imported dataset's.",
)
@click.option(
    "--published",
    type=click.Choice(["goodnews", "nytimes800k"], case_sensitive=False),
    help="Quote this corpus's figures, for a dataset that does not say which it is.",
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
@partial(scoring_options, without=_NOT_OFFERED)
@format_option
def command(
    table: str,
    datasets: tuple[str, ...],
    dry_run: bool,
    check: bool,
    only: tuple[str, ...],
    predictions: tuple[str, ...],
    references: tuple[str, ...],
    published: str | None,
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

    level = model_options.preflight_level(dry_run, check)
    experiments = find_experiments(table)
    if len(experiments) > 1:
        say(f"note: {human_study.POINTER}")
    scoring = {name: flags.pop(name) for name in list(flags) if name in Options.__annotations__}
    scoring["device"] = "cpu" if device == "cpu" else "auto"
    Options(**scoring)  # A mistake in these must not wait for the training.
    names, files = _given_files(predictions, datasets, scoring["prediction_field"])
    request = ReproduceOptions(
        datasets=names,
        only=() if HUMAN_STUDY in experiments else only,
        predictions=files,
        references=_given_references(references, names),
        published=published,
        seeds=seeds,
        recipe=recipe,
        overrides=model_options.overrides_from(assignments, **flags),
        scoring=scoring,
    )
    plans = make_plans(experiments, request)
    with usable.looking_once():
        if HUMAN_STUDY in experiments:
            _print_human_study(plans, output_format)
        else:
            _reproduce(plans, level, device, output_format, is_all=len(experiments) > 1)


def _reproduce(
    plans: Sequence["Plan"], level: "Level", device: str, form: str, is_all: bool
) -> None:
    from reference_model.experiments import output, running
    from reference_model.experiments.measuring import Measurer
    from reference_model.training.processes import is_main_process

    measurer = Measurer()
    preflight = running.check(plans, measurer, level, device)
    if is_main_process():
        say_what_was_read(measurer.what_was_read)
    if level == "start":
        running.run_jobs(plans, device)
    if not is_main_process():
        return

    if level == "start":
        tables = [output.ReproducedTable.measured(plan, measurer) for plan in plans]
    else:
        tables = [output.ReproducedTable.planned(plan, preflight) for plan in plans]
    if form == "json":
        documents = output.documents(tables)
        print_json(documents if is_all else documents[0])
    elif form == "csv":
        print_tables([output.spreadsheet(tables)], "csv")
    else:
        print_tables([shown for table in tables for shown in table.tables()], form)
    if level != "start":
        preflight.finish()


def _print_human_study(plans: Sequence["Plan"], form: str) -> None:
    from newscap_bench.report.spreadsheet import flat_table
    from reference_model.experiments import human_study, output, running

    running.require_known_datasets(plans)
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


def _given_files(
    assignments: Sequence[str], datasets: Sequence[str], fields: Sequence[str]
) -> tuple[list[str], list["GivenFile"]]:
    """All the datasets that are named, here or by --dataset, and the files."""
    from reference_model.experiments.plan import GivenFile

    files = []
    for assignment in assignments:
        row, _, name = assignment.partition("=")
        if not name:
            raise InputError(
                f"--predictions {quoted(assignment)}: write PRESET=FILE, as in model5=preds.jsonl."
            )
        dataset, _, preset = row.rpartition(":")
        files.append(GivenFile(dataset.lower(), preset, _file(name, "--predictions")))
    if len(fields) > 1:
        if len(fields) != len(files):
            raise InputError("Give --prediction-field once, or once for each --predictions.")
        files = [file._replace(field=name) for file, name in zip(files, fields, strict=True)]
    named = [*(name.lower() for name in datasets), *(f.dataset for f in files if f.dataset)]
    names = list(dict.fromkeys(named)) or ["demo"]
    for file in files:
        if not file.dataset and len(names) > 1:
            raise InputError(
                f"With several datasets, say which one {file.path} is for, as in "
                f"--predictions {names[0]}:{file.preset}={file.path}"
            )
    return names, [file._replace(dataset=file.dataset or names[0]) for file in files]


def _given_references(given: Sequence[str], datasets: Sequence[str]) -> dict[str, list[Path]]:
    references: dict[str, list[Path]] = {}
    for text in given:
        dataset, _, name = text.partition(":")
        if dataset.lower() not in datasets or not name:  # A path can hold a colon too.
            if len(datasets) > 1:
                raise InputError(
                    f"With several datasets, say which one {text} is for, as in "
                    f"--refs {datasets[0]}:{text}"
                )
            dataset, name = datasets[0], text
        references.setdefault(dataset.lower(), []).append(_file(name, "--refs"))
    return references


def _file(name: str, option: str) -> Path:
    # A shell leaves a ~ after an equals sign or a colon alone.
    file = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises for ~nobody)
    if not file.is_file():
        raise InputError(f"{option} {quoted(name, 200)}: there is no such file.")
    return file
