"""Noticing that image files have changed since their import, without reading them all.

Runs and predictions are identified by the hashes that the import recorded, so they would be reused
for images that are no longer the same.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from newscap_bench.datasets import columns
from newscap_bench.datasets.dataset import Split
from newscap_bench.datasets.hashes import file_stamp, hash_cells, image_hash
from newscap_bench.datasets.store import DEMO
from newscap_bench.errors import InputError
from newscap_bench.system import cache
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import cache_dir


def check_images(split: Split) -> None:
    """Refuse a split in which an image's bytes are not those that were imported.

    Only a file whose size or times have changed is read, and only once, so a copied corpus passes.
    A file that is missing is left for whatever opens it to report.
    """
    if split.summary.missing_images == split.summary.samples:
        return
    if _records_of(split).exists():
        changed = _first_changed(split)
    else:
        changed = None if _has_its_fingerprint(split) else "An image"
    if changed is None:
        return
    remedy = "repeat the `newscap-bench data import` command"
    if split.dataset.name == DEMO:
        remedy = f"delete {split.dataset.root}, which is then generated again"
    raise InputError(
        f"{changed} has changed since {split.whole} was imported, so runs and predictions would "
        f"not match their data. Restore the file, or {remedy}."
    )


def imported_image_hashes(split: Split) -> dict[str, bytes]:
    """By id, the SHA-256 that each image had at its import. A store of format 1 knows none."""
    if not _records_of(split).exists():
        return {}
    hashes = columns.stored_rows(_records_of(split), ["sha256"], split.positions)
    pairs = zip(split.column("id"), hashes, strict=True)
    return {key: sha256 for key, (sha256,) in pairs if sha256 is not None}


def _records_of(split: Split) -> Path:
    return split.folder / f"{split.name}.images.parquet"


def _first_changed(split: Split) -> str | None:
    # By position, the stamp with which a file was last found to have its imported bytes.
    memo = cache_dir() / "image-stamps" / f"{split.folder.name}-{split.name}.bin"
    saved = cache.read(memo)
    remembered = np.zeros(split.summary.samples, np.int64)
    if saved is not None:
        remembered = np.frombuffer(bytes(saved), np.int64)
    verified = remembered.copy()
    rows = zip(
        range(len(split)) if split.positions is None else split.positions,
        split.rows("image"),
        columns.stored_rows(_records_of(split), columns.IMAGE_SCHEMA.names, split.positions),
        strict=True,
    )
    try:
        with progress(f"Looking for changed images in {split}", len(split)) as advance:
            for position, (path,), (imported_hash, imported_stamp) in rows:
                advance(1)
                stamp = None if path is None else file_stamp(path)
                if stamp is None or stamp == imported_stamp or stamp == verified[position]:
                    continue
                current_hash = image_hash(path)
                if current_hash == imported_hash:
                    verified[position] = stamp
                elif current_hash is not None:
                    return str(path)
    finally:
        if (verified != remembered).any():
            with suppress(OSError, InputError):  # Then the files are only read again.
                cache.write(memo, verified.tobytes())
    return None


def _has_its_fingerprint(part: Split) -> bool:
    """A store of format 1 has one hash for all of a split, so any change makes it read them all."""
    split = part.dataset.with_source_faces().split(part.name)
    paths = split.column("image")
    stamps = [None if path is None else file_stamp(path) for path in paths]
    if stamps.count(None) > split.summary.missing_images:
        return True  # Without a lost file's bytes, the hash says nothing of the others.

    def compare() -> bool:
        fingerprint = hashlib.sha256()
        file = split.folder / f"{split.name}.parquet"
        rows = columns.stored_rows(file, columns.CONTENT_SCHEMA.names)
        with progress(f"Looking for changed images in {split}", len(split)) as advance:
            for row, path in zip(rows, paths, strict=True):
                pixels = None if path is None else image_hash(path)
                fingerprint.update(hash_cells([hash_cells(row), pixels]))
                advance(1)
        return fingerprint.hexdigest() == split.fingerprint

    key = hash_cells([split.fingerprint, *stamps]).hex()
    return cache.cached_json(f"image-stamps/{key}.json", compare)
