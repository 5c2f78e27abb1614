"""The table of importers, and running one. An importer turns a request into a stream of samples."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from newscap_bench.datasets import merging, store
from newscap_bench.datasets.corpora import CORPORA
from newscap_bench.datasets.dataset import Dataset
from newscap_bench.datasets.importers import hub, jsonl, papers, visualnews
from newscap_bench.datasets.importers.finding import read_ids
from newscap_bench.datasets.importers.mongodb import is_address, public_name
from newscap_bench.datasets.importers.reading import ImportRequest, OpenedSource, parse_split
from newscap_bench.datasets.store import Origin
from newscap_bench.datasets.writer import Entry, Skipped, write_part
from newscap_bench.errors import InputError, check_choice


class Importer(NamedTuple):
    read: Callable[[ImportRequest], OpenedSource]
    options: tuple[str, ...]
    """The fields of ImportRequest that it takes, besides those that every importer does."""
    named_after_source: bool = False
    """Otherwise the kind is the dataset's default name."""
    default_source: str | None = None


_HUB_OPTIONS = ("field", "language", "limit", "revision")
IMPORTERS = {
    "goodnews": Importer(papers.read, ("vacnic", "split_file")),
    "nytimes800k": Importer(papers.read, ("vacnic",)),
    "visualnews": Importer(visualnews.read, ("train_ids", "val_ids", "test_ids", "split_seed")),
    "munichus": Importer(hub.read_munichus, _HUB_OPTIONS, default_source=hub.MUNICHUS),
    "hf": Importer(hub.read, (*_HUB_OPTIONS, "config", "face_model"), named_after_source=True),
    "jsonl": Importer(jsonl.read, ("field", "language", "face_model"), named_after_source=True),
}


def import_dataset(
    request: ImportRequest, name: str | None = None, replace_earlier: bool = False
) -> tuple[Dataset, str | None]:
    """The stored dataset, and a warning if none of its images was found.

    Until this returns, a dataset of the same name stays as it is.
    """
    request = _checked(request)
    importer = IMPORTERS[request.kind]
    if name is None:
        name = _name_of_source(request.source) if importer.named_after_source else request.kind
    if store.root_of(name).name == store.DEMO:
        raise InputError(f"The name {store.DEMO} is taken by the built-in dataset. Pass --name.")
    with store.changing(name) as root:
        old, part = merging.stored_dataset(root), store.new_part(root)
        source = importer.read(replace(request, scratch=part))
        entries = _select(source, request)
        if old is not None and request.split is not None:
            merging.require_joinable(old, _origin(request, source), [request.split])
        if old is not None and not replace_earlier:
            entries = merging.refusing_other_samples(entries, old)
        with closing(source.entries):
            manifest = write_part(part, entries, _origin(request, source))
        missing = sum(split.missing_images for split in manifest.splits.values())
        has_images = missing < sum(split.samples for split in manifest.splits.values())
        # Only now is it known where the images were.
        manifest = replace(manifest, origin=_origin(request, source, lacks_images=missing > 0))
        if old is not None:
            manifest = merging.merge(old, Dataset(root, manifest), replace_earlier, request.split)
        store.publish(root, manifest)
    warning = f"No image file was found. Scoring needs none. {source.images.failure()}"
    return Dataset(root, manifest), None if has_images else warning


def _checked(request: ImportRequest) -> ImportRequest:
    check_choice("kind", public_name(request.kind), IMPORTERS)
    importer = IMPORTERS[request.kind]
    for option, value in vars(request).items():
        kinds = [kind for kind, other in IMPORTERS.items() if option in other.options]
        if kinds and request.kind not in kinds and value not in (None, {}):
            flag = "--" + option.replace("_", "-")
            raise InputError(f"{flag} is for {' and '.join(kinds)}, not for {request.kind}.")
    source = request.source or importer.default_source
    if not source:
        raise InputError(
            f"Name the file or folder: newscap-bench data import {request.kind} SOURCE"
        )
    if is_address(source) and request.kind not in CORPORA:
        raise InputError(f"{request.kind} is not read from a MongoDB server.")
    if request.images is not None and not request.images.is_dir():
        raise InputError(f"{request.images}: there is no such folder of images.")
    split = None if request.split is None else parse_split(request.split, "--split")
    return replace(request, source=source, split=split)


def _name_of_source(source: str) -> str:
    path = Path(source)
    name = (
        path.resolve().name if path.is_dir() else Path(path.name.lower().removesuffix(".gz")).stem
    )
    if not store.is_valid_name(name):
        raise InputError(f"{source}: its name cannot be a dataset's. Pass --name NAME.")
    return name


def _origin(request: ImportRequest, source: OpenedSource, lacks_images: bool = False) -> Origin:
    """What `data info` tells of how the dataset was made. No command writes over its paths."""
    options = {
        **{name: getattr(request, name) for name in IMPORTERS[request.kind].options},
        "images": source.images.used,
        "ids": request.ids,
        "split": request.split,
        "require_images": request.require_images or None,
        "follow_links": request.follow_links or None,
        "images_tried": list(map(str, source.images.tried)) if lacks_images else None,
        **source.options,
    }
    return Origin(
        kind=request.kind,
        source=source.name,
        options={
            name: str(value.absolute()) if isinstance(value, Path) else value
            for name, value in options.items()
            if value not in (None, {})
        },
        corpus=request.kind if request.kind in CORPORA else None,
        synthetic=source.synthetic,
        face_model=source.face_model,
        protocol=source.protocol,
        gated_faces=source.gated_faces,
    )


def _select(source: OpenedSource, request: ImportRequest) -> Iterator[Entry]:
    """Narrow an import on purpose. Whatever is left out goes on record."""
    listed = None if request.ids is None else read_ids(request.ids)
    has_images = False
    for entry in source.entries:
        is_listed = listed is None or listed.tick(entry.id)
        if isinstance(entry, Skipped):
            yield entry
            continue
        has_images |= entry.image is not None
        if request.split not in (None, entry.split):
            yield Skipped(entry.id, "not in the split given with --split")
        elif not is_listed:
            yield Skipped(entry.id, "not listed in --ids")
        elif request.require_images and entry.image is None:
            yield Skipped(entry.id, "no image, with --require-images")
        else:
            yield entry
    if listed is not None:
        yield from listed.leftovers("listed in --ids but not in the source")
    if request.require_images and not has_images:
        raise InputError(
            "No image was found, so --require-images leaves nothing to store. "
            + source.images.failure()
        )
