"""Which samples are scored: --sample, --ids, --shared-ids and --allow-missing."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from newscap_bench.errors import InputError, counted, first_few
from newscap_bench.records.files import PathLike
from newscap_bench.records.record import Record
from newscap_bench.records.rows import read_ids
from newscap_bench.records.sampling import is_a_sample, sampled_positions
from newscap_bench.records.values import parse_id


class Selection:
    def __init__(
        self, sample: int | None, ids: PathLike | Iterable[object] | None, encoding: str | None
    ) -> None:
        self._sample = sample
        self._ids = None
        if isinstance(ids, str | os.PathLike):
            self._ids = _distinct(read_ids(ids, encoding))
        elif ids is not None:
            self._ids = _distinct(parse_id(value, "ids", "id") for value in ids)

    def expected(self, references: Sequence[Record], within: Sequence[str] | None) -> set[str]:
        """The ids that will be scored, if that is not all and the references can tell."""
        if self._sample is None and self._ids is None and within is None:
            return set()
        tested = [record for record in references if record.split in (None, "test")]
        return self._chosen(within or [record.id for record in tested if record.id])

    def apply(
        self,
        records: list[Record],
        name: str,
        notes: list[str],
        within: Sequence[str] | None = None,
        whole_size: int | None = None,
    ) -> list[Record]:
        """`within` are the ids of a part of a split, which has `whole_size` samples."""
        if self._sample is None and self._ids is None and within is None:
            return records
        ids = _ids_of(records, "--sample" if self._ids is None else "--ids")
        known = set(within or ids)
        if unknown := [key for key in self._ids or () if key not in known]:
            raise InputError(
                f"--ids lists {counted(len(unknown), 'id')} that {name} lacks: "
                f"{first_few(unknown)}. Its own are spelt like {ids[0]!r}."
            )
        chosen = self._chosen(within or ids)
        kept = [record for record in records if record.id in chosen]
        size = whole_size or len(records)
        if len(kept) < size:
            others = sum(r.prediction is not None for r in records if r.id not in chosen)
            left_out = (
                f" Left out {counted(others, 'prediction')} for the others." if others else ""
            )
            notes.append(
                f"Scored on {len(kept):,} of the {size:,} samples of {name}.{left_out} Compare "
                "only with scores on the same samples."
            )
        return kept

    def _chosen(self, ids: Sequence[str]) -> set[str]:
        if self._ids is not None:
            ids = [key for key in ids if key in self._ids]
        if self._sample is not None:
            ids = [ids[position] for position in sampled_positions(ids, self._sample)]
        return set(ids)


def shared_ids(systems: Sequence[Sequence[Record]]) -> set[str]:
    """Those for which every system has a prediction."""
    each = [
        set(
            _ids_of([record for record in records if record.prediction is not None], "--shared-ids")
        )
        for records in systems
    ]
    if shared := each[0].intersection(*each[1:]):
        return shared
    raise InputError("--shared-ids: the systems have no sample in common.")


def with_empty_predictions(
    records: list[Record], name: str, references: str | None, allowed: bool, notes: list[str]
) -> list[Record]:
    """Missing predictions are refused, unless the user allows them to be scored as empty."""
    missing = [record.id or record.place for record in records if record.prediction is None]
    if not missing:
        return records
    lacking = f"{len(missing):,} of {len(records):,} ids missing ({first_few(missing)})"
    if allowed:
        notes.append(f"{lacking} and scored as empty.")
        return [
            replace(record, prediction="", predicted_mentions=(), predicted_names=())
            if record.prediction is None
            else record
            for record in records
        ]
    predicted = {record.id for record in records if record.id and record.prediction is not None}
    remedy = (
        "Predict them, or pass --allow-missing to score them as empty, or --shared-ids to leave "
        "them out."
    )
    if is_a_sample(predicted, [record.id or "" for record in records]):
        remedy = f"The predictions are of a sample, so pass --sample {len(predicted)}"
    failures = "".join(f"{note.partition(': ')[2]} " for note in notes if " failed, " in note)
    where = f" that {references} has" if references and references != name else ""
    raise InputError(f"{name}: {lacking}{where}. {failures}{remedy}")


def _ids_of(records: Sequence[Record], flag: str) -> list[str]:
    for record in records:
        if record.id is None:
            raise InputError(
                f"{record.place}: no id, and {flag} chooses samples by their ids. Add an 'id' "
                "field, or name the dataset with --dataset."
            )
    return [record.id or "" for record in records]


def _distinct(ids: Iterable[str | None]) -> Mapping[str, None]:
    if distinct := dict.fromkeys(filter(None, ids)):
        return distinct
    raise InputError("--ids lists no id.")
