"""The ways in which one JSON value, or one Python object, holds many samples."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from newscap_bench.errors import InputError, first_few
from newscap_bench.records.field_names import role_of
from newscap_bench.records.layout import Side
from newscap_bench.records.rows import items_of
from newscap_bench.records.values import parse_id


@dataclass(frozen=True)
class Entries:
    values: Iterable[tuple[str, Any]]
    """With their places. Each is a row of named fields, or a bare caption or list of captions."""
    ordered: bool = False
    """The order stands in for ids, although the rows have named fields."""
    notes: tuple[str, ...] = ()


def holds_many(document: Any) -> bool:
    """Whether this is a collection of samples rather than one. The first keys tell."""
    if not isinstance(document, Mapping):
        return isinstance(document, list)
    return not any(map(role_of, islice(document, 50)))


def unpack(document: Any, name: str, side: Side) -> Entries:
    if not holds_many(document):
        return Entries([(name, document)])
    if isinstance(document, list):
        return Entries(items_of(document, name))
    if isinstance(document.get("annotations"), list):
        return Entries(_coco_annotations(document["annotations"], name, side))
    if any(map(_is_vacnic_sample, document.values())):
        return _vacnic_output(document, name, side)
    return Entries(_keyed_by_id(document, name))


def _keyed_by_id(document: Mapping[Any, Any], name: str) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        place = f"{name}, id {key!r}"
        if isinstance(value, list):
            # pycocoevalcap's tokeniser takes {id: [{"caption": ...}, ...]}.
            value = [v.get("caption", v) if isinstance(v, Mapping) else v for v in value]
        row = value if isinstance(value, Mapping) else {"caption": value}
        for field in (field for field in row if role_of(field) == "id"):
            if parse_id(row[field], place, field) != parse_id(key, place, "id"):
                raise InputError(f"{place}: its key and its {field!r} differ. Remove one of them.")
        yield place, {**row, "id": key}


def _coco_annotations(annotations: list[Any], name: str, side: Side) -> Iterator[tuple[str, Any]]:
    if side == "predictions" and len({str(_image_id(a)) for a in annotations}) < len(annotations):
        raise InputError(f"{name}: these are COCO annotations. Pass them as --refs.")
    captions: dict[str | None, list[Any]] = {}
    for place, annotation in items_of(annotations, f"{name}, annotations"):
        # An annotation's own `id` numbers the caption, not the image.
        image_id = parse_id(_image_id(annotation), place, "image_id")
        if image_id is None or "caption" not in annotation:
            raise InputError(f"{place}: a COCO annotation needs 'image_id' and 'caption'.")
        captions.setdefault(image_id, []).append(annotation["caption"])
    return _keyed_by_id(captions, name)


def _image_id(annotation: Any) -> Any:
    return annotation.get("image_id") if isinstance(annotation, Mapping) else None


def _is_vacnic_sample(value: Any) -> bool:
    return isinstance(value, Mapping) and any(str(key).lower() in ("gt", "gen") for key in value)


def _has_both_sides(sample: Any) -> bool:
    return isinstance(sample, Mapping) and {"gt", "gen"} <= {str(key).lower() for key in sample}


def _vacnic_output(document: Mapping[Any, Any], name: str, side: Side) -> Entries:
    """Its keys count the samples rather than name them, and its own scores stand beside them."""
    samples = {k: v for k, v in document.items() if str(k).isdecimal() or _is_vacnic_sample(v)}
    others = [key for key in document if key not in samples]
    notes = (f"{name}: skipped keys that are not samples: {first_few(others)}.",) if others else ()
    if set(map(str, samples)) != set(map(str, range(len(samples)))):
        return Entries(_keyed_by_id(samples, name), notes=notes)
    samples = {key: samples[key] for key in sorted(samples, key=int)}
    if side == "references" or not all(map(_has_both_sides, samples.values())):
        # Not VACNIC's predictions after all, so the keys may well be ids.
        return Entries(_keyed_by_id(samples, name), ordered=True, notes=notes)
    rows = [(f"{name}, key {key!r}", sample) for key, sample in samples.items()]
    return Entries(rows, ordered=True, notes=notes)
