"""Lining several systems up on the same samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.records.keys import are_line_numbers
from newscap_bench.records.record import Record
from newscap_bench.scoring.samples import Samples
from newscap_bench.text.tidy import tidy


def aligned(systems: Sequence[Samples], names: Sequence[str]) -> list[Samples]:
    """Every system's samples in the first one's order, sharing what any of them knows of each."""
    records = [record for system in systems for record in system.records]
    by_id = all(record.id is not None for record in records)
    keys = [_keys(system, by_id) for system in systems]
    # Two tools may number their rows, or name their images, each in its own way.
    ids = [{record.id for record in system.records} for system in systems]
    own_ways = any(are_line_numbers(own) or own.isdisjoint(ids[0]) for own in ids)
    if own_ways and any(Counter(own) != Counter(keys[0]) for own in keys):
        by_id, keys = False, [_keys(system, by_id=False) for system in systems]
    columns = []
    for system, own_keys, name in zip(systems, keys, names, strict=True):
        ours, theirs = Counter(keys[0]), Counter(own_keys)
        if ours != theirs:
            differing = dict.fromkeys(k[0] or k[1][0] for k in (ours - theirs) + (theirs - ours))
            one, other = names[0], name
            if names.count(one) > 1 or names.count(other) > 1:  # Runs share their system's name.
                one, other = systems[0].input[0]["file"], system.input[0]["file"]
            raise InputError(
                f"{one} ({len(keys[0]):,} samples) and {other} ({len(own_keys):,}) do not have "
                f"the same samples and references. They differ in "
                f"{counted(len(differing), 'id' if by_id else 'reference')}: "
                f"{first_few(differing, 3)}. Score both against the same --refs or --dataset, or "
                "only the samples that both have with --shared-ids."
            )
        waiting: dict[object, list[Record]] = {}
        for own_key, record in reversed(list(zip(own_keys, system.records, strict=True))):
            waiting.setdefault(own_key, []).append(record)
        columns.append([waiting[wanted].pop() for wanted in keys[0]])
    for versions in zip(*columns, strict=True):
        _share_facts(versions)
    lined_up = [replace(s, records=column) for s, column in zip(systems, columns, strict=True)]
    return _noting_twins(lined_up, names)


def _noting_twins(systems: list[Samples], names: Sequence[str]) -> list[Samples]:
    """Two systems with the same captions are probably one file or one field, read twice."""
    first_with: dict[tuple[str | None, ...], int] = {}
    for number, system in enumerate(systems):
        captions = tuple(record.prediction for record in system.records)
        first = first_with.setdefault(captions, number)
        if first != number:
            both = f"{names[first]} and {names[number]}"
            both = f"Two runs of {names[first]}" if names[first] == names[number] else both
            note = (
                f"{both} have the same {counted(len(captions), 'caption')} (first: "
                f"{quoted(captions[0])}). Is one file or field read twice?"
            )
            systems[number] = replace(system, notes=[*system.notes, note])
    return systems


def _keys(system: Samples, by_id: bool) -> list[tuple[str | None, tuple[str, ...]]]:
    """Without references, a sample is known by its image or its article."""
    return [
        (
            record.id if by_id else None,
            tuple(sorted(map(tidy, record.references)))
            or ("" if by_id else record.image or record.article or record.id or "",),
        )
        for record in system.records
    ]


def _share_facts(versions: Sequence[Record]) -> None:
    """What is true of a sample is true for every system. Those that shape a test must agree."""
    for fact in ("id", "has_face", "article_id", "article", "image", "language"):
        known = [record for record in versions if getattr(record, fact) is not None]
        for record in known if fact in ("has_face", "article_id", "language") else ():
            if getattr(record, fact) != getattr(known[0], fact):
                raise InputError(
                    f"{known[0].place} and {record.place} are one sample, but differ in {fact!r}."
                )
        for record in versions if known else ():
            setattr(record, fact, getattr(known[0], fact))
