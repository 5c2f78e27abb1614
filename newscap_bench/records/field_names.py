"""The names that other tools give to our fields."""

import re
from functools import lru_cache

_ALIASES = {
    "id": ("id", "image_id", "img_id"),
    "prediction": (
        "prediction",
        "pred",
        "generation",
        "gen",
        "hypothesis",
        "hyp",
        "candidate",
        "generated_caption",
        "predicted_caption",
    ),
    "reference": (
        "reference",
        "references",
        "ref",
        "refs",
        "gt",
        "gts",
        "ground_truth",
        "raw_caption",
        "reference_caption",
        "gt_caption",
    ),
    "caption": ("caption", "captions"),
    "has_face": ("has_face",),
    "article_id": ("article_id",),
    "article": ("article",),
    "context": ("context",),
    "image": ("image",),
    "image_path": ("image_path",),
    "synthetic": ("synthetic",),
    "predicted_mentions": ("generated_entities", "predicted_entities"),
    "reference_mentions": ("caption_entities", "reference_entities"),
}
_ROLES = {alias.replace("_", ""): role for role, aliases in _ALIASES.items() for alias in aliases}
TEXT_ROLES = frozenset({"prediction", "reference", "numbered_reference", "caption"})


@lru_cache(maxsize=256)
def role_of(name: object) -> str | None:
    """What a field holds, however it is cased or spaced: "Image ID" and "imageId" are ids."""
    plain = re.sub(r"[\s_-]", "", str(name)).lower()
    if re.fullmatch(r"(reference|ref|gt)\d+", plain):
        return "numbered_reference"
    return _ROLES.get(plain)
