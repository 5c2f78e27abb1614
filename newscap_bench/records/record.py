"""The record that every input format is read into, and the limits on input."""

from dataclasses import dataclass
from typing import Any, NamedTuple

# docs/input.md states these limits.
MAX_CAPTION_CHARACTERS = 5_000
MAX_REFERENCES = 100
MAX_RECORDS = 2_000_000
# COCO's training annotations are a single line of about 70 million characters.
MAX_LINE_CHARACTERS = 128_000_000
MAX_NESTING = 50
MAX_BYTES_AT_ONCE = 1_000_000_000
MAX_CHARACTERS_KEPT = 500_000_000


class Mention(NamedTuple):
    """One named entity as it stands in a text."""

    text: str
    label: str


Mentions = tuple[Mention, ...]


@dataclass(slots=True)
class Record:
    """One row of predictions or references. `None` always means "not given"."""

    place: str
    """Where the row came from, for messages: "preds.jsonl, line 7"."""
    id: str | None = None
    prediction: str | None = None
    references: tuple[str, ...] = ()
    has_face: bool | None = None
    article_id: str | None = None
    article: str | None = None
    image: str | None = None
    image_folder: str | None = None
    """Where the image's path started, if a file gave it as a relative one."""
    predicted_mentions: Mentions | None = None
    reference_mentions: Mentions | None = None
    synthetic: bool = False
    """`data export` marks the demo's samples so."""
    upper_bound: bool = False
    """`predict` marks the oracle's captions so."""
    predicted_names: tuple[str, ...] | None = None
    reference_names: tuple[str, ...] | None = None
    """The proper nouns that Transform and Tell stores."""
    own_scores: dict[str, float] | None = None
    """A score that the row leaves empty is not among them."""
    language: str | None = None
    fields: dict[str, Any] | None = None
    """The values of the fields that `--by` names. One that the sample lacks is not among them."""
    prompt: str | None = None
    truncated: bool = False
    """`predict` marks a reply so that ran into the token limit."""
    keys: dict[str, str] | None = None
    """By plain name, every value that could pair this row with another file's."""
    split: str | None = None
    """Given by a Karpathy file, which holds all the splits."""
    has_name: bool | None = None
    """Given by VACNIC's files. Otherwise the reference's mentions tell whether it names someone."""
