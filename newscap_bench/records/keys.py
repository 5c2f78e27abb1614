"""Keys: whatever identifies a sample on both sides, and so says which rows belong together."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

from unidecode import unidecode

from newscap_bench.records.fields import IMAGE, IMAGE_EXTENSIONS
from newscap_bench.records.source import Column, Source

Value = TypeVar("Value", bound=Hashable)
Rows = AbstractSet[int]

REFERENCE_TEXT = "the reference text"
_NO_ROWS: Rows = frozenset()
_EXTENSION = re.compile(rf"\.({'|'.join(IMAGE_EXTENSIONS)}|npy|0+)$", re.IGNORECASE)
_NOT_A_WORD = re.compile(r"[\W_]+")


@dataclass(frozen=True)
class Key:
    """One field of the predictions, held against one of the references."""

    label: str
    field: str | None
    """What --id-field would name to choose it."""
    ours: Column
    theirs: Column
    rows: Sequence[Rows]
    """For each prediction, the rows of the references that have its value."""
    is_name: bool = False
    """An id or an image, which names its sample. A text or another field may have been edited."""

    @property
    def found(self) -> int:
        return sum(map(bool, self.rows))

    @property
    def finds_all(self) -> bool:
        return all(self.rows)

    def contradicts(self, prediction: int, partners: Sequence[int]) -> bool:
        rows = self.rows[prediction]
        if rows:
            return rows.isdisjoint(partners)
        return self.is_name and None not in (self.ours[prediction], self.theirs[partners[0]])


def like_keys(ours: Source, theirs: Source) -> list[Key]:
    """Fields of one name, the image and the reference text, if they share a value. Ids first."""
    ids, fields = [], []
    for name in ours.key_names:
        if name == IMAGE or name not in theirs.key_names:
            continue
        key = key_between(ours, name, theirs, name)
        if name not in (*ours.ids, *theirs.ids):
            fields += [key] if _identifies(key, name) else []
        # A row counter meets some of the other side's ids by chance.
        elif key.finds_all or are_line_numbers(key.ours) == are_line_numbers(key.theirs):
            ids.append(key)
    keys = [*ids, *fields, key_between(ours, IMAGE, theirs, IMAGE), reference_text(ours, theirs)]
    return [key for key in keys if key.found]


def unlike_keys(ours: Source, theirs: Source) -> Iterator[tuple[str, str, Key]]:
    """Each id against the other side's ids of other names, and against its image's name."""
    for our_name, their_name in product([*ours.ids, IMAGE], [*theirs.ids, IMAGE]):
        if our_name != their_name:
            yield our_name, their_name, key_between(ours, our_name, theirs, their_name)


def key_between(
    ours: Source,
    our_name: str,
    theirs: Source,
    their_name: str,
    folders: bool = True,
    as_names: bool = False,
) -> Key:
    """Without `folders`, paths meet by their last part alone. Ids and images meet whatever their
    extension and padding, and with `as_names` any fields do.
    """
    our_values, their_values = ours.column(our_name), theirs.column(their_name)
    is_name = our_name in (IMAGE, *ours.ids) or their_name in theirs.ids
    if our_name == IMAGE and theirs.is_dataset and ours.toolchain.copies_images:
        folders = False
    rows = _rows_with(our_values, their_values)
    if (is_name or as_names) and not all(rows) and any(our_values) and any(their_values):
        rows = _rows_with_path(our_values, their_values, rows, folders)
    fields = list(dict.fromkeys([ours.spelling(our_name), theirs.spelling(their_name)]))
    if our_name == their_name:
        fields = fields[:1]
    label = " and ".join(map(repr, fields))
    return Key(label, ",".join(fields), our_values, their_values, rows, is_name)


def rows_by_path(ours: Column, theirs: Column) -> list[Rows]:
    """For each of our names or paths, the positions of theirs that it may stand for."""
    return _rows_with_path(ours, theirs, _rows_with(ours, theirs), folders=True)


def reference_text(ours: Source, theirs: Source) -> Key:
    """A prediction's inline references against the given ones: as they are spelt, or else alike."""
    our_texts = [record.references for record in ours.records]
    their_texts = [record.references for record in theirs.records]
    rows = _rows_with([texts or None for texts in our_texts], their_texts)
    respelt = [n for n, texts in enumerate(our_texts) if texts and not rows[n]]
    if respelt:
        index = _index((gist(text), n) for n, texts in enumerate(their_texts) for text in texts)
        for n in respelt:
            each = [index[text] for text in map(gist, our_texts[n]) if text in index]
            rows[n] = each[0].intersection(*each[1:]) if each else _NO_ROWS
    firsts = [[next(iter(texts), None) for texts in side] for side in (our_texts, their_texts)]
    return Key(REFERENCE_TEXT, None, firsts[0], firsts[1], rows)


def gist(text: str) -> str:
    """A text without case, accents, spaces and punctuation, which tools alter."""
    return _NOT_A_WORD.sub("", unidecode(text)).lower()


def whole_numbers(values: Iterable[str | None]) -> list[int]:
    """The values as numbers, or none unless all are whole numbers."""
    numbers = []
    for value in values:
        if not (value and value.isascii() and value.isdigit() and len(value) < 19):
            return []
        numbers.append(int(value))
    return numbers


def are_line_numbers(values: Iterable[str | None]) -> bool:
    """Whether they run from 0 or 1 without a gap, in whatever order."""
    numbers = set(whole_numbers(values))
    return bool(numbers) and min(numbers) <= 1 and len(numbers) == max(numbers) - min(numbers) + 1


def counts_rows(values: Column) -> bool:
    numbers = whole_numbers(values)
    return are_line_numbers(values) and numbers == sorted(set(numbers))


def _identifies(key: Key, name: str) -> bool:
    """Two files may each have a `length` or a `rank` of their own, which is no key."""
    if name in ("articleid", "article"):
        return True
    ours, theirs = set(key.ours) - {None}, set(key.theirs) - {None}
    if len(ours) == len(key.ours) and len(theirs) == len(key.theirs):
        return True
    return key.finds_all and 2 * len(ours) >= len(key.ours)


def _index(entries: Iterable[tuple[Value | None, int]]) -> dict[Value, set[int]]:
    index: dict[Value, set[int]] = {}
    for value, row in entries:
        if value:
            index.setdefault(value, set()).add(row)
    return index


def _rows_with(ours: Sequence[Value | None], theirs: Sequence[Value | None]) -> list[Rows]:
    index = _index((value, row) for row, value in enumerate(theirs)) if any(ours) else {}
    return [index.get(value, _NO_ROWS) if value else _NO_ROWS for value in ours]


def _rows_with_path(ours: Column, theirs: Column, exact: list[Rows], folders: bool) -> list[Rows]:
    """Two paths meet if one is the end of the other: photos/101.jpg, 101.png and 101."""
    paths = [(_parts(value, folders), row) for row, value in enumerate(theirs) if value]
    whole = _index(paths)
    ends = _index((parts[start:], row) for parts, row in paths for start in range(len(parts)))

    def rows_of(value: str | None) -> Rows:
        parts = _parts(value or "", folders)
        shorter = (whole.get(parts[start:]) for start in range(1, len(parts)))
        return ends.get(parts) or next(filter(None, shorter), _NO_ROWS)

    return [rows or rows_of(value) for value, rows in zip(ours, exact, strict=True)]


def _parts(path: str, folders: bool) -> tuple[str, ...]:
    *parents, name = _EXTENSION.sub("", path).replace("\\", "/").split("/")
    if name.isdigit():
        name = name.lstrip("0") or "0"
    return (*(part for part in parents if folders and part.strip(".")), name) if name else ()
