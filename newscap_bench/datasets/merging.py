"""What an import does to a dataset that already has its name.

It adds its new splits, and renews those whose data is the same. Other data is replaced only when
the user says so.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import repeat

from newscap_bench.datasets import columns, store
from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.datasets.faces import write_faces
from newscap_bench.datasets.sample import SPLITS, Faces
from newscap_bench.datasets.store import Manifest, read_manifest
from newscap_bench.errors import InputError, counted
from newscap_bench.system.documents import NewerFormatError
from newscap_bench.system.progress import say

# The options that must be the same for all the splits of a dataset.
_SHARED_OPTIONS = ("config", "language", "retrieved_sentences", "split_seed")


def publish_import(new: Dataset, replace_earlier: bool, only_split: str | None) -> Dataset:
    """Make `new`, whose files are written, the stored dataset. The caller holds its lock.

    `replace_earlier` replaces the whole dataset, or with `only_split` just that split.
    """
    old = _stored(new)
    manifest, parts = new.manifest, [new.root / new.manifest.folder]
    notes = []
    if old is not None:
        renewed = [name for name in old.split_names if name in new.split_names]
        kept = [name for name in old.split_names if name not in renewed]
        if not replace_earlier:
            for name in renewed:
                _require_same_data(old.with_source_faces().split(name), new.split(name))
        elif only_split is None:
            renewed, kept = old.split_names, []
        if kept:
            manifest = _with_splits_of(old, new.manifest, kept)
            notes.append(f"Kept {' and '.join(kept)} from the earlier import of {new.name}.")
        if renewed and replace_earlier:
            notes.append(f"Replaced {' and '.join(renewed)} of {new.name}.")
        if old.manifest.attached:
            merged = Dataset(new.root, manifest)
            stale = [split.name for split in merged.splits if not _is_unchanged(split, old)]
            if len(stale) < len(merged.splits):
                manifest = _with_faces_of(old, merged)
            if stale:
                notes.append(
                    f"note: the faces that were detected do not cover the new {' and '.join(stale)}"
                    f". Detect them with `newscap-bench data faces {new.name}`."
                )
    if manifest.attached:
        parts.append(new.root / manifest.attached.folder)
    store.publish(new.root, manifest, *parts)
    for note in notes:
        say(note)
    return Dataset(new.root, manifest)


def _stored(new: Dataset) -> Dataset | None:
    try:
        return Dataset(new.root, read_manifest(new.root))
    except NewerFormatError:
        raise
    except (FileNotFoundError, InputError):  # Importing again is the remedy for a damaged one.
        return None


def _require_same_data(old: Split, new: Split) -> None:
    """A split may gain what it lacked, such as images or references, and may lose nothing."""
    if len(old) != len(new):
        difference = f"{counted(len(old), 'sample')}, where this import has {len(new):,}"
    elif old.content_hash == new.content_hash and old.hash_of("id") != new.hash_of("id"):
        difference = "these samples in another order"
    elif changed := _changed_columns(old, new):
        difference = f"other values of {', '.join(changed)}"
    elif not _keeps_its_images(old, new):
        difference = "images that this import lacks, or has other files for"
    else:
        return
    remedy = "or --replace to replace it"
    if len(old.dataset.splits) > 1:
        remedy = (
            f"--replace to replace all its splits, or --replace --split {old.name} for that one"
        )
    raise InputError(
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


def _with_splits_of(old: Dataset, new: Manifest, kept: list[str]) -> Manifest:
    before, origin, width = old.manifest.origin, new.origin, new.face_width
    if width is None:
        origin, width = replace(origin, face_model=before.face_model), old.manifest.face_width
    facts = {
        name: (getattr(before, name), getattr(origin, name))
        for name in ("kind", "synthetic", "protocol", "gated_faces")
    }
    facts |= {
        name: (before.options.get(name), origin.options.get(name)) for name in _SHARED_OPTIONS
    }
    if old.manifest.face_width is not None:
        facts["face_model"] = before.face_model, origin.face_model
        facts["face_width"] = old.manifest.face_width, width
    for name, (stored, imported) in facts.items():
        if stored != imported:
            raise InputError(
                f"{old.name} is already stored, and this import cannot join its "
                f"{' and '.join(kept)}: their {name} is {stored!r}, and its own is {imported!r}. "
                "Nothing was changed. Pass --name NAME to keep both, or --replace to replace all "
                "its splits, which takes an import without --split."
            )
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
    def find(split: Split) -> Iterable[Faces | None]:
        if not _is_unchanged(split, old):
            return repeat(None, len(split))
        return (faces for (faces,) in old.split(split.name).rows("faces"))

    assert old.face_model is not None
    attached = write_faces(store.new_part(merged.root), merged, old.face_model, find)
    return replace(merged.manifest, attached=attached)
