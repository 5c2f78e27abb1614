"""Gathering each system's samples: its predictions, joined with the references that apply."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from newscap_bench.errors import InputError
from newscap_bench.records.advice import whole_advice
from newscap_bench.records.fields import Reading, Side
from newscap_bench.records.files import STANDARD_INPUT
from newscap_bench.records.join import combine, join, matched, with_inline_references
from newscap_bench.records.record import Record
from newscap_bench.records.sampling import sampled_positions
from newscap_bench.records.shapes import name_of
from newscap_bench.records.source import Captions, Source, read_source
from newscap_bench.scoring.options import Options, listed
from newscap_bench.system.exhaustion import explaining_exhaustion
from newscap_bench.text.cleaning import clean_records

# The store's modules are imported where they are used, since Parquet is slow to import.
if TYPE_CHECKING:
    from newscap_bench.datasets.dataset import Split
    from newscap_bench.datasets.lookup import StoredReferences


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
    """What was read from each file, as the JSON's `input` shows it."""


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
        self._reading = Reading(
            prediction_field=options.prediction_field,
            reference_field=options.reference_field,
            id_field=options.id_field,
            encoding=options.encoding,
            stored_mentions=stored_mentions,
            clean=options.clean,
            own_scores=listed(options.own_scores),
        )
        self._split: Split | None = None
        self._source: Source | None = None
        self._unread: Sequence[Captions] = ()
        if type(references).__module__.startswith("newscap_bench.datasets."):
            self._split = references
        elif references is not None:
            self._unread = references if _are_files(references) else [references]
        elif options.dataset:
            from newscap_bench.datasets import load_dataset

            self._split = load_dataset(options.dataset, options.split or "test")
        self.are_known = references is not None or self._split is not None

    def read(self) -> Source | None:
        """Each further file adds a reference to every sample."""
        if unread := self._unread:
            self._source = combine([self._read(captions, "references") for captions in unread])
            self._unread = ()
        return self._source

    def alone(self, needs: Collection[str]) -> Samples:
        """The references without predictions, and without the articles that would fill memory."""
        if source := self.read():
            return Samples(self._sampled(source.records, []), [])
        if self._split is None:
            raise InputError("Rewards need references. Give the Scorer some, or a dataset.")
        from newscap_bench.datasets.lookup import load_references

        split = self._split.sample(self._options.sample) if self._options.sample else self._split
        stored = load_references(split, images="images" in needs)
        return Samples(stored.references, [], DatasetOrigin.of(split))

    def gather(self, systems: Sequence[Captions]) -> list[Samples]:
        if sum(map(_is_standard_input, (*systems, *self._unread))) > 1:
            raise InputError("Only one file can be read from standard input.")
        with whole_advice(systems, self._unread, self._reading, joined=self.are_known):
            gathered = [self._joined(self._read(system, "predictions")) for system in systems]
        return list(map(_cleaned, gathered)) if self._options.clean else gathered

    def _read(self, captions: Captions, side: Side) -> Source:
        with explaining_exhaustion(f"reading {name_of(captions, side)}"):
            return read_source(captions, side, self._reading)

    def _joined(self, predictions: Source) -> Samples:
        notes = list(predictions.notes)
        if self._split is not None:
            return self._with_stored(predictions, self._stored, notes)
        if source := self.read():
            notes += source.notes
            return Samples(self._with_source(predictions, source, notes), notes)
        if not any(record.references for record in predictions.records):
            from newscap_bench.datasets.lookup import discover_split

            if split := discover_split(predictions.records, self._options.split):
                notes.append(f"References are from {split}, the stored split that has these ids.")
                return self._with_stored(predictions, self._load(split), notes)
        elif self._options.split:
            raise InputError("--split needs --dataset: without it, the file's references are used.")
        # Without references, this explains how to supply them.
        return Samples(self._sampled(with_inline_references(predictions, notes), notes), notes)

    @cached_property
    def _stored(self) -> "StoredReferences":
        assert self._split is not None
        return self._load(self._split)

    def _load(self, split: "Split") -> "StoredReferences":
        from newscap_bench.datasets.lookup import load_references

        mentions = self._reading.stored_mentions
        return load_references(split, articles=True, images=True, mentions=mentions)

    def _with_stored(
        self, predictions: Source, stored: "StoredReferences", notes: list[str]
    ) -> Samples:
        from newscap_bench.datasets.lookup import match_predictions

        found = match_predictions(predictions.records, stored, self._options.sample)
        notes += found.notes
        # A dataset's order is not its users' order, so only ids can pair the two.
        identified = replace(predictions, records=found.predictions, ordered=False)
        references = Source(found.name, found.references)
        records = join(identified, references, self._options.allow_missing, notes)
        for record in records:
            record.synthetic = found.split.synthetic
        return Samples(records, notes, DatasetOrigin.of(found.split))

    def _with_source(self, predictions: Source, whole: Source, notes: list[str]) -> list[Record]:
        """Under --sample, the predictions may be those of the sample, or of any more images."""
        allow_missing, size = self._options.allow_missing, self._options.sample
        if size is None:
            return join(predictions, whole, allow_missing, notes)
        predictions, whole = matched(predictions, whole, notes)
        known = {record.id for record in whole.records} - {None}
        if len(predictions.records) > size and not any(r.id in known for r in predictions.records):
            # They pair by order, so the whole file must be joined first.
            return self._sampled(join(predictions, whole, allow_missing, notes), notes)
        part = replace(whole, records=self._sampled(whole.records, notes))
        others = known - {record.id for record in part.records}
        kept = [record for record in predictions.records if record.id not in others]
        return join(replace(predictions, records=kept), part, allow_missing, notes)

    def _sampled(self, records: list[Record], notes: list[str]) -> list[Record]:
        if self._options.sample is None:
            return records
        for record in records:
            if record.id is None:
                raise InputError(
                    f"{record.place}: no id, and --sample chooses images by their ids. Add an 'id' "
                    "field, or name the dataset with --dataset."
                )
        ids = list(dict.fromkeys(str(record.id) for record in records))
        chosen = {ids[position] for position in sampled_positions(ids, self._options.sample)}
        if len(chosen) < len(ids):
            notes.append(f"These scores are of a sample of {len(chosen):,} of {len(ids):,} images.")
        return [record for record in records if record.id in chosen]


def identified(
    predictions: Captions, references: "Split | list[dict[str, Any]] | None", options: Options
) -> Samples:
    """A submission's captions, each once and under its sample's id.

    The references may be a split, rows that have at least an `id`, or None where none are at hand.
    """
    samples = References(references, options, False, needs=()).gather([predictions])[0]
    return samples


def default_name(captions: Captions, fallback: str) -> str:
    if not isinstance(captions, str | os.PathLike) or captions == STANDARD_INPUT:
        return fallback
    return Path(os.fspath(captions).removesuffix(".gz")).stem


def _cleaned(samples: Samples) -> Samples:
    changed = clean_records(samples.records)
    note = f"--clean changed {changed:,} of {len(samples.records):,} predictions."
    return replace(samples, notes=[*samples.notes, note], cleaned=changed)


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
