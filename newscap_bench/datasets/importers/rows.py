"""Rows of named columns as samples, whether they come from a file or from the hub."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from datetime import date
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from newscap_bench.datasets.importers.finding import FileSearch
from newscap_bench.datasets.importers.reading import (
    Entries,
    ImportRequest,
    OpenedSource,
    SourceRecord,
    StoredMentions,
    Text,
    parse_faces,
    parse_split,
    required_id,
)
from newscap_bench.datasets.sample import (
    DatasetSample,
    EmbeddedSample,
    Faces,
    Fields,
    Paragraph,
    Prepared,
    Sections,
)
from newscap_bench.errors import InputError, check_choice, first_few, quoted
from newscap_bench.records.fields import plain_name, role_of
from newscap_bench.records.values import (
    is_null,
    parse_flag,
    parse_id,
    parse_mentions,
    parse_references,
    parse_text,
)
from newscap_bench.system.progress import progress, say

Row = dict[str, Any]
Layout = dict[str, str]
"""The column that holds each field."""

# The fields of a sample that a file of references has too, and the roles of the columns that can
# hold each, best first. Two roles in one text are equally good. Any other field is held by the
# column of its own name.
_ROLES = {
    "id": ("id",),
    "reference": ("reference numbered_reference", "caption"),
    "article": ("article", "context"),
    "image": ("image", "image_path", "file_name"),
    "language": ("language",),
    "reference_entities": ("reference_mentions",),
}
FIELDS = (
    *_ROLES,
    *("split", "headline", "article_id", "article_entities", "sections", "image_position"),
    *("has_face", "faces", "vacnic_prepared"),
    *("face_model", "synthetic", "gated_faces", "default_protocol"),
)
_HARMLESS_ROLES = (None, "id", "other_id", "file_name", "image_path", "context")
USUAL_COLUMNS = ("id", "split", "image", "article", "reference", "caption", "context")
"""A table's header is known by these."""


class SourceRow(NamedTuple):
    place: str
    values: Row
    split: str | None = None
    language: str | None = None
    """These two are given where the source keeps its splits or languages apart."""


class _OwnParagraph(SourceRecord):
    text: Text
    entities: StoredMentions = None


class _OwnSections(SourceRecord):
    sections: list[_OwnParagraph | None]
    image_position: Any


class _OwnPrepared(SourceRecord):
    retrieved: str | None
    caption_names: list[str] | None
    article_names: list[str] | None
    has_face: bool
    has_name: bool
    entities: dict[str, list[str]] | None


def open_rows(
    name: str,
    rows: Iterator[SourceRow],
    count: int | None,
    request: ImportRequest,
    images: FileSearch,
) -> OpenedSource:
    for field in request.field:
        check_choice("--field", field, FIELDS)
    first = next(rows, None)
    if first is None:
        raise InputError(f"{name}: there are no samples in it.")
    reader = _RowReader(first, request, images)

    def entries() -> Entries:
        with progress("Reading samples", count) as advance:
            for row in chain([first], rows):
                yield reader.sample(row)
                advance(1)

    labels = reader.labels
    return OpenedSource(
        name,
        entries(),
        images,
        face_model=request.face_model or labels.get("face_model"),
        synthetic=labels["synthetic"],
        gated_faces=labels["gated_faces"],
        protocol=labels.get("default_protocol"),
    )


class _RowReader:
    def __init__(self, first: SourceRow, request: ImportRequest, images: FileSearch) -> None:
        self._request, self._images = request, images
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._positions: Counter[tuple[str | None, str | None]] = Counter()
        self._has_references: dict[str, bool] = {}
        """By split, whether its first row has a column of references."""
        layout = self._layout(first)
        for field, column in request.field.items():
            if column and field not in layout:
                raise _missing(first, field, column)
        self._has_ids = "id" in layout
        if not self._has_ids and first.split is None:
            say("note: with no column named id, rows are numbered. To use one: --field id=COLUMN")
        self.labels = _labels(self._given(first), first.place)

    def _layout(self, row: SourceRow) -> Layout:
        names = tuple(row.values)
        if names not in self._layouts:
            self._layouts[names] = _find_layout(names, self._request.field, row.place)
        return self._layouts[names]

    def _given(self, row: SourceRow) -> Row:
        """By field, the values that are not blank."""
        pairs = self._layout(row).items()
        return {field: row.values[name] for field, name in pairs if not _is_blank(row.values[name])}

    def sample(self, row: SourceRow) -> DatasetSample:
        place, layout, given = row.place, self._layout(row), self._given(row)
        for label, value in _labels(given, place).items():
            if value != self.labels.get(label):
                raise InputError(
                    f"{place}: {label!r} differs from the first sample's. It describes the whole "
                    "dataset, so import such samples separately."
                )
        if "article" not in layout and self._request.field.get("article") != "":
            raise _missing(row, "article")
        split = self._split(row, given)
        has_references = "reference" in layout
        if self._has_references.setdefault(split, has_references) != has_references:
            raise InputError(
                f"{place}: only some rows of the {split} split have the field 'reference'. Give it "
                "to all of them, or to none."
            )
        has_face = parse_flag(given.get("has_face"), place, "has_face")
        faces = _faces(given, has_face, place)
        sections, position = _sections(given, place)
        language = given.get("language") or row.language or self._request.language
        fields: Row = {
            "id": self._id(row, layout),
            "split": split,
            "reference": _reference(given, place),
            "article": parse_text(given.get("article"), place, "article") or "",
            "headline": parse_text(given.get("headline"), place, "headline"),
            "article_id": parse_id(given.get("article_id"), place, "article_id"),
            "faces": faces,
            "face_flag": has_face if faces is None else None,
            "reference_mentions": _mentions(given, "reference_entities", place),
            "article_mentions": _mentions(given, "article_entities", place),
            "sections": sections,
            "image_position": position,
            "language": None if language is None else str(language).strip(),
            "fields": other_fields(row.values, layout.values()),
            "prepared": _prepared(given, place),
        }
        image = given.get("image")
        if isinstance(image, Mapping):  # As the `datasets` library stores one.
            image = image.get("bytes") or image.get("path")
        if isinstance(image, bytes):
            return EmbeddedSample(**fields, image="embedded", image_bytes=image)
        path = parse_text(image, place, "image")
        return DatasetSample(**fields, image=path and self._images.find(path.strip()))

    def _id(self, row: SourceRow, layout: Layout) -> str:
        if self._has_ids != ("id" in layout):
            raise InputError(
                f"{row.place}: only some rows have the field 'id'. Give it to all of them."
            )
        if self._has_ids:
            return required_id(row.values[layout["id"]], row.place, layout["id"])
        position = self._positions[row.split, row.language]
        self._positions[row.split, row.language] += 1
        return str(position) if row.language is None else f"{row.language}-{position}"

    def _split(self, row: SourceRow, given: Row) -> str:
        split = given.get("split") or row.split or self._request.split
        if split is None:
            raise InputError(
                f"{row.place}: the field 'split' is missing or empty. Fill it in, or put every "
                "such sample in one split with --split test."
            )
        return parse_split(split, row.place)


def _find_layout(names: tuple[str, ...], chosen: Mapping[str, str], place: str) -> Layout:
    """A column that the user names holds that field and no other. An empty name means none."""
    columns = {}
    for field, wanted in chosen.items():
        alike = [name for name in names if wanted and plain_name(name) == plain_name(wanted)]
        if alike:
            columns[field] = wanted if wanted in names else alike[0]
    free = [name for name in names if name not in columns.values()]
    for field in FIELDS:
        found = [] if field in chosen else _columns_for(field, free)
        if len(found) > 1:
            raise InputError(
                f"{place}: {' and '.join(map(repr, found))} could each be the {field}, and a "
                f"dataset holds one per sample. Choose with --field {field}=COLUMN."
            )
        if found:
            columns[field] = found[0]
    return columns


def _columns_for(field: str, names: list[str]) -> list[str]:
    exact = [name for name in names if plain_name(name) == plain_name(field)]
    if field not in _ROLES or (field == "id" and exact):  # Beside `image_id`, `id` is the sample's.
        return exact
    for roles in _ROLES[field]:
        if found := [name for name in names if role_of(name) in roles.split()]:
            return found
    return exact


def _missing(row: SourceRow, field: str, column: str | None = None) -> InputError:
    return InputError(
        f"{row.place}: the field {column or field!r} is missing (it has "
        f"{first_few(row.values, 20) or 'none'}). Name the right column with --field "
        f"{field}=COLUMN, or say that there is none with --field {field}="
    )


def _is_blank(value: object) -> bool:
    return is_null(value) or (isinstance(value, str) and not value.strip())


def _labels(given: Row, place: str) -> Row:
    """What a row says of the whole dataset."""
    texts = [name for name in ("face_model", "default_protocol") if name in given]
    labels: Row = {name: parse_text(given[name], place, name) for name in texts}
    for name in ("synthetic", "gated_faces"):
        labels[name] = bool(parse_flag(given.get(name), place, name))
    return labels


def _reference(given: Row, place: str) -> str | None:
    if given.get("reference") in (None, []):
        return None
    references = parse_references(given["reference"], place, literal=True)
    if len(references) > 1:
        raise InputError(
            f"{place}: {len(references)} references, and a dataset holds one per sample. "
            "Score against several with `eval --refs FILE`."
        )
    return references[0]


def _mentions(given: Row, field: str, place: str) -> StoredMentions:
    return parse_mentions(given.get(field), place, field)


def other_fields(row: Mapping[str, Any], used: Container[str]) -> Fields | None:
    """A row's texts, numbers, flags and dates, except in the columns that are `used`."""
    fields: Fields = {}
    for name, value in row.items():
        if name in used or not _is_free_name(name):
            continue
        if isinstance(value, date):
            fields[name] = value.isoformat()
        elif isinstance(value, float):
            if math.isfinite(value):
                fields[name] = value
        elif isinstance(value, str | int) and not _is_blank(value):
            fields[name] = value
    return fields or None


@lru_cache(maxsize=1024)
def _is_free_name(name: str) -> bool:
    """An export writes the other fields beside ours, so none may pass for a caption or for ours."""
    return role_of(name) in _HARMLESS_ROLES and plain_name(name) not in map(plain_name, FIELDS)


def _faces(given: Row, has_face: bool | None, place: str) -> Faces | None:
    if "faces" not in given:
        return None
    faces = parse_faces(given["faces"], place, "faces")
    if has_face not in (None, len(faces) > 0):
        raise InputError(f"{place}: 'has_face' and 'faces' disagree. Remove one of them.")
    return faces


def _sections(given: Row, place: str) -> tuple[Sections | None, int | None]:
    if "sections" not in given:
        return None, None
    own = _OwnSections.read(given, place)
    sections = tuple(None if p is None else Paragraph(p.text, p.entities) for p in own.sections)
    position = own.image_position
    if position not in range(len(sections)):
        raise InputError(
            f"{place}: 'image_position' must be an index into 'sections', not {quoted(position)}."
        )
    return sections, int(position)


def _prepared(given: Row, place: str) -> Prepared | None:
    if "vacnic_prepared" not in given:
        return None
    # Its lists become tuples when it is read back from the store.
    return Prepared(**_OwnPrepared.read(given["vacnic_prepared"], place).model_dump())
