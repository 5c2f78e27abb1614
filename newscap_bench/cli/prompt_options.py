"""The options that shape the prompt, which `predict` and `data export --format chat` share."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from newscap_bench.captioners.options import CONTEXTS, PredictOptions
from newscap_bench.errors import InputError

if TYPE_CHECKING:
    from newscap_bench.captioners.prompt import Prompt
    from newscap_bench.datasets.dataset import Dataset

_Command = TypeVar("_Command", bound=Callable[..., Any])

NAMES = ("prompt", "context", "context_words", "no_image", "clip_model")
_OPTIONS = (
    click.option(
        "--prompt",
        metavar="NAME|FILE",
        help="vacnic-1 is the paper's wording, and short-1 asks for one sentence. A file holds "
        "your own, with {article} where the context goes.  [default: vacnic-1]",
    ),
    click.option(
        "--context",
        type=click.Choice(CONTEXTS),
        help="What the model reads: the article, the paragraphs around the image, the first three "
        "sentences, the sentences that CLIP retrieves, or nothing.  [default: article]",
    ),
    click.option(
        "--context-words",
        metavar="N",
        default=PredictOptions.context_words,
        show_default=True,
        help="Cut the context to this many words.",
    ),
    click.option("--no-image", is_flag=True, help="Leave out the image, as text-only models need."),
    click.option(
        "--clip-model",
        metavar="MODEL",
        help="The CLIP that finds what is nearest the image.  [default: OpenAI's ViT-B/16]",
    ),
)
toolchain = click.option(
    "--toolchain",
    type=click.Choice(["swift", "llamafactory", "trl"]),
    help="The fine-tuning toolchain that will read the chat rows.  [default: swift]",
)


def options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def given_flags(names: Collection[str]) -> list[str]:
    """Those of the named options that the user typed."""
    context = click.get_current_context()
    return [
        parameter.opts[-1]
        for parameter in context.command.params
        if parameter.name in names
        and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
    ]


def refuse_given(needed: str) -> None:
    if flags := given_flags((*NAMES, "toolchain")):
        raise InputError(f"{flags[0]} needs {needed}.")


def prompt_from(dataset: "Dataset", **flags: Any) -> "Prompt":
    from newscap_bench.captioners.prompt import prompt_for

    return prompt_for(dataset, PredictOptions(**flags))
