"""A user's own function as a Captioner."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from newscap_bench.captioners.captioner import (
    Caption,
    Captioner,
    CaptionFailure,
    CaptionInput,
    Outcome,
    Reuse,
    batches,
)
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.errors import InputError, quoted


class FunctionCaptioner(Captioner):
    options = ("model", "batch_size")

    def __init__(
        self, function: Callable[[Any], Any], options: PredictOptions, from_python: bool
    ) -> None:
        """A call from Python may come from a training loop, which cannot answer a question."""
        self.labels = {"model": options.model or _name_of(function)}
        if not options.model:  # The same function may have other weights at every call.
            self.reuse = Reuse(unfinished="drop" if from_python else "ask")
        self.last_error: Exception | None = None
        self._function, self._batch_size = function, options.batch_size
        self._from_python = from_python

    def wrote(self, line: Mapping[str, Any]) -> bool:
        is_of_a_function = line.keys() - {"skipped"} == {"id", "caption", "model"}
        # A training loop gives each epoch its own name, and replaces the last epoch's captions.
        return is_of_a_function and (self._from_python or super().wrote(line))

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
    return str(getattr(function, "__name__", type(function).__name__))
