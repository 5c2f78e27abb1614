"""An experiment's figures. Measured and published ones stand in separate fields throughout."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.audit import Audit
from newscap_bench.errors import InputError, first_few
from newscap_bench.published import PublishedRow, published_tables
from newscap_bench.records.rows import read_rows
from newscap_bench.report.rows import Figures, Row
from newscap_bench.scoring.options import listed
from newscap_bench.scoring.result import OVERALL, Result
from reference_model.config import presets, usable
from reference_model.experiments.plan import Plan, PlannedRow
from reference_model.experiments.tables import CAPTION_COLUMNS

UNSTATED = "unstated"
# Under the gate, VACNIC's "no face, no name" holds every caption without a name.
_PAPER_SUBSETS = {OVERALL: None, "noname": "noface_noname"}


@dataclass(kw_only=True)
class RowFigures:
    entry: PlannedRow | None = None
    """None for a dataset's statistics, and for a system that is only quoted."""
    subset: str = OVERALL
    face_policy: str | None = None
    files: Sequence[Path] = ()
    measured: Row | None = None
    """In an experiment of contrasts, its differences are those from the first row."""
    scored: int | None = None
    """How many samples were scored, in all subsets together."""
    published: Row | None = None
    contrast_deviation: Figures | None = None

    @property
    def less_published(self) -> Row | None:
        """The measured row, with its differences from the published one and their intervals."""
        if self.measured is None or self.published is None:
            return None
        differences: dict[str, float | None] = {}
        intervals = {}
        for column, quoted in self.published.scores.items():
            score = self.measured.scores.get(column)
            differences[column] = None if score is None or quoted is None else score - quoted
            interval = self.measured.intervals.get(column)
            if interval and quoted is not None:
                intervals[column] = [end - quoted for end in interval]
        return replace(self.measured, differences=differences, difference_intervals=intervals)

    def to_dict(self, plan: Plan, columns: Sequence[str]) -> dict[str, Any]:
        def chosen(row: Row | None, kind: str) -> dict[str, Any] | None:
            figures = getattr(row, kind, None)
            return {column: figures.get(column) for column in columns} if figures else None

        entry, measured, compared = self.entry, self.measured, self.less_published
        values = {
            "dataset": plan.dataset,
            "synthetic": is_synthetic(plan.dataset) or bool(measured and measured.synthetic),
            "preset": entry and entry.variant.preset,
            "recipe": plan.request.recipe if entry and entry.jobs else None,
            "subset": self.subset,
            "face_policy": self.face_policy,
            "seeds": entry and len(entry.jobs or entry.files),
            "n": measured and measured.n,
            "signature": (measured and measured.signature) or None,
            "measured": chosen(measured, "scores"),
            "deviation": chosen(measured, "deviations"),
            "interval": chosen(measured, "intervals"),
            "published": self.published and dict(self.published.scores),
            "difference": chosen(compared, "differences"),
            "difference_interval": chosen(compared, "difference_intervals"),
            "predictions": [str(file) for file in self.files],
            "trial": entry is not None and plan.limit is not None,
            "limit": entry and plan.limit,
            "left_out": entry and _left_out_counts(plan, entry),
        }
        quoted = self.published and self.published.quoted
        if quoted and quoted.system:
            values |= {"system": quoted.system, "quoted_from": quoted.source}
        if entry and plan.experiment.contrasts:
            values |= {
                "shuffled_faces": entry.variant.shuffled_faces,
                "reinitialised_clip": entry.settings.clip_seed is not None,
                "contrast": chosen(measured, "differences"),
                "contrast_deviation": self.contrast_deviation,
                "contrast_interval": chosen(measured, "difference_intervals"),
                "contrast_p": chosen(measured, "adjusted_p_values"),
            }
        return values


def _left_out_counts(plan: Plan, entry: PlannedRow) -> dict[str, int]:
    """By split. Of a row from files, only the scored samples are known."""
    counts = {}
    for name, selection in plan.selections().items():
        if name == "test":
            counts[name] = len(selection.left_out)
        elif entry.jobs:
            split = open_dataset(plan.dataset).split(name)
            counts[name] = min(
                len(usable.select(split, job.training_settings).left_out) for job in entry.jobs
            )
    return counts


def is_synthetic(dataset: str) -> bool:
    return presets.is_demo(dataset) or (
        store.is_stored(dataset) and open_dataset(dataset).synthetic
    )


def model_rows(plan: Plan, results: Mapping[str, Result]) -> list[RowFigures]:
    """`results` are by label. In a dry run there are none, and the rows hold what is published."""
    quoted = _published_rows(plan)
    rows = [RowFigures(published=Row.from_published(row)) for row in quoted if row.preset is None]
    by_preset = {(row.preset, row.subset): Row.from_published(row) for row in quoted}
    policies = [
        stated_policy(entry.files) if entry.files else entry.settings.face_policy
        for entry in plan.entries
    ]
    for subset in _subsets(plan):
        for entry, policy in zip(plan.entries, policies, strict=True):
            row = RowFigures(entry=entry, subset=subset, face_policy=policy, files=entry.files)
            row.published = by_preset.get(
                (entry.variant.preset, _PAPER_SUBSETS.get(subset, subset))
            )
            if entry.variant.label in results:
                row.files = entry.files or [job.predictions for job in entry.jobs]
                _add_measurements(row, plan, results[entry.variant.label], results)
            rows.append(row)
    return rows


def _add_measurements(
    row: RowFigures, plan: Plan, result: Result, results: Mapping[str, Result]
) -> None:
    first = next(iter(results.values()))
    measured = _on_subset(result, row.subset, "" if result is first else first.name)
    if not plan.experiment.contrasts:  # The paper's tables test nothing.
        measured = replace(measured, differences={}, adjusted_p_values={})
    elif result is not first and result.runs and measured.scores:
        own, others = ([_on_subset(run, row.subset) for run in r.runs] for r in (result, first))
        row.contrast_deviation = {
            column: _deviation_of_differences(own, others, column)
            for column in plan.experiment.columns
        }
    row.measured, row.scored = measured, result.n


def _on_subset(result: Result, subset: str, baseline: str = "") -> Row:
    """Without scores if no sample is known to be in the subset."""
    whole = Row.from_document(result.to_dict(), result.name, baseline)
    if subset == OVERALL:
        return whole
    return whole.subsets.get(subset) or Row(name=result.name, signature=result.signature)


def _deviation_of_differences(own: list[Row], others: list[Row], column: str) -> float | None:
    """Seed by seed. If one seed has no score, there is none."""
    differences = []
    for one, other in zip(own, others, strict=True):
        score, other_score = one.scores.get(column), other.scores.get(column)
        if score is None or other_score is None:
            return None
        differences.append(score - other_score)
    return statistics.stdev(differences)


def audit_rows(plan: Plan, audit: Audit | None) -> list[RowFigures]:
    """Table 5 has one row. Table 6 has one for each face policy."""
    published = next(map(Row.from_published, _published_rows(plan)), None)
    whole = audit.tallies["all"] if audit else None
    if plan.experiment.name == "table5":
        measured = Row(name=plan.dataset, scores=whole.statistics()) if whole else None
        return [RowFigures(measured=measured, published=published)]
    return [
        RowFigures(
            face_policy=policy,
            measured=Row(name=policy, scores=whole.subsets(gated)) if whole else None,
            published=published if gated else None,
        )
        for policy, gated in (("detected", False), ("caption-gated", True))
    ]


def blocks_of(plan: Plan, rows: Sequence[RowFigures]) -> list[Sequence[str]]:
    """The experiment's blocks of columns, and one more for the scores that options have added."""
    usual = ("bleu1", "bleu2", "bleu3", *CAPTION_COLUMNS)
    added = [column for row in rows if row.measured for column in row.measured.columns]
    for label in listed(plan.request.scoring.get("entity_types")):
        added += [f"{label.upper()}_precision", f"{label.upper()}_recall"]
    added = [c for c in dict.fromkeys(added) if c not in (*usual, *plan.experiment.columns)]
    return [*plan.experiment.blocks, added] if added else list(plan.experiment.blocks)


def stated_policy(files: Sequence[Path]) -> str | None:
    """The face policy that `predict` wrote on each line. It is never guessed from the preset."""
    policies = set()
    for file in files:
        found = set()
        with suppress(InputError):  # Not every format that `eval` reads is made of rows.
            found = {str(row.get("face_policy", UNSTATED) or "") for _, row in read_rows(str(file))}
        policies |= found or {UNSTATED}
    if len(policies) > 1:
        raise InputError(
            f"{', '.join(map(str, files))}: the lines give the face policies "
            f"{first_few(sorted(policies))}, and one row can have only one."
        )
    return policies.pop() or None


def _subsets(plan: Plan) -> Sequence[str]:
    """VACNIC cannot tell the two subsets without a name apart, so beside it they are one."""
    subsets = plan.experiment.subsets
    if plan.corpus and "noface_noname" in subsets:
        return ["noname", *(subset for subset in subsets if not subset.endswith("_noname"))]
    return subsets


def _published_rows(plan: Plan) -> list[PublishedRow]:
    tables = [published_tables()[number] for number in plan.experiment.published]
    return [row for table in tables for row in table.rows_for(plan.corpus or "")]
