"""The ways in which one JSON document, or one Python object, holds many samples."""

import os
import re
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.records.fields import (
    TEXT_ROLES,
    Reading,
    Row,
    Side,
    named_field,
    plain_name,
    role_of,
)
from newscap_bench.records.files import STANDARD_INPUT, PathLike, display_name
from newscap_bench.records.rows import Contents, Placed, items_of, read_contents
from newscap_bench.records.toolchains import TOOLS_FIELDS, find_toolchain
from newscap_bench.records.values import parse_id, unpacked

Captions = PathLike | Iterable[Any]
"""A path, a list of captions or of records, a dictionary keyed by id, or a pandas object."""

# The keys under which an object holds its list of samples, beside its settings and scores.
_SAMPLE_LISTS = ("images", "logs", "samples", "results", "predictions", "outputs", "data")


class Keyed(NamedTuple):
    """A bare caption or list of captions, with the key under which it stood."""

    key: Any
    value: Any


def name_of(captions: Captions, side: Side) -> str:
    return display_name(captions) if isinstance(captions, str | os.PathLike) else side


def open_samples(captions: Captions, side: Side, reading: Reading) -> Contents:
    """Each value is one sample: a row of named fields, or a bare or keyed caption or list."""
    if not isinstance(captions, str | os.PathLike):
        return _unpack(_as_document(captions, side, reading), side, side, reading)
    if isinstance(captions, str) and captions != STANDARD_INPUT and not os.path.lexists(captions):
        hint = " A caption belongs in a list." if " " in captions and os.sep not in captions else ""
        raise InputError(f"{quoted(captions, 200)}: there is no such file of {side}.{hint}")
    named = [*reading.named, *reading.by_fields, *reading.own_scores]
    roots = {plain_name(path.split(".")[0]) for path in named}

    def is_used(column: str) -> bool:
        return bool(role_of(column)) or plain_name(column) in roots or column in TOOLS_FIELDS

    contents = read_contents(captions, "caption", reading.named, reading.encoding, is_used)
    if contents.format != "json":
        return contents
    first = list(islice(contents.values, 2))
    if len(first) == 1 and not _is_one_sample(first[0][1], side, reading):
        return _unpack(first[0][1], display_name(captions), side, reading)
    values = chain(first, contents.values)
    return Contents((place, _as_row(value, side, reading)) for place, value in values)


def _as_document(captions: Any, side: Side, reading: Reading) -> Any:
    """Python's containers as the lists and dictionaries that JSON would give."""
    if isinstance(captions, Mapping):
        return captions
    if hasattr(captions, "iloc"):  # pandas, which is slow to import just to ask
        if hasattr(captions, "columns"):
            return _frame_rows(captions, side, reading)
        # Its index serves as ids, so that two series align as they do in pandas.
        return [Keyed(key, value) for key, value in captions.items()]
    # A torch Subset can be indexed, and has no iterator of its own.
    iterable = isinstance(captions, Iterable) or hasattr(captions, "indices")
    if isinstance(captions, bytes | AbstractSet) or not iterable:
        raise InputError(
            f"{side} must be a path, a list or a dictionary, not {type(captions).__name__}."
        )
    items = captions.tolist() if hasattr(captions, "tolist") else list(captions)
    # Unlike pathlib, os.path.isfile accepts a text that is too long to be a file name.
    if items and all(isinstance(i, str) and os.path.isfile(i) for i in items):  # noqa: PTH113
        raise InputError(f"{side} lists file names. Pass one path, or a list of captions.")
    if side == "references" and items and type(items[0]).__name__ == "DatasetSample":
        synthetic = getattr(getattr(captions, "dataset", None), "synthetic", False)
        return [_sample_row(sample) | {"synthetic": synthetic} for sample in items]
    return items


def _frame_rows(frame: Any, side: Side, reading: Reading) -> Any:
    """References that were shuffled or filtered keep their index as ids, if they have no others."""
    index = frame.index
    if index.name and index.name not in frame.columns:
        return frame.reset_index().to_dict("records")
    identifying = {"id", "other_id", "image", "image_path", "file_name"}
    has_ids = reading.id_field or identifying.intersection(map(role_of, frame.columns))
    numbered = index.dtype.kind in "iu" and index.is_unique and list(index) != [*range(len(index))]
    if side == "references" and numbered and not has_ids:
        frame = frame.assign(id=index)
    return frame.to_dict("records")


def _sample_row(sample: Any) -> dict[str, Any]:
    fields = ("id", "reference", "article", "article_id", "image", "has_face")
    mentions = sample.reference_mentions
    entities = None if mentions is None else [mention._asdict() for mention in mentions]
    return {field: getattr(sample, field) for field in fields} | {"reference_entities": entities}


def _unpack(document: Any, name: str, side: Side, reading: Reading) -> Contents:
    if isinstance(document, list):
        return Contents(items_of((_as_row(item, side, reading) for item in document), name))
    if _is_one_sample(document, side, reading):
        return Contents(iter([(name, document)]))
    if isinstance(document.get("annotations"), list):
        return Contents(_coco_annotations(document, name, side, reading))
    if columns := _columns(document, side, reading):
        return Contents(_rows_by_language(columns, name) or _rows_of(columns, name))
    if key := _sample_list(document):
        return _unpack(document[key], f"{name}, {key}", side, reading)
    if any(map(_is_vacnic_sample, document.values())):
        return _vacnic_output(document, name, side, reading)
    return Contents(_keyed_by_id(document, name, reading))


def _as_row(value: Any, side: Side, reading: Reading) -> Any:
    """The fields of a sample that is a list, or an object saved as text."""
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and value.startswith("{"):
        with suppress(InputError):  # It is refused later, where its place is known.
            return unpacked(value, "")
    named = reading.prediction_field if side == "predictions" else reading.reference_field
    if isinstance(value, list | tuple) and named_field(named, range(len(value))):
        return numbered(value)
    return _unwrapped(value)


def numbered(items: Iterable[Any]) -> dict[str, Any]:
    return {str(position): item for position, item in enumerate(items)}


def _unwrapped(value: Any) -> Any:
    """A transformers pipeline gives each result as a list of one object."""
    single = isinstance(value, list) and len(value) == 1 and isinstance(value[0], Mapping)
    return value[0] if single and not {"role", "raw", "text"} & value[0].keys() else value


def _is_one_sample(document: Any, side: Side, reading: Reading) -> bool:
    """Whether this is a row of fields rather than a collection of samples. The first keys tell."""
    if not isinstance(document, Mapping):
        return not isinstance(document, list)
    keys = list(islice(document, 50))
    return (
        bool(any(map(role_of, keys)) or find_toolchain(keys) or set(reading.named) & set(keys))
        and not isinstance(document.get("annotations"), list)
        and not (_columns(document, side, reading) or _sample_list(document))
    )


def _sample_list(document: Row) -> Any:
    """A row may have a list of `images` too, but it has its caption beside them."""
    if find_toolchain(document) or any(
        role_of(key) in TEXT_ROLES and isinstance(value, str)
        for key, value in islice(document.items(), 50)
    ):
        return None
    alone = len(document) < 50 and sum(isinstance(v, list) for v in document.values()) == 1
    for key, value in islice(document.items(), 50):
        first = _unwrapped(value[0]) if isinstance(value, list) and value else None
        # Under any other key, it might be one image's captions.
        if isinstance(first, Mapping) and (
            key in _SAMPLE_LISTS or (alone and _differ_in_id(value[:2]))
        ):
            return key
    return None


def _differ_in_id(rows: list[Any]) -> bool:
    if len(rows) < 2 or not all(isinstance(row, Mapping) for row in rows):
        return False
    ids = [name for name in rows[0] if role_of(name) in ("id", "other_id")]
    return bool(ids) and all(rows[0][name] != rows[1].get(name) for name in ids)


def _columns(document: Row, side: Side, reading: Reading) -> dict[Any, Any]:
    """The fields, if each holds a value per sample: in a list, or by row label as in pandas."""
    if len(document) > 50:
        return {}
    values = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in document.items()}
    columns = {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}
    columns = {key: value for key, value in columns.items() if isinstance(value, list | Mapping)}
    named = reading.prediction_field if side == "predictions" else reading.reference_field
    named_keys = [key for key in values if named_field(named, [key])]
    texts = named_keys or [key for key in values if role_of(key) in TEXT_ROLES]
    if not texts and side == "predictions" and all(re.fullmatch(r"\D+", str(k)) for k in values):
        texts = [key for key, value in columns.items() if isinstance(value, list)]  # Unknown names.
        texts = [key for key in texts if len(columns[key]) > 1 and isinstance(columns[key][0], str)]
    lone_id = any(role_of(key) == "id" and key not in columns for key in values)
    if not texts or lone_id or not set(texts) <= columns.keys():
        return {}
    first = columns[texts[0]]
    if isinstance(first, Mapping):
        alike = {
            k: v for k, v in columns.items() if isinstance(v, Mapping) and set(v) == set(first)
        }
        return alike if len(alike) > 1 and set(texts) <= alike.keys() else {}
    if len(texts) == 1 and texts[0] in _SAMPLE_LISTS and _sample_list(document):
        return {}
    if len(first) == 1 and any(len(columns[key]) > 1 for key in texts):
        return {}  # One prediction, with its several references.
    return {
        key: column
        for key, column in columns.items()
        if isinstance(column, list) and (len(column) == len(first) or role_of(key) or key in texts)
    }


def _rows_of(columns: Mapping[Any, Any], name: str) -> Placed:
    lengths = {key: len(column) for key, column in columns.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{length:,} under {key!r}" for key, length in lengths.items())
        raise InputError(f"{name}: the lists must have one item per sample, but have {found}.")
    # A list of ids is called `ids`.
    plurals = [key for key in columns if not role_of(key) and role_of(str(key).removesuffix("s"))]
    columns = {**{str(key)[:-1]: columns[key] for key in plurals}, **columns}
    first = next(iter(columns.values()))
    if isinstance(first, list):
        rows = zip(*columns.values(), strict=True)
        return items_of((dict(zip(columns, row, strict=True)) for row in rows), name)
    has_ids = any(role_of(key) == "id" for key in columns)
    return (
        (f"{name}, row {label!r}", ({} if has_ids else {"id": label}) | row)
        for label in first
        for row in [{key: column[label] for key, column in columns.items()}]
    )


def _rows_by_language(columns: Mapping[Any, Any], name: str) -> Placed | None:
    """MUNIChus has {"predictions": {LANGUAGE: [text]}, "references": {LANGUAGE: [[text]]}}."""
    references = columns.get("references")
    if not isinstance(references, Mapping) or not all(
        isinstance(lists, list) and all(isinstance(texts, list) for texts in lists)
        for lists in references.values()
    ):
        return None
    return (
        (place, row | {"language": language})
        for language in references
        for place, row in _rows_of(
            {
                key: columns[key][language]
                for key in ("predictions", "references")
                if key in columns
            },
            f"{name}, {language}",
        )
    )


def _keyed_by_id(document: Row, name: str, reading: Reading) -> Placed:
    for key, value in document.items():
        place, row = f"{name}, id {key!r}", _unwrapped(value)
        # pycocoevalcap takes {id: [{"caption": ..., "id": the caption's own number}]}.
        annotation = row is not value and "caption" in row and not reading.named
        if annotation or not isinstance(row, Mapping):
            yield place, Keyed(key, value)
            continue
        for field in (field for field in row if role_of(field) == "id" and not reading.id_field):
            if parse_id(row[field], place, field) != parse_id(key, place, "id"):
                raise InputError(
                    f"{place}: its key and its {field!r} differ. Remove one of them. If {field!r} "
                    f"is the right one, you can instead pass --id-field {field}"
                )
        has_id = any(role_of(field) == "id" for field in row)
        yield place, row if has_id else {"id": key, **row}


def _coco_annotations(document: Row, name: str, side: Side, reading: Reading) -> Placed:
    annotations = document["annotations"]
    rows: dict[str, dict[str, Any]] = {}
    for place, annotation in items_of(annotations, f"{name}, annotations"):
        fields = annotation if isinstance(annotation, Mapping) else {}
        text = named_field(reading.reference_field, fields) or "caption"
        # An annotation's own `id` numbers the caption, not the image.
        key = parse_id(fields.get("image_id"), place, "image_id")
        if key is None or text not in fields:
            raise InputError(f"{place}: a COCO annotation needs 'image_id' and {text!r}.")
        rows.setdefault(key, {"image_id": key}).setdefault(text, []).append(fields[text])
    if side == "predictions" and len(rows) < len(annotations):
        raise InputError(f"{name}: these are COCO annotations. Pass them as --refs.")
    for image in document["images"] if isinstance(document.get("images"), list) else ():
        if isinstance(image, Mapping) and (row := rows.get(str(image.get("id")))):
            row["file_name"] = image.get("file_name")
    return ((f"{name}, id {key!r}", row) for key, row in rows.items())


def _is_vacnic_sample(value: Any) -> bool:
    return isinstance(value, Mapping) and any(str(key).lower() in ("gt", "gen") for key in value)


def _has_both_sides(sample: Any) -> bool:
    return isinstance(sample, Mapping) and {"gt", "gen"} <= {str(key).lower() for key in sample}


def _vacnic_output(document: Row, name: str, side: Side, reading: Reading) -> Contents:
    """Its keys count samples or batches rather than name them, and its scores stand beside them."""
    samples = {k: v for k, v in document.items() if str(k).isdecimal() or _is_vacnic_sample(v)}
    others = [key for key in document if key not in samples]
    notes = [f"{name}: skipped keys that are not samples: {first_few(others)}."] if others else []
    if set(map(str, samples)) != set(map(str, range(len(samples)))):
        return Contents(_keyed_by_id(samples, name, reading), notes=notes)
    samples = {key: samples[key] for key in sorted(samples, key=int)}
    is_output = all(map(_has_both_sides, samples.values()))
    batches = {
        f"{name}, key {key!r}": _columns(sample, "predictions", Reading()) if is_output else {}
        for key, sample in samples.items()
    }
    if all(batches.values()):
        rows = chain.from_iterable(_rows_of(columns, place) for place, columns in batches.items())
        return Contents(rows, notes=notes)
    if side == "predictions" and is_output:
        return Contents(zip(batches, samples.values(), strict=True), notes=notes)
    # Not VACNIC's predictions after all, so the keys may well be ids.
    return Contents(_keyed_by_id(samples, name, reading), notes=notes)
