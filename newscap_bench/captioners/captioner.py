"""The Captioner interface: samples without their references go in, and captions come out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

from newscap_bench.datasets.sample import DatasetSample, Faces, Sections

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

    @classmethod
    def of(cls, sample: DatasetSample) -> "CaptionInput":
        return cls(*(getattr(sample, shown.name) for shown in fields(cls)))


@dataclass(frozen=True)
class Caption:
    id: str
    text: str
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further fields for this sample's line."""


@dataclass(frozen=True)
class CaptionFailure:
    id: str
    reason: str
    unusable: bool = False
    """The fault lies in the sample, such as a broken image, and asking again will not help."""


Outcome = Caption | CaptionFailure


class Reuse(NamedTuple):
    """What becomes of the captions that an earlier command saved under the same labels.

    With "ask", the command stops until the user says --resume or --restart.
    """

    unfinished: Literal["keep", "ask", "drop"] = "keep"
    finished: Literal["keep", "ask", "drop"] = "drop"


class Captioner:
    """A subclass sets `labels` and writes `caption`. The runner does the rest."""

    labels: Mapping[str, Any]
    """JSON values that name the model and all else that decides a caption.

    Their shareable part goes on every line, and a job resumes only under equal labels.
    """
    reuse = Reuse()
    address: str | None = None
    """Where the model is served. The same name may mean another model at another address."""
    reads_images = True

    def caption(self, samples: Iterator[CaptionInput]) -> Iterator[Outcome]:
        """Yield one outcome for each sample, in any order, as soon as it is known.

        Raise for a fault that would spoil every sample.
        """
        raise NotImplementedError


def batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
