"""The user's own metrics, and per-sample scores that came with the predictions."""

import inspect
import math
import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from newscap_bench.errors import InputError, quoted
from newscap_bench.metrics import DEFAULT_METRICS, Column, metric_of, with_column
from newscap_bench.metrics.metric import Array, Metric, missing_notes
from newscap_bench.metrics.samples import OwnFunction
from newscap_bench.system.storage import digest
from newscap_bench.system.user_code import load_object

# The CSV outputs have columns of these names already.
_TAKEN = {
    *("system", "subset", "n", "signature", "data", "format_version", "id", "caption"),
    *("references", "has_face", "matched", "missed", "spurious", "invented", "most_missed"),
    *("dataset", "synthetic", "upper_bound", "self_reported", "run", "runs"),
    *("quoted_from", "second_hand", "printed_in"),
}
# They also add each of these to a score's name.
_SUFFIXES = (
    *("_low", "_high", "_deviation", "_missing", "_p", "_adjusted_p"),
    *("_difference", "_difference_low", "_difference_high"),
)


class _Means(Metric):
    """Means of numbers that the user supplies, on the user's scale. Some may be missing."""

    @property
    @abstractmethod
    def _columns(self) -> Mapping[str, Column]: ...

    @abstractmethod
    def _values(self, index: int) -> list[float]:
        """One sample's values, in the order of the columns. A missing one is NaN."""

    def columns(self) -> Collection[str]:
        return self._columns.keys()

    def describe(self, column: str) -> Column:
        return self._columns[column]

    def statistics(self) -> Array:
        """The values, whether each is there, and whether each is missing."""
        values = np.array([self._values(index) for index in range(len(self.samples))], np.float64)
        return np.hstack([np.nan_to_num(values), ~np.isnan(values), np.isnan(values)])

    def scores(self, sums: Array) -> dict[str, Array]:
        totals, counts, _ = np.split(sums, 3, axis=-1)
        with np.errstate(invalid="ignore"):
            return dict(zip(self._columns, np.moveaxis(totals / counts, -1, 0), strict=True))

    def summary(self, sums: Array) -> dict[str, dict[str, Any]]:
        counts = zip(self._columns, np.split(sums, 3)[2], strict=True)
        missing = {column: int(count) for column, count in counts if count}
        return super().summary(sums) | ({"missing": missing} if missing else {})

    def notes(self, summaries: Mapping[str, Mapping[str, Any]]) -> list[str]:
        return missing_notes(self._columns, next(iter(summaries.values())))


class OwnScores(_Means):
    """The fields that `--own-scores` names, such as BERTScore or a judge's ratings."""

    needs = ()

    @property
    def _columns(self) -> Mapping[str, Column]:
        return self.samples.setup.own_scores

    def _values(self, index: int) -> list[float]:
        given = self.samples.records[index].own_scores or {}
        return [given.get(field, math.nan) for field in self._columns]


class OwnFunctions(_Means):
    """The functions among `metrics`, each called on every sample's captions as they are written."""

    @property
    def _columns(self) -> Mapping[str, Column]:
        return {name: own.column for name, own in self.samples.setup.own_functions.items()}

    def _values(self, index: int) -> list[float]:
        record, values = self.samples.records[index], []
        for name, own in self.samples.setup.own_functions.items():
            try:
                value = own.compute(record.prediction or "", list(record.references))
            except Exception as error:
                raise InputError(f"{record.place}: your metric {name} raised {error!r}.") from error
            if value is not None and not (hasattr(value, "__float__") and not math.isinf(value)):
                raise InputError(
                    f"{record.place}: your metric {name} gave {quoted(value)}. It must give a "
                    "finite number, or None where it has no value."
                )
            values.append(math.nan if value is None else float(value))
        return values


class OwnMetrics:
    """Those of `metrics` that are the user's: functions, subclasses of Metric, or `module:name`."""

    def __init__(self, choices: Iterable[Any], own_scores: Mapping[str, Column]) -> None:
        self.functions: dict[str, OwnFunction] = {}
        self.kinds: list[type[Metric]] = []
        self.columns: dict[str, Column] = {}
        """All the user's columns that are known before any scoring, `own_scores` among them."""
        self.names: list[str] = []
        """What the signature calls each metric."""
        for choice in choices:
            self._add(choice)
        if self.functions:
            self.kinds.append(OwnFunctions)
        for field, column in own_scores.items():
            self._add_column(field, column)
        for name in self.columns:
            check_own_name(name, self.columns)

    def _add(self, choice: Any) -> None:
        described: dict[str, Any] = {}
        if isinstance(choice, str):
            named, described = with_column(choice)
            choice = load_object(named)
        if isinstance(choice, type) and issubclass(choice, Metric):
            self._add_class(choice, described)
        else:
            self._add_function(choice, described)
        self.names.append(_with_code_hash(choice))

    def _add_class(self, kind: type[Metric], described: Mapping[str, Any]) -> None:
        if inspect.isabstract(kind):
            raise InputError(f"Your metric {kind.__name__} must define statistics and scores.")
        if described:
            raise InputError(f"{kind.__name__} is a class: set its `titles` and `better` there.")
        self.kinds.append(kind)
        for name, titles in kind.titles.items():
            self._add_column(name, Column(*titles, kind.better))

    def _add_function(self, function: Any, described: Mapping[str, Any]) -> None:
        name = getattr(function, "__name__", "")
        if isinstance(function, type) or not callable(function) or not re.fullmatch(r"\w+", name):
            raise InputError(
                f"The metric {quoted(function)} is neither a subclass of newscap_bench.Metric nor "
                "a function with a name for its column. Write: def name(prediction, references)"
            )
        heading = getattr(function, "heading", name)
        column = Column(heading, heading, getattr(function, "better", "higher"))
        self.functions[name] = OwnFunction(function, column._replace(**described))
        self._add_column(name, self.functions[name].column)

    def _add_column(self, name: str, column: Column) -> None:
        if name in self.columns:
            raise InputError(f"Two metrics have a column {name!r}. Rename or leave out one.")
        if column.better not in ("higher", "lower", None):
            raise InputError(
                f"{name}: `better` must be 'higher', 'lower' or None, not {quoted(column.better)}."
            )
        self.columns[name] = column


def check_own_name(name: str, others: Collection[str]) -> None:
    # Under the name of a default metric's column, it would pass for a score that we computed.
    if name in _TAKEN or metric_of(name) in DEFAULT_METRICS:
        raise InputError(f"{name!r} is a column of our own. Rename your field or metric.")
    for score in (name.removesuffix(suffix) for suffix in _SUFFIXES):
        if score != name and (score in others or metric_of(score)):
            raise InputError(
                f"{name!r} is the name that CSV gives to a test or an interval of {score!r}. "
                "Rename your field or metric."
            )


def _with_code_hash(metric: Any) -> str:
    """The metric's name and a hash of its source, so that an edit changes the signature."""
    try:
        return f"{metric.__name__}-{digest(inspect.getsource(metric))[:8]}"
    except (OSError, TypeError):  # It was typed at a prompt, or is compiled.
        return str(metric.__name__)
