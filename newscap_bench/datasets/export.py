"""Writing samples as JSON lines, which `data import jsonl` and `eval --refs` read."""

import gzip
import json
import shutil
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.datasets.sample import SPLITS, DatasetSample
from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.records.record import Mentions
from newscap_bench.system.outputs import Kind, check_output, other_fields
from newscap_bench.system.progress import progress, say
from newscap_bench.system.storage import is_stream, writing

_LONGEST_LINE = 50_000_000
# A shorter caption could occur in any file by chance.
_TELLING_CHARACTERS = 20
# All that either format writes, but for a dataset's own fields.
_FIELDS = frozenset(
    """
    id split image reference has_face article_id headline article language synthetic
    default_protocol gated_faces face_model reference_entities article_entities image_position
    sections vacnic_prepared faces messages images prompt_hash
    """.split()  # noqa: SIM905
)


def _is_export(path: Path) -> bool:
    """By the fields of its first line and their order, which a table made by hand does not have."""
    names = [name for name in next(_rows_of(path), {}) if name != "reference"]
    if names[:2] == ["id", "messages"]:
        return "prompt_hash" in names
    return names[:7] == ["id", "split", "image", "has_face", "article_id", "headline", "article"]


def _rows_of(path: Path) -> Iterator[dict[str, Any]]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        try:
            while line := file.readline(_LONGEST_LINE):
                yield json.loads(line)
        except EOFError:  # It was cut short.
            return


EXPORT = Kind("an export of a dataset", _is_export)


def export_kind(dataset: Dataset) -> Kind:
    """EXPORT, without a field that is neither ours nor this dataset's."""

    def surplus(path: Path) -> str | None:
        names = {name for row in _rows_of(path) for name in row} - _FIELDS
        for split in dataset.splits:
            names.difference_update(*filter(None, split.column("fields")))
        return other_fields(sorted(names))

    return replace(EXPORT, surplus=surplus)


def samples_of(splits: Sequence[Split]) -> Generator[DatasetSample, None, None]:
    with progress("Exporting samples", sum(map(len, splits))) as advance:
        for split in splits:
            for sample in split:
                yield sample
                advance(1)


def export_lines(
    samples: Iterable[DatasetSample], dataset: Dataset, with_faces: bool, with_references: bool
) -> Iterator[str]:
    # Faces that were kept only where the caption has a name say something about the caption.
    hides_faces = dataset.gated_faces and not with_references
    labels = {
        "synthetic": dataset.synthetic or None,
        "default_protocol": dataset.protocol,
        "gated_faces": (dataset.gated_faces and not hides_faces) or None,
        "face_model": dataset.face_model if with_faces and not hides_faces else None,
    }
    for sample in samples:
        if not with_references:  # The source's other fields may quote the caption.
            sample = replace(sample, reference=None, reference_mentions=None)
            sample = replace(sample, prepared=None, fields=None)
        if hides_faces:
            sample = replace(sample, faces=None, face_flag=None)
        # Escaped to ASCII, so that no reader takes a separator in a text for a line's end.
        yield json.dumps(_row(sample, labels, with_faces)) + "\n"


def write_lines(target: Path, lines: Iterable[str]) -> None:
    """Gzipped if the name ends in .gz."""
    with writing(target) as file:
        # Without a name and a time in it, the same export has the same bytes.
        packed = gzip.GzipFile("", "wb", fileobj=file, mtime=0) if target.suffix == ".gz" else None
        with packed or nullcontext(file) as stream:
            stream.writelines(line.encode() for line in lines)


def _row(sample: DatasetSample, labels: dict[str, Any], with_faces: bool) -> dict[str, Any]:
    sections = None
    if sample.sections is not None:
        sections = [
            p and {"text": p.text, "entities": _entities(p.mentions)} for p in sample.sections
        ]
    optional = {
        "language": sample.language,
        **labels,
        "reference_entities": _entities(sample.reference_mentions),
        "article_entities": _entities(sample.article_mentions),
        "image_position": sample.image_position,
        "sections": sections,
        "vacnic_prepared": None if sample.prepared is None else sample.prepared._asdict(),
        "faces": sample.faces.tolist() if with_faces and sample.faces is not None else None,
    }
    row = {
        "id": sample.id,
        "split": sample.split,
        "image": sample.image,
        "reference": sample.reference,
        "has_face": sample.has_face,
        "article_id": sample.article_id,
        "headline": sample.headline,
        "article": sample.article,
        **{name: value for name, value in optional.items() if value is not None},
        **(sample.fields or {}),
    }
    if sample.reference is None:
        del row["reference"]
    return row


def _entities(mentions: Mentions | None) -> list[dict[str, str]] | None:
    return None if mentions is None else [mention._asdict() for mention in mentions]


@contextmanager
def copying_images(
    samples: Iterable[DatasetSample], export: Path, hides_references: bool, overwrite: bool
) -> Iterator[Iterator[DatasetSample]]:
    """Yield the samples, with paths relative to `export` that lead to copies of their images.

    The copies replace those of an earlier export only when this ends without an error.
    """
    if is_stream(export):
        raise InputError(f"--copy-images writes beside a file, and {export} is not one.")
    folder = export.with_name(f"{Path(export.name.removesuffix('.gz')).stem}-images")
    patterns = tuple(f"{split}/**/*" for split in SPLITS)

    def holds_only_copies(_: Path) -> bool:
        copies = {export.parent / row["image"] for row in _rows_of(export) if row["image"]}
        return all(file in copies for pattern in patterns for file in folder.glob(pattern))

    kind = Kind(f"the folder of images of {export.name}", holds_only_copies, patterns)
    check_output(folder, kind, overwrite=overwrite)
    export.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=export.parent, prefix=".") as scratch:
        yield _with_copies(samples, Path(scratch), folder, hides_references)
        folder.mkdir(exist_ok=True)
        for split in SPLITS:
            shutil.rmtree(folder / split, ignore_errors=True)
            if Path(scratch, split).exists():
                shutil.move(Path(scratch, split), folder / split)


def _with_copies(
    samples: Iterable[DatasetSample], scratch: Path, folder: Path, hides_references: bool
) -> Iterator[DatasetSample]:
    from newscap_bench.system.images import save_image  # Pillow is slow to import.

    lacking, replaced = [], folder.resolve()
    for sample in samples:
        if sample.image is None or not Path(sample.image).is_file():
            lacking.append(sample.id)
            yield replace(sample, image=None)
            continue
        if Path(sample.image).resolve().is_relative_to(replaced):
            raise InputError(f"{folder} holds this dataset's own images. Choose another name.")
        content = Path(sample.image).read_bytes()
        if hides_references and _quotes(content, sample.reference or ""):
            raise InputError(
                f"{sample.image} has the caption of {quoted(sample.id)} in its metadata, so a copy "
                "would give it away. Remove the photos' metadata, as with exiftool, and import "
                "them again."
            )
        # Named by its id, since a photo's own name often describes it.
        copy = save_image(content, scratch / sample.split, sample.id)
        yield replace(sample, image=f"{folder.name}/{sample.split}/{copy.name}")
    if lacking:
        count = counted(len(lacking), "sample")
        say(f"warning: there is no image to copy for {count}: {first_few(lacking)}.")


def _quotes(content: bytes, caption: str) -> bool:
    """News agencies write the caption into the file, in its EXIF, IPTC or XMP fields."""
    if len(caption) < _TELLING_CHARACTERS:
        return False
    ends = (caption[:_TELLING_CHARACTERS], caption[-_TELLING_CHARACTERS:])
    return any(end.encode() in content for end in ends)
