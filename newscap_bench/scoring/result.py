"""What `evaluate` returns: the result document, and the ways to read it."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from newscap_bench.errors import InputError
from newscap_bench.metrics.entities import MEASURES
from newscap_bench.metrics.metric import number
from newscap_bench.scoring.measurement import OVERALL, Measurement, Summary, columns_of, subset_of
from newscap_bench.scoring.samples import DatasetOrigin

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FORMAT_VERSION", "OVERALL", "Result", "columns_of"]

FORMAT_VERSION = 1
_SUMMARY_KEYS = (
    *("n", "scores", "entities", "missing", "deviations", "intervals"),
    *("differences", "difference_intervals", "p_values", "adjusted_p_values"),
)


@dataclass(frozen=True)
class Result:
    """Scores are x 100, unrounded, and None where undefined. docs/commands.md lists the keys.

    With several runs they are the means. A result never changes: every list and dictionary that
    it hands out is the caller's own copy.
    """

    name: str
    signature: str
    _document: dict[str, Any] = field(repr=False)
    _runs: tuple["Result", ...] = field(repr=False)
    # These two serve the reports, and may change between releases.
    measurement: Measurement = field(repr=False, compare=False)
    """The first run's."""
    origin: DatasetOrigin | None = field(repr=False, compare=False)

    @property
    def n(self) -> int:
        return int(self._document["n"])

    @property
    def scores(self) -> dict[str, float | None]:
        return dict(self._document["scores"])

    @property
    def entities(self) -> dict[str, dict[str, Any]]:
        return self._copy_of("entities")

    @property
    def intervals(self) -> dict[str, list[float] | None]:
        return self._copy_of("intervals")

    @property
    def runs(self) -> list["Result"]:
        """Each run's own result, if there are several."""
        return list(self._runs)

    @property
    def deviations(self) -> dict[str, float | None]:
        """By column, the standard deviation over the runs, if there are several."""
        return self._copy_of("deviations")

    @property
    def subsets(self) -> dict[str, Summary]:
        return self._copy_of("subsets")

    @property
    def groups(self) -> dict[str, dict[str, Summary]]:
        """By field and value, the groups that `by` asked for, and each of several languages."""
        return self._copy_of("groups")

    @property
    def summaries(self) -> dict[str, Summary]:
        """All samples under "all", then the subsets."""
        overall = {key: self._document[key] for key in _SUMMARY_KEYS if key in self._document}
        return {OVERALL: deepcopy(overall), **self.subsets}

    @property
    def synthetic(self) -> bool:
        return "synthetic" in self._document

    @property
    def upper_bound(self) -> bool:
        """The predictions were chosen with a look at the references."""
        return "upper_bound" in self._document

    @property
    def self_reported(self) -> list[str]:
        """The columns that came with the predictions."""
        return list(self._document.get("self_reported", ()))

    @property
    def resamples(self) -> int | None:
        return self._document.get("resamples")

    @property
    def cleaned(self) -> int | None:
        """Under `clean`, how many predictions it changed."""
        return self._document.get("cleaned")

    @property
    def errors(self) -> dict[str, Any] | None:
        """Why mentions were spurious or missed, where articles are known. Runs have their own."""
        return self._copy_of("errors") or None

    @property
    def diagnostics(self) -> dict[str, Any] | None:
        return self._copy_of("diagnostics") or None

    @property
    def notes(self) -> list[str]:
        return list(self._document["notes"])

    def figure(self, kind: str, column: str, subset: str = OVERALL) -> Any:
        """`kind` is a key of the JSON, such as "intervals". None if it was not computed."""
        return deepcopy(self._summary(subset).get(kind, {}).get(column))

    def columns(self, subset: str = OVERALL) -> dict[str, float | None]:
        """Every score under its column name: bleu4, precision, PERSON_recall and so on."""
        return columns_of(self._summary(subset))

    def to_dict(self) -> dict[str, Any]:
        return deepcopy(self._document)

    def to_pandas(self, by: str | None = None) -> "pd.DataFrame":
        """One row for all samples and one per subset, or one per group of the field `by`."""
        import pandas as pd

        if by and by not in self.groups:
            raise InputError(f"This result has no groups by {by!r}. Score with by={by!r}.")
        summaries = self.groups[by] if by else self.summaries
        frame = pd.DataFrame(map(columns_of, summaries.values()), dtype=float)
        frame.insert(0, "n", [summary["n"] for summary in summaries.values()])
        return frame.set_axis(pd.Index(list(summaries), name=by or "subset"))

    def per_sample(self) -> Iterator[dict[str, Any]]:
        """Each sample's captions and scores, and its matched, missed and spurious entities."""
        if not self._runs:
            yield from _rows(self.measurement, list(self.scores))
        for count, run in enumerate(self._runs, 1):
            for row in run.per_sample():
                yield row | {"run": count}

    def _summary(self, subset: str) -> Summary:
        return self._document if subset == OVERALL else self._document["subsets"][subset]

    def _copy_of(self, key: str) -> dict[str, Any]:
        return deepcopy(dict(self._document.get(key, {})))


def _rows(measured: Measurement, score_names: list[str]) -> Iterator[dict[str, Any]]:
    overall, mentions = measured.groups[OVERALL], measured.mentions
    columns = overall.scores(overall.statistics)
    values = {name: list(map(number, column.tolist())) for name, column in columns.items()}
    group_of = {
        name: {member: value for value, group in groups.items() for member in group.members}
        for name, groups in measured.breakdowns.items()
    }
    for index, record in enumerate(measured.samples.records):
        row: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "id": record.id,
            "caption": record.prediction,
            "references": list(record.references),
            "has_face": record.has_face,
            "subset": subset_of(record, mentions[index]) if mentions else None,
            "scores": {name: values[name][index] for name in score_names},
            "entities": {name: values[name][index] for name in MEASURES if name in values},
        }
        row["entities"] |= _mentions_of(measured, index)
        if measured.samples.languages[index]:
            row["language"] = measured.samples.languages[index]
        if group_of:
            row["groups"] = {name: own.get(index) for name, own in group_of.items()}
        yield row


def _mentions_of(measured: Measurement, index: int) -> dict[str, list[dict[str, Any]]]:
    if measured.entities is None:
        return {}
    outcome = measured.entities.outcome(measured.samples.mentions[index])._asdict()
    found = {side: [mention._asdict() for mention in own] for side, own in outcome.items()}
    if kinds := measured.error_kinds[index]:
        for side, own in kinds._asdict().items():
            for mention, kind in zip(found[side], own, strict=True):
                mention["kind"] = kind
    return found
