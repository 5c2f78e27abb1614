"""The table of captioners, and finding the one that a user names."""

import re
from pathlib import Path

from newscap_bench.captioners.api import ApiCaptioner
from newscap_bench.captioners.captioner import Captioner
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
    if not isinstance(model, str):
        return _made(model, "This captioner", split, options, from_python=True)
    prefix, colon, name = model.partition(":")
    if kind := CAPTIONERS.get(prefix + colon):
        if colon and not name:
            raise InputError(f"Give the model's name after {model}")
        options.refuse_all_but(kind.options, model)
        return kind(name or model, split, options)
    found = load_object(model) if is_captioner_name(model) else model
    return _made(found, model, split, options, from_python=False)


def _made(
    given: object, name: str, split: Split, options: PredictOptions, from_python: bool
) -> Captioner:
    """The captioner for one of the user's own objects."""
    if isinstance(given, Captioner):
        options.refuse_all_but((), name)
        return given
    if isinstance(given, type) and issubclass(given, Captioner):
        options.refuse_all_but(given.options, name)
        return given(name, split, options)
    if callable(given):
        options.refuse_all_but(FunctionCaptioner.options, name)
        return FunctionCaptioner(given, options, from_python)
    raise InputError(
        f"{quoted(given)} is neither a function nor one of {choices()}. For a trained run, use "
        "the command `newscap-bench predict`."
    )
