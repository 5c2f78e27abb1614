"""Where datasets are kept, and how one is changed safely.

A dataset's folder holds a manifest, and subfolders that never change once the manifest names
them. A writer fills a new subfolder and then replaces the manifest, so readers need no lock.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from newscap_bench.datasets.manifest import (
    FILE_NAME,
    Manifest,
    NewerFormatError,
    read_manifest,
    write_manifest,
)
from newscap_bench.errors import InputError, quoted
from newscap_bench.progress import say
from newscap_bench.storage import home_dir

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


def publish(root: Path, manifest: Manifest, part: Path) -> None:
    # The data must reach the disk first, or a power cut could leave a manifest without it.
    for path in part.glob("*.parquet"):
        with path.open("r+b") as written:
            os.fsync(written.fileno())
    write_manifest(root, manifest)


def _remove_unused(root: Path) -> None:
    used = set()
    if (root / FILE_NAME).exists():
        try:
            manifest = read_manifest(root)
        except NewerFormatError:
            raise
        except InputError:
            return  # Nothing says which parts are still wanted.
        used = {manifest.folder, manifest.attached and manifest.attached.folder}
    for part in root.glob("part-*"):
        if _PART.fullmatch(part.name) and part.name not in used:
            shutil.rmtree(part, ignore_errors=True)
    with suppress(OSError):
        root.rmdir()  # Succeeds only after a first import that failed.
