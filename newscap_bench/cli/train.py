"""`newscap-bench train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newscap_bench.cli import model_options
from newscap_bench.cli.output import print_tables
from newscap_bench.system.progress import say

if TYPE_CHECKING:
    from reference_model.experiments.jobs import Job
    from reference_model.training.cost import Work


@click.command("train")
@click.argument("preset")
@click.option("--dataset", metavar="NAME", required=True, help="An imported dataset, or demo.")
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="RUN",
    type=click.Path(path_type=Path),
    help="The run's folder.  [default: in NEWSCAP_HOME, named by its settings and data]",
)
@click.option(
    "--faces",
    type=click.Choice(["detected", "caption-gated"]),
    help="caption-gated hides the faces when the reference has no name.  [default: detected]",
)
@model_options.recipe_option
@click.option("--max-steps", type=int, help="Train for this many steps, in place of --epochs.")
@click.option("--epochs", type=int, help="Passes over the training split.")
@model_options.limit_option
@click.option("--batch-size", type=int, help="Samples in a step, over all processes.")
@click.option("--accumulation", type=int, help="Take each batch in this many parts.")
@click.option("--learning-rate", type=float, help="Its peak, after the warm-up.")
@click.option("--seed", type=int, help="For new weights, dropout and the samples' order.")
@click.option("--bart", metavar="NAME", help="A hub name or a folder.")
@click.option("--image-encoder", metavar="NAME", help="ARCHITECTURE:TAG, a hub name or a folder.")
@model_options.precision_option
@click.option(
    "--gradient-checkpointing", is_flag=True, default=None, help="Trade speed for memory."
)
@click.option("--tensorboard", is_flag=True, help="Also log to RUN/tensorboard.")
@model_options.dry_run_option
@model_options.check_option
@model_options.set_option
@model_options.skip_option
@model_options.device_option
def command(
    preset: str,
    dataset: str,
    folder: Path | None,
    recipe: str,
    tensorboard: bool,
    dry_run: bool,
    check: bool,
    assignments: tuple[str, ...],
    device: str,
    **flags: Any,
) -> None:
    """Train VACNIC, and print the run's folder.

    PRESET is model1 to model5, base, large, or a variant from VACNIC's appendix. The same command
    resumes a run that was stopped.
    """
    model_options.require_one_preview(dry_run, check)
    if not dry_run:
        model_options.require_model_extra()
    from newscap_bench.datasets import load_dataset
    from reference_model.config import presets, usable
    from reference_model.experiments.jobs import Job
    from reference_model.training.cost import Work

    overrides = model_options.overrides_from(assignments, **flags)
    settings = presets.resolve(preset, dataset, overrides, recipe)
    if not (dry_run and presets.is_demo(dataset)):  # A dry run does not generate the demo.
        load_dataset(dataset, "train")
    with usable.looking_once():
        job = Job(dataset, settings, chosen_folder=folder)
        work = Work(preset, settings, dataset, folder=job.folder if job.can_exist else folder)
        if dry_run or check:
            _preview(job, work, device, check)
        else:
            _train(job, work, device, tensorboard)


def _preview(job: "Job", work: "Work", device: str, real_steps: bool) -> None:
    from reference_model.experiments import preview
    from reference_model.training import checks

    problems, steps = [], {}
    if real_steps:
        checks.require(work, device, trust_estimate=False)
        steps = preview.take_steps({job: work.label}, device)
    else:
        problems = checks.without_torch([work])
    if model_options.is_first_process():
        forecast = preview.Forecast(work.label, job, steps.get(job))
        print_tables(preview.plan_tables(f"{work.label} on {job.dataset}", [forecast]), "table")
        say(checks.PASSED if real_steps else checks.LEFT_OUT_WITHOUT_TORCH)
    checks.refuse(problems)


def _train(job: "Job", work: "Work", device: str, tensorboard: bool) -> None:
    from reference_model.config import presets
    from reference_model.demo import pretrain_missing
    from reference_model.training import checks
    from reference_model.training.loop import train
    from reference_model.training.processes import say_once

    settings, usual = job.settings, presets.resolve(work.label, job.dataset, {})
    contrasted = settings.contrastive_batch_size
    if settings.names == "face-naming" and contrasted != usual.contrastive_batch_size:
        say_once(
            f"warning: the face naming loss will contrast {contrasted} samples at a time, where "
            f"{work.label} has {usual.contrastive_batch_size}, so results will differ. To save "
            "memory without that, use --gradient-checkpointing or more GPUs."
        )
    if not job.is_trained:
        checks.require(work, device)
    pretrain_missing(settings)
    folder = train(settings, job.dataset, job.chosen_folder, device=device, tensorboard=tensorboard)
    trial = f" It is a trial, on the first {settings.limit} samples of each split."
    say_once("The run is finished." + trial * (settings.limit is not None))
    if model_options.is_first_process():
        click.echo(folder)
