"""Naming a row's fields: by their usual names, or as the user says, by name or by dotted path."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from newscap_bench.errors import InputError, quoted
from newscap_bench.records.files import check_encoding
from newscap_bench.records.values import unpacked

Side = Literal["predictions", "references"]
Row = Mapping[Any, Any]

ABSENT: Any = object()
# Two keys that no field's name can stand for: the image, and an object's own keys.
IMAGE, KEY = "the image", "the key"
IMAGE_EXTENSIONS = ("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff")
TEXT_ROLES = frozenset({"prediction", "reference", "numbered_reference", "caption"})
PER_SAMPLE_FIELDS = frozenset({"format_version", "caption", "references"})

# What a field holds, and the names that people give it.
_ALIASES = {
    "id": "id image_id img_id",
    "other_id": "question_id custom_id cocoid",
    "prediction": "prediction predictions pred preds generation gen hypothesis hypotheses hyp "
    "candidate generated_caption predicted_caption",
    "reference": "reference references ref refs gt gts ground_truth raw_caption "
    "reference_caption gt_caption",
    "caption": "caption captions",
    "language": "language lang",
    "file_name": "file_name image_name image_file img img_name img_path file_path",
    "predicted_mentions": "generated_entities predicted_entities",
    "reference_mentions": "caption_entities reference_entities",
    "predicted_names": "generated_names",
    "reference_names": "caption_names",
}
_ALIASES |= {name: name for name in ("has_face", "article_id", "article", "context", "headline")}
_ALIASES |= {name: name for name in ("image", "image_path")}
_ALIASES |= {name: name for name in ("synthetic", "upper_bound", "truncated")}
_ROLES = {name.replace("_", ""): role for role in _ALIASES for name in _ALIASES[role].split()}
OUTPUT_NAME = re.compile(
    r"(?i)(.*[\W_]|model|system)?"
    r"(outputs?|responses?|completions?|results?|answers?|pred|predict(ed|ions?)?|gen|generated)"
    r"([\W_].*|text|caption)?"
)
_ID_NAME = re.compile(r".*(id|idx|index|key)|i|n|no|nr|num|number|line|row|pos|position|sample")


@dataclass(frozen=True)
class Reading:
    """What the user says about the files. docs/input.md tells how it applies to several of them."""

    prediction_field: str | None = None
    reference_field: str | None = None
    id_field: str | None = None
    pair_by: str | None = None
    encoding: str | None = None
    clean: bool = False
    own_scores: tuple[str, ...] = ()
    by_fields: tuple[str, ...] = ()
    needs: Collection[str] = ("references",)
    """Of the metrics' needs, and "stored" for stored mentions, and "keys" for a join."""

    def __post_init__(self) -> None:
        for name in ("prediction_field", "reference_field", "id_field", "encoding"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip()):
                raise InputError(f"--{name.replace('_', '-')} needs a name, not {quoted(value)}.")
        check_encoding(self.encoding)

    @property
    def named(self) -> list[str]:
        """Every field that may be meant, at a row's top level."""
        given = filter(None, (self.prediction_field, self.reference_field, self.id_field))
        paths = [path for names in given for path in (names, *names.split(","))]
        return [*paths, *(path.split(".")[0] for path in paths)]


@lru_cache(maxsize=1024)
def plain_name(name: object) -> str:
    """A field's name however it is cased or spaced: "Image ID" and "imageId" are the same."""
    return re.sub(r"[\s_-]", "", str(name)).lower()


@lru_cache(maxsize=1024)
def role_of(name: object) -> str | None:
    if re.fullmatch(r"(reference|ref|gt)\d+", plain_name(name)):
        return "numbered_reference"
    return _ROLES.get(plain_name(name))


def is_named_like_an_id(name: object) -> bool:
    return bool(_ID_NAME.fullmatch(plain_name(name))) and role_of(name) != "article_id"


def is_named_like_a_prediction(name: object) -> bool:
    return role_of(name) in ("prediction", "caption") or bool(OUTPUT_NAME.fullmatch(str(name)))


def value_at(value: Any, path: str, place: str = "") -> Any:
    """The value of a field, or at the end of a dotted path, or else ABSENT. `*` is every item."""
    value = value if isinstance(value, dict) else unpacked(value, place)
    step, _, rest = path.partition(".")
    if isinstance(value, dict | Mapping):
        if path in value:
            return value[path]
        # A key may itself hold a dot, or be a number in a pandas frame.
        key = next((k for k in value if f"{path}.".startswith(f"{k}.")), ABSENT)
        value, rest = value.get(key, ABSENT), path[len(f"{key}.") :]
    elif isinstance(value, list) and step == "*":
        items = [value_at(item, rest, place) if rest else item for item in value]
        return ABSENT if any(item is ABSENT for item in items) else items
    elif isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
        value = value[int(step)] if -len(value) <= int(step) < len(value) else ABSENT
    else:
        return ABSENT
    return value_at(value, rest, place) if rest and value is not ABSENT else value


def named_field(given: str | None, names: Iterable[object]) -> str | None:
    """The first of the user's comma-separated paths that starts at one of these fields."""
    texts = [str(name) for name in names]
    for path in (given, *map(str.strip, given.split(","))) if given else ():
        if any(f"{path}.".startswith(f"{name}.") for name in texts) and (
            path in texts or "," not in path
        ):
            return path
        if len(alike := [name for name in texts if plain_name(name) == plain_name(path)]) == 1:
            return alike[0]
    return None


def file_stem(path: str) -> str:
    name = path.replace("\\", "/").rstrip("/").rpartition("/")[2]
    return name.rpartition(".")[0] or name
