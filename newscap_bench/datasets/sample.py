"""One image of a dataset, with its caption and its article."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from newscap_bench.mention import Mentions

SPLITS = ("train", "val", "test")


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
    faces: NDArray[np.float32] | None = None
    """(faces, width) as detected, most confident first. No rows: no face. None: not known."""
    reference_mentions: Mentions | None = None
    article_mentions: Mentions | None = None
    """The source's own mentions, where it has them."""

    @property
    def has_face(self) -> bool | None:
        return None if self.faces is None else len(self.faces) > 0
