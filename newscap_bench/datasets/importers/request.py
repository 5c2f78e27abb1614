"""What an importer is asked to read, and what it hands back."""

import os
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path

from newscap_bench.datasets.writer import Entry
from newscap_bench.errors import InputError

Entries = Generator[Entry, None, None]
"""Closed when an import stops, which ends its progress bar and frees its files."""


@dataclass(frozen=True)
class Request:
    """The arguments of `data import`."""

    kind: str
    source: str = field(repr=False)
    """A path, or an address that may hold a password."""
    images: Path | None = None
    split: str | None = None
    split_file: Path | None = None
    require_images: bool = False
    ids: Path | None = None
    face_model: str | None = None

    def image_folder(self, beside: Path | None, *usual_names: str) -> Path | None:
        """The folder given with --images, or else one of a usual name beside the source."""
        if self.images is None:
            candidates = [beside / name for name in usual_names] if beside else []
            return next((folder.absolute() for folder in candidates if folder.is_dir()), None)
        if not self.images.is_dir():
            raise InputError(f"{self.images}: there is no such folder of images.")
        return self.images.absolute()


@dataclass(frozen=True)
class Reading:
    entries: Entries
    face_model: str | None = None
    synthetic: bool = False
    found: dict[str, Path | None] = field(default_factory=dict)
    """Files and folders that were used, by the option that would name them."""


def existing_file(folder: Path, path: str) -> str | None:
    # Unlike pathlib, os.path.isfile accepts a text that cannot be a file name.
    joined = os.fspath(folder / path)
    return joined if os.path.isfile(joined) else None  # noqa: PTH113


def image_named(folder: Path | None, image_id: str) -> str | None:
    """`<id>.jpg` in the folder. An id cannot lead out of it."""
    if folder is None or any(separator in image_id for separator in "/\\:"):
        return None
    return existing_file(folder, f"{image_id}.jpg")
