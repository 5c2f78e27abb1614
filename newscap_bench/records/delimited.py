"""CSV and TSV as spreadsheets and scripts write them."""

import ast
import csv
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from newscap_bench.errors import InputError, counted, first_few
from newscap_bench.records.field_names import TEXT_ROLES, role_of
from newscap_bench.records.limits import MAX_LINE_CHARACTERS

_LONGEST_HEADER = 10_000


class Header(NamedTuple):
    line_index: int
    delimiter: str
    names: list[str]
    known_names: int
    spaced: bool
    """A space follows each delimiter."""


def find_header(first_lines: Sequence[str]) -> Header | None:
    """The first line with the most field names that we know. Title rows may stand above it."""
    headers = []
    for index, line in enumerate(first_lines):
        for delimiter in ",\t;|" if len(line) < _LONGEST_HEADER else "":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            while names and not names[-1]:
                names.pop()
            roles = [role for role in map(role_of, names) if role]
            if TEXT_ROLES.intersection(roles):
                headers.append(Header(index, delimiter, names, len(roles), delimiter + " " in line))
    return max(headers, key=lambda header: header.known_names, default=None)


def read_delimited(
    lines: Iterable[str], header: Header, name: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    """`lines` are those below the header."""
    repeated = {column for column in header.names if column and header.names.count(column) > 1}
    if repeated:
        raise InputError(
            f"{name}, line {header.line_index + 1}: the header repeats "
            f"{first_few(sorted(repeated))}. Give each column a name of its own."
        )
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    quoted = True
    if header.delimiter == "\t":
        lines = list(lines)
        quoted = _uses_quotes(lines, header)
    width = len(header.names)
    holds_lists = [role_of(column) in TEXT_ROLES for column in header.names]
    for place, cells in _split(lines, header, name, quoted):
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{place}: {counted(len(cells), 'cell')} under a header of {width}. A text that "
                f"holds {header.delimiter!r} or a line break must stand in double quotes."
            )
        cells_by_column = zip(header.names, holds_lists, cells, strict=False)
        yield (
            place,
            {key: _unlisted(cell) if listy else cell for key, listy, cell in cells_by_column},
        )


def _split(
    lines: Iterable[str], header: Header, name: str, quoted: bool
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(
        lines,
        delimiter=header.delimiter,
        skipinitialspace=header.spaced,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    while True:
        place = f"{name}, line {header.line_index + reader.line_num + 2}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(
                f"{place}: a quotation mark is out of place ({error}). Put the whole cell in "
                "double quotes, and double the ones inside it."
            ) from error
        if cells is None:
            return
        if any(cell.strip() for cell in cells):
            yield place, cells


def _uses_quotes(lines: list[str], header: Header) -> bool:
    """Scripts join cells with tabs and quote nothing, and news captions often open with a quote.

    Read with CSV's rules, such a caption would swallow its neighbours. So when every line is a
    full row as it stands, those rules apply only if they give the same rows.
    """

    def widths(quoted: bool) -> list[int]:
        return [len(cells) for _, cells in _split(lines, header, "", quoted)]

    plain = widths(quoted=False)
    if any(width < len(header.names) for width in plain) or len(set(plain)) > 1:
        return True
    try:
        return widths(quoted=True) == plain
    except InputError:
        return False


def _unlisted(cell: str) -> Any:
    """pandas writes a list of captions into a cell as its Python literal."""
    if cell.startswith(("['", '["')) and cell.endswith(("']", '"]')) and len(cell) < 1_000_000:
        try:
            return ast.literal_eval(cell)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            pass
    return cell
