"""Where files live, their hashes, and writing them so that a crash leaves no half-written one."""

import errno
import hashlib
import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from newscap_bench.errors import InputError

APP_NAME = "newscap-bench"
_MOST_LINKS = 40  # As many as Linux follows.


def home_dir() -> Path:
    """Datasets and runs: what cannot be rebuilt."""
    return _folder("NEWSCAP_HOME", platformdirs.user_data_dir(APP_NAME))


def cache_dir() -> Path:
    """Whatever can be rebuilt."""
    return _folder("NEWSCAP_CACHE", platformdirs.user_cache_dir(APP_NAME))


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def file_hash(path: Path) -> bytes:
    """The SHA-256 of a file's bytes."""
    hashed = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 18):
            hashed.update(block)
    return hashed.digest()


def digest(*parts: object) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield an unused path beside `target`; what is made there becomes `target` on success.

    A file replaces an earlier file and takes its permissions. A folder needs `target` not to
    exist yet.
    """
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{target}: cannot create its folder: {error.strerror}.") from error
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        yield draft
        if draft.is_file():
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            _keep_permissions(target, draft)
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        elif draft.exists():
            draft.unlink()


def _keep_permissions(earlier: Path, draft: Path) -> None:
    with suppress(OSError):  # There is no earlier file, or this disk has no permissions.
        shutil.copymode(earlier, draft)
        if hasattr(os, "chown"):
            os.chown(draft, -1, earlier.stat().st_gid)


def write_text(target: Path, text: str) -> None:
    """Write UTF-8 with the same bytes on every platform."""
    # A reader that has left has all that it wants, and other outputs may still be to write.
    with suppress(BrokenPipeError), writing(target) as stream:
        stream.write(text.encode())


@contextmanager
def writing(target: Path) -> Iterator[BinaryIO]:
    """A plain file is replaced in one step. Anything else, like /dev/stdout, is written through."""
    try:
        if (descriptor := _descriptor(target)) is not None:
            # Opened anew, a redirected file would be cut short or written over.
            sys.stdout.flush()
            with os.fdopen(descriptor, "wb", closefd=False) as stream:
                yield stream
        elif target.exists() and not target.is_file():
            with target.open("wb") as stream:
                yield stream
        else:
            with atomic_path(target.resolve()) as draft, draft.open("wb") as stream:
                if target.exists():
                    draft.chmod(0o600)  # The earlier file may be private, so its draft is too.
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(target, error.strerror) from error


def is_stream(target: Path) -> bool:
    """Whether it is written through, as /dev/stdout or a pipe is, and so replaces nothing."""
    return _descriptor(target) is not None or (target.exists() and not target.is_file())


def check_writable(target: Path) -> None:
    """Refuse now what `write_text` would refuse after the work is done. Nothing is left behind."""
    try:
        if (descriptor := _descriptor(target)) is not None:
            os.write(descriptor, b"")
        elif target.is_dir():
            raise _unwritable(target, "it is a folder")
        elif target.exists() and not target.is_file():
            if not os.access(target, os.W_OK):
                raise _unwritable(target, "permission denied")
        else:
            # Trying is the one test that knows of read-only mounts, quotas and over-long names.
            resolved = Path(os.path.realpath(target))
            nearest = next(folder for folder in resolved.parents if os.path.lexists(folder))
            with (
                tempfile.TemporaryDirectory(dir=nearest, prefix=".") as scratch,
                atomic_path(Path(scratch, resolved.name)) as draft,
            ):
                draft.write_bytes(b"trial")
    except OSError as error:
        raise _unwritable(target, error.strerror) from error


def _unwritable(target: Path, cause: str | None) -> InputError:
    return InputError(f"{target}: cannot be written: {cause}. Choose another place.")


def _descriptor(path: Path) -> int | None:
    """The open file of this process that a path such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdigit() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
