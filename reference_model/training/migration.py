"""All that is special about the runs of the first release. Their files are read, never rewritten.

Those runs were named by their whole dataset, analysed each image's window as one text, and have no
checksums. They keep their ids, so that predictions and tables that name them stay true.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.errors import InputError
from newscap_bench.records.rows import read_rows
from newscap_bench.system.storage import digest
from reference_model.config.identity import FACE_MODEL, has_local_faces, run_id
from reference_model.config.settings import Settings

# What those runs did, in the settings that came later.
_LATER_SETTINGS: dict[str, Any] = {"analyse_paragraphs": False, "same_samples": False}


def data_hash(settings: Settings, dataset: Dataset) -> str:
    source = dataset.with_source_faces().fingerprint
    if settings.names == "off":
        return digest(source)
    return digest(source, FACE_MODEL) if has_local_faces(dataset) else digest(dataset.fingerprint)


def first_id(settings: Settings, dataset: Dataset) -> str:
    """The id that the first release gave to the run with these settings."""
    return run_id(settings, data_hash(settings, dataset))


def completed(settings: Mapping[str, Any]) -> Settings:
    """From the settings in a run's record, to which the later ones are added if it lacks them."""
    return Settings(**_LATER_SETTINGS).replace(**settings)


def as_begun(settings: Settings) -> Settings:
    """The settings with which such a run goes on."""
    return settings.replace(**_LATER_SETTINGS)


def is_wiped(name: str, tensor: NDArray[Any]) -> bool:
    """In place of a checksum: no weight matrix, and no count of steps, is ever all zeros."""
    is_never_zero = name.endswith("/step") or (name.endswith(".weight") and tensor.ndim == 2)
    return is_never_zero and not tensor.any()


def predictions(
    folder: Path, settings: Settings, shuffled_faces: bool, samples: Split
) -> Path | None:
    """A table's captions under their old name, if they cover these samples."""
    for skipping in (False, True):
        file = folder / f"test-{digest(settings.decoding(), skipping, shuffled_faces)}.jsonl"
        if file.is_file() and _skipped(file).isdisjoint(samples.column("id")):
            return file
    return None


def _skipped(predictions: Path) -> set[str]:
    """The samples that were given an empty caption, as unusable."""
    try:
        return {row["id"] for _, row in read_rows(str(predictions)) if "skipped" in row}
    except InputError:
        return set()  # The checks report a damaged file.
