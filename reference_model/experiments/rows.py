"""An experiment's figures. Measured and published ones stand in separate fields throughout."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.audit import Audit
from newscap_bench.datasets.dataset import Split
from newscap_bench.errors import InputError, first_few
from newscap_bench.published import PublishedRow, published_tables
from newscap_bench.records.rows import read_rows
from newscap_bench.scoring.result import OVERALL, Result
from reference_model.config import presets, usable
from reference_model.experiments.plan import Plan, PlannedRow

Scores = Mapping[str, float | None]
ScoreFile = Callable[[Path, Split], Result]
UNSTATED = "unstated"
# Under the gate, VACNIC's "no face, no name" holds every caption without a name.
_PAPER_SUBSETS = {OVERALL: None, "noname": "noface_noname"}


@dataclass(kw_only=True)
class RowFigures:
    entry: PlannedRow | None = None
    """None for a dataset's statistics, and for a system that is only quoted."""
    subset: str = OVERALL
    face_policy: str | None = None
    signature: str | None = None
    files: Sequence[Path] = ()
    by_seed: Sequence[Scores] = field(default_factory=list)
    quoted: PublishedRow | None = None
    against_first: Sequence[Scores] = field(default_factory=list)
    """For each seed, this row's scores less those of the table's first row."""

    @property
    def measured(self) -> Scores | None:
        return _across(self.by_seed, statistics.mean)

    @property
    def deviation(self) -> Scores | None:
        return _across(self.by_seed, statistics.stdev, at_least=2)

    @property
    def published(self) -> Scores | None:
        return dict(self.quoted.scores) if self.quoted else None

    @property
    def contrast(self) -> Scores | None:
        return _across(self.against_first, statistics.mean)

    @property
    def contrast_deviation(self) -> Scores | None:
        return _across(self.against_first, statistics.stdev, at_least=2)

    @property
    def difference(self) -> Scores | None:
        return self.measured and self.published and _minus(self.measured, self.published)

    def to_dict(self, plan: Plan) -> dict[str, Any]:
        row = {
            "dataset": plan.dataset,
            "synthetic": is_synthetic(plan.dataset),
            "preset": self.entry and self.entry.variant.preset,
            "recipe": plan.request.recipe if self.entry and self.entry.jobs else None,
            "subset": self.subset,
            "face_policy": self.face_policy,
            "seeds": self.entry and len(self.entry.jobs or self.entry.files),
            "signature": self.signature,
            "measured": self.measured,
            "deviation": self.deviation,
            "published": self.published,
            "predictions": [str(file) for file in self.files],
            "trial": self.entry is not None and plan.limit is not None,
            "limit": self.entry and plan.limit,
            "left_out": self.entry and _left_out_counts(plan, self.entry),
        }
        if self.quoted and self.quoted.system:
            row |= {"system": self.quoted.system, "quoted_from": self.quoted.source}
        if self.entry and plan.experiment.contrasts:
            row["shuffled_faces"] = self.entry.variant.shuffled_faces
            row["reinitialised_clip"] = self.entry.settings.clip_seed is not None
            row |= {"contrast": self.contrast, "contrast_deviation": self.contrast_deviation}
        return row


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


def model_rows(plan: Plan, score: ScoreFile | None) -> list[RowFigures]:
    """Without `score`, as in a dry run, the rows hold only what is published."""
    quoted = _published_rows(plan)
    rows = [RowFigures(quoted=row) for row in quoted if row.preset is None]
    for subset in _subsets(plan):
        group = [_model_row(plan, entry, subset, score) for entry in plan.entries]
        for row, entry in zip(group, plan.entries, strict=True):
            key = (entry.variant.preset, _PAPER_SUBSETS.get(subset, subset))
            row.quoted = next((q for q in quoted if (q.preset, q.subset) == key), None)
        if plan.experiment.contrasts:
            for row in group[1:]:
                row.against_first = list(map(_minus, row.by_seed, group[0].by_seed))
        rows += group
    return rows


def audit_rows(plan: Plan, audit: Audit | None) -> list[RowFigures]:
    """Table 5 has one row. Table 6 has one for each face policy."""
    quoted = next(iter(_published_rows(plan)), None)
    whole = audit and audit.tallies["all"]
    if plan.experiment.name == "table5":
        found = [_chosen(plan, whole.statistics())] if whole else []
        return [RowFigures(by_seed=found, quoted=quoted)]
    return [
        RowFigures(
            face_policy=policy,
            by_seed=[_chosen(plan, whole.subsets(gated))] if whole else [],
            quoted=quoted if gated else None,
        )
        for policy, gated in (("detected", False), ("caption-gated", True))
    ]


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


def _model_row(plan: Plan, entry: PlannedRow, subset: str, score: ScoreFile | None) -> RowFigures:
    policy = stated_policy(entry.files) if entry.files else entry.settings.face_policy
    row = RowFigures(entry=entry, subset=subset, face_policy=policy, files=entry.files)
    if score is not None:
        row.files = entry.files or [job.predictions for job in entry.jobs]
        samples = plan.selections()["test"].samples
        results = [score(file, samples) for file in row.files]
        row.signature = results[0].signature
        row.by_seed = [_chosen(plan, r.columns(subset)) for r in results if subset in r.groups]
    return row


def _subsets(plan: Plan) -> Sequence[str]:
    """VACNIC cannot tell the two subsets without a name apart, so beside it they are one."""
    subsets = plan.experiment.subsets
    if plan.corpus and "noface_noname" in subsets:
        return ["noname", *(subset for subset in subsets if not subset.endswith("_noname"))]
    return subsets


def _published_rows(plan: Plan) -> list[PublishedRow]:
    tables = [published_tables()[number] for number in plan.experiment.published]
    return [row for table in tables for row in table.rows_for(plan.corpus or "")]


def _chosen(plan: Plan, scores: Scores) -> Scores:
    return {column: scores.get(column) for column in plan.experiment.columns}


def _across(
    seeds: Sequence[Scores], summary: Callable[[list[float]], float], at_least: int = 1
) -> Scores | None:
    """A column that is undefined for one seed is undefined for all of them together."""
    if len(seeds) < at_least:
        return None
    defined = {c: [v for seed in seeds if (v := seed[c]) is not None] for c in seeds[0]}
    return {
        c: summary(values) if len(values) == len(seeds) else None for c, values in defined.items()
    }


def _minus(one: Scores, other: Scores) -> Scores:
    pairs = {column: (value, other.get(column)) for column, value in one.items()}
    return {c: None if a is None or b is None else a - b for c, (a, b) in pairs.items()}
