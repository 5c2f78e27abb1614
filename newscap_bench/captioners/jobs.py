"""`newscap_bench.predict`, and what it shares with the command: making a job, and its preview."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any

from newscap_bench.captioners.captioner import Captioner
from newscap_bench.captioners.chat import ChatCaptioner
from newscap_bench.captioners.options import PredictOptions, with_keywords
from newscap_bench.captioners.runner import Runner
from newscap_bench.captioners.table import captioner_for
from newscap_bench.datasets import load_dataset
from newscap_bench.datasets.dataset import Split, split_name
from newscap_bench.errors import InputError, NewscapError, counted
from newscap_bench.system.outputs import check_output

_PROMPTS_MEASURED = 100


def predict(
    function: str | Callable[[Any], Any] | Captioner,
    dataset: str | Split,
    output: str | os.PathLike[str],
    *,
    split: str = "test",
    sample: int | None = None,
    model: str | None = None,
    batch_size: int | None = None,
    skip_failed: bool = False,
    skip_unusable: bool = False,
    restart: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    prompt: str | os.PathLike[str] | None = None,
    context: str | None = None,
    context_words: int = PredictOptions.context_words,
    no_image: bool = False,
    image_size: int | None = None,
    clip_model: str | None = None,
    shots: int = 0,
    shots_by: str = PredictOptions.shots_by,
    shot_images: bool = False,
    seed: int = PredictOptions.seed,
    max_new_tokens: int = PredictOptions.max_new_tokens,
    temperature: float = PredictOptions.temperature,
    processor_options: Mapping[str, Any] | None = None,
    base_url: str | None = None,
    concurrency: int = PredictOptions.concurrency,
    timeout: float = PredictOptions.timeout,
    retries: int = PredictOptions.retries,
    no_image_check: bool = False,
) -> Path:
    """Caption a dataset's split, and return the path of the predictions file.

    Captions are saved as they come. Samples that fail are listed in a NewscapError.

    Args:
        function: Your own function from a sample to its caption, or a name such as "hf:NAME",
            "api:NAME" or "lead-sentence". A sample has `id`, `image` (a path), `headline`,
            `article` and `language`, and no reference.
        dataset: A dataset's name, or what `load_dataset` returns.
        output: The file to write, as JSON lines.
        split: The split to caption.
        sample: Caption only this many images, the same for everyone.
        model: Names a function's weights in the lines. An unfinished job continues only under an
            explicit name, so give each checkpoint its own. A finished job is done again.
        batch_size: A function then takes a list of samples and returns a list. For "hf:", the
            number of samples decoded together.
        skip_failed: Give an empty caption to a sample that fails.
        skip_unusable: Give an empty caption to a sample with a broken image or no article.
        restart: Discard the captions that an earlier call saved.
        resume: Keep them where they might be another model's of the same name.
        overwrite: Replace an output that holds anything but this captioner's predictions.
        device: "auto", "cpu" or "cuda".
        settings: Further arguments of `generate` ("hf:") or fields of the request ("api:").
            None leaves a field out.
        prompt: "vacnic-1", "short-1", or a file with your own wording.
        context: "article", "window", "lead", "retrieved" or "none".
        context_words: Cut the context to this many words.
        no_image: Leave out the image.
        image_size: Shrink images to this many pixels a side.
        clip_model: The CLIP that compares images with sentences or with each other.
        shots: The number of examples from the training split.
        shots_by: "random" draws the examples by `seed`, and "image" takes the nearest images.
        shot_images: Show the examples' images too.
        seed: Draws the examples.
        max_new_tokens: The longest reply.
        temperature: Sample at this temperature. 0 is greedy decoding.
        processor_options: Options of the processor or the chat template ("hf:").
        base_url: The server of "api:", which is sent every article and image.
        concurrency: The number of requests under way at once.
        timeout: The seconds that a whole reply may take.
        retries: Further tries after a timeout or a server error.
        no_image_check: Go on although the server counts no tokens for the image.
    """
    settings, processor_options = dict(settings or {}), dict(processor_options or {})
    prompt = None if prompt is None else os.fspath(prompt)
    arguments = dict(locals())
    if isinstance(dataset, Split) and split != "test" and split_name(split) != dataset.name:
        raise InputError(f"dataset is already {dataset}, so split={split!r} cannot apply.")
    path = Path(output).expanduser()
    samples = dataset if isinstance(dataset, Split) else load_dataset(dataset, split)
    if sample is not None:
        samples = samples.sample(sample)
    runner = None
    try:
        options = PredictOptions(
            **{each.name: arguments[each.name] for each in fields(PredictOptions)}
        )
        runner = runner_for(function, samples, path, options)
        runner.worded = with_keywords
        check_job_output(runner, function, options)
        runner.run()
    except NewscapError as error:
        # The cause shows where in the user's own function it went wrong.
        cause = getattr(runner.captioner, "last_error", None) if runner else None
        raise type(error)(with_keywords(str(error))) from (cause or error.__cause__)
    return path


def runner_for(model: object, split: Split, output: Path, options: PredictOptions) -> Runner:
    return Runner(
        captioner_for(model, split, options),
        split,
        output,
        skip_unusable=options.skip_unusable,
        skip_failed=options.skip_failed,
        restart=options.restart,
        resume=options.resume,
    )


def check_job_output(runner: Runner, model: object, options: PredictOptions) -> None:
    inputs = [options.prompt, options.clip_model]
    if isinstance(model, str):
        inputs.append(model.partition(":")[2].replace("~/", f"{Path.home()}/", 1))
    paths = filter(None, inputs)
    check_output(runner.output, runner.output_kind, inputs=paths, overwrite=options.overwrite)


def preview(runner: Runner) -> str:
    """The first request, and the size of what is left to do."""
    captioner = runner.captioner
    count, samples = runner.remaining()
    size = f"{count:,} of {counted(len(runner.split), 'sample')} to caption in {runner.split}"
    if not (count and isinstance(captioner, ChatCaptioner)):
        return f"{size}."
    questions = list(captioner.prompt.questions(islice(samples, _PROMPTS_MEASURED)))
    request = json.dumps(captioner.shown_request(questions[0]), indent=2, ensure_ascii=False)
    words = sum(len(question.text.split()) for question in questions) * count // len(questions)
    images = count * max(len(question.images) for question in questions)
    limit = captioner.decoding["max_new_tokens"]
    replies = f"at most {count * limit:,} tokens of replies" if limit else "replies of any length"
    return (
        f"{request}\n{size}: {counted(count, 'request')} with about {words:,} words and "
        f"{counted(images, 'image')}, for {replies}."
    )
