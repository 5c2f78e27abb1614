"""A scratch table on disk, for joining and sorting more documents than memory holds."""

import errno
import marshal
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

Document = dict[str, Any]


class Spool:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute
        self._sql("PRAGMA journal_mode = OFF")
        self._sql("PRAGMA synchronous = OFF")
        self._sql("CREATE TABLE documents (collection TEXT, key TEXT, document BLOB)")
        self._sql("CREATE UNIQUE INDEX by_key ON documents (collection, key)")

    def put(self, collection: str, key: str, document: Document) -> bool:
        """False if the key is taken."""
        # Only what this process has written is ever unmarshalled.
        row = (collection, key, marshal.dumps(document))
        return self._sql("INSERT OR IGNORE INTO documents VALUES (?, ?, ?)", row).rowcount == 1

    def get(self, collection: str, key: str) -> Document | None:
        query = "SELECT document FROM documents WHERE collection = ? AND key = ?"
        row = self._sql(query, (collection, key)).fetchone()
        return None if row is None else marshal.loads(row[0])

    def count(self, collection: str) -> int:
        query = "SELECT count(*) FROM documents WHERE collection = ?"
        return int(self._sql(query, (collection,)).fetchone()[0])

    def in_order(self, collection: str) -> Iterator[tuple[str, Document]]:
        query = "SELECT key, document FROM documents WHERE collection = ? ORDER BY key"
        return ((key, marshal.loads(data)) for key, data in self._sql(query, (collection,)))


@contextmanager
def spool_in(folder: Path) -> Iterator[Spool]:
    path = folder / "spool.sqlite"
    try:
        # The store's lock already keeps others out, and SQLite's fail on some network drives.
        with closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as connection:
            yield Spool(connection)
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error), str(path)) from error
    finally:
        path.unlink(missing_ok=True)
