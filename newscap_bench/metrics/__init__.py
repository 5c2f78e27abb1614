"""The metrics on offer, and their columns. This file is light enough for `--help` to import."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from newscap_bench.metrics.metric import Metric

METRICS = (
    "bleu",
    "meteor",
    "rouge_l",
    "chrf",
    "cider",
    "entities",
    "invented",
    "proper_nouns",
    "rare_nouns",
    "style",
    "components",
    "clipscore",
)
"""Each is a file or folder here, whose `METRIC` is a subclass of `metric.Metric`."""
DEFAULT_METRICS = ("bleu", "meteor", "rouge_l", "cider", "entities")
MULTILINGUAL_METRICS = ("bleu", "chrf", "cider")
"""The default under a protocol for any language."""
ENGINES = ("native", "pycocoevalcap")
ENTITY_TYPES = ("PERSON", "GPE", "ORG", "DATE")
"""Those that VACNIC reports, and that are always scored."""

Better = Literal["higher", "lower"] | None
"""None for a score that describes captions, such as their length, or if it is unknown."""


class Column(NamedTuple):
    """How a score is shown."""

    heading: str
    title: str
    """The heading in full."""
    better: Better = "higher"


def load_metric(name: str) -> "type[Metric]":
    metric: type[Metric] = import_module(f"{__name__}.{name}").METRIC
    return metric


def prepare() -> None:
    """Do the native engine's one-time work now, rather than on first use."""
    from newscap_bench.metrics.samples import SampleSet

    samples = SampleSet.of(["a cat sat", "two dogs"], [["the cat sat"], ["a dog", "two hounds"]])
    for metric in map(load_metric, DEFAULT_METRICS):
        if "tokens" in metric.needs:
            metric(samples).statistics()


def metric_of(column: str) -> str | None:
    """The metric that gives this column a title."""
    usual_first = (*DEFAULT_METRICS, *METRICS)  # The others then need not be imported.
    return next((name for name in usual_first if column in load_metric(name).titles), None)


def column_of(column: str, document: Mapping[str, Any] | None = None) -> Column:
    """How any column is shown. Only a result's JSON can tell that for the user's own columns."""
    if document and column in document.get("columns", ()):
        return Column(**document["columns"][column])
    if document and column in document.get("self_reported", ()):
        return Column(column, column, None)
    if name := metric_of(column):
        metric = load_metric(name)
        return Column(*metric.titles[column], metric.better)
    label, _, measure = column.rpartition("_")
    of_one_type = {"precision": ("P", measure), "recall": ("R", measure), "f1": ("F1", "F1")}
    if label and measure in of_one_type:
        short, long = of_one_type[measure]
        return Column(f"{label} {short}", f"{label} {long}")
    return Column(column, column)


def with_column(given: str) -> tuple[str, dict[str, Any]]:
    """Split a user's `NAME[=HEADING][:lower]` into the name and what it says of the Column."""
    described: dict[str, Any] = {}
    if given.endswith((":lower", ":higher")):
        given, _, described["better"] = given.rpartition(":")
    name, _, heading = (part.strip() for part in given.partition("="))
    if heading:
        described |= {"heading": heading, "title": heading}
    return name, described
