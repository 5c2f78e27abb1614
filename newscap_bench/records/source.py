"""Reading a file, a list or a dictionary of predictions or references into records."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.records.fields import (
    IMAGE,
    KEY,
    Reading,
    Row,
    Side,
    is_named_like_an_id,
    plain_name,
)
from newscap_bench.records.layout import Layout, find_layout
from newscap_bench.records.record import MAX_CHARACTERS_KEPT, MAX_RECORDS, Record
from newscap_bench.records.shapes import Captions, Keyed, name_of, numbered, open_samples
from newscap_bench.records.toolchains import NO_TOOLCHAIN, Toolchain
from newscap_bench.records.values import (
    FieldError,
    is_malformed,
    is_turn,
    parse_id,
    parse_prediction,
    parse_references,
    unpacked,
)

__all__ = ["Captions", "Reading", "Source", "read_source"]

Column = Sequence[str | None]

_AS_USUAL = Reading()
_ROW = (dict, Mapping)  # The first is far quicker to test.
_COUNT_FROM = 300_000
_FIELDS_LISTED = 40


@dataclass
class Source:
    """One side's rows, and what is known of the file that they came from."""

    name: str
    records: list[Record] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    prediction_field: str | None = None
    reference_field: str | None = None
    ids: list[str] = field(default_factory=list)
    """The keys that are ids by their name, or by a toolchain's word."""
    chosen: str | None = None
    """The key that --id-field names."""
    spellings: dict[str, str] = field(default_factory=dict)
    """By key, the field's name as the file has it."""
    first_row: Row | None = None
    toolchain: Toolchain = NO_TOOLCHAIN
    plain_text: bool = False
    """Its blank lines are kept as records: only the other side can tell what they mean."""
    is_dataset: bool = False
    """Each row is a sample of its own, and no id is a line number."""
    has_order: bool = True
    parallel: str | None = None
    """Of several files of references, one that was added line by line."""

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        rows = [record.keys or {} for record in self.records]
        names = dict.fromkeys(chain.from_iterable(rows))
        columns: dict[str, Column] = {name: [row.get(name) for row in rows] for name in names}
        if any(record.article for record in self.records):
            columns["article"] = [record.article for record in self.records]
        # pandas saves its index unasked. If that only counts the rows, it says nothing of them.
        if columns.get("unnamed:0") == [*map(str, range(len(rows)))] and self.chosen != "unnamed:0":
            del columns["unnamed:0"]
        return columns

    @cached_property
    def _no_values(self) -> Column:
        return [None] * len(self.records)

    @property
    def key_names(self) -> list[str]:
        """Every field that might identify a sample, the ids first."""
        return sorted(self._columns, key=lambda name: name not in self.ids)

    def column(self, name: str) -> Column:
        return self._columns.get(name, self._no_values)

    def spelling(self, name: str) -> str:
        return self.spellings.get(name, "image" if name == IMAGE else name)

    @property
    def id_field(self) -> str | None:
        """The first id that is more than a toolchain's row number."""
        numbers = map(plain_name, self.toolchain.row_number.split())
        return next(iter(sorted(set(self.ids) - set(numbers), key=self.ids.index)), None)

    @property
    def names_samples(self) -> bool:
        return any(name in self._columns for name in (*self.ids, IMAGE))

    def is_blank(self, row: int) -> bool:
        record = self.records[row]
        return self.plain_text and not record.references and not (record.prediction or "").strip()

    def groups(self) -> list[list[int]]:
        """The rows of each id."""
        groups: dict[object, list[int]] = {}
        for row, record in enumerate(self.records):
            groups.setdefault(record.id or row, []).append(row)
        return list(groups.values())


def read_source(captions: Captions, side: Side, reading: Reading = _AS_USUAL) -> Source:
    contents = open_samples(captions, side, reading)
    source = Source(name_of(captions, side), plain_text=contents.format == "lines")
    records = source.records
    layouts: dict[tuple[Any, ...], Layout] = {}
    characters = 0
    try:
        for place, entry in contents.values:
            if not isinstance(entry, _ROW):
                record = _bare_record(entry, place, side, source, reading)
            else:
                if (layout := layouts.get(names := tuple(entry))) is None:
                    source.first_row = source.first_row or entry
                    layout = layouts[names] = find_layout(entry, side, reading, place)
                    _adopt(layout, source, place)
                record = layout.read(entry, place)
            records.append(record)
            characters += len(record.article or "") + len(record.prompt or "")
            if len(records) in (_COUNT_FROM, MAX_RECORDS + 1) or characters > MAX_CHARACTERS_KEPT:
                _check_size(source, characters, captions, side, reading)
        if side == "predictions" and reading.clean:
            _check_few_malformed(records)
    except FieldError as error:
        raise with_fields(str(error), source) from None

    if not records:
        raise InputError(f"{source.name}: there are no {side} in it.")
    source.notes += contents.notes
    for layout in layouts.values():
        source.spellings = layout.spellings | source.spellings
        source.notes += layout.notes.values()
    if side == "predictions":
        _drop_retried_requests(source)
        _check_own_scores(source, reading)
    _check_not_tokenised(source)
    _tell_images_apart(source)
    if isinstance(captions, str | os.PathLike):
        _resolve_images(records, Path(captions).parent)
    return source


def with_fields(cause: str, *sources: Source) -> InputError:
    """A refusal that shows each file's fields, and the flags that name them."""
    lines = [cause]
    for source in sources:
        if values := list(islice(_first_values(source.first_row or {}), _FIELDS_LISTED)):
            lines.append(f"The fields of {source.name}, with their first values:")
            lines += [f"  {quoted(path)[1:-1]}: {quoted(value, 70)}" for path, value in values]
    if len(lines) > 1:
        lines.append(
            "Name the right ones with --prediction-field, --reference-field and --id-field."
        )
    return InputError("\n".join(lines))


def once_each(source: Source, notes: list[str]) -> list[Record]:
    """Without padding: if the only repeated ids are in rows that repeat exactly, those go."""
    records = source.records
    ids: Sequence[object] = [record.id for record in records]
    if not any(ids):
        columns = [source.column(name) for name in source.key_names if is_named_like_an_id(name)]
        if not columns:
            return records
        ids = list(zip(*columns, strict=True))
    if len(set(ids)) == len(ids):
        return records
    firsts: dict[object, Record] = {}
    kept, repeats = [], []
    for key, record in zip(ids, records, strict=True):
        first = firsts.setdefault(key, record) if key else record
        if first is record:
            kept.append(record)
        elif same_sample(first, record):
            repeats.append(record)
        else:
            return records
    if repeats:
        notes.append(padding_note(source.name, repeats))
    return kept


def same_sample(one: Record, other: Record) -> bool:
    """Whether two rows say the same, wherever they stand and whatever number they bear."""
    return one == replace(other, place=one.place, keys=one.keys)


def padding_note(name: str, repeats: Sequence[Record]) -> str:
    return (
        f"{name}: {counted(len(repeats), 'row')} repeated exactly, as padding for several GPUs "
        f"makes them, and counted once (first: {repeats[0].place})."
    )


def _adopt(layout: Layout, source: Source, place: str) -> None:
    """Rows may differ in their fields, but not in which of them is the prediction."""
    prediction = next(iter(layout.predictions), None)
    if source.prediction_field and plain_name(prediction) != plain_name(source.prediction_field):
        raise InputError(
            f"{place}: the prediction would be {prediction!r} here, but is "
            f"{source.prediction_field!r} in the first record. Use one field throughout."
        )
    source.prediction_field = prediction
    source.reference_field = source.reference_field or ", ".join(layout.references) or None
    source.ids = list(dict.fromkeys([*source.ids, *map(plain_name, layout.ids)]))
    source.chosen = source.chosen or layout.chosen
    if layout.toolchain.name:
        source.toolchain = layout.toolchain


def _bare_record(entry: Any, place: str, side: Side, source: Source, reading: Reading) -> Record:
    record = Record(place)
    if isinstance(entry, Keyed):
        record.id, entry = parse_id(entry.key, place, "id"), entry.value
        record.keys = {KEY: record.id} if record.id else None
        source.ids = [KEY]
    if side == "references":
        if not source.plain_text or entry.strip():
            record.references = parse_references(entry, place)
        return record
    if isinstance(entry, list) and len(entry) > 1 and not is_turn(entry[0]):
        source.first_row = source.first_row or numbered(entry)
    if reading.prediction_field or reading.own_scores:
        flag = "--prediction-field" if reading.prediction_field else "--own-scores"
        raise InputError(f"{place}: a bare caption has no fields. Leave out {flag}.")
    record.prediction = parse_prediction(entry, place, reading.clean)
    return record


def _check_size(
    source: Source, characters: int, captions: Captions, side: Side, reading: Reading
) -> None:
    if characters > MAX_CHARACTERS_KEPT:
        raise InputError(
            f"{source.name}: its articles and prompts are over the limit of "
            f"{MAX_CHARACTERS_KEPT:,} characters. Leave them out, or shorten them."
        )
    size = len(source)
    # Counting a large file's rows first takes no memory, and keeping them all would.
    if isinstance(captions, str | os.PathLike) and Path(captions).is_file():
        rows = open_samples(captions, side, reading).values
        size = sum(1 for _ in islice(rows, MAX_RECORDS + 1))
    if size > MAX_RECORDS:
        raise InputError(f"{source.name}: more than the limit of {MAX_RECORDS:,} records.")


def _drop_retried_requests(source: Source) -> None:
    """A failed request stays as a missing prediction, unless another for its id succeeded."""
    if all(record.prediction is not None for record in source.records):
        return
    done = {record.id for record in source.records if record.prediction is not None}
    if not done:
        raise with_fields(f"{source.name}: no row holds a reply. Did every request fail?", source)
    done.discard(None)
    source.records = [r for r in source.records if r.prediction is not None or r.id not in done]
    failed = dict.fromkeys(r.id or r.place for r in source.records if r.prediction is None)
    if failed:
        source.notes.append(
            f"{source.name}: {counted(len(failed), 'request')} failed, which leaves missing "
            f"predictions: {first_few(failed)}."
        )


def _check_own_scores(source: Source, reading: Reading) -> None:
    for name in reading.own_scores:
        if not any(name in (record.own_scores or ()) for record in source.records):
            fields = first_few(list(source.first_row or ()), 20)
            raise InputError(
                f"{source.name}: --own-scores names {name!r}, and no row has a number there. The "
                f"fields are {fields}."
            )


def _check_few_malformed(records: list[Record]) -> None:
    """Where most replies are lists or objects of an unknown shape, a field must be named."""
    malformed = [record for record in records if is_malformed(record.prediction or "")]
    if len(malformed) > max(len(records) / 2, 1):
        parse_prediction(malformed[0].prediction, malformed[0].place)


def _tell_images_apart(source: Source) -> None:
    """An image's name serves as an id, but with its folder where folders hold the same names."""
    if source.id_field or IMAGE not in source.spellings:
        return
    named = [(r, r.keys[IMAGE]) for r in source.records if r.keys and IMAGE in r.keys]
    if len({path for _, path in named}) > len({record.id for record, _ in named}):
        for record, path in named:
            record.id = path


def _resolve_images(records: list[Record], folder: Path) -> None:
    """A relative image path starts at the folder of the file that gives it."""
    start = str(folder)
    for record in records:
        if record.image and "://" not in record.image:
            record.image_folder = None if Path(record.image).is_absolute() else start
            record.image = str(folder / record.image)


def _check_not_tokenised(source: Source) -> None:
    """NLTK takes a reference as a list of words, which here would be many short references."""
    texts = (text for record in source.records for text in record.references)
    if any(" " in text or len(text) > 20 for text in texts):
        return
    if sum(len(record.references) for record in source.records) > 3 * len(source):
        raise InputError(
            f"{source.name}: every reference is a single word, so these look like lists of tokens. "
            "Give each reference as one text."
        )


def _first_values(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each dotted path that leads to a text, a whole number or a list of texts."""
    with suppress(InputError):
        value = unpacked(value, "")
    if isinstance(value, list) and value and is_turn(value[0]):
        yield (
            path,
            value[-1],
        )  # A chat is read whole, so that its prompt is not taken for the reply.
    elif isinstance(value, list) and value and not isinstance(value[0], str):
        value = {"*" if len(value) > 1 else "0": value[0]}
    elif isinstance(value, str | list) or type(value) is int:
        yield path, value
    if isinstance(value, Mapping) and depth < 8:
        for key, item in value.items():
            yield from _first_values(item, f"{path}.{key}" if path else str(key), depth + 1)
