"""What a recogniser found in each text, kept on disk so that no text is analysed twice."""

import hashlib
import json
import os
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from itertools import islice

from newscap_bench.entities.analyser import Analysis
from newscap_bench.system.progress import say
from newscap_bench.system.storage import cache_dir
from newscap_bench.system.threads import fork_safe_lock

FORMAT_VERSION = 4
_KEYS_PER_QUERY = 900  # Older SQLite builds take 999 parameters at most.
_TABLE = "CREATE TABLE IF NOT EXISTS analyses (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB)"
# Failures that are not the file's fault. Python 3.10 tells them apart only by their words.
_CIRCUMSTANCES = re.compile("locked|locking|disk is full|disk I/O|unable to open")
_encode = json.JSONEncoder(separators=(",", ":")).encode
# A child that inherited an open connection would take the parent's file locks for its own.
_connected = fork_safe_lock()


class AnalysisCache:
    """Texts are stored as hashes. A cache that cannot be used costs time, never a result."""

    def __init__(self, name: str) -> None:
        self._path = cache_dir() / "entities" / f"{name}.v{FORMAT_VERSION}.sqlite"
        self._can_write = True

    def get(self, texts: Iterable[str]) -> dict[str, Analysis]:
        """An entry whose checksum fails is left out."""
        by_key = {_key(text): text for text in texts}
        found: dict[str, Analysis] = {}

        def read(database: sqlite3.Connection) -> None:
            keys = iter(sorted(by_key))  # In order, the reads walk the index once.
            while batch := list(islice(keys, _KEYS_PER_QUERY)):
                marks = ",".join("?" * len(batch))
                query = f"SELECT key, checksum, value FROM analyses WHERE key IN ({marks})"
                rows = [row for row in database.execute(query, batch) if _is_intact(*row)]
                values = json.loads(b"[%s]" % b",".join([value for _, _, value in rows]))
                for (key, _, _), value in zip(rows, values, strict=True):
                    if key in by_key:
                        found[by_key[key]] = Analysis._make(value)

        if os.path.isfile(self._path):  # noqa: PTH113  (Path.is_file raises in a closed folder)
            self._use(read)
        return found

    def put(self, analyses: Mapping[str, Analysis]) -> None:
        pairs = [(_key(text), _encode(analysis).encode()) for text, analysis in analyses.items()]
        rows = [(key, zlib.crc32(key + value), value) for key, value in pairs]
        if self._can_write:
            statement = "INSERT OR REPLACE INTO analyses VALUES (?, ?, ?)"
            self._use(lambda database: database.executemany(statement, rows))

    def _use(self, action: Callable[[sqlite3.Connection], object]) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with _connected, closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                # What a power cut might damage is found out and computed again.
                database.execute("PRAGMA synchronous = OFF")
                database.execute(_TABLE)
                action(database)
        # The last two come from damaged text that SQLite quotes, and from damaged lengths.
        except (OSError, sqlite3.Error, UnicodeError, MemoryError) as error:
            is_ours = all(os.access(path, os.W_OK) for path in (self._path, self._path.parent))
            if is_ours and not _CIRCUMSTANCES.search(str(error)):
                say(f"The entity cache {self._path} is damaged, and will be rebuilt.")
                with suppress(OSError):
                    self._path.unlink()
            elif self._can_write:
                say(f"Going on without the entity cache {self._path}: {error}.")
                self._can_write = False


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _is_intact(key: object, checksum: object, value: object) -> bool:
    return type(key) is bytes and type(value) is bytes and zlib.crc32(key + value) == checksum
