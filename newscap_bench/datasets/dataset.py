"""A stored dataset and its splits."""

import hashlib
import json
import operator
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, SupportsIndex, overload

import numpy as np

from newscap_bench.datasets import columns
from newscap_bench.datasets.corpora import size_warning
from newscap_bench.datasets.hashes import ColumnHashes, hash_cells, image_hash, recorded_hash
from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.datasets.store import Manifest, Origin, SplitSummary
from newscap_bench.errors import InputError, check_choice, counted, quoted
from newscap_bench.records.sampling import sampled_positions
from newscap_bench.system import cache
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import cache_dir

_COLUMNS = columns.SCHEMA.names
_FACE_COLUMNS = columns.FACE_SCHEMA.names
_SPLIT_ALIASES = {"valid": "val", "validation": "val", "dev": "val", "training": "train"}


def split_name(name: str) -> str:
    """Our spelling of a split's name."""
    plain = name.strip().lower()
    return _SPLIT_ALIASES.get(plain, plain)


@dataclass(frozen=True)
class Dataset:
    root: Path
    manifest: Manifest = field(repr=False)

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def synthetic(self) -> bool:
        return self.manifest.origin.synthetic

    @property
    def corpus(self) -> str | None:
        """The key in CORPORA of the corpus that this is a copy of, whatever its name."""
        return self.manifest.origin.corpus

    @property
    def protocol(self) -> str | None:
        """The protocol that scores it, unless the user names another."""
        return self.manifest.origin.protocol

    @property
    def gated_faces(self) -> bool:
        """Whether the faces in use were kept only where the caption names a person."""
        return self.manifest.origin.gated_faces and not self.manifest.attached

    @property
    def retrieved_sentences(self) -> int | None:
        """How many sentences a sample's `prepared.retrieved` holds, if that is known."""
        count: int | None = self.manifest.origin.options.get("retrieved_sentences")
        return count

    @property
    def face_model(self) -> str | None:
        if self.manifest.attached:
            return self.manifest.attached.face_model
        return self.manifest.origin.face_model or ("unnamed" if self.face_width else None)

    @property
    def face_width(self) -> int | None:
        return (self.manifest.attached or self.manifest).face_width

    @property
    def split_names(self) -> list[str]:
        return list(self.manifest.splits)

    @property
    def splits(self) -> list["Split"]:
        return [Split(self, name) for name in self.split_names]

    @property
    def fingerprint(self) -> str:
        """Changes when anything that a model sees does, but not when the files move."""
        parts = [f"{split.name}:{split.fingerprint}" for split in self.splits]
        return hashlib.sha256(f"{parts} {self.face_model}".encode()).hexdigest()

    def split(self, name: str) -> "Split":
        if split_name(name) not in self.split_names:
            raise InputError(
                f"The dataset {self.name} has no split {quoted(name)}. Choose from "
                f"{', '.join(self.split_names)}."
            )
        return Split(self, split_name(name))

    def caveats(self, split: str) -> list[str]:
        """Why scores on this split cannot stand beside published ones."""
        options = self.split(split).origin.options
        if "split_seed" in options:
            return [
                f"The splits of {self.name} were drawn with --split-seed {options['split_seed']}. "
                "They are not the published ones, so scores on them are not comparable with "
                "published scores."
            ]
        if "limit" in options:
            return [
                f"{self.name} was imported with --limit {options['limit']}, so scores on it are "
                "not comparable with scores on the whole dataset."
            ]
        warning = size_warning(self.corpus, len(self.split(split))) if split == "test" else None
        return [warning] if warning else []

    def with_source_faces(self) -> "Dataset":
        """The dataset as it was imported, without the faces attached since."""
        return Dataset(self.root, replace(self.manifest, attached=None))


@dataclass(frozen=True)
class Split(Sequence[DatasetSample]):
    """The samples of one split, which stay on disk until they are asked for.

    Iterate or index it for whole samples. `column` and `rows` read only the fields named. A slice,
    `sample` and `without` give a part of it, which is a Split too.
    """

    dataset: Dataset
    name: str
    positions: Sequence[int] | None = field(default=None, repr=False)
    """Which of the stored samples this part has, or None for them all."""

    @property
    def whole(self) -> "Split":
        return Split(self.dataset, self.name)

    @property
    def summary(self) -> SplitSummary:
        """The counts and hashes of the whole split, even for a part of it."""
        return (self.dataset.manifest.attached or self.dataset.manifest).splits[self.name]

    @property
    def origin(self) -> Origin:
        return self.dataset.manifest.import_of(self.name).origin

    @property
    def folder(self) -> Path:
        """Where in the store its files are."""
        return self.dataset.root / self.dataset.manifest.import_of(self.name).folder

    @property
    def has_references(self) -> bool:
        """A split has a reference for every sample, or for none."""
        return self.summary.has_references

    def require_references(self, purpose: str) -> None:
        """`purpose` begins a sentence, as "Training" does."""
        if not self.has_references:
            raise InputError(
                f"{purpose} needs references, and {self.whole} has none. Import a copy that has "
                "them, with --field reference=COLUMN if their column has an unusual name."
            )

    def has_column(self, name: str) -> bool:
        """Whether any sample of the whole split has a value for this field."""
        check_choice("column", name, _COLUMNS)
        return self.whole._column_hash(name) != hash_cells([None] * len(self.whole)).hex()

    @property
    def content_hash(self) -> str:
        """Of the texts, mentions and faces in use, whatever their order. Images play no part."""
        if self.positions is None:
            return self.summary.content_hash
        texts = [self.summary.content_hash, *sorted(self.column("id"))]
        return hash_cells(texts).hex()

    @property
    def fingerprint(self) -> str:
        """Also covers the samples' order and the image files' bytes, but not where they lie."""
        return self._for_this_part(self.summary.fingerprint)

    @property
    def synthetic(self) -> bool:
        return self.dataset.synthetic

    @property
    def corpus(self) -> str | None:
        return self.dataset.corpus

    @property
    def protocol(self) -> str | None:
        return self.dataset.protocol

    @property
    def face_model(self) -> str | None:
        return self.dataset.face_model

    @property
    def face_width(self) -> int | None:
        return self.dataset.face_width

    def __str__(self) -> str:
        part = "" if self.positions is None else f", {len(self):,} of {len(self.whole):,} samples"
        return f"{self.dataset.name} ({self.name}{part})"

    def __len__(self) -> int:
        return self.summary.samples if self.positions is None else len(self.positions)

    def __iter__(self) -> Iterator[DatasetSample]:
        for row in self.rows(*_COLUMNS):
            fields = dict(zip(_COLUMNS, row, strict=True))
            has_face = fields.pop("has_face")
            flag = has_face if fields["faces"] is None else None
            yield DatasetSample(split=self.name, face_flag=flag, **fields)

    @overload
    def __getitem__(self, index: SupportsIndex) -> DatasetSample: ...
    @overload
    def __getitem__(self, index: slice) -> "Split": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "DatasetSample | Split":
        if isinstance(index, slice):
            return self._part(range(len(self))[index])
        if isinstance(index, str):
            raise TypeError(f"A split is indexed by position. For a field, use .column({index!r}).")
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"{self} has {counted(len(self), 'sample')}, and none at {position}.")
        _collate_as_lists()
        (sample,) = self._part([position])
        return sample

    def sample(self, size: int) -> "Split":
        """The samples that `--sample` takes, or all of them if there are no more than `size`."""
        return self._part(sampled_positions(self.column("id"), size))

    def without(self, ids: Iterable[str]) -> "Split":
        unwanted = set(ids)
        if not unwanted:
            return self
        return self._part(n for n, (key,) in enumerate(self.rows("id")) if key not in unwanted)

    def _part(self, indices: Iterable[int]) -> "Split":
        everything = range(self.summary.samples)
        ours = everything if self.positions is None else self.positions
        # Unlike a list's items, an array's are not copied into each forked worker that reads them.
        positions = array("q", (ours[index] for index in indices))
        if len(positions) == len(everything) and positions == array("q", everything):
            return self.whole
        return Split(self.dataset, self.name, positions)

    def column(self, name: str) -> list[Any]:
        return [value for (value,) in self.rows(name)]

    def rows(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """Stream tuples of the named fields of DatasetSample."""
        for name in names:
            check_choice("column", name, _COLUMNS)
        return self._rows(names)

    def _rows(self, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        # Attached faces are in a file of their own, which is read side by side with the split's.
        by_file: dict[Path, list[str]] = {}
        for name in names:
            by_file.setdefault(self._file_of(name), []).append(name)
        as_read = [name for its_names in by_file.values() for name in its_names]
        wanted = [(as_read.index(name), self._decoder(name)) for name in names]
        files = (columns.stored_rows(*pair, self.positions) for pair in by_file.items())
        for parts in zip(*files, strict=True):
            stored = sum(parts, ())
            row = []
            for index, decode in wanted:
                value = stored[index]
                row.append(value if decode is None or value is None else decode(value))
            yield tuple(row)

    def _file_of(self, column: str) -> Path:
        attached = self.dataset.manifest.attached
        if attached and column in _FACE_COLUMNS:
            return self.dataset.root / attached.folder / f"{self.name}.parquet"
        return self.folder / f"{self.name}.parquet"

    def _decoder(self, name: str) -> Callable[[Any], Any] | None:
        folder = self.folder
        decoders: dict[str, Callable[[Any], Any]] = {
            "reference_mentions": columns.decode_mentions,
            "article_mentions": columns.decode_mentions,
            "sections": columns.decode_sections,
            "faces": lambda data: columns.decode_faces(data, self.face_width),
            "image": lambda path: str(folder / path),
            "fields": json.loads,
            "prepared": columns.decode_prepared,
        }
        return decoders.get(name)

    def hash_of(self, *names: str) -> str:
        """A hash of these columns alone, in the samples' order. "image" is the files' bytes."""
        for name in names:
            check_choice("column", name, _COLUMNS)
        hashes = (f"{name}:{self.whole._column_hash(name)}" for name in names)
        return self._for_this_part(hash_cells(hashes).hex())

    def _for_this_part(self, whole_hash: str) -> str:
        if self.positions is None:
            return whole_hash
        positions = np.asarray(self.positions, "<i8").tobytes()
        return hash_cells([whole_hash, positions]).hex()

    def _column_hash(self, name: str) -> str:
        """As the import recorded it, or else computed once and kept in the cache."""
        file = self._file_of(name)
        if recorded := recorded_hash(file.with_suffix(".hashes.json"), name):
            return recorded
        cached = cache_dir() / "column-hashes" / f"{self.fingerprint}-{file.parent.name}-{name}.bin"
        if saved := cache.read(cached):
            return saved.hex()
        hashes, has_lost_images = ColumnHashes([name]), False
        with progress(f"Hashing the column {name} of {self}", len(self)) as advance:
            for (value,) in columns.stored_rows(file, [name]):
                if name == "image" and value is not None:
                    value = image_hash(file.parent / value)
                    has_lost_images |= value is None
                hashes.add([value])
                advance(1)
        if not has_lost_images:  # They may only be on a drive that is not mounted.
            with suppress(OSError, InputError):  # Then it is only computed again.
                cache.write(cached, bytes.fromhex(hashes.of(name)))
        return hashes.of(name)


def _collate_as_lists() -> None:
    """Have PyTorch's DataLoader hand out a batch as a list of samples, without importing torch.

    Its default collation stacks tensors and refuses other classes, unless they are in this table.
    """
    if collation := sys.modules.get("torch.utils.data._utils.collate"):
        collation.default_collate_fn_map.setdefault(DatasetSample, lambda batch, **_: list(batch))
