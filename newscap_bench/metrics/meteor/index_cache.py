"""Keeping METEOR's index in one memory-mapped file.

The file lists the arrays in JSON, padded to a fixed length, and then holds the arrays.
"""

import hashlib
import json
import os
import sys
import zipfile
import zlib
from dataclasses import fields
from functools import cache
from pathlib import Path

import numpy as np

from newscap_bench.errors import MissingRequirementError
from newscap_bench.metrics.meteor.index import Index, build_index
from newscap_bench.system.cache import cached
from newscap_bench.system.java import METEOR_JAR, METEOR_TABLE, REINSTALL, packaged_file
from newscap_bench.system.progress import progress, say
from newscap_bench.system.storage import cache_dir

FORMAT_VERSION = 2
"""Part of the file's name. Raise it whenever the index's content or layout changes."""

_CONTENTS_BYTES = 4096
_ALIGNMENT = 64


def load_index() -> Index:
    jar, table = packaged_file(METEOR_JAR), packaged_file(METEOR_TABLE)
    name = f"index-v{FORMAT_VERSION}-{sys.byteorder}-{_fingerprint(jar, table)}.bin"
    return _load(cache_dir(), f"meteor/{name}", jar, table)


def _fingerprint(*archives: Path) -> str:
    """Zip and gzip files end in checksums of their content, so their tails identify them."""
    digest = hashlib.sha256()
    for archive in archives:
        with archive.open("rb") as stream:
            stream.seek(max(0, archive.stat().st_size - 65536), os.SEEK_SET)
            digest.update(stream.read())
    return digest.hexdigest()[:12]


@cache
def _load(folder: Path, name: str, jar: Path, table: Path) -> Index:
    """`folder` is given so that another cache folder is looked into afresh."""
    return _unpacked(cached(name, lambda: _packed(_build(jar, table))))


def _build(jar: Path, table: Path) -> Index:
    say("Indexing METEOR's paraphrases and synonyms (first use only).")
    try:
        with progress("Indexing", table.stat().st_size) as advance:
            return build_index(jar, table, advance)
    except (OSError, EOFError, ValueError, KeyError, zlib.error, zipfile.BadZipFile) as error:
        raise MissingRequirementError(
            f"METEOR's files in {jar.parent} cannot be read: {error}. {REINSTALL}"
        ) from error


def _packed(index: Index) -> bytes:
    arrays = {field.name: getattr(index, field.name) for field in fields(index)}
    contents = json.dumps({name: (a.dtype.str, a.shape) for name, a in arrays.items()})
    packed = bytearray(contents.encode().ljust(_CONTENTS_BYTES))
    for array in arrays.values():
        packed += bytes(-len(packed) % _ALIGNMENT) + array.tobytes()
    return bytes(packed)


def _unpacked(packed: memoryview) -> Index:
    """The arrays are views of the file, and take no memory of their own."""
    arrays, offset = {}, _CONTENTS_BYTES
    for name, (dtype, shape) in json.loads(bytes(packed[:offset])).items():
        offset += -offset % _ALIGNMENT
        arrays[name] = np.ndarray(shape, dtype, packed, offset)
        offset += arrays[name].nbytes
    return Index(**arrays)
