"""`newscap-bench predict`."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newscap_bench.captioners.options import SHOTS_BY, PredictOptions, flag_of
from newscap_bench.cli import model_options, prompt_options
from newscap_bench.cli.saving import Command, Output, overwrite_option
from newscap_bench.errors import InputError, NewscapError, quoted
from newscap_bench.system.progress import printable, say

if TYPE_CHECKING:
    from newscap_bench.captioners.runner import Runner
    from newscap_bench.datasets.dataset import Split


def _option(name: str, text: str, **more: Any) -> Callable[[Command], Command]:
    """The flag of one of PredictOptions, with its default."""
    default = getattr(PredictOptions, name)
    if default is False:
        return click.option(flag_of(name), name, is_flag=True, help=text)
    return click.option(flag_of(name), name, default=default, show_default=True, help=text, **more)


@click.command("predict")
@click.argument("captioner", metavar="MODEL")
@click.option("--dataset", metavar="NAME", required=True, help="An imported dataset, or demo.")
@click.option("--split", default="test", show_default=True)
@click.option(
    "--sample",
    metavar="N",
    type=click.IntRange(min=1),
    help="Caption only N images, the same for everyone.",
)
@click.option(
    "-o",
    "--output",
    type=Output(None),
    help="The predictions, as JSON lines. Required, except with --dry-run.",
)
@click.option("--dry-run", is_flag=True, help="Show the first request and the size of the job.")
@_option("resume", "Keep saved captions that might be another model's: it is the same model.")
@_option("restart", "Discard the captions that an earlier run saved.")
@_option("skip_unusable", "Give empty captions to samples with a broken image or no article.")
@_option("skip_failed", "Give empty captions to the samples that fail.")
@prompt_options.options
@_option(
    "image_size",
    "Shrink images to this size.  [default: 2048 for api:]",
    type=int,
    metavar="PIXELS",
)
@_option("shots", "Examples from the training split to show first.", metavar="K")
@_option(
    "shots_by", "Draw them by --seed, or take the nearest images.", type=click.Choice(SHOTS_BY)
)
@_option("shot_images", "Show the examples' images too.")
@_option("seed", "Draws the examples.", metavar="N")
@_option("max_new_tokens", "The longest reply, with any reasoning.", metavar="N")
@_option("temperature", "Sample at this temperature. 0 is greedy decoding.", metavar="T")
@click.option(
    "--set",
    "assignments",
    metavar="NAME=VALUE",
    multiple=True,
    help="Change a setting of a run, an argument of generate (hf:), or a field of the request "
    "(api:), which NAME=null leaves out. Can be repeated.",
)
@click.option(
    "--processor-option",
    "processor_options",
    metavar="NAME=VALUE",
    multiple=True,
    help="hf: an option of the processor, such as do_image_splitting=false. Can be repeated.",
)
@_option(
    "batch_size",
    "Samples captioned together.  [default: 16 for a run, 4 for hf:]",
    type=int,
    metavar="N",
)
@model_options.device_option
@_option(
    "base_url",
    "api: the server, which is sent every article and image. There is no default. The key is "
    "read from OPENAI_API_KEY.",
    metavar="URL",
)
@_option("concurrency", "api: requests under way at once.", metavar="N")
@_option("timeout", "api: how long a whole reply may take.", type=float, metavar="SECONDS")
@_option("retries", "api: further tries after a timeout or a server error.", metavar="N")
@_option("no_image_check", "api: go on although the server counts no tokens for the image.")
@_option("model", "module:function: names its weights, so that a job can resume.", metavar="NAME")
@model_options.checkpoint_option
@click.option(
    "--shuffle-faces",
    metavar="SEED",
    type=click.IntRange(min=0),
    help="A control for a run: give each image the faces of another.",
)
@overwrite_option
def command(
    captioner: str,
    dataset: str,
    split: str,
    sample: int | None,
    output: Path | None,
    dry_run: bool,
    assignments: tuple[str, ...],
    processor_options: tuple[str, ...],
    checkpoint: str,
    shuffle_faces: int | None,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Caption a dataset's split, for `eval` to score. If it stops, the same command resumes it.

    \b
    MODEL is one of:
      hf:NAME           a transformers model or LoRA adapter, by its hub name or folder
      api:NAME          a model on a server that speaks OpenAI's chat completions
      module:function   your own Python function from a sample to its caption
      RUN               a folder or an id from `train`
      lead-sentence     the article's first sentence
      nearest-sentence  the sentence that CLIP finds nearest the image
      oracle-sentence   the sentence nearest the reference: an upper bound
    """
    from newscap_bench.captioners.jobs import check_job_output, preview, runner_for
    from newscap_bench.captioners.table import is_captioner_name
    from newscap_bench.datasets import load_dataset

    if output is None:
        if not dry_run:
            raise click.UsageError("Missing option '-o' / '--output'.")
        flags |= {"restart": True, "resume": False}  # There is nothing saved to count.
    options = PredictOptions(
        settings=_parsed("--set", assignments),
        processor_options=_parsed("--processor-option", processor_options),
        overwrite=overwrite,
        **flags,
    )
    samples = load_dataset(dataset, split)
    if sample is not None:
        samples = samples.sample(sample)

    is_run, path = not is_captioner_name(captioner), output or Path()
    if is_run:
        runner = _run(captioner, samples, path, options, assignments, checkpoint, shuffle_faces)
    elif stray := prompt_options.given_flags(["checkpoint", "shuffle_faces"]):
        raise InputError(f"{captioner} has no use for {stray[0]}. Leave it out.")
    else:
        runner = runner_for(captioner, samples, path, options)
    if output is not None:
        check_job_output(runner, captioner, options)
    if dry_run:
        click.echo(printable(preview(runner)))
        return
    runner.run()
    if runner.is_main:
        policy = runner.captioner.labels.get("face_policy") or "none"
        say(f"Wrote {output}." + (f" Face policy: {policy}." if is_run else ""))


def _run(
    name: str,
    split: "Split",
    output: Path,
    options: PredictOptions,
    assignments: Iterable[str],
    checkpoint: str,
    shuffle_faces: int | None,
) -> "Runner":
    """A run is not in the table of captioners, which lies below the reference model."""
    from newscap_bench.captioners.table import choices
    from reference_model.training.processes import require_model_extra
    from reference_model.training.runs import find_run

    try:
        require_model_extra()
        run = find_run(name)
    except NewscapError as error:
        raise type(error)(
            f"{error}\nIf {quoted(name)} is not meant as a run, choose from {choices()} and "
            "module:function."
        ) from error
    options.refuse_all_but(("settings", "batch_size"), name)
    from reference_model.inference.predict import RunCaptioner

    overrides = model_options.overrides_from(
        assignments,
        predict_batch_size=options.batch_size,
        skip_unusable=options.skip_unusable or None,
    )
    captioner = RunCaptioner(run, split, overrides, shuffle_faces, checkpoint, options.device)
    return replace(captioner.runner(output, options.restart), resume=options.resume)


def _parsed(flag: str, assignments: Iterable[str]) -> dict[str, Any]:
    """A value is JSON where it can be read so, and otherwise text."""
    values = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise InputError(f"{flag} {quoted(assignment)}: write NAME=VALUE.")
        values[name] = {"True": True, "False": False, "None": None}.get(text, text)
        with suppress(ValueError, RecursionError):
            values[name] = json.loads(text, parse_constant=str)
    return values
