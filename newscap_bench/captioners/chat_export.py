"""The prompt as `messages` with `images`, for fine-tuning in ms-swift, LLaMA-Factory or TRL."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import tee
from pathlib import Path
from typing import Any

from newscap_bench.captioners.captioner import CaptionInput
from newscap_bench.captioners.prompt import Prompt
from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.errors import counted, first_few
from newscap_bench.system.progress import say

# The toolchains take each of these for a file of that kind, wherever in a text it stands.
_MEDIA_TAG = re.compile(r"<(?=(?:image|video|audio)>)")


def chat_lines(
    samples: Iterable[DatasetSample],
    prompt: Prompt,
    toolchain: str | None = None,
    answers: bool = True,
) -> Iterator[str]:
    """One JSON line for every sample, in order, so that results without ids can be paired."""
    # TRL puts the image's token in by itself, and LLaMA-Factory insists on the tag.
    image_tag = "" if toolchain == "trl" else "<image>"
    whole, shown = tee(samples)
    labels, without_image, unanswered = prompt.labels, [], 0
    texts = prompt.texts(map(CaptionInput.of, shown))
    for sample, (_, text) in zip(whole, texts, strict=True):
        images = []
        if prompt.image and sample.image and Path(sample.image).is_file():
            images.append(sample.image)
        elif prompt.image:
            without_image.append(sample.id)
        tag = image_tag if images else ""
        messages = [{"role": "user", "content": tag + _as_text(text)}]
        if answers and sample.reference is not None and sample.split != "test":
            messages.append({"role": "assistant", "content": _as_text(sample.reference)})
        else:
            unanswered += 1
            if toolchain == "llamafactory":  # It drops a row that ends with the user's turn.
                messages.append({"role": "assistant", "content": ""})
        row: dict[str, Any] = {"id": sample.id, "messages": messages}
        if prompt.image:
            row["images"] = images
        yield json.dumps(row | {"prompt_hash": labels["prompt_hash"]}) + "\n"

    if without_image:
        say(
            f"warning: the image file is missing for {counted(len(without_image), 'sample')}, "
            f"whose rows hold text only: {first_few(without_image)}."
        )
    if toolchain is None and prompt.image:
        say("note: for TRL, which takes no <image> tag, pass --toolchain trl.")
    if toolchain is None and unanswered:
        say("note: LLaMA-Factory drops rows without an answer, unless --toolchain llamafactory.")


def _as_text(text: str) -> str:
    return _MEDIA_TAG.sub("< ", text)
