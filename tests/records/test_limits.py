"""Small files that expand hugely are scored or refused without being held in memory."""

import gzip
import io
import tracemalloc
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from newscap_bench import NewscapError
from newscap_bench.records import files, source
from tests.records.reading import gathered


@pytest.fixture(autouse=True)
def little_memory():
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30_000_000


def parquet(path, rows, **texts):
    zeros = pa.repeat(pa.scalar(0, pa.int8()), rows)
    texts = {"caption": "A ferry.", "reference": "A ferry in Oslo.", **texts}
    columns = {name: pa.DictionaryArray.from_arrays(zeros, [text]) for name, text in texts.items()}
    pq.write_table(pa.table(columns), path, store_schema=False, dictionary_pagesize_limit=1 << 30)
    return path


def workbook(rows):
    book = openpyxl.Workbook()
    for row in [["caption", "reference"], *[["A ferry.", "A ferry in Oslo."]] * rows]:
        book.active.append(row)
    return book


def test_parquet_columns_are_read_only_where_used_and_within_the_limits(tmp_path):
    path = tmp_path / "p.parquet"
    assert len(gathered(parquet(path, 300, notes="x" * 2_000_000))[0]) == 300
    assert len(gathered(parquet(path, 300, article="word " * 200_000))[0]) == 300
    with pytest.raises(NewscapError, match="articles and prompts are over the limit"):
        gathered(parquet(path, 5000, article="word " * 200_000))
    with pytest.raises(NewscapError, match="limit of 2,000,000 records"):
        gathered(parquet(path, 2_000_001))


def test_cells_beyond_the_header_are_not_kept(tmp_path):
    book = workbook(300)
    for row in range(2, 302):
        book.active.cell(row, 16384).fill = openpyxl.styles.PatternFill("solid", fgColor="FFFF00")
    book.save(tmp_path / "p.xlsx")
    assert len(gathered(tmp_path / "p.xlsx")[0]) == 300


def test_a_row_below_excels_last_is_refused(tmp_path):
    workbook(3).save(content := io.BytesIO())
    with zipfile.ZipFile(content) as sound, zipfile.ZipFile(tmp_path / "p.xlsx", "w") as far:
        for name in sound.namelist():
            far.writestr(name, sound.read(name).replace(b'<row r="4"', b'<row r="2000000000"'))
    with pytest.raises(NewscapError, match="a row below the last"):
        gathered(tmp_path / "p.xlsx")


@pytest.mark.parametrize(
    ("content", "what"),
    [(b"caption,ref\n" + b"A b,A c\n" * 10**6, "records"), (b"\n" * 10**6, "blank")],
    ids=["rows", "blank lines"],
)
def test_endless_rows_are_refused_at_the_limit(write, monkeypatch, content, what):
    monkeypatch.setattr(source, "_COUNT_FROM", 100)
    for module in (source, files):
        monkeypatch.setattr(module, "MAX_RECORDS", 1000)
    with pytest.raises(NewscapError, match=f"limit of 1,000 {what}"):
        gathered(write("p.csv.gz", gzip.compress(content, 1)))
