"""A stored dataset's table of contents. Replacing this one file switches to a new copy."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from newscap_bench.errors import InputError
from newscap_bench.storage import write_text

FORMAT_VERSION = 1
FILE_NAME = "manifest.json"


@dataclass(frozen=True)
class Origin:
    """Where a dataset came from."""

    kind: str
    source: str
    options: dict[str, Any] = field(default_factory=dict)
    corpus: str | None = None
    """Which of the paper's corpora this is a copy of."""
    synthetic: bool = False
    face_model: str | None = None


@dataclass(frozen=True)
class SplitSummary:
    samples: int
    missing_images: int
    missing_articles: int
    with_faces: int
    unknown_faces: int
    content_hash: str
    """Of the texts, mentions and faces, in any order. Equal on every machine."""
    fingerprint: str
    """Also of the samples' order and the image files' bytes."""


@dataclass(frozen=True)
class AttachedFaces:
    """Vectors that are used in place of the source's."""

    folder: str
    face_model: str
    face_width: int | None
    splits: dict[str, SplitSummary]


@dataclass(frozen=True)
class Manifest:
    folder: str
    """Beside the manifest; holds one Parquet file per split."""
    origin: Origin
    face_width: int | None
    splits: dict[str, SplitSummary]
    skipped: dict[str, int]
    attached: AttachedFaces | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def write_manifest(root: Path, manifest: Manifest) -> None:
    write_text(root / FILE_NAME, json.dumps(manifest.to_dict(), indent=2) + "\n")


class NewerFormatError(InputError):
    """Unlike a damaged dataset, this one is worth keeping."""


def read_manifest(root: Path) -> Manifest:
    path = root / FILE_NAME
    try:
        fields = json.loads(path.read_bytes())
        version = fields.pop("format_version")
        if version <= FORMAT_VERSION:
            return _parse(fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: the manifest is damaged. Import the dataset again.") from error
    raise NewerFormatError(
        f"{path}: stored in format {version}, and this release reads up to {FORMAT_VERSION}. "
        "Upgrade newscap-bench."
    )


def _parse(fields: dict[str, Any]) -> Manifest:
    attached = fields["attached"] and AttachedFaces(**_with_summaries(fields["attached"]))
    parts: dict[str, Any] = {"origin": Origin(**fields["origin"]), "attached": attached}
    return Manifest(**_with_summaries(fields) | parts)


def _with_summaries(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"splits": {name: SplitSummary(**s) for name, s in fields["splits"].items()}}
