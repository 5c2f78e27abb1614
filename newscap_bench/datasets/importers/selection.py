"""Narrowing an import on purpose. Whatever is left out goes on record."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from newscap_bench.datasets.importers.request import Request
from newscap_bench.datasets.writer import Entry, Skipped
from newscap_bench.errors import InputError
from newscap_bench.records.field_names import role_of
from newscap_bench.records.rows import items_of, read_contents
from newscap_bench.records.values import parse_id


def select(entries: Iterable[Entry], request: Request) -> Iterator[Entry]:
    listed = None if request.ids is None else read_ids(request.ids)
    unseen = set(listed or ())
    for entry in entries:
        unseen.discard(entry.id)
        if isinstance(entry, Skipped):
            yield entry
        elif request.split not in (None, entry.split):
            yield Skipped(entry.id, "not in the split given with --split")
        elif listed is not None and entry.id not in listed:
            yield Skipped(entry.id, "not listed in --ids")
        elif request.require_images and entry.image is None:
            yield Skipped(entry.id, "no image, with --require-images")
        else:
            yield entry
    yield from (Skipped(key, "listed in --ids but not in the source") for key in sorted(unseen))


def read_ids(path: Path) -> set[str]:
    """One id per line, a JSON list of ids, or records with an id, such as a predictions file."""
    ids = {
        _id_of(item, item_place)
        for place, value in read_contents(path, needs="id").values
        for item_place, item in (
            items_of(value, place) if isinstance(value, list) else [(place, value)]
        )
    }
    return {key for key in ids if key is not None}


def _id_of(item: Any, place: str) -> str | None:
    if not isinstance(item, dict):
        return parse_id(item, place, "id")
    names = [name for name in item if role_of(name) == "id"]
    if not names:
        raise InputError(f"{place}: there is no 'id' field. List one id per line.")
    return parse_id(item[names[0]], place, names[0])
