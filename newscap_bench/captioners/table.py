"""The table of captioners, and finding the one that a user names."""

import re
from collections.abc import Callable
from pathlib import Path

from newscap_bench.captioners.api import ApiCaptioner
from newscap_bench.captioners.captioner import Captioner, Reuse
from newscap_bench.captioners.function import FunctionCaptioner
from newscap_bench.captioners.local import LocalCaptioner
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.captioners.sentences import LeadSentence, NearestSentence, OracleSentence
from newscap_bench.datasets.dataset import Split
from newscap_bench.errors import InputError, quoted
from newscap_bench.system.user_code import load_object

# Each class is made as `cls(name, split, options)`. After a colon comes the model's name.
CAPTIONERS: dict[str, type[Captioner]] = {
    "hf:": LocalCaptioner,
    "api:": ApiCaptioner,
    "lead-sentence": LeadSentence,
    "nearest-sentence": NearestSentence,
    "oracle-sentence": OracleSentence,
}


def choices() -> str:
    return ", ".join(f"{key}NAME" if key.endswith(":") else key for key in CAPTIONERS)


def is_captioner_name(model: str) -> bool:
    prefix, colon, _ = model.partition(":")
    is_import = re.fullmatch(r"[\w.]+:[\w.]+", model) and not Path(model).exists()
    return prefix + colon in CAPTIONERS or bool(is_import)


def captioner_for(model: object, split: Split, options: PredictOptions) -> Captioner:
    """`model` is a name in the table, `module:name`, a function, or a Captioner or its class."""
    # A training loop must get this epoch's captions. Someone at a terminal can be asked.
    unnamed = Reuse(unfinished="ask" if isinstance(model, str) else "drop")
    title = name = model if isinstance(model, str) else "This captioner"
    if isinstance(model, str) and is_captioner_name(model):
        prefix, colon, rest = model.partition(":")
        if prefix + colon not in CAPTIONERS:
            model = load_object(model)
        elif colon and not rest:
            raise InputError(f"Give the model's name after {model}")
        else:
            model, name = CAPTIONERS[prefix + colon], rest or prefix

    if isinstance(model, Captioner):
        options.refuse_all_but((), title)
        return model
    if isinstance(model, type) and issubclass(model, Captioner):
        options.refuse_all_but(model.options, title)
        make: Callable[..., Captioner] = model
        return make(name, split, options)
    if callable(model):
        options.refuse_all_but(FunctionCaptioner.options, title)
        return FunctionCaptioner(model, options, unnamed)
    raise InputError(
        f"{quoted(model)} is neither a function nor one of {choices()}. For a trained run, use "
        "the command `newscap-bench predict`."
    )
