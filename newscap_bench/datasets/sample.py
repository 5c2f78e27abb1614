"""One image of a dataset, with its caption and its article."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from newscap_bench.mention import Mentions

SPLITS = ("train", "val", "test")

Faces = NDArray[np.float32]


class Paragraph(NamedTuple):
    text: str
    mentions: Mentions | None = None


Sections = tuple[Paragraph | None, ...]
"""An article in reading order. None stands where an image does."""


@dataclass(frozen=True, slots=True)
class DatasetSample:
    id: str
    split: str
    reference: str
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

    @property
    def has_face(self) -> bool | None:
        return self.face_flag if self.faces is None else len(self.faces) > 0
