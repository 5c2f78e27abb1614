"""Pairing by order, the last resort: line numbers, blank lines and padding."""

import re
import shlex
from collections.abc import Collection, Sequence

from newscap_bench.errors import InputError, counted
from newscap_bench.records.fields import IMAGE, is_named_like_an_id
from newscap_bench.records.keys import are_line_numbers, whole_numbers
from newscap_bench.records.source import Column, Source, once_each, padding_note, same_sample

Groups = dict[int, list[int]]

_NUMBERED_NAME = re.compile(r"(\D*)(\d+)(\D*)")
_AS_THEY_STAND = "If the rows belong together as they stand, pass --pair-by order."


def by_order(
    ours: Source, theirs: Source, as_they_stand: bool, notes: list[str], part: Collection[int]
) -> tuple[str | None, Groups]:
    """What gave the order, if that was more than the rows' own, and each prediction's partners."""
    if not theirs.has_order:
        raise InputError(
            f"{ours.name} shares no id with {theirs.name}, whose samples have no one order. Give "
            "each prediction its sample's id, in an 'id' field."
        )
    # Rows for one image are one sample, unless there is a prediction for each of them.
    samples = [[row] for row in range(len(theirs))] if len(ours) == len(theirs) else theirs.groups()
    due = sum(not part or rows[0] in part for rows in samples if not theirs.is_blank(rows[0]))
    predictions = _without_padding(ours, due, notes)
    label = None
    if not as_they_stand:
        # A field that is the same on both sides, row by row, speaks for the order as it stands.
        agreed = [name for name in ours.key_names if ours.column(name) == theirs.column(name)]
        label, positions = line_numbers(theirs, [rows[0] for rows in samples], agreed)
        samples = [samples[position] for position in positions]
        our_label, positions = line_numbers(ours, predictions, agreed)
        predictions = [predictions[position] for position in positions]
        label = our_label or label
    if part and len(predictions) != len(samples):
        samples = [rows for rows in samples if rows[0] in part]
    return label, _line_by_line(ours, predictions, theirs, samples, notes)


def line_numbers(
    source: Source, rows: Sequence[int], ignored: Collection[str] = ()
) -> tuple[str | None, list[int]]:
    """The field that numbers these rows, if any does, and their positions in its order."""
    label, positions = None, list(range(len(rows)))
    for name in [source.chosen] if source.chosen else source.key_names:
        if name in ignored or name == "articleid" or source.is_dataset:
            continue
        is_id = name in source.ids or name == source.chosen or is_named_like_an_id(name)
        values = [source.column(name)[row] for row in rows]
        if source.toolchain.shuffled and name in source.ids:  # request-1, request-2
            values = [re.sub(r"^\D+", "", value or "") for value in values]
        numbers = [] if name == IMAGE else whole_numbers(values)
        if not numbers and label is None and (is_id or name == IMAGE):
            _check_names_are_in_order(source, name, values)
        if not numbers or (min(numbers) > 1 and not (source.toolchain.shuffled and is_id)):
            continue
        # A flag or a count runs from 0 too, but has few values.
        if not is_id and len(set(numbers)) < max(len(numbers) / 2, 3):
            continue
        field = source.spelling(name)
        if sorted(numbers) != [*range(min(numbers), min(numbers) + len(numbers))]:
            fault = "repeat" if len(set(numbers)) < len(numbers) else "have gaps"
            raise InputError(
                f"{source.name}: the numbers in {field!r} {fault}, so they are not the lines of "
                "one whole file. Give both files one field that holds each sample's whole id. "
                f"{_AS_THEY_STAND}"
            )
        ordered = sorted(range(len(rows)), key=numbers.__getitem__)
        if ordered != positions and (label or not is_id):
            raise InputError(
                f"{source.name}: {field!r} puts the rows in another order than "
                f"{label or 'that in which they stand'}. If it numbers the samples, pass "
                f"--id-field {shlex.quote(field)}. {_AS_THEY_STAND}"
            )
        label, positions = label or f"the line numbers in {field!r}", ordered
    if source.toolchain.shuffled and label is None:
        raise InputError(
            f"{source.name}: its rows come in any order, so they cannot be paired with references "
            "that lack their ids. Give each reference the id of its request."
        )
    return label, positions


def _check_names_are_in_order(source: Source, name: str, values: Column) -> None:
    """Names such as sample_7 or 0007.jpg may number the other file's lines, and may not."""
    parts = [_NUMBERED_NAME.fullmatch(value or "") for value in values]
    digits = [part[2] for part in parts if part]
    if len(digits) < len(values) or len({(part[1], part[3]) for part in parts if part}) > 1:
        return
    numbers = whole_numbers(digits)
    is_numbering = are_line_numbers(digits) and len(set(numbers)) == len(numbers)
    if is_numbering and numbers != sorted(numbers):
        raise InputError(
            f"{source.name}: the numbers in {source.spelling(name)!r} put the rows in another "
            "order than that in which they stand. If they number the other file's lines, sort the "
            f"rows by them, and if it has them too, name them with --id-field. {_AS_THEY_STAND}"
        )


def _without_padding(source: Source, due: int, notes: list[str]) -> list[int]:
    """Several GPUs each get as many samples, so the first few may come again at the end."""
    records, rows = source.records, list(range(len(source)))
    if len(records) <= due:
        return rows
    if all(record.id for record in records):
        kept = set(map(id, once_each(source, notes)))
        return [row for row in rows if id(records[row]) in kept]
    padding = records[due:]
    # Where a system says the same of every image, a repeat is no sign of padding.
    varied = len({record.prediction for record in records}) > max(due / 2, 1)
    if len(padding) < due and varied and all(map(same_sample, padding, records)):
        notes.append(padding_note(source.name, padding))
        return rows[:due]
    return rows


def _line_by_line(
    ours: Source, predictions: list[int], theirs: Source, samples: list[list[int]], notes: list[str]
) -> Groups:
    """In plain text a blank line is an empty prediction or nothing at all: the counts decide."""
    counts = len(predictions), len(samples)
    while len(predictions) != len(samples) and samples and theirs.is_blank(samples[-1][0]):
        samples.pop()
    while len(predictions) > len(samples) and ours.is_blank(predictions[-1]):
        predictions.pop()
    if len(predictions) != len(samples):
        predictions = [row for row in predictions if not ours.is_blank(row)]
        samples = [rows for rows in samples if not theirs.is_blank(rows[0])]
    if len(predictions) != len(samples):
        raise InputError(
            f"{ours.name} has {counted(counts[0], 'caption')} but {theirs.name} has "
            f"{counts[1]:,}. Without ids they are paired by order, and must be as many. If a "
            "field identifies the samples, name it with --id-field."
        )
    partners = {
        row: rows
        for row, rows in zip(predictions, samples, strict=True)
        if not theirs.is_blank(rows[0]) or (ours.records[row].prediction or "").strip()
    }
    if blank := sum(counts) - 2 * len(partners):
        notes.append(f"Skipped {counted(blank, 'blank line')} to pair the files line by line.")
    return dict(sorted(partners.items()))
