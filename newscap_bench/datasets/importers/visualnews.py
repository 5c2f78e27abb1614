"""VisualNews: JSON lists of records, each naming an image file and an article file."""

import hashlib
import posixpath
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, product
from pathlib import Path, PureWindowsPath

from newscap_bench.datasets.dataset import split_name
from newscap_bench.datasets.importers.finding import FileSearch, IdList, read_article, read_ids
from newscap_bench.datasets.importers.json_stream import list_items
from newscap_bench.datasets.importers.reading import (
    Entries,
    Id,
    ImportRequest,
    OpenedSource,
    SourceRecord,
    Text,
    caption_fault,
)
from newscap_bench.datasets.importers.rows import other_fields
from newscap_bench.datasets.sample import DatasetSample, Fields
from newscap_bench.datasets.writer import Entry, Skipped
from newscap_bench.errors import InputError, first_few, quoted

_ALL_RECORDS = "data.json"
_CORPUS_FOLDERS = (".", "origin")
# Copies of the corpus name their split files in these ways.
_SPLIT_FILES = [
    {pattern.format(name): split_name(name) for name in ("train", "val", "valid", "dev", "test")}
    for pattern in ("{}.json", "{}_data.json", "{}_gnew.json")
]
_HELD_OUT = 0.05
"""The share of the articles that --split-seed gives to val, and again to test."""


class _VisualNewsRecord(SourceRecord):
    id: Id
    caption: Text
    article_path: Text
    image_path: Text
    fields: Fields | None = None


SplitOf = Callable[[_VisualNewsRecord], str | None]


def read(request: ImportRequest) -> OpenedSource:
    source = request.source_path()
    id_files = {"train": request.train_ids, "val": request.val_ids, "test": request.test_ids}
    lists = {split: read_ids(file) for split, file in id_files.items() if file is not None}
    if lists and request.split_seed is not None:
        raise InputError("Split either by --split-seed or by lists of ids, not by both.")
    makes_splits = bool(lists) or request.split_seed is not None
    files = {} if makes_splits else _split_files(source)
    path = next(iter(files), None) or _single_file(source)
    for file in (path, *files):
        request.bounds.check(file)
    images = request.search_images(path, _CORPUS_FOLDERS)
    articles = FileSearch(path, _CORPUS_FOLDERS, request.bounds)
    entries_of = partial(_entries, articles=articles, images=images)

    def entries() -> Entries:
        if lists:
            yield from entries_of(path, _by_lists(lists))
            for split, listed in lists.items():
                yield from listed.leftovers(f"listed in --{split}-ids but not in the source")
        elif request.split_seed is not None:
            yield from entries_of(path, _by_seed(path, request.split_seed))
        elif files:
            for file, split in files.items():
                yield from entries_of(file, _all_in(split))
        elif request.split is not None:
            yield from entries_of(path, _all_in(request.split))
        else:
            raise InputError(
                f"{path}: its records have no split. Give lists of ids with --train-ids, --val-ids "
                "and --test-ids, draw splits of your own with --split-seed N, or put every sample "
                "in one split with --split test."
            )

    return OpenedSource(str(source.absolute()), entries(), images)


def _split_files(source: Path) -> dict[Path, str]:
    if not source.is_dir():
        split = ChainMap(*_SPLIT_FILES).get(source.name)
        return {source: split} if split else {}
    for folder, names in product(_CORPUS_FOLDERS, _SPLIT_FILES):
        files = {source / folder / name: split for name, split in names.items()}
        if present := {path: split for path, split in files.items() if path.is_file()}:
            return present
    return {}


def _single_file(source: Path) -> Path:
    if not source.is_dir():
        return source
    for folder in _CORPUS_FOLDERS:
        if (source / folder / _ALL_RECORDS).is_file():
            return source / folder / _ALL_RECORDS
    raise InputError(
        f"{source}: there is no {_ALL_RECORDS}, train.json, val.json or test.json in this folder "
        "or in its origin folder."
    )


def _all_in(split: str) -> SplitOf:
    return lambda record: split


def _by_lists(lists: dict[str, IdList]) -> SplitOf:
    for one, other in combinations(lists.values(), 2):
        if both := [key for key in one.ids if key in other.ids]:
            raise InputError(
                f"{one.path} and {other.path} both list {first_few(both, 3)}. Keep each id in one."
            )
    return lambda record: next((split for split in lists if lists[split].tick(record.id)), None)


def _by_seed(path: Path, seed: int) -> SplitOf:
    """Whole articles are drawn, so that none is both trained and tested on."""

    def ticket(record: _VisualNewsRecord) -> bytes:
        return hashlib.sha256(f"{seed}:{record.article_path or record.id}".encode()).digest()

    drawn = sorted({ticket(record) for record in _records(path)})
    size = max(1, round(_HELD_OUT * len(drawn)))
    held_out = dict.fromkeys(drawn[:size], "test") | dict.fromkeys(drawn[size : 2 * size], "val")
    return lambda record: held_out.get(ticket(record), "train")


def _records(path: Path) -> Iterator[_VisualNewsRecord]:
    for number, value in enumerate(list_items(path, "VisualNews' list of records"), 1):
        place = f"{path}, item {number}"
        record = _VisualNewsRecord.read(value, place)
        record.article_path = _relative_path(record.article_path, "article_path", place)
        record.image_path = _relative_path(record.image_path, "image_path", place)
        record.fields = other_fields(value, _VisualNewsRecord.model_fields)
        yield record


def _entries(
    path: Path, split_of: SplitOf, articles: FileSearch, images: FileSearch
) -> Iterator[Entry]:
    for record in _records(path):
        split, caption = split_of(record), record.caption.strip()
        if split is None:
            yield Skipped(record.id, "in none of the lists of ids")
        elif fault := caption_fault(caption):
            yield Skipped(record.id, fault)
        else:
            yield DatasetSample(
                id=record.id,
                split=split,
                reference=caption,
                article=read_article(articles.find(record.article_path)),
                article_id=record.article_path or None,
                image=images.find(record.image_path),
                fields=record.fields,
            )


def _relative_path(given: str, name: str, place: str) -> str:
    """A corpus from elsewhere must not be able to copy this machine's files into a dataset."""
    path = posixpath.normpath(given.replace("\\", "/")) if given else ""
    if PureWindowsPath(path).anchor or path.split("/")[0] == "..":
        raise InputError(
            f"{place}: {name!r} is {quoted(given)}, which leaves the corpus's folder. Make it "
            "relative to the JSON file."
        )
    return path
