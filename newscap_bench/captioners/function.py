"""`newscap_bench.predict`: a user's own function as a Captioner."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import CodeType
from typing import Any

from newscap_bench.captioners.captioner import (
    Caption,
    Captioner,
    CaptionFailure,
    CaptionInput,
    Outcome,
    batches,
)
from newscap_bench.captioners.runner import Runner
from newscap_bench.datasets import load_dataset
from newscap_bench.datasets.dataset import Split, split_name
from newscap_bench.errors import InputError, quoted
from newscap_bench.system.storage import check_writable, digest


def predict(
    function: Callable[[Any], Any],
    dataset: str | Split,
    output: str | os.PathLike[str],
    *,
    split: str = "test",
    sample: int | None = None,
    model: str | None = None,
    batch_size: int | None = None,
    skip_failed: bool = False,
    restart: bool = False,
) -> Path:
    """Caption a dataset's split with your own function, and return the predictions file's path.

    `function` takes a sample and returns its caption. A sample has `id`, `image` (a path),
    `headline` and `article`, and no reference. With `batch_size`, the function takes a list of
    samples and returns a list of captions. `dataset` is a name, or what `load_dataset` returns.

    Captions are saved as they come, so an interrupted call resumes, unless `restart` is set or
    `model` differs. `model` defaults to the function's name: give one that names the checkpoint.
    Samples for which the function raises or returns no text are listed in a NewscapError, and
    the next call retries them. With `skip_failed` they get empty captions instead. A job
    that has finished is done again from the start.
    """
    if not callable(function):
        raise InputError(
            f"predict takes a function, not {quoted(function)}. For a model or a baseline by name, "
            "use the command `newscap-bench predict`."
        )
    if batch_size is not None and batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}.")
    if not isinstance(model, str | None):
        raise InputError(f"model must be a name, as a string, not {quoted(model)}.")
    if isinstance(dataset, Split) and split != "test" and split_name(split) != dataset.name:
        raise InputError(f"dataset is already {dataset}, so split={split!r} cannot apply.")
    path = Path(output).expanduser()
    check_writable(path)
    samples = dataset if isinstance(dataset, Split) else load_dataset(dataset, split)
    if sample is not None:
        samples = samples.sample(sample)
    captioner = FunctionCaptioner(function, model or _name_of(function), batch_size)
    runner = Runner(
        captioner,
        samples,
        path,
        skip_failed=skip_failed,
        restart=restart,
        restart_option="restart=True",
    )
    try:
        runner.run()
    except InputError as error:
        message = str(error).replace("--restart", "restart=True")
        message = message.replace("--skip-failed", "skip_failed=True")
        # The cause shows where in the user's code it went wrong.
        raise InputError(message) from captioner.last_error
    return path


class FunctionCaptioner(Captioner):
    def __init__(self, function: Callable[[Any], Any], model: str, batch_size: int | None) -> None:
        self.labels = {"model": model}
        self.last_error: Exception | None = None
        self._function, self._batch_size = function, batch_size

    def caption(self, samples: Iterator[CaptionInput]) -> Iterator[Outcome]:
        for batch in batches(samples, self._batch_size or 1):
            try:
                texts = self._function(batch) if self._batch_size else [self._function(batch[0])]
            except Exception as error:
                self.last_error = error
                reason = f"the function raised {quoted(error, 300)}"
                yield from (CaptionFailure(sample.id, reason) for sample in batch)
                continue
            if (
                isinstance(texts, str)
                or not isinstance(texts, Sequence)
                or len(texts) != len(batch)
            ):
                raise InputError(
                    f"With batch_size, the function must return a list with a caption for each "
                    f"sample. For {len(batch)} it returned {quoted(texts)}."
                )
            for sample, text in zip(batch, texts, strict=True):
                if isinstance(text, str) and text.strip():
                    yield Caption(sample.id, text)
                else:
                    yield CaptionFailure(sample.id, f"the function returned {quoted(text)}")


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # A functools.partial.
    name = str(getattr(function, "__name__", type(function).__name__))
    if name != "<lambda>":
        return name
    # Two lambdas must not pass for one model.
    code = function.__code__
    constants = [repr(value) for value in code.co_consts if not isinstance(value, CodeType)]
    return f"lambda-{digest(code.co_code.hex(), code.co_names, constants)[:8]}"
