"""A stored split as references, and finding the split that predictions belong to."""

from collections.abc import Collection, Sequence

from newscap_bench.datasets import load_dataset, store
from newscap_bench.datasets.dataset import Dataset, Split, split_name
from newscap_bench.datasets.sample import full_text
from newscap_bench.datasets.store import read_manifest
from newscap_bench.errors import InputError
from newscap_bench.records.fields import IMAGE, named_field, plain_name
from newscap_bench.records.keys import are_line_numbers
from newscap_bench.records.record import Record
from newscap_bench.records.source import Source


def load_references(
    split: Split, needs: Collection[str] = (), by_fields: Collection[str] = ()
) -> Source:
    """A record for each sample.

    What is large is read only if `needs` has it: "articles", "images", "keys" for a join, "stored"
    for the source's mentions, and "listed" for the entities that VACNIC's files list.
    """
    name = str(split)
    records = [
        Record(
            f"{name}, id {key!r}",
            key,
            references=() if text is None else (text,),
            has_face=flag,
            article_id=article,
            language=language,
            synthetic=split.synthetic,
        )
        for key, text, flag, article, language in split.rows(
            "id", "reference", "has_face", "article_id", "language"
        )
    ]
    if "articles" in needs:
        for record, texts in zip(records, split.rows("headline", "article"), strict=True):
            record.article = full_text(*texts) or None
    if "images" in needs:
        for record, image in zip(records, split.column("image"), strict=True):
            record.image = image
    if "stored" in needs or "listed" in needs:
        for record, mentions in zip(records, split.column("reference_mentions"), strict=True):
            record.reference_mentions = mentions
    if "listed" in needs:
        for record, prepared in zip(records, split.column("prepared"), strict=True):
            if prepared and prepared.listed_mentions is not None:
                record.reference_mentions = prepared.listed_mentions
                record.has_face, record.has_name = prepared.has_face, prepared.has_name
    if by_fields or "keys" in needs:
        for record, fields in zip(records, split.column("fields"), strict=True):
            _add_fields(record, fields or {}, by_fields)
    return Source(name, records, _caveats(split), ids=["id"], is_dataset=True)


def _add_fields(record: Record, fields: dict[str, object], by_fields: Collection[str]) -> None:
    known = {**fields, "id": record.id, "article_id": record.article_id}
    keys = {plain_name(name): value for name, value in known.items()} | {IMAGE: record.image}
    record.keys = {name: str(value) for name, value in keys.items() if type(value) in (str, int)}
    known["has_face"] = record.has_face
    values = {name: known.get(named_field(name, known) or name) for name in by_fields}
    record.fields = {name: value for name, value in values.items() if value is not None} or None


def _caveats(split: Split) -> list[str]:
    notes = []
    if split.synthetic:
        notes.append(f"{split.dataset.name} is synthetic: its scores say nothing about real news.")
    notes += split.dataset.caveats(split.name)
    if attached := split.dataset.manifest.attached:
        notes.append(f"Face flags are from {attached.face_model}, not from the dataset's source.")
    return notes


def discover_split(predictions: Sequence[Record], split: str | None) -> Split | None:
    """The one stored split that has all the predictions' ids. Line numbers identify none."""
    ids = {record.id for record in predictions}
    if not ids or None in ids or are_line_numbers(ids):
        return None
    matches = [
        candidate
        for root in map(store.root_of, store.stored_names())
        for candidate in Dataset(root, read_manifest(root)).splits
        if split is None or candidate.name == split_name(split)
        if len(candidate) >= len(ids) and ids.issubset(candidate.column("id"))
        if not are_line_numbers(candidate.column("id"))
    ]
    # A split that was predicted in full is meant, rather than a larger one that includes it.
    matches = [match for match in matches if len(match) == len(ids)] or matches
    if len(matches) > 1:
        raise InputError(
            f"These ids are in several stored splits: {', '.join(map(str, matches))}. Choose one "
            "with --dataset NAME and --split SPLIT."
        )
    # Opened by name, which brings a demo of an earlier revision up to date.
    return load_dataset(matches[0].dataset.name, matches[0].name) if matches else None
