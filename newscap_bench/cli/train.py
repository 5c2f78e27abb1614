"""`newscap-bench train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newscap_bench.cli import model_options
from newscap_bench.cli.output import print_tables
from newscap_bench.cli.saving import Output, overwrite_option

if TYPE_CHECKING:
    from reference_model.preflight import Job


@click.command("train")
@click.argument("preset")
@click.option("--dataset", metavar="NAME", required=True, help="An imported dataset, or demo.")
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="RUN",
    type=Output(None, folder=True),
    help="The run's folder.  [default: in NEWSCAP_HOME, named by its settings and data]",
)
@click.option(
    "--faces",
    type=click.Choice(["detected", "caption-gated"]),
    help="caption-gated hides the faces when the reference has no name.  [default: detected, "
    "unless the dataset's faces are already gated]",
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
@overwrite_option(offered=False)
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
    from newscap_bench.datasets import load_dataset
    from reference_model.config import presets, usable
    from reference_model.preflight import Job, Preflight
    from reference_model.training import processes

    level = model_options.preflight_level(dry_run, check)
    if not dry_run:
        processes.require_model_extra()
    overrides = model_options.overrides_from(assignments, **flags)
    settings = presets.resolve(preset, dataset, overrides, recipe)
    if not (dry_run and presets.is_demo(dataset)):  # A dry run does not generate the demo.
        load_dataset(dataset, "train")
    job = Job(dataset, settings, label=preset, chosen_folder=folder, writes_captions=False)
    preflight = Preflight([job], level, device)
    with usable.looking_once():
        if level == "start":
            if not job.is_trained:
                preflight.run()
            _train(job, device, tensorboard)
            return
        preflight.run()
        if processes.is_main_process():
            title = f"{preset} on {dataset}, recipe {recipe}"
            print_tables(preflight.tables(title, [job]), "table")
        preflight.finish()


def _train(job: "Job", device: str, tensorboard: bool) -> None:
    from reference_model import demo
    from reference_model.config import presets
    from reference_model.training.loop import train
    from reference_model.training.processes import is_main_process, say_once

    settings, usual = job.settings, presets.resolve(job.label, job.dataset, {})
    contrasted = settings.contrastive_batch_size
    if settings.names == "face-naming" and contrasted != usual.contrastive_batch_size:
        say_once(
            f"warning: the face naming loss will contrast {contrasted} samples at a time, where "
            f"{job.label} has {usual.contrastive_batch_size}, so results will differ. To save "
            "memory without that, use --gradient-checkpointing or more GPUs."
        )
    demo.set_up(settings)
    folder = train(settings, job.dataset, job.chosen_folder, device=device, tensorboard=tensorboard)
    ending = "The run is finished."
    if settings.limit is not None:
        ending += f" It is a trial, on the first {settings.limit} samples of each split."
    say_once(ending)
    if is_main_process():
        click.echo(folder)
