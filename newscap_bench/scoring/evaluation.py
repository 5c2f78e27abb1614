"""From the samples of systems and their runs to results: check, measure, estimate, write down."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from newscap_bench import __version__
from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.metrics.mention_errors import error_summary
from newscap_bench.metrics.metric import Metric
from newscap_bench.metrics.samples import SampleSet, Setup
from newscap_bench.scoring.diagnostics import diagnose
from newscap_bench.scoring.estimates import Estimate, add_tests, resampling_notes
from newscap_bench.scoring.groups import Grouping, Members, same_value
from newscap_bench.scoring.languages import language_notes
from newscap_bench.scoring.measurement import (
    OVERALL,
    Measurement,
    Summary,
    check_distinct,
    measure,
    subset_of,
)
from newscap_bench.scoring.notes import caption_notes
from newscap_bench.scoring.options import Options
from newscap_bench.scoring.result import FORMAT_VERSION, Result
from newscap_bench.scoring.samples import Samples
from newscap_bench.scoring.signature import method_part, samples_part
from newscap_bench.scoring.significance import unit_of


class Run:
    """One file of predictions.

    Making a Run is quick and checks its input, so all are made before the first is measured.
    """

    def __init__(
        self,
        name: str,
        gathered: Samples,
        setup: Setup,
        kinds: Sequence[type[Metric]],
        options: Options,
    ) -> None:
        self.name, self.gathered = name, gathered
        origin = gathered.origin
        self.samples = SampleSet(gathered.records, setup, origin.name if origin else None)
        needs = {need for kind in kinds for need in kind.needs}
        self.notes = [*gathered.notes, *language_notes(self.samples, needs, bool(options.protocol))]
        self.metrics = [kind(self.samples) for kind in kinds]
        check_distinct(metric.columns() for metric in self.metrics)
        self._method = method_part(self.samples, self.metrics)
        if origin is None and any(record.synthetic for record in gathered.records):
            self.notes.append(
                "The references are synthetic: these scores say nothing about real news."
            )

    @cached_property
    def signature(self) -> str:
        return f"{self._method}|{samples_part(self.samples)}"

    def measure(self, breakdowns: Mapping[str, Members]) -> None:
        cleaned = self.gathered.cleaned is not None
        with ExitStack() as begun:
            for metric in self.metrics:
                begun.enter_context(metric.head_start())
            _ = self.signature  # While the other cores are at work.
            # This tokenises, so that a missing Java shows before the entities are recognised.
            self.notes += caption_notes(self.samples, self.metrics, cleaned)
            self.measurement = measure(self.samples, self.metrics, breakdowns, self.notes)
        self.summaries = [group.summary() for group in self.measurement.every_group]
        named = dict(zip(_group_names(self.measurement), self.summaries, strict=True))
        for metric in self.metrics:
            # Where words could not be found, a note has already said why scores are undefined.
            if not (self.samples.unsegmented and "tokens" in metric.needs):
                self.notes += metric.notes(named)

    def details(self) -> dict[str, Any]:
        """The keys of the JSON that are this run's own."""
        measured = self.measurement
        return {
            "input": self.gathered.input or None,
            "cleaned": self.gathered.cleaned,
            "diagnostics": diagnose(self.samples, measured.mentions),
            "errors": measured.entities and error_summary(measured.entities, measured.error_kinds),
        }


def results_of(runs: Sequence[Run], options: Options, ci: bool) -> list[Result]:
    """A result for each name. With `ci`, each is tested against the first."""
    _check_comparable(runs)
    notes: list[str] = []
    breakdowns = _breakdowns([run.samples for run in runs], options.groupings, notes)
    systems: dict[str, list[Run]] = {}
    for run in runs:
        run.measure(breakdowns)
        systems.setdefault(run.name, []).append(run)

    estimates = {name: _estimates(own, options) for name, own in systems.items()}
    method = {}
    if ci:
        units = [unit_of(record) for record in runs[0].samples.records]
        for of_one_group in zip(*estimates.values(), strict=True):
            for estimate in of_one_group:
                estimate.add_intervals(units)
            add_tests(of_one_group)
        notes += [*_single_run_notes(systems), *resampling_notes(units, breakdowns)]
        method = {"resamples": options.resamples, "seed": options.seed}
    return [
        _result(own, [estimate.summary for estimate in estimates[name]], method, notes)
        for name, own in systems.items()
    ]


def _check_comparable(runs: Sequence[Run]) -> None:
    first, *others = runs
    for other in others:
        if other.signature != first.signature:
            raise InputError(
                "These scores are not comparable, since their signatures differ:\n"
                f"  {first.signature}  {first.name}\n  {other.signature}  {other.name}\n"
                "Score both against the same --refs or --dataset."
            )


def _breakdowns(
    runs: Sequence[SampleSet], groupings: Sequence[Grouping], notes: list[str]
) -> dict[str, Members]:
    """The groups of each field. All runs get the same ones, so that tests can pair them."""
    breakdowns = {}
    for grouping in groupings:
        values = _values(grouping.field, runs)
        breakdowns[grouping.field] = grouping.members(values)
        if None in values:
            notes.append(
                f"{quoted(grouping.field)} is unknown for {values.count(None):,} of "
                f"{len(values):,} samples. They count in the overall scores, and in no group."
            )
    if len(runs[0].corpora) > 1:
        breakdowns["language"] = Grouping("language").members(_values("language", runs))
    return breakdowns


def _values(field: str, runs: Sequence[SampleSet]) -> list[Any]:
    """Each sample's value of a field of `--by`, or None."""
    samples = runs[0]
    if field == "language":
        return [language or None for language in samples.languages]
    if field == "article_length":
        return [len(r.article.split()) if r.article else None for r in samples.records]
    if field == "subset":
        return list(map(subset_of, samples.records, samples.mentions))
    if field == "names":
        return [len(pair.reference) for pair in samples.mentions]

    values = []
    for versions in zip(*(run.records for run in runs), strict=True):
        given = [(record, (record.fields or {}).get(field)) for record in versions]
        known = [(record, value) for record, value in given if value not in (None, "")]
        for record, value in known[1:]:
            if not same_value(value, known[0][1]):
                raise InputError(
                    f"{known[0][0].place} and {record.place} are one sample, but differ in "
                    f"{quoted(field)}. --by needs a field that describes the sample, not a system."
                )
        values.append(known[0][1] if known else None)
    return values


def _estimates(runs: Sequence[Run], options: Options) -> list[Estimate]:
    """One system's estimates, in the order of `Measurement.every_group`."""
    by_group = zip(*(run.measurement.every_group for run in runs), strict=True)
    return [Estimate(groups, options) for groups in by_group]


def _single_run_notes(systems: Mapping[str, Sequence[Run]]) -> list[str]:
    single = [name for name, runs in systems.items() if len(runs) == 1]
    if len(single) in (0, len(systems)):
        return []
    return [
        f"With one run of {first_few(single)}, tests take its scores as fixed: they do not cover "
        "the noise of its training."
    ]


def _result(
    runs: Sequence[Run], summaries: Sequence[Summary], method: dict[str, Any], notes: list[str]
) -> Result:
    first = runs[0]
    origin, measured = first.gathered.origin, first.measurement
    each = [_result([run], run.summaries, {}, []) for run in runs] if len(runs) > 1 else []
    columns = {
        column: metric.describe(column)._asdict()
        for metric, statistics in measured.groups[OVERALL].parts.items()
        for column in metric.scores(statistics[0])
        if column in summaries[0]["scores"]
    }
    records = [record for run in runs for record in run.samples.records]
    document = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "signature": first.signature,
        **_nested(measured, summaries),
        "columns": columns,
        "runs": [_as_a_run(result) for result in each] or None,
        **method,
        "dataset": origin and {key: getattr(origin, key) for key in ("name", "split", "corpus")},
        "synthetic": any(record.synthetic for record in records) or None,
        "upper_bound": any(record.upper_bound for record in records) or None,
        "self_reported": list(first.samples.setup.own_scores) or None,
        **({"cleaned": _total(result.cleaned for result in each)} if each else first.details()),
        "notes": list(dict.fromkeys([*_notes_of(runs), *notes])),
    }
    # A key appears only where it applies, which keeps the usual result short.
    document = {key: value for key, value in document.items() if value is not None}
    return Result(first.name, first.signature, document, tuple(each), measured, origin)


def _notes_of(runs: Sequence[Run]) -> Iterator[str]:
    """A note that only some of a system's runs have says which run it is about."""
    for number, run in enumerate(runs, 1):
        for note in run.notes:
            is_shared = all(note in other.notes for other in runs)
            yield note if is_shared else f"Run {number}: {note}"


def _group_names(measured: Measurement) -> list[str]:
    """What a note calls each of `Measurement.every_group`."""
    of_fields = (f"{field} {value}" for field, own in measured.breakdowns.items() for value in own)
    return [*measured.groups, *of_fields]


def _nested(measured: Measurement, summaries: Sequence[Summary]) -> dict[str, Any]:
    """The summaries of `Measurement.every_group`, each in its place in the JSON."""
    remaining = iter(summaries)
    subsets = {name: next(remaining) for name in measured.groups}
    groups = {
        field: {value: next(remaining) for value in own}
        for field, own in measured.breakdowns.items()
    }
    return {**subsets.pop(OVERALL), "subsets": subsets, "groups": groups or None}


def _as_a_run(result: Result) -> dict[str, Any]:
    """One run's JSON, without the keys that all runs share."""
    shared = ("format_version", "version", "signature", "columns", "dataset", "notes")
    return {key: value for key, value in result.to_dict().items() if key not in shared}


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
