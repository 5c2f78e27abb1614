"""What every importer shares: its request, its answer, and the checks of a source's records."""

import dataclasses
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError

from newscap_bench.datasets.dataset import split_name
from newscap_bench.datasets.importers.finding import Bounds, FileSearch
from newscap_bench.datasets.sample import SPLITS, Faces
from newscap_bench.datasets.writer import Entry
from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.records.record import MAX_CAPTION_CHARACTERS, Mentions
from newscap_bench.records.values import parse_id, parse_mentions, parse_text

Entries = Generator[Entry, None, None]
"""Closed when an import stops, which ends its progress bar and frees its files."""


@dataclass(frozen=True)
class ImportRequest:
    """The arguments of `data import`."""

    kind: str
    source: str = dataclasses.field(repr=False)
    """A path, a name on the hub, or an address that may hold a password."""
    images: Path | None = None
    split: str | None = None
    require_images: bool = False
    follow_links: bool = False
    ids: Path | None = None
    scratch: Path = Path()
    """A folder in the store for an importer's working files, which it removes."""

    # Each of these is for the importers that list it.
    split_file: Path | None = None
    vacnic: Path | None = None
    train_ids: Path | None = None
    val_ids: Path | None = None
    test_ids: Path | None = None
    split_seed: int | None = None
    field: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The column that holds each field, or "" if none does."""
    language: str | None = None
    face_model: str | None = None
    config: str | None = None
    revision: str | None = None
    limit: int | None = None

    def source_path(self) -> Path:
        if not os.path.exists(self.source):  # noqa: PTH110 (it accepts any text)
            raise InputError(f"{self.source}: there is no such file or folder.")
        return Path(self.source)

    @cached_property
    def bounds(self) -> Bounds:
        named = [Path(path) for path in (self.source, self.images, self.vacnic) if path]
        return Bounds(filter(os.path.exists, named), self.follow_links)

    def search_images(
        self, source: Path | None, usual: Sequence[str], trusts_paths: bool = True
    ) -> FileSearch:
        return FileSearch(source, usual, self.bounds, self.images, trusts_paths)


@dataclass(frozen=True)
class OpenedSource:
    name: str
    """Its absolute path, or its name or address without any password."""
    entries: Entries
    images: FileSearch
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What the importer found out, for `data info`. It may add to this until the entries end."""
    face_model: str | None = None
    gated_faces: bool = False
    synthetic: bool = False
    protocol: str | None = None


def caption_fault(caption: str) -> str | None:
    """Why a sample with this caption could not be scored, if it could not."""
    if not caption.strip():
        return "empty caption"
    if len(caption) > MAX_CAPTION_CHARACTERS:
        return f"caption longer than {MAX_CAPTION_CHARACTERS:,} characters"
    return None


Model = TypeVar("Model", bound="SourceRecord")
_EXPECTED = {"dict_type": "an object", "model_type": "an object", "list_type": "a list"}


class SourceRecord(BaseModel):
    """The fields that an importer reads of a record. Any others are ignored."""

    model_config = ConfigDict(strict=True)

    @classmethod
    def read(cls: type[Model], record: object, place: str) -> Model:
        """Raises an InputError that names the place and the field."""
        if not isinstance(record, dict):
            first = next(iter(cls.model_fields))
            raise InputError(f"{place}: expected an object with {first!r}, found {quoted(record)}.")
        try:
            return cls.model_validate(record, context=place)
        except ValidationError as error:
            fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise cause
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "missing":
            raise missing_field(fault["input"], name, place)
        expected = _EXPECTED.get(fault["type"], fault["msg"].removeprefix("Input should be "))
        raise InputError(f"{place}: {name!r} must be {expected}, not {quoted(fault['input'])}.")


def missing_field(record: dict[str, Any], name: str, place: str) -> InputError:
    return InputError(
        f"{place}: the field {name!r} is missing (it has {first_few(record, 12) or 'none'}). "
        "The source may be of another kind than the one named."
    )


def required_id(value: object, place: str, name: str) -> str:
    key = parse_id(value, place, name)
    if key is None:
        raise InputError(f"{place}: {name!r} is empty. Fill it in.")
    return key


def parse_split(value: object, place: str) -> str:
    if not isinstance(value, str) or split_name(value) not in SPLITS:
        raise InputError(f"{place}: the split must be train, val or test, not {quoted(value)}.")
    return split_name(value)


def parse_faces(value: object, place: str, name: str) -> Faces:
    try:
        vectors = np.array(value)
    except ValueError:  # Rows of unequal length.
        vectors = np.array(None)
    if vectors.shape == (0,):
        return np.zeros((0, 0), np.float32)
    if vectors.ndim != 2 or vectors.dtype.kind not in "iuf" or not vectors.size:
        raise InputError(
            f"{place}: {name!r} must be a list of equally long vectors of numbers, such as "
            f"[[0.1, 0.2], [0.3, 0.4]], not {quoted(value)}."
        )
    if not (np.abs(vectors) <= np.finfo(np.float32).max).all():
        raise InputError(f"{place}: {name!r} holds a number that is NaN or infinite.")
    return vectors.astype(np.float32)


def _parse_headline(value: object, place: str, name: str) -> str | None:
    """The New York Times' headline is an object, of which any level may be missing."""
    main = parse_text(value.get("main") if isinstance(value, dict) else value, place, name)
    return main and main.strip()


def _parsed_by(parse: Callable[[object, str, str], object]) -> PlainValidator:
    """Values follow the rules of a predictions file, so that an id is the same id in both."""
    return PlainValidator(lambda value, info: parse(value, info.context, info.field_name))


Id = Annotated[str, _parsed_by(required_id)]
Text = Annotated[str, _parsed_by(lambda value, place, name: parse_text(value, place, name) or "")]
"""Null and blank text are read as ""."""
Headline = Annotated[str | None, _parsed_by(_parse_headline)]
SplitName = Annotated[str, _parsed_by(lambda value, place, name: parse_split(value, place))]
StoredMentions = Annotated[Mentions | None, _parsed_by(parse_mentions)]
FaceVectors = Annotated[Faces, _parsed_by(parse_faces)]
