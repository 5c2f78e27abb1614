"""What is known of a stored dataset without reading its samples."""

from dataclasses import asdict
from typing import Any

from newscap_bench.datasets.corpora import size_warning
from newscap_bench.datasets.dataset import Dataset
from newscap_bench.datasets.writer import SKIPPED_FILE
from newscap_bench.errors import counted


def describe(dataset: Dataset) -> dict[str, Any]:
    """`data info --format json`."""
    manifest = dataset.manifest
    return {
        "format_version": 1,
        "name": dataset.name,
        **asdict(manifest.origin),
        "face_model": dataset.face_model,
        "face_width": dataset.face_width,
        "splits": {split.name: asdict(split.summary) for split in dataset.splits},
        "skipped": manifest.skipped,
        "skipped_file": str(dataset.root / manifest.folder / SKIPPED_FILE),
        "notes": notes_on(dataset),
    }


def notes_on(dataset: Dataset) -> list[str]:
    notes: list[str] = []
    if "test" in dataset.split_names:
        notes += filter(None, [size_warning(dataset.corpus, len(dataset.split("test")))])
    if missing := sum(split.summary.missing_images for split in dataset.splits):
        notes.append(
            f"No image file was found for {counted(missing, 'sample')}. Scoring needs none; for a "
            "model, import again with --images FOLDER."
        )
    if missing := sum(split.summary.missing_articles for split in dataset.splits):
        notes.append(f"The article is missing or empty for {counted(missing, 'sample')}.")
    return notes
