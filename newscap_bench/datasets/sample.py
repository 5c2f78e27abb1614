"""One image of a dataset, and the text that a model reads of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from newscap_bench.records.record import Mention, Mentions

SPLITS = ("train", "val", "test")

Faces = NDArray[np.float32]
Fields = dict[str, str | int | float | bool]


class Paragraph(NamedTuple):
    text: str
    mentions: Mentions | None = None


Sections = tuple[Paragraph | None, ...]
"""An article in reading order. None stands where an image does."""


class Prepared(NamedTuple):
    """What VACNIC's authors prepared for a sample. Each list is exactly as their files have it."""

    retrieved: str | None
    """The sentences that their CLIP retrieved, as one text."""
    caption_names: tuple[str, ...] | None
    article_names: tuple[str, ...] | None
    has_face: bool
    """After their gate, which looks at the caption."""
    has_name: bool
    """With `has_face`, this decides the sample's subset in their tables."""
    entities: dict[str, tuple[str, ...]] | None
    """The reference's entities, in separate lists for "all", "PERSON", "ORG" and "GPE"."""

    @property
    def listed_mentions(self) -> Mentions | None:
        """`entities` for scoring: a mention for each item of each list, with the list's label."""
        if self.entities is None:
            return None
        lists = self.entities.items()
        return tuple(Mention(text, label) for label, texts in lists for text in texts)


@dataclass(frozen=True, slots=True)
class DatasetSample:
    id: str
    split: str
    reference: str | None
    """None throughout a split that has no references, such as a hidden test set."""
    article: str
    """The body, without the headline."""
    headline: str | None = None
    article_id: str | None = None
    image: str | None = None
    """The image file's absolute path, or None when the file is missing."""
    faces: Faces | None = None
    """(faces, width) as detected, most confident first. No rows: no face. None: not known."""
    reference_mentions: Mentions | None = None
    article_mentions: Mentions | None = None
    """The source's own mentions, where it has them."""
    sections: Sections | None = None
    image_position: int | None = None
    """This image's index in `sections`. NYTimes800k has both."""
    face_flag: bool | None = None
    """Whether the image shows a face, from a source that says so but has no vectors."""
    language: str | None = None
    fields: Fields | None = None
    """The source's other scalar fields, by which scores can be grouped."""
    prepared: Prepared | None = None

    @property
    def has_face(self) -> bool | None:
        return self.face_flag if self.faces is None else len(self.faces) > 0


@dataclass(frozen=True, slots=True)
class EmbeddedSample(DatasetSample):
    """A sample on its way into the store, whose source holds the image itself and not a path."""

    image_bytes: bytes = b""


# 512, less the start and end tokens.
WINDOW_TOKENS = 510

CountTokens = Callable[[str], int]
"""The length of a text in BPE tokens, without the start and end tokens."""


class Context(NamedTuple):
    text: str
    mentions: Mentions | None
    """The source's mentions within this text, where it has them."""


def full_text(headline: str | None, article: str) -> str:
    return f"{headline}\n\n{article}" if headline else article


def context_of(sample: DatasetSample, count_tokens: CountTokens) -> Context:
    """The window around the image where its position is known, and otherwise the whole article."""
    if sample.sections is None or sample.image_position is None:
        return Context(full_text(sample.headline, sample.article), sample.article_mentions)
    paragraphs = window(sample.headline, sample.sections, sample.image_position, count_tokens)
    lines = [sample.headline] if sample.headline else []
    text = "\n".join(lines + [paragraph.text for paragraph in paragraphs])
    return Context(text, mentions_of(paragraphs))


def window(
    headline: str | None, sections: Sections, position: int, count_tokens: CountTokens
) -> list[Paragraph]:
    """NYTimes800k's rule: the first paragraph, and those around the image, in reading order."""
    paragraphs = {index: section for index, section in enumerate(sections) if section is not None}
    if not paragraphs:
        return []
    # The headline counts towards the limit, and the first paragraph does not.
    chosen = {min(paragraphs)}
    tokens = count_tokens(headline) if headline else 0
    for distance in range(1, len(sections)):
        for index in (position - distance, position + distance):
            if index in paragraphs and index not in chosen:
                chosen.add(index)
                tokens += count_tokens(paragraphs[index].text)
        if tokens >= WINDOW_TOKENS:
            break
    return [paragraphs[index] for index in sorted(chosen)]


def mentions_of(paragraphs: list[Paragraph]) -> Mentions | None:
    """None when no paragraph was annotated, which is not the same as having no mention."""
    if all(paragraph.mentions is None for paragraph in paragraphs):
        return None
    return tuple(mention for paragraph in paragraphs for mention in paragraph.mentions or ())
