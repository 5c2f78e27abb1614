"""Gathering each system's samples: its predictions, joined with the references that apply."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.records.fields import Reading, named_field
from newscap_bench.records.files import STANDARD_INPUT
from newscap_bench.records.images import ImageFolder
from newscap_bench.records.join import combine, join
from newscap_bench.records.record import Record
from newscap_bench.records.selection import Selection, shared_ids, with_empty_predictions
from newscap_bench.records.source import Captions, Source, once_each, read_source, with_fields
from newscap_bench.scoring.options import Options
from newscap_bench.text.cleaning import clean_records, clean_references
from newscap_bench.text.warnings import refuse_broken_predictions, refuse_broken_references

# The store's modules are imported where they are used, since Parquet is slow to import.
if TYPE_CHECKING:
    from newscap_bench.datasets.dataset import Split

_LONGEST_QUOTATION = 200


@dataclass(frozen=True)
class DatasetOrigin:
    """The stored split that supplied the references."""

    name: str
    split: str
    corpus: str | None

    @classmethod
    def of(cls, split: "Split") -> "DatasetOrigin":
        return cls(split.dataset.name, split.name, split.corpus)


@dataclass(frozen=True)
class Samples:
    records: list[Record]
    notes: list[str]
    origin: DatasetOrigin | None = None
    cleaned: int | None = None
    """Under --clean, how many predictions it changed."""
    input: list[dict[str, Any]] = field(default_factory=list)
    """What was read, as the JSON's `input` shows it."""


class References:
    """A file's or a dataset's, read once. With neither, the predictions must lead to their own."""

    def __init__(
        self,
        references: Any,
        options: Options,
        stored_mentions: bool,
        needs: Collection[str] = ("references",),
    ) -> None:
        if references is not None and (options.dataset or options.split):
            raise InputError("Give either --refs, or --dataset and --split, but not both.")
        self._options = options
        self._split: Split | None = None
        self._unread: Sequence[Captions] = ()
        self._files: list[Source] = []
        self._source: Source | None = None
        self._loaded: dict[tuple[str, int], Source] = {}
        if type(references).__module__.startswith("newscap_bench.datasets."):
            self._split = references
        elif references is not None:
            self._unread = references if _are_files(references) else [references]
        elif options.dataset:
            from newscap_bench.datasets import load_dataset

            self._split = load_dataset(options.dataset, options.split or "test")
        self.are_known = references is not None or self._split is not None
        if self._split is not None and "references" in needs:
            self._split.require_references("Scoring with these metrics")
        if options.pair_by and not self.are_known:
            raise InputError("--pair-by pairs two sides. Give the other with --refs or --dataset.")

        wanted = {*needs, "keys"} if self.are_known else {*needs}
        if stored_mentions or options.reference_entities:
            wanted |= {"stored", "listed"} if options.reference_entities else {"stored"}
        self._reading = Reading(
            reference_field=options.reference_field,
            id_field=options.id_field,
            pair_by=options.pair_by,
            encoding=options.encoding,
            clean=bool(options.clean),
            own_scores=tuple(options.own_columns),
            by_fields=options.by_fields,
            needs=wanted,
        )
        self._selection = Selection(options.sample, options.ids, options.encoding)
        self._images = ImageFolder(Path(options.images)) if options.images else None

    def read(self) -> Source | None:
        """Each further file adds a reference to every sample."""
        if unread := self._unread:
            self._files = [
                read_source(captions, "references", self._reading) for captions in unread
            ]
            for source in self._files:
                self._clean_references(source)
            several = len(self._files) > 1
            self._source = combine(self._files, self._reading) if several else self._files[0]
            self._unread = ()
        return self._source

    def alone(self, needs: Collection[str]) -> Samples:
        """The references without predictions, and without the articles that would fill memory."""
        origin = None
        if source := self.read():
            source = combine([source], self._reading)
        elif self._split is not None:
            from newscap_bench.datasets.lookup import load_references

            source = load_references(self._split, {*needs} & {"images", "articles"})
            self._clean_references(source)
            origin = DatasetOrigin.of(self._split)
        else:
            raise InputError("Rewards need references. Give the Scorer some, or a dataset.")
        records = self._selection.apply(source.records, source.name, [])
        if self._images:
            records = self._images.find(records, [])
        return Samples(records, [], origin)

    def gather(self, systems: Sequence[Captions]) -> list[Samples]:
        """The whole way of each file: read, join, choose the samples, and clean."""
        options = self._options
        if sum(map(_is_standard_input, (*systems, *self._unread))) > 1:
            raise InputError("Only one file can be read from standard input.")
        fields = _field_of_each(options.prediction_field, len(systems))
        gathered = [self.joined(*pair) for pair in zip(systems, fields, strict=True)]
        if options.shared_ids:
            shared = shared_ids([system.records for system in gathered])
            gathered = [_only(shared, system) for system in gathered]
        return [self.finished(system, options.allow_missing) for system in gathered]

    def joined(
        self, captions: Captions, prediction_field: str | None, discover: bool = True
    ) -> Samples:
        """The chosen samples. One that has no prediction has None for it."""
        reading = replace(self._reading, prediction_field=prediction_field)
        predictions = read_source(captions, "predictions", reading)
        notes, split, references = predictions.notes, self._split, self.read()
        _check_named_fields(reading, predictions, self._files)
        if references is None and split is None and discover:
            split = self._discover(predictions)
        if split is not None:
            # More predictions than a part has samples are those of the whole split.
            references = self._load(split.whole if len(predictions) > len(split) else split)
        if references is None or not predictions.id_field:
            self._clean_references(predictions)

        if references is None:
            records, paired_by = _with_own_references(predictions, reading), None
            chosen = self._selection.apply(records, predictions.name, notes)
        else:
            notes += references.notes
            within = None if split is None or split == split.whole else split.column("id")
            part = self._selection.expected(references.records, within)
            records, paired_by = join(predictions, references, reading, notes, part)
            size = None if split is None else len(split.whole)
            name = references.name if split is None else str(split.whole)
            chosen = self._selection.apply(records, name, notes, within, size)
        read = _what_was_read(predictions, references, paired_by, chosen)
        origin = None if split is None else DatasetOrigin.of(split)
        return Samples(chosen, notes, origin, input=[read])

    def finished(self, system: Samples, allow_missing: bool) -> Samples:
        (read,) = system.input
        notes, changed = system.notes, None
        records = with_empty_predictions(
            system.records, read["file"], read["references"], allow_missing, notes
        )
        if self._options.clean:
            changed = clean_records(records)
            notes.append(f"--clean changed {changed:,} of {len(records):,} predictions.")
        elif self._options.clean is None:
            refuse_broken_predictions(records)
        if self._images:
            records = self._images.find(records, notes)
        first = {"prediction": records[0].prediction, "reference": None}
        first["reference"] = next(iter(records[0].references), None)
        first = {side: text and text[:_LONGEST_QUOTATION] for side, text in first.items()}
        return Samples(records, notes, system.origin, changed, [read | {"first_pair": first}])

    def _discover(self, predictions: Source) -> "Split | None":
        """Predictions without references may be of an imported dataset."""
        split = self._options.split
        if any(record.references for record in predictions.records):
            if split:
                raise InputError(
                    "--split needs --dataset: without it, the file's references count."
                )
            return None
        from newscap_bench.datasets.lookup import discover_split

        found = discover_split(predictions.records, split)
        if found is not None and "references" in self._reading.needs:
            found.require_references("Scoring with these metrics")
        return found

    def _load(self, split: "Split") -> Source:
        from newscap_bench.datasets.lookup import load_references

        key = (str(split), len(split))
        if key not in self._loaded:
            needs = {*self._reading.needs, "keys", "articles", "images"}
            source = load_references(split, needs, self._reading.by_fields)
            self._clean_references(source)
            self._loaded[key] = source
        return self._loaded[key]

    def _clean_references(self, source: Source) -> None:
        if self._options.clean:
            if changed := clean_references(source.records):
                source.notes.append(f"--clean changed {counted(changed, 'reference')}.")
        elif self._options.clean is None and "references" in self._reading.needs:
            refuse_broken_references(source.records)


def identified(
    predictions: Captions, references: "Split | list[dict[str, Any]] | None", options: Options
) -> Samples:
    """A submission's captions, each once and under its sample's id. Missing ones are left out.

    The references may be a split, rows that have at least an `id`, or None where none are at hand.
    """
    side = References(references, options, stored_mentions=False, needs=())
    if source := side.read():  # A board keeps its rows sorted by id.
        source.is_dataset, source.has_order = True, False
    (prediction_field,) = _field_of_each(options.prediction_field, 1)
    system = side.joined(predictions, prediction_field, discover=False)
    by_id: dict[str, Record] = {}
    for record in system.records:
        if record.id is None:
            raise InputError(
                f"{record.place}: no id, and no copy of the dataset is at hand to pair it with. "
                "Give each row its sample's id, in an 'id' field."
            )
        if record.prediction is not None and by_id.setdefault(record.id, record) is not record:
            raise InputError(
                f"{record.place}: a second, different caption for the id {quoted(record.id)}. "
                "Keep one."
            )
    system = side.finished(replace(system, records=list(by_id.values())), allow_missing=False)
    system.input[0]["first_pair"]["reference"] = None  # A board's references may be private.
    return system


def default_name(captions: Captions, fallback: str) -> str:
    if not isinstance(captions, str | os.PathLike) or captions == STANDARD_INPUT:
        return fallback
    return Path(os.fspath(captions).removesuffix(".gz")).stem


def _field_of_each(given: Any, files: int) -> list[str | None]:
    fields = list(given or [None])
    if len(fields) not in (1, files):
        raise InputError(
            f"--prediction-field is given {len(fields)} times, for {counted(files, 'file')} of "
            "predictions. Give it once for all, or once for each."
        )
    return fields if len(fields) == files else fields * files


def _check_named_fields(reading: Reading, predictions: Source, files: Sequence[Source]) -> None:
    """A file may lack a named field if another has it. If none has, the name is mistaken."""
    sources = [predictions, *files]
    id_field = predictions.first_row and reading.id_field
    for flag, named in (("--reference-field", reading.reference_field), ("--id-field", id_field)):
        if named and not any(named_field(named, source.first_row or ()) for source in sources):
            names = " or ".join(source.name for source in sources)
            raise with_fields(f"{flag}: there is no {named!r} in {names}.", *sources)


def _with_own_references(predictions: Source, reading: Reading) -> list[Record]:
    notes = predictions.notes
    records = once_each(predictions, notes)
    if bare := [record for record in records if not record.references]:
        if "references" in reading.needs:
            raise with_fields(
                f"{bare[0].place}: no reference ({len(bare):,} of {len(records):,} records have "
                "none). References can also come from --refs FILE or --dataset NAME. Only the "
                "metrics clipscore and invented need none.",
                predictions,
            )
        records = [replace(record, references=()) for record in records]
    if len({record.id for record in records}) == len(records):
        return records
    seen: dict[object, Record] = {}
    same = [r for r in records if seen.setdefault(r.id or (r.prediction, r.references), r) is not r]
    if repeated := dict.fromkeys(record.id for record in same if record.id):
        notes.append(
            f"{counted(len(repeated), 'id')} repeated ({first_few(repeated, 3)}). Every row is "
            "scored against its own reference, so these images count more than once."
        )
    if repeats := [record for record in same if not record.id and record.references]:
        notes.append(
            f"{counted(len(repeats), 'row')} repeated exactly (first: {repeats[0].place}), and "
            "scored each time. If that is padding for several GPUs, name the id with --id-field."
        )
    return records


def _what_was_read(
    predictions: Source, references: Source | None, paired_by: str | None, records: list[Record]
) -> dict[str, Any]:
    given = predictions if references is None else references
    has_references = any(record.references for record in records)
    return {
        "file": predictions.name,
        "toolchain": predictions.toolchain.name or None,
        "prediction_field": predictions.prediction_field,
        "references": given.name if has_references or references else None,
        "reference_field": given.reference_field if has_references else None,
        "paired_by": paired_by or "row",
    }


def _only(ids: Collection[str], system: Samples) -> Samples:
    records = [record for record in system.records if record.id in ids]
    note = (
        f"Scored on the {counted(len(ids), 'sample')} that every system has. "
        f"{system.input[0]['file']} has {sum(r.prediction is not None for r in system.records):,}."
    )
    return replace(system, records=records, notes=[*system.notes, note])


def _are_files(references: object) -> bool:
    """Rather than a list of captions."""
    if not isinstance(references, list | tuple) or not references:
        return False
    # Unlike pathlib, os.path.isfile accepts a text that is too long to be a file name.
    return all(
        isinstance(item, os.PathLike)
        or _is_standard_input(item)
        or (isinstance(item, str) and os.path.isfile(item))  # noqa: PTH113
        for item in references
    ) and not all(map(_is_standard_input, references))


def _is_standard_input(captions: object) -> bool:
    return isinstance(captions, str) and captions == STANDARD_INPUT
