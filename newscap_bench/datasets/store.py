"""Where datasets are kept, the manifest that lists each one's files, and changing one safely."""

import json
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from newscap_bench.datasets.sample import SPLITS
from newscap_bench.errors import InputError, quoted
from newscap_bench.system.documents import NewerFormatError
from newscap_bench.system.progress import say
from newscap_bench.system.storage import home_dir, write_text

FORMAT_VERSION = 2
FILE_NAME = "manifest.json"


@dataclass(frozen=True)
class Origin:
    """Where a dataset came from."""

    kind: str
    source: str
    options: dict[str, Any] = field(default_factory=dict)
    corpus: str | None = None
    """Which of the published corpora this is a copy of."""
    synthetic: bool = False
    face_model: str | None = None
    protocol: str | None = None
    """The protocol that scores it, unless the user names another."""
    gated_faces: bool = False
    """The source gives an image its faces only where the caption names a person."""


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
    has_references: bool = True


@dataclass(frozen=True)
class Import:
    """One run of `data import`: where it put its splits, and where it took them from."""

    folder: str
    origin: Origin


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
    """Beside the manifest; holds one Parquet file for each split of the latest import."""
    origin: Origin
    face_width: int | None
    splits: dict[str, SplitSummary]
    skipped: dict[str, int]
    attached: AttachedFaces | None = None
    earlier: dict[str, Import] = field(default_factory=dict)
    """The splits that an earlier import stored."""

    def import_of(self, split: str) -> Import:
        return self.earlier.get(split, Import(self.folder, self.origin))

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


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
    # Not with pydantic, whose import would add 75 ms to every `eval --dataset`.
    parsed = _with_summaries(fields)
    parsed["origin"] = Origin(**fields["origin"])
    if fields["attached"]:
        parsed["attached"] = AttachedFaces(**_with_summaries(fields["attached"]))
    parsed["earlier"] = {
        split: Import(earlier["folder"], Origin(**earlier["origin"]))
        for split, earlier in fields.get("earlier", {}).items()
    }
    return Manifest(**parsed)


def _with_summaries(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"splits": {name: SplitSummary(**s) for name, s in fields["splits"].items()}}


DEMO = "demo"
_NAME = re.compile(r"[a-z0-9]([a-z0-9._-]{0,62}[a-z0-9])?")
_PART = re.compile(r"part-[0-9a-f]{12}")


def datasets_dir() -> Path:
    return home_dir() / "datasets"


def is_valid_name(name: str) -> bool:
    return isinstance(name, str) and _NAME.fullmatch(name.lower()) is not None


def root_of(name: str) -> Path:
    """Names ignore case, as some file systems do."""
    if not is_valid_name(name):
        raise InputError(
            f"{quoted(name)} is not a dataset's name. A name has up to 64 letters, digits, dots, "
            "dashes and underscores, and starts and ends with a letter or digit. A file becomes a "
            "dataset through `newscap-bench data import`."
        )
    return datasets_dir() / name.lower()


def is_stored(name: str) -> bool:
    return (root_of(name) / FILE_NAME).is_file()


def stored_names() -> list[str]:
    names = (path.parent.name for path in datasets_dir().glob(f"*/{FILE_NAME}"))
    return sorted(name for name in names if _NAME.fullmatch(name))


@contextmanager
def changing(name: str) -> Iterator[Path]:
    """Yield the dataset's folder to one writer at a time, and clear away what it leaves unused."""
    root = root_of(name)
    root.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root.parent / f".{root.name}.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        say(f"Waiting for another process that is writing the dataset {root.name}.")
        lock.acquire()
    try:
        _remove_unused(root)  # A killed writer may have left gigabytes.
        try:
            yield root
        finally:
            _remove_unused(root)
    finally:
        lock.release()


def new_part(root: Path) -> Path:
    """An empty subfolder, which outlives `changing` only if a published manifest names it."""
    part = root / f"part-{secrets.token_hex(6)}"
    part.mkdir(parents=True)
    return part


def publish(root: Path, manifest: Manifest) -> None:
    write_text(root / FILE_NAME, json.dumps(manifest.to_dict(), indent=2) + "\n")


def _remove_unused(root: Path) -> None:
    used = set()
    if (root / FILE_NAME).exists():
        try:
            manifest = read_manifest(root)
        except NewerFormatError:
            raise  # Unlike a damaged dataset, this one is worth keeping.
        except InputError:
            return  # Nothing says which parts are still wanted.
        used = {manifest.folder, manifest.attached and manifest.attached.folder}
        for folder in {earlier.folder for earlier in manifest.earlier.values()}:
            used.add(folder)
            for split in SPLITS:
                if manifest.import_of(split).folder != folder:
                    _remove_split(root / folder, split)
    for part in root.glob("part-*"):
        if _PART.fullmatch(part.name) and part.name not in used:
            shutil.rmtree(part, ignore_errors=True)
    with suppress(OSError):
        root.rmdir()  # Succeeds only after a first import that failed.


def _remove_split(part: Path, split: str) -> None:
    """Free what a replaced split leaves in a part that other splits still use."""
    shutil.rmtree(part / split, ignore_errors=True)
    for path in part.glob(f"{split}.*"):
        path.unlink()
