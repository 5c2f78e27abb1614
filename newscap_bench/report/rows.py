"""The one type for a row of scores, be they measured, quoted from a paper or given by raters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from newscap_bench.published import TEST_SIZES, PublishedRow

if TYPE_CHECKING:
    from newscap_bench.scoring.result import Result

Figures = Mapping[str, float | None]
Intervals = Mapping[str, Sequence[float] | None]
"""Each is [low, high]."""

_BY_COLUMN = (
    "deviations",
    "missing",
    "intervals",
    "differences",
    "difference_intervals",
    "p_values",
    "adjusted_p_values",
)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One system on one set of samples. The fields are named as in a result's JSON."""

    name: str
    n: int | None = None
    runs: int = 1
    """How many training runs its scores are the mean of."""
    signature: str = ""

    # These are by column, and a column may be absent from any of them.
    scores: Figures = field(default_factory=dict)
    """With the entity scores among them: precision, PERSON_recall and so on."""
    deviations: Figures = field(default_factory=dict)
    missing: Mapping[str, int] = field(default_factory=dict)
    """How many samples have no value."""
    intervals: Intervals = field(default_factory=dict)
    differences: Figures = field(default_factory=dict)
    difference_intervals: Intervals = field(default_factory=dict)
    p_values: Figures = field(default_factory=dict)
    adjusted_p_values: Figures = field(default_factory=dict)
    columns: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The result's own account of its columns' headings and directions."""

    baseline: str = ""
    """The name of what its differences and tests are against."""
    subsets: Mapping[str, "Row"] = field(default_factory=dict)
    groups: Mapping[str, Mapping[str, "Row"]] = field(default_factory=dict)
    """By field, and then by value."""

    synthetic: bool = False
    upper_bound: bool = False
    self_reported: Sequence[str] = ()
    extra_data: str | None = None
    extra_models: str | None = None
    quoted: PublishedRow | None = None
    """Where its figures were printed, if we did not measure them."""

    @classmethod
    def from_document(cls, document: Mapping[str, Any], name: str, baseline: str = "") -> "Row":
        """From a result's JSON. Only its `n` and `scores` are required."""
        system = cls(
            name=name,
            baseline=baseline,
            runs=len(document.get("runs", ())) or 1,
            signature=document.get("signature", ""),
            columns=document.get("columns", {}),
            synthetic=document.get("synthetic", False),
            upper_bound=document.get("upper_bound", False),
            self_reported=document.get("self_reported", ()),
        )

        def on(summary: Mapping[str, Any]) -> Row:
            figures = {key: summary[key] for key in _BY_COLUMN if key in summary}
            return replace(system, n=summary["n"], scores=_scores_of(summary), **figures)

        def on_each(summaries: Mapping[str, Mapping[str, Any]]) -> dict[str, Row]:
            return {key: on(summary) for key, summary in summaries.items()}

        groups = {by: on_each(summaries) for by, summaries in document.get("groups", {}).items()}
        return replace(on(document), subsets=on_each(document.get("subsets", {})), groups=groups)

    @classmethod
    def from_published(cls, row: PublishedRow) -> "Row":
        return cls(
            name=row.system or row.preset or "",
            n=TEST_SIZES.get(row.dataset.casefold()),
            scores=row.scores,
            deviations=row.deviations,
            extra_data=row.extra_data,
            extra_models=row.extra_models,
            quoted=row,
        )

    @property
    def label(self) -> str:
        """Its name, with a warning if its captions were chosen with a look at the references."""
        if self.upper_bound and "upper bound" not in self.name.lower():
            return self.name + " (upper bound)"
        return self.name


def rows_of(results: Sequence["Result"]) -> list[Row]:
    """The rows of one result, or of the results of one comparison."""
    first = Row.from_document(results[0].to_dict(), results[0].name)
    return [first, *(Row.from_document(r.to_dict(), r.name, first.label) for r in results[1:])]


def _scores_of(summary: Mapping[str, Any]) -> Figures:
    from newscap_bench.scoring.result import columns_of  # It imports NumPy.

    return columns_of({"entities": {}, **summary})
