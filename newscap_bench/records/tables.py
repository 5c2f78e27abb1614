"""Tables as spreadsheets and scripts write them: CSV, TSV, Excel workbooks and Parquet."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from newscap_bench.errors import InputError, counted, first_few
from newscap_bench.records.fields import PER_SAMPLE_FIELDS, role_of
from newscap_bench.records.files import BOM
from newscap_bench.records.record import (
    MAX_BYTES_AT_ONCE,
    MAX_CHARACTERS_KEPT,
    MAX_LINE_CHARACTERS,
    MAX_RECORDS,
)

LINES_SEARCHED = 20
_LONGEST_HEADER = 10_000
_LAST_EXCEL_ROW = 1_048_576
_SMALL_CELL = 2_000  # bytes
_NAME = re.compile(r"[^\W\d][\w./:()-]*( [\w/()#-]+){0,3}(?<![.:])")
_IMAGE_FILE = re.compile(r".*\.(jpe?g|png|webp|gif)", re.IGNORECASE)
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0+")
_ESCAPED_FORMULA = re.compile(r"'+\s*[=+\-@]")

Rows = Iterator[tuple[str, dict[str, Any]]]
Weigh = Callable[[Sequence[str]], int]
"""How many of a header's names we know. Zero if it lacks the column that is needed."""


class Header(NamedTuple):
    line_index: int
    delimiter: str
    names: list[str]
    known_names: int
    spaced: bool = False
    """A space follows each delimiter."""


def find_header(first_lines: Sequence[str], weigh: Weigh) -> Header | None:
    """The first line with the most field names that we know. Title rows may stand above it."""
    headers = []
    for delimiter in ",\t;|":
        cells = [
            next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            for line in (line if len(line) < _LONGEST_HEADER else "" for line in first_lines)
        ]
        for header in _possible_headers(cells, delimiter, weigh):
            headers.append(
                header._replace(spaced=delimiter + " " in first_lines[header.line_index])
            )
    return max(headers, key=_merit, default=None)


def _merit(header: Header) -> tuple[int, int, int]:
    return header.known_names, len(header.names) * (not header.known_names), -header.line_index


def _possible_headers(rows: list[list[str]], delimiter: str, weigh: Weigh) -> Iterator[Header]:
    """Rows with names that we know, and the first that merely looks like a row of names."""
    filled = [(n, [cell.strip() for cell in row]) for n, row in enumerate(rows) if any(row)]
    titles_only = True
    for position, (index, names) in enumerate(filled):
        below = filled[position + 1][1] if position + 1 < len(filled) else []
        while names and not names[-1]:
            names.pop()
        if (known := weigh(names)) or (titles_only and _look_like_names(names, below)):
            yield Header(index, delimiter, names, known)
        titles_only = titles_only and len(names) < 2


def _look_like_names(names: list[str], below: list[str]) -> bool:
    named = [name for name in names if name]
    return (
        all(_NAME.fullmatch(name) and not _IMAGE_FILE.fullmatch(name) for name in named)
        and 0 < len(names) <= len(below)
        and (len(names) > 1 or " " not in names[0])
        # "a17_0" above "a18_0" is an id, and not a column's name.
        and not any("0" in _shape(a) == _shape(b) for a, b in zip(names, below, strict=False))
    )


def _shape(cell: str) -> str:
    return re.sub(r"[^\W_]*\d[^\W_]*", "0", cell.strip()[:100])


def read_delimited(lines: Iterable[str], header: Header, name: str) -> Rows:
    """`lines` are those below the header."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    with_quotes = True
    if header.delimiter == "\t":
        first_lines = _at_most(lines := iter(lines), MAX_RECORDS, MAX_LINE_CHARACTERS)
        with_quotes = _uses_quotes(first_lines, header)
        lines = chain(first_lines, lines)
    return _named(_split(lines, header, name, with_quotes), header, name, check_quotes=True)


def _at_most(lines: Iterator[str], count: int, characters: int) -> list[str]:
    taken = []
    for line in islice(lines, count):
        taken.append(line)
        characters -= len(line)
        if characters < 0:
            break
    return taken


def _swallows_rows(row: dict[str, Any], header: Header) -> bool:
    """Whether the lines inside a quoted caption are whole rows of this table."""
    cells = list(row.values())
    if "\n" not in (text := "".join(cells)) and "\r" not in text:
        return False
    for index, column in enumerate(row):
        lines = [line for line in re.split("[\r\n]", cells[index]) if line.strip()]
        if len(lines) < 2 or role_of(column) in ("article", "context"):
            continue
        counts = [line.count(header.delimiter) for line in lines]
        # The quote may close in a later column than it opened in, but not in an earlier one.
        if counts[0] >= len(header.names) - 1 - index and min(counts[1:]) >= index:
            first_cell = lines[1].split(header.delimiter)[0]
            if index and " " not in cells[0].strip():  # an id
                return counts[1] > 0 and " " not in first_cell.strip()
            return all(count >= len(header.names) - 1 > 0 for count in counts[1:-1]) and any(counts)
    return False


def _named(
    rows: Iterable[tuple[str, list[str]]], header: Header, name: str, check_quotes: bool = False
) -> Rows:
    """Rows of cells as rows of named fields."""
    names, width = header.names, len(header.names)
    repeated = {column for column in names if column and names.count(column) > 1}
    if repeated:
        raise InputError(
            f"{name}, line {header.line_index + 1}: the header repeats "
            f"{first_few(sorted(repeated))}. Give each column a name of its own."
        )
    # pandas writes its index under no name, and reads it back under this one.
    keys = [names[0] or "Unnamed: 0", *names[1:]]
    ours = PER_SAMPLE_FIELDS.issubset(names)
    ids = [column for column in names if role_of(column) in ("id", "other_id", "article_id")]
    for place, cells in rows:
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            raise InputError(
                f"{place}: {counted(len(cells), 'cell')} under a header of {width}. A text that "
                f"holds {header.delimiter!r} or a line break must stand in double quotes."
            )
        if cells[0].strip() == names[0] and [cell.strip() for cell in cells[:width]] == names:
            raise InputError(f"{place}: the header again, as in files joined together. Remove it.")
        row: dict[str, Any] = dict(zip(keys, cells, strict=False))
        if ours:
            row = {column: _as_written(column, cell) for column, cell in row.items()}
        elif ids:
            # pandas writes whole numbers so, in a column that has a gap.
            row |= {c: row[c].split(".")[0] for c in ids if _WHOLE_FLOAT.fullmatch(row[c].strip())}
        if check_quotes and not ours and _swallows_rows(row, header):
            raise InputError(
                f"{place}: a stray quotation mark has joined the rows below into one cell. Put a "
                "cell that holds quotation marks in double quotes, and double the ones inside it. "
                "If the cell is meant to hold these lines, save the file as JSON lines."
            )
        yield place, row


def _as_written(column: str, cell: str) -> Any:
    """Undo what --per-sample does to keep a text safe and whole in a spreadsheet."""
    if _ESCAPED_FORMULA.match(cell):
        return cell[1:]
    if column in PER_SAMPLE_FIELDS and cell.startswith('["'):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _split(
    lines: Iterable[str], header: Header, name: str, with_quotes: bool
) -> Iterator[tuple[str, list[str]]]:
    ended = 0  # the number of the last row's last line
    reader = csv.reader(
        # Inside a cell, a byte order mark is the caption's.
        (line.removeprefix(BOM) if n == ended else line for n, line in enumerate(lines)),
        delimiter=header.delimiter,
        skipinitialspace=header.spaced,
        quoting=csv.QUOTE_MINIMAL if with_quotes else csv.QUOTE_NONE,
        strict=True,
    )
    while True:
        ended = reader.line_num
        place = f"{name}, line {header.line_index + ended + 2}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(
                f"{place}: a quotation mark is out of place ({error}). Put the whole cell in "
                "double quotes, and double the ones inside it."
            ) from error
        if cells is None:
            return
        if "".join(cells).strip():
            yield place, cells


def _uses_quotes(lines: list[str], header: Header) -> bool:
    """Scripts join cells with tabs and quote nothing, and news captions often open with a quote.

    Read with CSV's rules, such a caption would swallow its neighbours. So when every line is a
    full row as it stands, those rules apply only if they give the same rows.
    """

    def widths(with_quotes: bool) -> list[int]:
        return [len(cells) for _, cells in _split(lines, header, "", with_quotes)]

    if not any('"' in line for line in lines):
        return True
    plain = widths(with_quotes=False)
    if any(width < len(header.names) for width in plain) or len(set(plain)) > 1:
        return True
    try:
        return widths(with_quotes=True) == plain
    except InputError:
        return False


def read_parquet(content: Path | bytes, name: str, is_used: Callable[[str], bool] | None) -> Rows:
    import pyarrow
    import pyarrow.parquet

    try:
        with _opened(content) as file:
            table, columns = pyarrow.parquet.ParquetFile(file), None
            if is_used:
                columns = _columns_to_read(table.metadata, name, is_used)
                # A text that the file holds once for many rows is then in memory once, too.
                table = pyarrow.parquet.ParquetFile(file, read_dictionary=columns)
            # Arrow's own number of rows at a time would be many gigabytes of images.
            batches = table.iter_batches(batch_size=4096 if is_used else 256, columns=columns)
            rows = (
                dict(zip(batch.schema.names, values, strict=True))
                for batch in batches
                for values in zip(*map(_values_of, batch.columns), strict=True)
            )
            yield from ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{name}: the Parquet file is cut short or damaged ({error}).") from error


def _columns_to_read(metadata: Any, name: str, is_used: Callable[[str], bool]) -> list[str]:
    """The file states their sizes, so nothing need be read to refuse it."""
    if metadata.num_rows > MAX_RECORDS:
        raise InputError(f"{name}: more than the limit of {MAX_RECORDS:,} records.")
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    sizes = {}
    for number in range(metadata.num_columns):
        path = metadata.schema.column(number).path
        size = sum(group.column(number).total_uncompressed_size for group in groups)
        is_small = size < _SMALL_CELL * (metadata.num_rows + 1)
        if not path.endswith(".bytes") and (is_small or is_used(path.split(".")[0])):
            sizes[path] = size
    if sum(sizes.values()) > MAX_CHARACTERS_KEPT // 2:
        raise InputError(
            f"{name}: its columns unpack to more than the limit of {MAX_CHARACTERS_KEPT // 2:,} "
            f"bytes. Save it without {max(sizes, key=sizes.__getitem__)!r}, or as JSON lines."
        )
    return list(sizes)


def _values_of(column: Any) -> list[Any]:
    """Arrow's own conversion would copy a repeated text for each row that has it."""
    values: list[Any]
    if hasattr(column, "indices"):
        used = column.indices.unique().drop_null()
        texts = dict(zip(used.to_pylist(), column.dictionary.take(used).to_pylist(), strict=True))
        values = [texts.get(index) for index in column.indices.to_pylist()]
    elif hasattr(column, "offsets") and hasattr(column.values, "indices"):  # Lists of texts.
        items = iter(_values_of(column.flatten()))
        lengths = column.value_lengths().to_pylist()
        values = [None if length is None else list(islice(items, length)) for length in lengths]
    else:
        values = column.to_pylist()
    return values


def read_workbook(content: Path | bytes, name: str, weigh: Weigh, notes: list[str]) -> Rows:
    """The sheet whose header we know best. Its cells are text, as they would be in CSV."""
    try:
        with _opened(content) as file:
            size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        if size > MAX_BYTES_AT_ONCE:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES_AT_ONCE:,} bytes")
        with _workbook(content, computed=False) as book:
            sheet, header = _sheet_to_read(book, name, weigh, notes)
            yield from _named(_cells(sheet, header, content, name), header, name)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML readers raise.
        raise InputError(
            f"{name}: cannot be read as an Excel workbook ({error}). Save it as .xlsx or CSV."
        ) from error


@contextmanager
def _workbook(content: Path | bytes, computed: bool) -> Iterator[Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles.
    with _opened(content) as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=computed)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers state too few rows.
        yield book


def _sheet_to_read(book: Any, name: str, weigh: Weigh, notes: list[str]) -> tuple[Any, Header]:
    headers, filled = {}, []
    for sheet in book.worksheets:
        top = islice(sheet.values, LINES_SEARCHED) if sheet.sheet_state == "visible" else ()
        rows = [list(map(_as_text, row)) for row in top]
        if any(map(any, rows)):
            filled.append(sheet.title)
        if found := list(_possible_headers(rows, ",", weigh)):
            headers[sheet.title] = max(found, key=_merit)
    if not headers:
        raise InputError(
            f"{name}: no sheet has a header that names its columns. Add a first row such as "
            "id, caption, reference."
        )
    most = max(header.known_names for header in headers.values())
    title, *rivals = [title for title, header in headers.items() if header.known_names == most]
    if rivals:
        raise InputError(
            f"{name}: the sheets {first_few([title, *rivals])} could each be meant. Save the right "
            "one as a file of its own, or hide the others."
        )
    if others := [other for other in filled if other != title]:
        notes.append(f"{name}: read the sheet {title!r}, and not {first_few(others)}.")
    return book[title], headers[title]


def _cells(
    sheet: Any, header: Header, content: Path | bytes, name: str
) -> Iterator[tuple[str, list[str]]]:
    """Only the header's columns, since a formatted row may reach to the sheet's last."""
    width = len(header.names)
    with ExitStack() as stack:
        results = None
        for number, row in enumerate(sheet.iter_rows(max_col=width, values_only=True), 1):
            if number > _LAST_EXCEL_ROW:
                raise ValueError(f"it has a row below the last, which is {_LAST_EXCEL_ROW:,}")
            if number <= header.line_index + 1 or row.count(None) == len(row):
                continue
            if any(str(value).startswith("=") for value in row):
                if results is None:
                    twin = stack.enter_context(_workbook(content, computed=True))[sheet.title]
                    results = enumerate(twin.iter_rows(max_col=width, values_only=True), 1)
                computed = next(cells for at, cells in results if at == number)
                # pandas saves a text that starts with "=" as a formula, which then has no result.
                row = [a if b in (None, 0) else b for a, b in zip(row, computed, strict=True)]
            if "".join(cells := list(map(_as_text, row))).strip():
                yield f"{name}, row {number}", cells


def _as_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    return "" if cell is None else str(unescape(str(cell)))


def _opened(content: Path | bytes) -> IO[bytes]:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
