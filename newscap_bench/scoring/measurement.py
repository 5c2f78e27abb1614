"""Turning one run's samples into statistics: for all of them, each subset and each group."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import mean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from newscap_bench.errors import InputError
from newscap_bench.metrics import mention_errors
from newscap_bench.metrics.entities import COUNTS, MEASURES, Entities, column_name
from newscap_bench.metrics.invented import Invented
from newscap_bench.metrics.metric import Array, Metric
from newscap_bench.metrics.own import check_own_name
from newscap_bench.metrics.samples import MentionPair, SampleSet
from newscap_bench.records.record import Record
from newscap_bench.scoring.groups import Members

OVERALL = "all"
SUBSET_TITLES = {
    "face_name": "face, name",
    "noface_name": "no face, name",
    "noface_noname": "no face, no name",
    "face_noname": "face, no name",
    "noname": "no name",
}

Summary = dict[str, Any]
"""A group of samples as the JSON shows it: n, scores, entities, and what was asked for on top."""


@dataclass(frozen=True)
class Group:
    """Some samples, scored as if there were no others."""

    members: Sequence[int]
    parts: dict[Metric, Array]
    """The members' statistics under each metric."""
    corpora: Sequence[NDArray[np.intp]]
    """The rows that are scored together: all of them, or each language's."""

    @property
    def statistics(self) -> Array:
        """All metrics side by side, so that one resample serves them all."""
        return np.hstack(list(self.parts.values()))

    def scores(self, sums: Array) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        start = 0
        for metric, statistics in self.parts.items():
            columns |= metric.scores(sums[..., start : start + statistics.shape[1]])
            start += statistics.shape[1]
        return columns

    def summary(self) -> Summary:
        summaries = []
        for rows in self.corpora:
            summary: Summary = {"n": len(rows), "scores": {}, "entities": {}}
            for metric, statistics in self.parts.items():
                for key, values in metric.summary(statistics[rows].sum(axis=0)).items():
                    summary.setdefault(key, {}).update(values)
            summaries.append(summary)
        return averaged(summaries, counts=sum)


@dataclass(frozen=True)
class Measurement:
    samples: SampleSet
    groups: dict[str, Group]
    """OVERALL first, then each subset that has members."""
    breakdowns: dict[str, dict[str, Group]]
    """By field and value, the groups of `--by`."""
    entities: Entities | None
    """The metric that matches mentions, if one was chosen."""

    @property
    def mentions(self) -> Sequence[MentionPair] | None:
        return self.samples.mentions if self.entities else None

    @cached_property
    def error_kinds(self) -> Sequence[mention_errors.ErrorKinds | None]:
        """For each sample with an article, why each of its wrong mentions is wrong."""
        if self.entities is None:
            return [None] * len(self.samples)
        return mention_errors.error_kinds(self.entities)

    @property
    def every_group(self) -> list[Group]:
        """All samples, the subsets, and then the breakdowns."""
        by_field = (groups.values() for groups in self.breakdowns.values())
        return [*self.groups.values(), *chain.from_iterable(by_field)]


def measure(
    samples: SampleSet,
    metrics: Sequence[Metric],
    breakdowns: Mapping[str, Members],
    notes: list[str],
) -> Measurement:
    if samples.setup.recogniser and any("tags" in metric.needs for metric in metrics):
        _ = samples.tags  # Tagging finds the mentions too, so it goes first.
    found = {m: _statistics(m) for m in sorted(metrics, key=lambda m: m.has_head_start)}
    statistics = {metric: found[metric] for metric in metrics}
    # Only now do the columns show that have no title.
    check_distinct(metric.scores(rows[0]) for metric, rows in statistics.items())

    def groups_of(members: Members) -> dict[str, Group]:
        return {name: _group(samples, statistics, own) for name, own in members.items()}

    matchers = (metric.entities if isinstance(metric, Invented) else metric for metric in metrics)
    entities = next((matcher for matcher in matchers if isinstance(matcher, Entities)), None)
    subsets = _find_subsets(samples, notes) if entities else {}
    return Measurement(
        samples,
        groups_of({OVERALL: list(range(len(samples))), **subsets}),
        {field: groups_of(members) for field, members in breakdowns.items()},
        entities,
    )


def check_distinct(columns_by_metric: Iterable[Iterable[str]]) -> None:
    for column, count in Counter(chain.from_iterable(columns_by_metric)).items():
        if count > 1:
            raise InputError(f"Two metrics have a column {column!r}. Rename or leave out one.")


def subset_of(sample: Record, mentions: MentionPair) -> str | None:
    if sample.has_face is None or not sample.references:
        return None
    named = sample.has_name
    if named is None:
        named = any(mention.label == "PERSON" for mention in mentions.reference)
    return ("face" if sample.has_face else "noface") + ("_name" if named else "_noname")


def columns_of(summary: Mapping[str, Any]) -> dict[str, float | None]:
    """Every score of a summary under its column name: bleu4, precision, PERSON_recall and so on."""
    return dict(summary["scores"]) | {
        column_name(label, measure): values[measure]
        for label, values in summary["entities"].items()
        for measure in MEASURES
    }


def averaged(summaries: Sequence[Summary], counts: Callable[[list[int]], float]) -> Summary:
    """The mean of several languages' or runs' scores. `counts` combines what they count."""
    first = summaries[0]
    if len(summaries) == 1:
        return dict(first)

    def combined(tables: list[Mapping[str, Any]], counted: Sequence[str] = ()) -> dict[str, Any]:
        by_key = {key: [table[key] for table in tables] for key in tables[0]}
        return {k: counts(v) if k in counted else _mean(v) for k, v in by_key.items()}

    summary = {
        "n": counts([one["n"] for one in summaries]),
        "scores": combined([one["scores"] for one in summaries]),
        "entities": {
            label: combined([one["entities"][label] for one in summaries], COUNTS)
            for label in first["entities"]
        },
    }
    missing = [one.get("missing", {}) for one in summaries]
    if any(missing):
        columns = dict.fromkeys(chain.from_iterable(missing))
        summary["missing"] = {c: counts([one.get(c, 0) for one in missing]) for c in columns}
    return summary


def _mean(scores: list[Any]) -> float | None:
    """None if any score is undefined, since a mean of the rest would pass for the mean of all."""
    return None if None in scores else float(mean(scores))


def _statistics(metric: Metric) -> Array:
    """The metric's statistics. Their shape and its formula are checked: it may be the user's."""
    rows = np.asarray(metric.statistics(), np.float64)
    if rows.ndim != 2 or len(rows) != len(metric.samples):
        raise InputError(
            f"{type(metric).__name__}.statistics must give a row for each of the "
            f"{len(metric.samples):,} samples, as an N x k array. Its shape is {rows.shape}."
        )
    # Only the last axis has the length k, so a formula that indexes another gives itself away.
    many = (3, 3) if rows.shape[1] == 2 else (2, 2)
    wrong_axis = InputError(
        f"{type(metric).__name__}.scores is given many sums at once, for per-sample scores and "
        "resamples. Index their last axis: sums[..., 0] and not sums[0]."
    )
    try:
        columns = metric.scores(np.tile(rows[0], (*many, 1)))
    except IndexError as error:
        raise wrong_axis from error
    if any(np.shape(values) != many for values in columns.values()):
        raise wrong_axis
    for column in columns.keys() - set(metric.columns()):
        check_own_name(column, columns)
    return rows


def _group(samples: SampleSet, statistics: Mapping[Metric, Array], members: list[int]) -> Group:
    positions = np.array(members)
    parts = {metric: rows[positions] for metric, rows in statistics.items()}
    corpora = []
    for language, corpus in samples.corpora.items():
        rows = np.flatnonzero(np.isin(positions, corpus))
        if not len(rows):
            continue
        corpora.append(rows)
        for metric, own in parts.items():
            if language in samples.unsegmented and "tokens" in metric.needs:
                own[rows] = np.nan
            elif len(rows) < len(samples):
                own[rows] = metric.subset_statistics(statistics[metric], positions[rows].tolist())
    return Group(members, parts, corpora)


def _find_subsets(samples: SampleSet, notes: list[str]) -> Members:
    """The members of each subset that has any."""
    unknown = sum(record.has_face is None for record in samples.records)
    if unknown == len(samples) or not samples.has_references:
        return {}
    if unknown:
        notes.append(
            f"'has_face' is unknown for {unknown:,} of {len(samples):,} samples. They count in the "
            "overall scores, and in no subset."
        )
    members: Members = {name: [] for name in SUBSET_TITLES}
    for index, subset in enumerate(map(subset_of, samples.records, samples.mentions)):
        if subset:
            members[subset].append(index)
            if subset.endswith("_noname"):
                members["noname"].append(index)
    return {name: indices for name, indices in members.items() if indices}
