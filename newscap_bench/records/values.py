"""Reading one value of a row: an id, a caption, a flag, or a list that was saved as text.

Each check is given the value's `place` and `field`, which go into the message when it is wrong.
"""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from newscap_bench.errors import InputError, quoted
from newscap_bench.records.record import (
    MAX_CAPTION_CHARACTERS,
    MAX_NESTING,
    MAX_REFERENCES,
    Mention,
    Mentions,
)

_SURROGATE = re.compile("[\ud800-\udfff]")
_NO_VALUE = ("", "null", "none", "nan", "<na>", "n/a", "#n/a", "na", "unknown")
_FLAGS = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
    **dict.fromkeys(_NO_VALUE, None),
}

# The keys under which tools put a caption when they wrap it in an object, the surest first.
_TEXT_KEYS = ("prediction", "generated_text", "caption", "raw", "text", "content")
_MODEL_ROLES = ("assistant", "gpt")
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"{_STRING}|None|null|nan"
_PLAIN_LIST = re.compile(rf"\[(?:\s*(?:{_ITEM}),?)*\s*\]")
# Stricter than a bracket, with which a caption may start: ["Hamlet"] opens on Monday.
_SAVED_AS_TEXT = re.compile(
    rf"""(array\()?\[(np\.str_\(|\s*(None|null|nan)\b|[\s\[]*['"]).*
      ((['"]\)?|None|null|nan|\.\d+|[\[\]}}])[\s,]*\]|dtype=.{{1,12}}\))$
    | \[\s*(None|null|nan)\s*\]$
    | [\s\[]*\{{\s*({_STRING})\s*[:,}}]
    | (\[\s*|\()({_STRING})\s*,\s*(['"]|\)$)
    | \[\s*(\d+(,\s*\d+)+\s*)?\]$
    | \{{\s*\}}$""",
    re.DOTALL | re.VERBOSE,
)
# ("Hamlet", "Macbeth") open on Monday.
_WORDS_AFTER_LIST = re.compile(rf"[\[(]\s*(?:(?:{_STRING})[\s,]*)+[\])][\s,:;]*\w")
_FENCE = re.compile(r"\A```(?:json|python)?\s*(?=[\[{])")
# The caption in a list or an object that may be cut short anywhere.
_FIRST_TEXT = re.compile(
    rf"""(?:['"](?:{"|".join(_TEXT_KEYS)})['"]\s*:|\A[\[(])[\s\[]*(['"])"""
    r"""((?:(?!\1)[^\\]|\\u[0-9a-fA-F]{4}|\\[\\'"nrt])*)"""
)


class FieldError(InputError):
    """A refusal that naming a field may settle, so the file's fields are listed with it."""


def is_valid_unicode(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def as_valid_unicode(text: str) -> str:
    """With the replacement character for each half of a surrogate pair."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def is_null(value: object) -> bool:
    """pandas writes NaN where JSON has null."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def parse_id(value: object, place: str, field: str) -> str | None:
    """1, 1.0 and "1" are the same id."""
    if isinstance(value, str):
        if value.isascii():
            return value.strip() or None
        return unicodedata.normalize("NFC", _valid(value, place, field).strip()) or None
    if is_null(value):
        return None
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    # Past 2**53 a float no longer tells neighbouring whole numbers apart.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    raise InputError(f"{place}: {field!r} must be text or a whole number, not {quoted(value)}.")


def parse_text(value: object, place: str, field: str) -> str | None:
    if is_null(value):
        return None
    if not isinstance(value, str):
        raise InputError(f"{place}: {field!r} must be text, not {quoted(value)}.")
    return _valid(value, place, field) if value.strip() else None


def parse_prediction(value: object, place: str, clean: bool = False, literal: bool = False) -> str:
    """With `clean`, what cleaning will mend is let through. A `literal` text is never unpacked."""
    if isinstance(value, str) and _is_ordinary(value):
        return value
    try:
        text = _one_text(value, place, literal)
    except InputError as error:
        if not isinstance(value, str):
            raise
        if not clean:
            remedy = "If only a few replies are like this, --clean keeps what caption they hold."
            raise type(error)(f"{error} {remedy}") from None
        text = value
    if clean:
        return text
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise InputError(f"{_too_long(text, place, 'prediction')} Pass --clean to cut it short.")
    return _valid(text, place, "prediction", " Pass --clean to replace it.")


def _is_ordinary(text: str) -> bool:
    """Most captions are, and need no other check: no list or object begins with a capital."""
    return text[:1].isupper() and len(text) <= MAX_CAPTION_CHARACTERS and is_valid_unicode(text)


def _one_text(value: object, place: str, literal: bool = False) -> str:
    texts = _texts_in(value, place, literal)
    if len(texts) != 1:
        raise FieldError(
            f"{place}: a list of {len(texts):,} where one prediction belongs. A row is one sample."
        )
    text = texts[0]
    if not isinstance(text, str):
        if is_null(text):
            raise InputError(f'{place}: the prediction is null. Write "" to score it as empty.')
        raise FieldError(f"{place}: the prediction must be text, not {quoted(text)}.")
    return text


def caption_in(reply: str) -> str:
    """The first caption, if any, of a list or an object saved as text. Other text is unchanged."""
    with suppress(InputError):
        return as_valid_unicode(_one_text(reply, ""))
    found = _FIRST_TEXT.search(_FENCE.sub("", reply.strip()))
    if not found:
        return ""
    escaped = found[2].replace("\\'", "'").replace('\\"', '"').replace('"', '\\"')
    with suppress(ValueError):
        return as_valid_unicode(json.loads(f'"{escaped}"', strict=False))
    return found[2]


def is_malformed(prediction: str) -> bool:
    """Whether it was let through only for cleaning to take a caption out of it."""
    try:
        _one_text(prediction, "")
    except InputError:
        return True
    return False


def is_turn(item: object) -> bool:
    """One turn of a chat, as OpenAI or ShareGPT writes it."""
    return isinstance(item, Mapping) and ("role" in item or {"from", "value"} <= item.keys())


def parse_references(value: object, place: str, literal: bool = False) -> tuple[str, ...]:
    """Empty ones are padding, and are left out."""
    single = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(single, str) and _is_ordinary(single):
        return (single,)
    texts = []
    for text in _texts_in(value, place, literal):
        if not isinstance(text, str):
            if not is_null(text):
                raise FieldError(f"{place}: the reference must be text, not {quoted(text)}.")
        elif len(text) > MAX_CAPTION_CHARACTERS:
            raise InputError(f"{_too_long(text, place, 'reference')} Is it an article?")
        elif text.strip():
            texts.append(_valid(text, place, "reference"))
    if not texts:
        raise empty_reference(place)
    if len(texts) > MAX_REFERENCES:
        raise InputError(
            f"{place}: {len(texts):,} references for one sample; the limit is {MAX_REFERENCES}."
        )
    return tuple(texts)


def empty_reference(place: str) -> InputError:
    return InputError(f"{place}: the reference is empty or null. Fill it in or remove the sample.")


def parse_flag(value: object, place: str, field: str) -> bool | None:
    if isinstance(value, bool):
        return value
    try:
        return _FLAGS[str(value).strip().lower()]
    except KeyError:
        raise InputError(
            f"{place}: {field!r} must be true, false or null, not {quoted(value)}."
        ) from None


def parse_label(value: object, place: str, field: str) -> bool:
    return _FLAGS.get(str(value).strip().lower()) is True


def parse_article(value: object, place: str, field: str) -> str | None:
    """A list is its paragraphs or sentences."""
    if not isinstance(value, str):
        value = unpacked(value, place)
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        value = "\n".join(value)
    return parse_text(value, place, field)


def parse_image(value: object, place: str, field: str) -> str | None:
    return parse_text(path_in(value), place, field)


def path_in(image: object) -> object:
    """Tools give an image as a list of one, and Hugging Face datasets as an object with a path."""
    if not isinstance(image, str):
        image = unpacked(image, "")
    if isinstance(image, list) and len(image) < 2:
        image = image[0] if image else None
    return image.get("path") if isinstance(image, Mapping) else image


def parse_score(value: object, place: str, field: str) -> float | None:
    if is_null(value) or (isinstance(value, str) and value.strip().lower() in _NO_VALUE):
        return None
    with suppress(ValueError, OverflowError):
        if isinstance(value, str | Real) and math.isfinite(score := float(value)):
            return score
    raise InputError(
        f"{place}: --own-scores needs a finite number such as 0.85 in {field!r}, not "
        f"{quoted(value)}. Leave it empty for a sample without a score."
    )


def parse_names(value: Any, place: str, field: str) -> tuple[str, ...] | None:
    value = unpacked(value, place)
    if is_null(value) or value == "":
        return None
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise InputError(f"{place}: {field!r} must be a list of names, not {quoted(value)}.")
    return tuple(_valid(name, place, field) for name in value)


def parse_mentions(value: Any, place: str, field: str) -> Mentions | None:
    value = unpacked(value, place)
    if is_null(value):
        return None
    if not isinstance(value, list) or not all(
        isinstance(item, Mapping) and all(isinstance(item.get(key), str) for key in Mention._fields)
        for item in value
    ):
        raise InputError(f"{place}: {field!r} must be a list of objects with 'text' and 'label'.")
    return tuple(Mention(_valid(item["text"], place, field), item["label"]) for item in value)


def unpacked(value: Any, place: str) -> Any:
    """The list or object that a text or an array stands for. Any other value stays as it is."""
    if not isinstance(value, str):
        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy
        return list(value) if isinstance(value, tuple) else value
    text = value.strip()
    if fence := _FENCE.match(text):
        text = text[fence.end() :].removesuffix("```").rstrip()
    start = text[: MAX_CAPTION_CHARACTERS * MAX_REFERENCES]
    if not _SAVED_AS_TEXT.match(start) or _WORDS_AFTER_LIST.match(start):
        return value
    try:
        return _evaluated(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"{place}: {quoted(value)} looks like a list or an object saved as text, but cannot "
            "be read as one. Write the caption itself, or valid JSON."
        ) from None


def _evaluated(text: str) -> Any:
    """JSON, or else a value as Python prints it. Only literals are read, and nothing is run."""
    try:
        return json.loads(text)
    except ValueError:
        if len(text) > MAX_CAPTION_CHARACTERS * MAX_REFERENCES:
            raise
    if _PLAIN_LIST.fullmatch(text):
        # One by one, since NumPy prints no commas, and Python would then join the texts.
        items = re.findall(_ITEM, text)
        return [ast.literal_eval(item) if item[0] in "'\"" else None for item in items]
    value = ast.literal_eval(text)
    return list(value) if isinstance(value, tuple) else value


def _texts_in(value: Any, place: str, literal: bool, depth: int = 0) -> list[Any]:
    """The captions in a value, out of whatever lists, objects and chats hold them."""
    if isinstance(value, str) and (
        literal or not value.lstrip().startswith(("[", "{", "(", "```", "array("))
    ):
        return [value]
    value = unpacked(value, place)
    if depth > MAX_NESTING or not isinstance(value, list | Mapping):
        return [value]
    if isinstance(value, Mapping):
        turn = is_turn(value)
        key = next((key for key in (*_TEXT_KEYS, *["value"] * turn) if key in value), None)
        if key is None or (turn and value.get("role", value.get("from")) not in _MODEL_ROLES):
            return [value]
        value = [value[key]]
    elif value and all(map(is_turn, value)):
        value = value[-1:]
    return [text for item in value for text in _texts_in(item, place, literal, depth + 1)]


def _too_long(text: str, place: str, field: str) -> str:
    limit = MAX_CAPTION_CHARACTERS
    return f"{place}: the {field} has {len(text):,} characters; the limit is {limit:,}."


def _valid(text: str, place: str, field: str, remedy: str = "") -> str:
    if not is_valid_unicode(text):
        raise InputError(
            f"{place}: {field!r} holds half of a Unicode surrogate pair. It was probably cut in "
            f"the middle of a character.{remedy}"
        )
    return text
