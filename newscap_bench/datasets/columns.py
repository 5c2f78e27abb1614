"""Samples in Parquet files, written and read by row. docs/datasets.md describes the format."""

import json
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from newscap_bench.datasets.sample import DatasetSample, Faces, Paragraph, Prepared, Sections
from newscap_bench.errors import InputError
from newscap_bench.records.record import Mention, Mentions

# `has_face` has a column so that scoring never reads the vectors.
FACE_SCHEMA = pa.schema([("has_face", pa.bool_()), ("faces", pa.binary())])
CONTENT_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("reference", pa.string()),
        ("article_id", pa.string()),
        ("headline", pa.string()),
        ("article", pa.string()),
        ("reference_mentions", pa.string()),
        ("article_mentions", pa.string()),
        ("sections", pa.string()),
        ("image_position", pa.int32()),
        *FACE_SCHEMA,
    ]
)
# The files of format 1 end with `image`, and the later columns are read from them as None.
SCHEMA = pa.schema(
    [
        *CONTENT_SCHEMA,
        *((name, pa.string()) for name in ("image", "language", "fields", "prepared")),
    ]
)
IMAGE_SCHEMA = pa.schema([("sha256", pa.binary()), ("stamp", pa.int64())])
# Reading one sample unpacks its whole row group, and every group adds to the file's footer, which
# a reader holds in memory.
_ROW_GROUP_BYTES = 1_000_000
_ROW_GROUP_ROWS = 2_000
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

Cell = bytes | int | bool | None


def content_cells(sample: DatasetSample) -> list[Cell]:
    """The columns of CONTENT_SCHEMA."""
    texts = (sample.id, sample.reference, sample.article_id, sample.headline, sample.article)
    nested = (sample.reference_mentions, sample.article_mentions, sample.sections)
    return [
        *map(encode_text, texts),
        *map(encode_json, nested),
        sample.image_position,
        sample.has_face,
        encode_faces(sample.faces),
    ]


def encode_text(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def encode_json(value: object) -> bytes | None:
    return None if value is None else _to_json(value).encode()


def encode_faces(faces: Faces | None) -> bytes | None:
    return None if faces is None else faces.astype("<f4", copy=False).tobytes()


def decode_faces(data: bytes, width: int | None) -> Faces:
    values = np.frombuffer(data, "<f4").astype(np.float32)
    return values.reshape(-1, width) if width else values.reshape(0, 0)


def decode_mentions(text: str) -> Mentions:
    return tuple(map(Mention._make, json.loads(text)))


def decode_sections(text: str) -> Sections:
    return tuple(None if section is None else _paragraph(*section) for section in json.loads(text))


def _paragraph(text: str, mentions: list[list[str]] | None) -> Paragraph:
    return Paragraph(text, None if mentions is None else tuple(map(Mention._make, mentions)))


def decode_prepared(text: str) -> Prepared:
    retrieved, caption_names, article_names, has_face, has_name, entities = json.loads(text)
    return Prepared(
        retrieved,
        None if caption_names is None else tuple(caption_names),
        None if article_names is None else tuple(article_names),
        has_face,
        has_name,
        entities and {label: tuple(listed) for label, listed in entities.items()},
    )


class RowWriter:
    """Writes a Parquet file row by row, holding one row group in memory."""

    def __init__(self, path: Path, schema: Any) -> None:
        self._path, self._schema = path, schema
        self._writer = pq.ParquetWriter(
            path,
            schema,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        )
        self._rows: list[list[Cell]] = []
        self._size = 0

    def add(self, row: list[Cell]) -> None:
        self._rows.append(row)
        self._size += sum(len(cell) for cell in row if isinstance(cell, bytes))
        if self._size >= _ROW_GROUP_BYTES or len(self._rows) >= _ROW_GROUP_ROWS:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            columns = [list(column) for column in zip(*self._rows, strict=True)]
            self._writer.write_table(pa.table(columns, schema=self._schema))
        self._rows, self._size = [], 0

    def finish(self) -> None:
        """The data must reach the disk before a manifest names it, in case the power fails."""
        self._flush()
        self.close()
        with self._path.open("r+b") as written:
            os.fsync(written.fileno())

    def close(self) -> None:
        self._writer.close()


def stored_rows(
    path: Path, names: Sequence[str], positions: Iterable[int] | None = None
) -> Iterator[tuple[Any, ...]]:
    """Stream the named columns of every row, or of the rows at `positions`.

    Each call opens the file for itself and starts no thread, so it is safe after a fork.
    """
    try:
        status = path.stat()
        footer, starts = _footer(path, status.st_size, status.st_mtime_ns)
        with pq.ParquetFile(
            path, metadata=footer, page_checksum_verification=True, pre_buffer=False
        ) as file:
            stored = list(set(names).intersection(footer.schema.names))

            def columns_of(group: int) -> list[Any]:
                table = file.read_row_group(group, stored, use_threads=False)
                absent = pa.nulls(starts[group + 1] - starts[group])
                return [table[name] if name in stored else absent for name in names]

            if positions is None:
                for group in range(footer.num_row_groups):
                    yield from zip(*(c.to_pylist() for c in columns_of(group)), strict=True)
                return
            for group, wanted in groupby(positions, lambda n: bisect_right(starts, n) - 1):
                columns = columns_of(group)
                for position in wanted:
                    yield tuple(column[position - starts[group]].as_py() for column in columns)
    except FileNotFoundError as error:
        raise InputError(
            f"{path} is gone. If the dataset was replaced while in use, start again; otherwise "
            "import it again, with --replace."
        ) from error
    except (pa.ArrowInvalid, OSError, KeyError) as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Import the dataset again, with --replace."
        ) from error


@lru_cache(maxsize=8)
def _footer(path: Path, size: int, modified: int) -> tuple[Any, list[int]]:
    """The file's metadata, and each row group's first row. A changed file is read again."""
    footer = pq.read_metadata(path)
    sizes = (footer.row_group(group).num_rows for group in range(footer.num_row_groups))
    return footer, list(accumulate(sizes, initial=0))
