"""The one rule for what a command may write over.

Unless the user says `--overwrite`, an output replaces only an earlier output of its own kind, and
not one that holds more, such as a column that the user has added. An input, a dataset's source, and
a file of a run or of the store are never written over.
"""

import csv
import json
import mimetypes
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from newscap_bench.errors import InputError, first_few
from newscap_bench.system.storage import check_writable, home_dir, is_stream

_RUN_RECORD = "run.json"
_RUN_FILES = (
    _RUN_RECORD,
    "*.safetensors",
    "metrics.jsonl",
    "speed.jsonl",
    "bart",
    "bart/*",
    f"predictions/test-{'[0-9a-f]' * 16}.jsonl",  # `reproduce` scores these as the run's own.
)
_UNREADABLE = (
    OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, csv.Error
)  # fmt: skip


@dataclass(frozen=True)
class Kind:
    """A kind of output. Each is declared beside the code that writes it."""

    name: str
    """Completes the words "It is not", as "an HTML report" does."""
    recognises: Callable[[Path], bool]
    """Whether an existing file or folder is an earlier output of this kind. It may be given any
    file at all, so failing to read or parse it counts as "no"."""
    files: tuple[str, ...] | None = None
    """Makes this a kind of folder: the glob patterns of the files that are written in it."""
    surplus: Callable[[Path], str | None] = lambda _: None
    """What an earlier output holds that the new one would lack, to follow the words "It holds"."""


def other_fields(names: Iterable[str]) -> str | None:
    """The `surplus` of a file of rows, given the fields of it that the command does not write."""
    others = dict.fromkeys(names)
    return f"{first_few(others)}, which this command does not write" if others else None


def beginning(path: Path, size: int = 65_536) -> str:
    """The start of any file as text, for a `Kind` to look for its mark in."""
    with path.open("rb") as file:
        return file.read(size).decode(errors="replace")


def check_output(
    path: Path, kind: Kind, *, inputs: Iterable[str | Path] = (), overwrite: bool = False
) -> None:
    """Refuse, before the work starts, an output that cannot be written or would destroy something.

    `inputs` are the files and folders that the work reads.
    """
    if kind.files is None:
        check_writable(path)
        if is_stream(path):
            return
        written = [path]
    else:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and the output is a folder. Choose another name.")
        check_writable(path / ".trial")
        _refuse_reserved(path)
        written = [file for pattern in kind.files for file in sorted(path.glob(pattern))]
    for file in written:
        _refuse_reserved(file)
    replaced = [file for file in written if file.is_file() and file.stat().st_size > 0]
    if not replaced:
        return
    is_earlier_output = _is_recognised(path, kind)
    _refuse_inputs(replaced, [Path(source) for source in inputs], is_earlier_output)
    _refuse_sources(replaced, is_earlier_output)
    if overwrite:
        return
    objection = _surplus(path, kind) if is_earlier_output else f"is not {kind.name}"
    if objection:
        raise InputError(
            f"{replaced[0]} would be written over, and {'it' if kind.files is None else path} "
            f"{objection}. Choose another name, or pass --overwrite to replace it."
        )


def _is_recognised(path: Path, kind: Kind) -> bool:
    try:
        return kind.recognises(path)
    except _UNREADABLE:
        return False


def _surplus(path: Path, kind: Kind) -> str | None:
    try:
        surplus = kind.surplus(path)
    except _UNREADABLE:
        return f"only begins like {kind.name}"
    return f"holds {surplus}" if surplus else None


def _never(path: Path, role: str) -> InputError:
    return InputError(f"{path} {role}, so it is never written over. Choose another name.")


def _refuse_reserved(path: Path) -> None:
    """These names are refused even while they are free, since a new file would damage its owner."""
    for place in (Path(os.path.realpath(path)), path.absolute().parent.resolve() / path.name):
        if _is_within(place, home_dir() / "datasets"):
            raise _never(path, "belongs to the store of datasets")
        for folder in place.parents[:2]:
            inside = place.relative_to(folder)
            names = (name for name in _RUN_FILES if name.count("/") == len(inside.parts) - 1)
            if any(map(inside.match, names)) and _is_run(folder):
                raise _never(path, f"belongs to the training run in {folder}")


def _is_run(folder: Path) -> bool:
    record = folder / _RUN_RECORD
    return record.is_file() and '"format_version"' in beginning(record)


def _refuse_inputs(files: list[Path], inputs: list[Path], is_earlier_output: bool) -> None:
    for source in inputs:
        for file in files:
            if _is_same(file, source):
                raise _never(file, "is an input of this command")
            if not is_earlier_output and _is_within(file, source):
                raise _never(file, f"is in {source}, which this command reads")


def _refuse_sources(files: list[Path], is_earlier_output: bool) -> None:
    for manifest in sorted((home_dir() / "datasets").glob("*/manifest.json")):
        role = f"is part of the source of the dataset {manifest.parent.name}"
        with_keys: list[tuple[str, Path]] = []
        with suppress(OSError, ValueError):  # A damaged dataset must not stop other work.
            with_keys = list(_paths_in(json.loads(manifest.read_bytes())))
        for key, source in with_keys:
            for file in files:
                # The folder of the images is often the working folder, so only its images count.
                counts = key == "source" or _is_image(file)
                is_inside = counts and not is_earlier_output and _is_within(file, source)
                if is_inside or _is_same(file, source):
                    raise _never(file, role)


def _paths_in(value: object, key: str = "") -> Iterator[tuple[str, Path]]:
    """Every absolute path in a manifest, with its key. Each names something that was imported."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _paths_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _paths_in(item, key)
    elif isinstance(value, str) and Path(value).is_absolute():
        yield key, Path(value)


def _is_image(file: Path) -> bool:
    media_type, _ = mimetypes.guess_type(file.name)
    return media_type is not None and media_type.startswith("image/")


def _is_same(file: Path, other: Path) -> bool:
    """Through links of either kind, and on disks that ignore case."""
    try:
        return file.samefile(other)
    except (OSError, ValueError):
        return False


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
