"""`hf:NAME`: a transformers model on this machine."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from newscap_bench import neural
from newscap_bench.captioners.captioner import CaptionFailure, Reuse, batches
from newscap_bench.captioners.chat import (
    CHAT_OPTIONS,
    ChatCaptioner,
    Reply,
    decoding_for,
    prompt_with_shots,
)
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.captioners.prompt import Question, placeholders
from newscap_bench.datasets.dataset import Split
from newscap_bench.errors import InputError
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.progress import say

_BATCH_SIZE = 4


class LocalCaptioner(ChatCaptioner):
    options = (*CHAT_OPTIONS, "processor_options", "batch_size")
    reuse = Reuse(finished="keep")  # The labels identify the weights.

    def __init__(self, name: str, split: Split, options: PredictOptions) -> None:
        neural.require("hf")
        from newscap_bench.neural.chat_model import ChatModel

        name = str(Path(name).expanduser()) if name.startswith("~/") else name
        prompt = prompt_with_shots(split, options)
        self._model = ChatModel(
            name, options.device, prompt.image, options.processor_options, decoding_for(options)
        )
        self._batch_size = options.batch_size or _BATCH_SIZE
        if options.shots and not self._model.has_turns:
            raise InputError(f"{name} has no chat template to hold examples. Leave out --shots.")
        if self._model.continues_text:
            if prompt.template is None:
                if options.prompt or options.context not in (None, "none"):
                    raise InputError(
                        f"{name} follows no instruction, and only continues a caption. Leave out "
                        "--context, and give --prompt only a file with the caption's first words."
                    )
                say(f"note: {name} follows no instruction, so it is given the image alone.")
                prompt = replace(prompt, template="", context="none")
            if placeholders(prompt.wording()):  # It cannot read texts that are padded.
                self._batch_size = 1
        elif not self._model.has_turns:
            say(f"note: {name} has no chat template, so it is given the prompt as it is.")
        model = Path(name).resolve().name if Path(name).is_dir() else name
        super().__init__(model, prompt, options)
        self.labels |= self._model.labels
        if options.processor_options:
            self.labels["processor"] = dict(options.processor_options)

    def shown_request(self, question: Question) -> Mapping[str, Any]:
        text = self._model.templated(question.turns)
        return {**self.labels, "text": text, "images": question.images}

    def replies(self, questions: Iterator[Question]) -> Iterator[Reply | CaptionFailure]:
        for batch in batches(questions, self._batch_size):
            usable, images = [], []
            for question in batch:
                try:
                    images.append([open_image(path, self.image_size) for path in question.images])
                    usable.append(question)
                except UnreadableImageError as error:
                    yield CaptionFailure(question.id, str(error), unusable=True)
            generated = self._model.generate([question.turns for question in usable], images)
            for question, result in zip(usable, generated, strict=True):
                if isinstance(result, str):
                    yield CaptionFailure(question.id, result, lasting=True)
                else:
                    yield Reply(question, **result._asdict())
