"""Giving a stored dataset the faces that a face model found."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.columns import FACE_SCHEMA, Cell, RowWriter, encode_faces
from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.datasets.hashes import hash_cells
from newscap_bench.datasets.sample import Faces
from newscap_bench.datasets.store import AttachedFaces, read_manifest
from newscap_bench.datasets.writer import checked_width

FindFaces = Callable[[Split], Iterable[Faces | None]]
"""Yields each sample's faces in the split's order, or None where they cannot be known."""


def attach_faces(name: str, face_model: str, find: FindFaces) -> None:
    """Use these faces from now on. The source's own stay in the store."""
    open_dataset(name)
    with store.changing(name) as root:
        dataset = Dataset(root, read_manifest(root))
        attached = write_faces(store.new_part(root), dataset, face_model, find)
        store.publish(root, replace(dataset.manifest, attached=attached))


def write_faces(part: Path, dataset: Dataset, face_model: str, find: FindFaces) -> AttachedFaces:
    summaries, width = {}, None
    for split in dataset.with_source_faces().splits:
        flags: Counter[bool | None] = Counter()
        digests = []
        with closing(RowWriter(part / f"{split.name}.parquet", FACE_SCHEMA)) as rows:
            for key, faces in zip(split.column("id"), find(split), strict=True):
                width = checked_width(faces, width, f"{split}, id {key!r}")
                has_face = None if faces is None else len(faces) > 0
                cells: list[Cell] = [has_face, encode_faces(faces)]
                rows.add(cells)
                flags[has_face] += 1
                digests.append(hash_cells([key, *cells]))
            rows.finish()
        faces_hash = b"".join(sorted(digests))
        summaries[split.name] = replace(
            split.summary,
            with_faces=flags[True],
            unknown_faces=flags[None],
            content_hash=hashlib.sha256(split.content_hash.encode() + faces_hash).hexdigest(),
            fingerprint=hashlib.sha256(split.fingerprint.encode() + faces_hash).hexdigest(),
        )
    return AttachedFaces(part.name, face_model, width, summaries)


def detach_faces(name: str) -> None:
    """Go back to the source's own faces, and delete the attached ones."""
    open_dataset(name)
    with store.changing(name) as root:
        store.publish(root, replace(read_manifest(root), attached=None))
