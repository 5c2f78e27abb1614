"""What a metric is: samples become additive statistics, and their sums become scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from newscap_bench.metrics import Better, Column
from newscap_bench.metrics.samples import SampleSet

Array = NDArray[np.float64]
Formula = Callable[[Array], dict[str, Array]]


class Metric(ABC):
    """One metric on one set of samples. Groups, intervals, tests and output are its caller's.

    A subclass defines `statistics` and `scores`. It finds the captions in
    `self.samples.raw.predictions` and `self.samples.raw.references`, and the protocol's tokens
    likewise in `self.samples.tokens`.
    """

    titles: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """By column: its heading in a table, and its title in full."""
    better: ClassVar[Better] = "higher"
    """Which scores are better: "higher", "lower", or None if they only describe captions."""
    needs: ClassVar[Collection[str]] = ("references",)
    """What it reads, of "references", "tokens", "mentions", "tags", "articles" and "images".

    One whose rules or model are made for English also needs "english".
    """
    has_head_start: ClassVar[bool] = False
    """Its statistics are then asked for last."""

    def __init__(self, samples: SampleSet) -> None:
        """Refuse here what can be known before any metric starts its work."""
        self.samples = samples

    @abstractmethod
    def statistics(self) -> Array:
        """(N, k): a row for each sample."""

    @abstractmethod
    def scores(self, sums: Array) -> dict[str, Array]:
        """(..., k) sums of statistics -> {column: (...)}, NaN where undefined.

        One row of column sums gives corpus scores, the (N, k) array itself gives per-sample scores,
        and (resamples, k) gives a bootstrap distribution.
        """

    def head_start(self) -> AbstractContextManager[object]:
        """Begin work that other cores can do until `statistics` is called within this context."""
        return nullcontext()

    def columns(self) -> Collection[str]:
        """The columns that are known before any scoring."""
        return self.titles.keys()

    def describe(self, column: str) -> Column:
        return Column(*self.titles.get(column, (column, column)), self.better)

    def subset_statistics(self, statistics: Array, members: Sequence[int]) -> Array:
        """Override this if a sample's statistics depend on the other samples."""
        return statistics[members]

    def summary(self, sums: Array) -> dict[str, dict[str, Any]]:
        """What it adds to a result's JSON, under which key."""
        return {"scores": {column: number(value) for column, value in self.scores(sums).items()}}

    def signature(self) -> dict[str, str]:
        """Whatever else can change its scores, such as a model of its own."""
        return {}

    def notes(self, summaries: Mapping[str, Mapping[str, Any]]) -> list[str]:
        """What the user should know, given the JSON of all samples and then of each group."""
        return []

    @classmethod
    def learn(cls, references: SampleSet) -> Any:
        """What `rewards` must know of all of a Scorer's references."""
        return None

    def rewards(self, learnt: Any) -> dict[str, Array]:
        """Each sample's scores, whatever the other samples are. The caller turns NaN into 0."""
        return self.scores(np.asarray(self.statistics(), np.float64))


def number(value: Any) -> float | None:
    return float(value) if value == value else None  # NaN alone differs from itself.


def missing_notes(columns: Iterable[str], overall: Mapping[str, Any]) -> list[str]:
    """A note for each of these columns in which some samples have no value."""
    missing = overall.get("missing", {})
    return [
        f"{column} has no value for {missing[column]:,} of {overall['n']:,} samples, so its "
        "score covers only the others."
        for column in columns
        if column in missing
    ]


def mean_statistics(values: Array) -> Array:
    """The columns of a metric that is a mean over samples: the sample's score, and 1."""
    return np.column_stack([values, np.ones(len(values))])


def percentage(part: Array, whole: Array) -> Array:
    """NaN where there is nothing to take a share of."""
    with np.errstate(invalid="ignore"):
        return 100 * part / whole
