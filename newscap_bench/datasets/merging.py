"""What an import does to a dataset that already has its name.

It adds its new splits, and renews those whose data is the same. Other data is replaced only when
the user says so.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from newscap_bench.datasets import columns, store
from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.datasets.faces import write_faces
from newscap_bench.datasets.sample import SPLITS, DatasetSample, Faces
from newscap_bench.datasets.store import Manifest, Origin, read_manifest
from newscap_bench.datasets.writer import Entry
from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.system.documents import NewerFormatError
from newscap_bench.system.progress import say


def stored_dataset(root: Path) -> Dataset | None:
    try:
        return Dataset(root, read_manifest(root))
    except NewerFormatError:
        raise
    except (FileNotFoundError, InputError):  # Importing again is the remedy for a damaged one.
        return None


def refusing_other_samples(entries: Iterable[Entry], old: Dataset) -> Iterator[Entry]:
    """Stop at the first sample that is not the stored one, and not after hours of reading."""
    stored = {split.name: split.rows("id", "reference") for split in old.splits}
    for entry in entries:
        if isinstance(entry, DatasetSample) and entry.split in stored:
            split = old.split(entry.split)
            if entry.reference is None and split.has_references:
                yield entry  # The writer skips it, unless all of its split is so.
                continue
            key, reference = next(stored[entry.split], (None, None))
            if key is None:
                raise _other_data(split, f"{counted(len(split), 'sample')}, where this has more")
            if key != entry.id:
                raise _other_data(split, f"the id {quoted(key)} where this has {quoted(entry.id)}")
            if reference not in (None, entry.reference):
                raise _other_data(split, f"another reference for the id {quoted(key)}")
        yield entry


def merge(old: Dataset, new: Dataset, replace_earlier: bool, only_split: str | None) -> Manifest:
    """The manifest of `new`, with what it keeps of `old`.

    `replace_earlier` replaces the whole dataset, or with `only_split` just that split.
    """
    kept = [name for name in old.split_names if name not in new.split_names]
    if not replace_earlier:
        for split in old.with_source_faces().splits:
            if split.name not in kept:
                _require_same_data(split, new.split(split.name))
    elif only_split is None:
        kept = []
    merged = new
    if kept:
        merged = Dataset(new.root, _with_splits_of(old, new.manifest, kept))
        say(f"Keeping {' and '.join(kept)} from the earlier import of {new.name}.")
    return _with_faces_of(old, merged) if old.manifest.attached else merged.manifest


def _require_same_data(old: Split, new: Split) -> None:
    """A split may gain what it lacked, such as images or references, and may lose nothing."""
    if len(old) != len(new):
        raise _other_data(old, f"{counted(len(old), 'sample')}, where this has {len(new):,}")
    if changed := _changed_columns(old, new):
        raise _other_data(old, f"other values of {', '.join(changed)}")
    if not _keeps_its_images(old, new):
        raise _other_data(old, "images that this import lacks, or has other files for")


def _other_data(old: Split, difference: str) -> InputError:
    remedy = "or --replace to replace it"
    if len(old.dataset.splits) > 1:
        remedy = (
            f"--replace to replace all its splits, or --replace --split {old.name} for that one"
        )
    return InputError(
        f"{old} is already stored, from {old.origin.source}, and has {difference}. Nothing was "
        f"changed. Pass --name NAME to keep both, {remedy}."
    )


def _changed_columns(old: Split, new: Split) -> list[str]:
    names = ["language", "fields"]
    if old.content_hash != new.content_hash:
        names = [name for name in columns.SCHEMA.names if name != "image"]
    return [
        name for name in names if old.has_column(name) and old.hash_of(name) != new.hash_of(name)
    ]


def _keeps_its_images(old: Split, new: Split) -> bool:
    """They may have moved, or have been edited where they lie, and then no copy is lost."""
    if old.fingerprint == new.fingerprint or old.hash_of("image") == new.hash_of("image"):
        return True
    pairs = zip(old.rows("image"), new.rows("image"), strict=True)
    return all(before in (None, now) for (before,), (now,) in pairs)


def require_joinable(old: Dataset, origin: Origin, imported: Collection[str]) -> None:
    """Refuse to put the splits `imported` beside other splits that are of another nature."""
    kept = [name for name in old.split_names if name not in imported]
    if not kept:
        return
    before = old.manifest.origin
    for name in ("corpus", "synthetic", "protocol", "gated_faces"):
        _require_equal(old, name, getattr(before, name), getattr(origin, name))
    for name in ("config", "language", "retrieved_sentences", "split_seed"):
        _require_equal(old, name, before.options.get(name), origin.options.get(name))


def _require_equal(old: Dataset, name: str, stored: object, imported: object) -> None:
    if stored != imported:
        raise InputError(
            f"{old.name} is already stored, and this import cannot join its other splits: their "
            f"{name} is {stored!r}, and its own is {imported!r}. Nothing was changed. Pass --name "
            "NAME to keep both, or --replace without --split to replace all its splits."
        )


def _with_splits_of(old: Dataset, new: Manifest, kept: list[str]) -> Manifest:
    require_joinable(old, new.origin, new.splits)
    origin, width = new.origin, new.face_width
    face_model = old.manifest.origin.face_model
    if width is None:
        origin, width = replace(origin, face_model=face_model), old.manifest.face_width
    elif old.manifest.face_width is not None:
        _require_equal(old, "face model", face_model, origin.face_model)
        _require_equal(old, "width of face vectors", old.manifest.face_width, width)
    splits = {name: old.manifest.splits[name] for name in kept} | new.splits
    return replace(
        new,
        origin=origin,
        face_width=width,
        splits={name: splits[name] for name in SPLITS if name in splits},
        earlier={name: old.manifest.import_of(name) for name in kept},
    )


def _is_unchanged(split: Split, old: Dataset) -> bool:
    """Whether the faces that were found in the old dataset's images hold for this split."""
    if split.name not in old.split_names:
        return False
    before = old.with_source_faces().split(split.name)
    if before.fingerprint == split.fingerprint:
        return True
    return before.hash_of("id", "image") == split.hash_of("id", "image")


def _with_faces_of(old: Dataset, merged: Dataset) -> Manifest:
    """Keep what `data faces` found, in the splits whose images are the same."""
    stale = [split.name for split in merged.splits if not _is_unchanged(split, old)]
    if stale:
        say(
            f"note: the faces that were detected do not cover the new {' and '.join(stale)}. "
            f"Detect them with `newscap-bench data faces {merged.name}`."
        )
    if stale == merged.split_names:
        return merged.manifest

    def find(split: Split) -> Iterable[Faces | None]:
        if split.name in stale:
            return repeat(None, len(split))
        return (faces for (faces,) in old.split(split.name).rows("faces"))

    assert old.face_model is not None
    attached = write_faces(store.new_part(merged.root), merged, old.face_model, find)
    return replace(merged.manifest, attached=attached)
