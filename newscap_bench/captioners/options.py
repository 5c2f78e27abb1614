"""The options of `predict`, declared once for Python and the command line."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from newscap_bench.errors import InputError, check_choice, quoted

CONTEXTS = ("article", "window", "lead", "retrieved", "none")
SHOTS_BY = ("random", "image")

_COMMON = ("restart", "resume", "overwrite", "skip_failed", "skip_unusable", "device")
_FLAGS = {"model": "--name", "settings": "--set", "processor_options": "--processor-option"}
_RANGES = {
    "context_words": (1, 1_000_000),
    "image_size": (16, 100_000),
    "shots": (0, 1_000),
    "seed": (0, 2**32 - 1),
    "max_new_tokens": (1, 10_000_000),
    "temperature": (0, 100),
    "batch_size": (1, 1_000_000),
    "concurrency": (1, 512),
    "timeout": (0.001, 86_400),
    "retries": (0, 1_000),
}


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """The docstring of `newscap_bench.predict` describes each option."""

    restart: bool = False
    resume: bool = False
    overwrite: bool = False
    skip_failed: bool = False
    skip_unusable: bool = False
    device: str = "auto"
    model: str | None = None
    batch_size: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    prompt: str | None = None
    context: str | None = None
    context_words: int = 500
    no_image: bool = False
    image_size: int | None = None
    clip_model: str | None = None
    shots: int = 0
    shots_by: str = "random"
    shot_images: bool = False
    seed: int = 0
    max_new_tokens: int = 50
    """The limit in VACNIC's zero-shot scripts."""
    temperature: float = 0.0

    processor_options: Mapping[str, Any] = field(default_factory=dict)
    base_url: str | None = None
    concurrency: int = 8
    timeout: float = 600
    retries: int = 5
    no_image_check: bool = False

    def __post_init__(self) -> None:
        if self.restart and self.resume:
            raise InputError("Give either --restart or --resume.")
        if not isinstance(self.model, str | None):
            raise InputError(f"model must be a name, as a string, not {quoted(self.model)}.")
        if self.context is not None:
            check_choice("context", self.context, CONTEXTS)
        check_choice("value of --shots-by", self.shots_by, SHOTS_BY)
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name in ("image_size", "batch_size"):
                continue
            types = (int, float) if name in ("temperature", "timeout") else (int,)
            if not (isinstance(value, types) and least <= value <= most):
                raise InputError(
                    f"{flag_of(name)} must be from {least:,} to {most:,}, not {quoted(value)}."
                )
        try:
            json.dumps([self.settings, self.processor_options])
        except TypeError as error:
            raise InputError(f"A setting must be a JSON value, but: {error}.") from error

    def given(self, *names: str) -> list[str]:
        """The flags of those of the named options that are not at their default."""
        default = PredictOptions()
        return [flag_of(name) for name in names if getattr(self, name) != getattr(default, name)]

    def refuse_all_but(self, used: Collection[str], captioner: str) -> None:
        unused = [name for name in _names() if name not in _COMMON and name not in used]
        if stray := self.given(*unused):
            raise InputError(f"{captioner} has no use for {stray[0]}. Leave it out.")


def flag_of(name: str) -> str:
    return _FLAGS.get(name, f"--{name.replace('_', '-')}")


def with_keywords(message: str) -> str:
    """A message for a caller in Python, who writes `restart=True` for --restart."""
    message = re.sub(r"--set (\w+)=null", r"settings={'\1': None}", message)
    for name in _names():
        keyword = f"{name}=True" if getattr(PredictOptions, name, None) is False else name
        message = re.sub(rf"{flag_of(name)}(?![\w-])", keyword, message)
    return message


def _names() -> list[str]:
    return [option.name for option in fields(PredictOptions)]
