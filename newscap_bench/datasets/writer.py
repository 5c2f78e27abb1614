"""Writing a dataset into the store."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from newscap_bench.datasets import columns
from newscap_bench.datasets.columns import Cell, RowWriter
from newscap_bench.datasets.hashes import ColumnHashes, file_stamp, hash_cells, image_hash
from newscap_bench.datasets.sample import SPLITS, DatasetSample, EmbeddedSample, Faces
from newscap_bench.datasets.store import Manifest, Origin, SplitSummary
from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.records.values import is_valid_unicode

SKIPPED_FILE = "skipped.jsonl"
_IMAGES_IN_A_FOLDER = 1_000


class Skipped(NamedTuple):
    """A sample of the source that is left out."""

    id: str
    reason: str


Entry = DatasetSample | Skipped


def write_part(part: Path, entries: Iterable[Entry], origin: Origin) -> Manifest:
    """Store the samples in the folder `part`.

    Samples without a reference are skipped, unless all of their split is so. That is known only at
    the end, so until then they are written to a folder of their own.
    """
    aside = part / "without-references"
    writers: dict[tuple[str, Path], _SplitWriter] = {}
    skipped: Counter[str] = Counter()
    width = None
    with ExitStack() as stack:
        record = stack.enter_context((part / SKIPPED_FILE).open("w", encoding="utf-8"))

        def skip(entry: Skipped) -> None:
            skipped[entry.reason] += 1
            record.write(json.dumps(entry._asdict()) + "\n")

        for entry in entries:
            if isinstance(entry, Skipped):
                skip(entry)
                continue
            place = f"{origin.source}, id {quoted(entry.id)}"
            if entry.split not in SPLITS:
                raise InputError(f"{place}: unknown split {quoted(entry.split)}.")
            key = entry.split, aside if entry.reference is None else part
            if key not in writers:
                writers[key] = stack.enter_context(closing(_SplitWriter(part, *key)))
            width = checked_width(entry.faces, width, place)
            writers[key].add(entry, place)

        summaries = {}
        for split in SPLITS:
            if (split, part) in writers:
                summaries[split] = writers[split, part].finish()
                for sample_id in writers[split, aside].ids if (split, aside) in writers else ():
                    skip(Skipped(sample_id, "empty caption"))
            elif (split, aside) in writers:
                summaries[split] = writers[split, aside].finish()
                for path in list(aside.glob(f"{split}*")):
                    path.rename(part / path.name)
    shutil.rmtree(aside, ignore_errors=True)
    if not summaries:
        reasons = f" All were skipped: {first_few(skipped)}." if skipped else ""
        raise InputError(f"{origin.source}: there are no samples to store.{reasons}")
    return Manifest(part.name, origin, width, summaries, dict(sorted(skipped.items())))


def checked_width(faces: Faces | None, width: int | None, place: str) -> int | None:
    """The width of a dataset's face vectors, given the width of those before."""
    if faces is None or not len(faces):
        return width
    if faces.ndim != 2 or not faces.shape[1]:
        raise InputError(f"{place}: faces must be a list of vectors.")
    if width not in (None, faces.shape[1]):
        raise InputError(
            f"{place}: a face vector of {faces.shape[1]} values, after vectors of {width}. All of "
            "a dataset's vectors must come from one face model."
        )
    return int(faces.shape[1])


class _SplitWriter:
    def __init__(self, part: Path, name: str, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._name, self._folder, self._has_references = name, folder, folder == part
        self._own_files, self._dataset_files = f"{folder.as_posix()}/", f"{part.parent.as_posix()}/"
        self._rows = RowWriter(folder / f"{name}.parquet", columns.SCHEMA)
        self._image_rows = RowWriter(folder / f"{name}.images.parquet", columns.IMAGE_SCHEMA)
        self._column_hashes = ColumnHashes(columns.SCHEMA.names)
        self._digests: dict[str, bytes] = {}
        self._fingerprint = hashlib.sha256()
        self._face_flags: Counter[bool | None] = Counter()
        self._missing_images = self._missing_articles = 0

    @property
    def ids(self) -> Iterable[str]:
        return self._digests.keys()

    def add(self, sample: DatasetSample, place: str) -> None:
        if sample.id in self._digests:
            raise InputError(
                f"{place}: this id occurs twice in the {sample.split} split. Give each sample an "
                "id of its own."
            )
        try:
            content = columns.content_cells(sample)
            language = columns.encode_text(sample.language)
            prepared = columns.encode_json(sample.prepared)
        except UnicodeEncodeError as error:
            raise InputError(f"{place}: its text holds half of a surrogate pair.") from error
        fields = json.dumps(sample.fields).encode() if sample.fields else None
        image = self._image_file(sample, place)
        path, stamp, pixels = None, None, None
        if image is not None:
            # Images inside the dataset's own folder move with it.
            path = image.removeprefix(self._own_files).encode()
            stamp, pixels = file_stamp(image), image_hash(image)
        self._rows.add([*content, path, language, fields, prepared])
        self._column_hashes.add([*content, pixels, language, fields, prepared])
        self._image_rows.add([pixels, stamp])

        # A source's hashes are the same in every release, so they leave out language and fields.
        hashed: list[Cell] = content if prepared is None else [*content, prepared]
        self._digests[sample.id] = hash_cells(hashed)
        self._fingerprint.update(hash_cells([self._digests[sample.id], pixels]))
        self._face_flags[sample.has_face] += 1
        self._missing_images += image is None
        self._missing_articles += not sample.article

    def _image_file(self, sample: DatasetSample, place: str) -> str | None:
        if isinstance(sample, EmbeddedSample):
            return self._save_image(sample.id, sample.image_bytes)
        if sample.image is None:
            return None
        if not is_valid_unicode(sample.image):
            raise InputError(
                f"{place}: the image's path {sample.image!r} is not valid UTF-8. Rename it."
            )
        path = Path(sample.image).absolute().as_posix()
        if path.startswith(self._dataset_files) and not path.startswith(self._own_files):
            # It belongs to the copy that this import replaces, and would be deleted with it.
            return self._save_image(sample.id, Path(path).read_bytes())
        return path

    def _save_image(self, sample_id: str, content: bytes) -> str:
        from newscap_bench.system.images import save_image  # Pillow is slow to import.

        folder = self._folder / self._name / str(len(self._digests) // _IMAGES_IN_A_FOLDER)
        return save_image(content, folder, sample_id).as_posix()

    def finish(self) -> SplitSummary:
        self._rows.finish()
        self._image_rows.finish()
        self._column_hashes.record(self._folder / f"{self._name}.hashes.json")
        return SplitSummary(
            samples=len(self._digests),
            missing_images=self._missing_images,
            missing_articles=self._missing_articles,
            with_faces=self._face_flags[True],
            unknown_faces=self._face_flags[None],
            content_hash=hashlib.sha256(b"".join(sorted(self._digests.values()))).hexdigest(),
            fingerprint=self._fingerprint.hexdigest(),
            has_references=self._has_references,
        )

    def close(self) -> None:
        self._rows.close()
        self._image_rows.close()
