"""The Captioner interface: samples without their references go in, and captions come out."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

from newscap_bench.captioners.labels import shareable
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.datasets.dataset import Split
from newscap_bench.datasets.sample import DatasetSample, Faces, Sections

TRIAL_SAMPLES = 5
"""A job whose first samples all fail goes no further."""

_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class CaptionInput:
    """What a captioner is shown of a sample. The fields are described in DatasetSample."""

    id: str
    image: str | None
    headline: str | None
    article: str
    article_id: str | None
    faces: Faces | None
    has_face: bool | None
    sections: Sections | None
    image_position: int | None
    language: str | None

    @classmethod
    def of(cls, sample: DatasetSample) -> "CaptionInput":
        return cls(*(getattr(sample, shown.name) for shown in fields(cls)))


@dataclass(frozen=True)
class Caption:
    id: str
    text: str
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further fields for this sample's line. The Captioner lists their names in `details`."""


@dataclass(frozen=True)
class CaptionFailure:
    id: str
    reason: str
    unusable: bool = False
    """The fault lies in the sample, such as a broken image, and asking again will not help."""
    lasting: bool = False
    """The model would answer the same request alike, as when it refuses or runs out of tokens."""


Outcome = Caption | CaptionFailure


class Reuse(NamedTuple):
    """What becomes of the captions of an earlier job with the same labels, finished or not.

    They are kept, or dropped, or the command stops to ask for --resume or --restart.
    """

    unfinished: Literal["keep", "ask", "drop"] = "keep"
    finished: Literal["keep", "ask", "drop"] = "drop"


class Captioner:
    """A subclass adds to `labels` and writes `caption`. The runner does the rest."""

    labels: Mapping[str, Any]
    """JSON values that name the model and all else that decides a caption.

    Their shareable part goes on every line, and a job resumes only under equal labels.
    """
    options: tuple[str, ...] = ()
    """Those of PredictOptions that it takes, besides the ones that every job has."""
    details: tuple[str, ...] = ()
    """The fields that its captions may add to a line. Any other is taken for the user's."""
    reuse = Reuse()
    address: str | None = None
    """Where the model is served. The same name may mean another model at another address."""
    reads_images = True
    """If so, a changed image is refused, and is captioned again once it has been imported."""

    def __init__(self, name: str, split: Split, options: PredictOptions) -> None:
        """Refuse here whatever can be known to fail, and load the weights only in `caption`."""
        self.labels = {"model": name}

    def caption(self, samples: Iterator[CaptionInput]) -> Iterator[Outcome]:
        """Yield one outcome for each sample, in any order, as soon as it is known.

        Raise for a fault that would spoil every sample.
        """
        raise NotImplementedError

    def wrote(self, line: Mapping[str, Any]) -> bool:
        """Whether a line of a finished file is its own, which a new job may replace."""
        theirs = shareable({name: line.get(name) for name in self.labels})
        ours: dict[str, Any] = json.loads(json.dumps(shareable(self.labels)))
        return theirs == ours


def batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
