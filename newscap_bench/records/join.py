"""Joining predictions with their references, so that no sample is lost or scored twice unseen."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from newscap_bench.errors import InputError, counted, first_few
from newscap_bench.records.fields import IMAGE, Reading
from newscap_bench.records.keys import REFERENCE_TEXT, are_line_numbers
from newscap_bench.records.pairing import BY_ORDER, Pairing, pair
from newscap_bench.records.record import MAX_REFERENCES, Record
from newscap_bench.records.source import Source, padding_note, same_sample
from newscap_bench.records.values import empty_reference

_FACTS = ("has_face", "has_name", "article_id", "article", "image", "language", "fields")


def join(
    predictions: Source,
    references: Source,
    reading: Reading,
    notes: list[str],
    part: Collection[str] = (),
) -> tuple[list[Record], str]:
    """Each sample as one record, and what paired them. A missing prediction is None.

    `part` has the ids of the samples that were predicted, for predictions that do not say.
    """
    given = references.records
    rows = {row for row, record in enumerate(given) if record.split == "test"}
    if part and len(predictions) != len(rows):
        rows = {row for row, record in enumerate(given) if record.id in part}
    pairing = pair(predictions, references, reading, notes, rows)
    if references.parallel and pairing.key and not pairing.keeps_order:
        raise InputError(
            f"{references.parallel} has no ids, and could follow the order of {predictions.name} "
            "or that of the other references. Give its rows ids, or put all in one order."
        )
    unpaired = _unpaired_samples(pairing, references, notes)
    _check_no_reference_is_left_over(pairing, unpaired, predictions, references)
    groups = [*pairing.partners.values(), *unpaired]
    expected = _as_samples(groups, references, pairing, notes)
    _forget_what_twins_do_not_share(expected, groups, pairing, references, notes)

    ours = [predictions.records[row] for row in pairing.partners]
    pairs = list(zip(ours, expected, strict=False))
    replaced = [one.place for one, other in pairs if _references_differ(one, other)]
    if replaced and pairing.by != REFERENCE_TEXT:
        notes.append(
            f"{counted(len(replaced), 'inline reference')} replaced by a different one from "
            f"{references.name} (first: {replaced[0]})."
        )
    if reflagged := sum({one.has_face, other.has_face} == {True, False} for one, other in pairs):
        notes.append(f"{counted(reflagged, 'inline face flag')} overruled by {references.name}.")
    samples = [_merged(one, other) for one, other in pairs] + expected[len(pairs) :]
    for sample, reference in zip(samples, expected, strict=True):
        if "references" in reading.needs and not sample.references:
            raise empty_reference(reference.place)
    return samples, pairing.by


def combine(sources: Sequence[Source], reading: Reading) -> Source:
    """Files of references as one, with a row for each sample. Their order does not matter."""
    first, *further = sorted(sources, key=lambda source: (not source.names_samples, source.name))
    notes = [note for source in (first, *further) for note in source.notes]
    combined = replace(first, records=_as_samples(first.groups(), first, None, notes), notes=notes)
    for source in further:
        # The samples so far stand where predictions would, but do not quote this file's texts.
        stand_ins = [
            replace(record, prediction=" ".join(record.references), references=())
            for record in combined.records
        ]
        if len(source.groups()) < len(combined) and source.names_samples:
            raise InputError(
                f"{source.name} has {counted(len(source.groups()), 'sample')}, and {combined.name} "
                f"has {len(combined):,}. Every file of references must have every sample."
            )
        pairing = pair(replace(combined, records=stand_ins), source, reading, notes)
        if missing := _unpaired_samples(pairing, source, []):
            raise InputError(
                f"{source.records[missing[0][0]].place} is not in {combined.name}. Every file of "
                "references must have every sample."
            )
        added = _as_samples(list(pairing.partners.values()), source, pairing, notes)
        numbered = pairing.keeps_order or are_line_numbers(r.id for r in combined.records)
        combined = replace(
            combined,
            name=f"{combined.name} + {source.name}",
            records=[
                _with_both_references(combined.records[row], record)
                for row, record in zip(pairing.partners, added, strict=True)
            ],
            ids=list(dict.fromkeys([*combined.ids, *source.ids])),
            spellings=source.spellings | combined.spellings,
            has_order=combined.has_order and numbered,
            parallel=combined.parallel or (source.name if pairing.by == BY_ORDER else None),
        )
    return combined


def _unpaired_samples(pairing: Pairing, references: Source, notes: list[str]) -> list[list[int]]:
    """The rows of each sample that has no prediction, in the splits that were predicted."""
    given, key = references.records, pairing.key
    taken = {row for rows in pairing.partners.values() for row in rows}
    splits = {given[row].split for row in taken}
    if any(record.split not in splits for record in given):  # Karpathy's files hold all three.
        named = first_few(sorted(map(str, splits)))
        notes.append(f"{references.name}: only the split {named} is used.")
    samples: dict[object, list[int]] = {}
    for row, record in enumerate(given):
        if row not in taken and record.split in splits and not references.is_blank(row):
            value = key.theirs[row] if key and key.is_name else record.id
            samples.setdefault(row if references.is_dataset else value or row, []).append(row)
    return list(samples.values())


def _check_no_reference_is_left_over(
    pairing: Pairing, unpaired: list[list[int]], predictions: Source, references: Source
) -> None:
    """Rows with ids of their own may be further references, rather than unpredicted samples."""
    images = references.column(IMAGE)
    predicted = {images[rows[0]] for rows in pairing.partners.values()} - {None}
    if references.is_dataset or predictions.chosen or references.chosen or not unpaired:
        return
    if all(images[rows[0]] in predicted for rows in unpaired):
        raise InputError(
            f"By {pairing.by}, {references.records[unpaired[0][0]].place} has no prediction, "
            "although its image has. If the rows for one image are its references, pass "
            f"--id-field {references.spelling(IMAGE)}. If they are samples, name their id so."
        )


def _as_samples(
    groups: Sequence[Sequence[int]], source: Source, pairing: Pairing | None, notes: list[str]
) -> list[Record]:
    """Several rows for one image are several references."""
    key = pairing.key if pairing else None
    values = key.theirs if key else [record.id for record in source.records]
    name = (key.field or "").split(",")[-1] if key else source.id_field or IMAGE
    # Two files that each count from 0 may have been put together.
    only_lines = are_line_numbers(values) and not any(w in name.lower() for w in ("im", "coco"))
    samples = []
    repeats: list[Record] = []
    for rows in groups:
        first, *others = [source.records[row] for row in rows]
        kept = [first]
        for other in others:
            (repeats if any(same_sample(other, one) for one in kept) else kept).append(other)
            images = {source.column(IMAGE)[row] for row in rows[: MAX_REFERENCES + 1]}
            if len(kept) > MAX_REFERENCES:
                break
            if len(kept) > 1 and (len(images) > 1 or (only_lines and images == {None})):
                raise InputError(
                    f"{first.place} and {other.place} have the same id, and may be different "
                    "samples. Give each its own. If they are references for one image, call that "
                    "field 'image_id', or put them in one 'references' list."
                )
        samples.append(reduce(_with_both_references, kept))
    if repeats:
        notes.append(padding_note(source.name, repeats))
    if key and key.is_name and len({sample.id for sample in samples}) < len(samples):
        samples = [replace(s, id=values[rows[0]]) for s, rows in zip(samples, groups, strict=True)]
    return samples


def _forget_what_twins_do_not_share(
    samples: list[Record],
    groups: Sequence[Sequence[int]],
    pairing: Pairing,
    references: Source,
    notes: list[str],
) -> None:
    """A prediction that only quotes a reference may be for any of the samples that have it."""
    if not pairing.uncertain or (pairing.keeps_order and not references.is_dataset):
        return
    unknown: dict[int, dict[str, Any]] = {}
    for rows in pairing.uncertain:
        first, *others = [references.records[row] for row in rows]
        differing = [f for f in _FACTS if any(getattr(o, f) != getattr(first, f) for o in others)]
        unknown |= dict.fromkeys(rows, dict.fromkeys(differing))
    for position, rows in enumerate(groups):
        if rows[0] in unknown:
            samples[position] = replace(samples[position], **unknown[rows[0]])
    if references.names_samples:
        notes.append(
            f"{counted(len(unknown), 'sample')} share their reference with another, so their ids "
            "are not certain. They have a face flag, article or image only where those agree."
        )


def _with_both_references(first: Record, second: Record) -> Record:
    references = first.references + second.references
    if len(references) > MAX_REFERENCES:
        raise InputError(f"{first.place}: more than the limit of {MAX_REFERENCES} references.")

    def both(one: Any, other: Any) -> Any:
        return one if not second.references else None if None in (one, other) else one + other

    return replace(
        _merged(second, first),
        place=first.place,
        references=references,
        reference_mentions=both(first.reference_mentions, second.reference_mentions),
        reference_names=both(first.reference_names, second.reference_names),
        split=first.split or second.split,
    )


def _references_differ(ours: Record, theirs: Record) -> bool:
    def words(record: Record) -> list[list[str]]:
        return sorted(text.split() for text in record.references)

    return bool(ours.references and theirs.references) and words(ours) != words(theirs)


def _merged(ours: Record, theirs: Record) -> Record:
    """The references' side wins wherever it says anything."""

    def stored(inline: Any, given: Any) -> Any:
        # What is stored beside a prediction describes its inline reference, and no other text.
        usable = given is None and inline is not None and not _references_differ(ours, theirs)
        return inline if usable else given

    return replace(
        ours,
        id=ours.id if theirs.id is None else theirs.id,
        references=theirs.references,
        has_face=ours.has_face if theirs.has_face is None else theirs.has_face,
        has_name=theirs.has_name,
        article_id=theirs.article_id or ours.article_id,
        article=theirs.article or ours.article,
        image=theirs.image or ours.image,
        image_folder=theirs.image_folder if theirs.image else ours.image_folder,
        language=theirs.language or ours.language,
        fields=((ours.fields or {}) | (theirs.fields or {})) or None,
        keys=((ours.keys or {}) | (theirs.keys or {})) or None,
        reference_mentions=stored(ours.reference_mentions, theirs.reference_mentions),
        reference_names=stored(ours.reference_names, theirs.reference_names),
        synthetic=ours.synthetic or theirs.synthetic,
    )
