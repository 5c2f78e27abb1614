"""From what was asked for to the runs and files behind each row."""

import filecmp
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.store import DEMO
from newscap_bench.errors import InputError
from newscap_bench.published import DATASET_TITLES
from reference_model.config import presets, usable
from reference_model.config.settings import Settings
from reference_model.experiments.jobs import Job
from reference_model.experiments.tables import Experiment, Variant


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions:
    """The options of `newscap-bench reproduce`."""

    datasets: Sequence[str] = (DEMO,)
    only: Sequence[str] = ()
    predictions: Sequence[tuple[str, Path]] = ()
    seeds: int = 1
    recipe: str = "paper"
    overrides: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class PlannedRow:
    """A variant with the source of its captions: a job for each seed, or the user's files."""

    variant: Variant
    settings: Settings
    jobs: Sequence[Job]
    files: Sequence[Path]


@dataclass(frozen=True)
class Plan:
    """One experiment on one dataset."""

    experiment: Experiment
    dataset: str
    corpus: str | None
    """The key of VACNIC's figures for this dataset, if it has any."""
    entries: Sequence[PlannedRow]
    request: ReproduceOptions

    @property
    def limit(self) -> int | None:
        """How many samples of each split a trial uses. None: this is no trial."""
        return self.entries[0].settings.limit if self.entries else None

    @property
    def splits(self) -> Sequence[str]:
        """The splits that its rows read."""
        trains = any(entry.jobs for entry in self.entries)
        return ("train", "val") * trains + ("test",) * bool(self.entries)

    @property
    def text_only(self) -> Settings:
        """Settings under which a row reads, and leaves out, what every row of the table does."""
        return self.entries[0].settings.replace(visual="off", names="off", retrieval=False)

    def selections(self) -> dict[str, usable.Selection]:
        """By split, the samples of all its rows. Empty until the dataset is there."""
        splits = open_dataset(self.dataset).splits if store.is_stored(self.dataset) else []
        return {s.name: usable.select(s, self.text_only) for s in splits if s.name in self.splits}


def make_plans(experiments: Sequence[Experiment], request: ReproduceOptions) -> list[Plan]:
    if request.predictions and len(request.datasets) > 1:
        raise InputError("A file holds captions for one dataset: give --predictions one --dataset.")
    plans = [_plan(e, dataset, request) for e in experiments for dataset in request.datasets]
    _require_rows_named(plans, request)
    return [plan for plan in plans if plan.entries or not request.only]


def _plan(experiment: Experiment, dataset: str, request: ReproduceOptions) -> Plan:
    if experiment.contrasts and request.predictions:
        raise InputError(f"{experiment.name} varies how one model is run, so no file can fill it.")
    for name in request.overrides:
        if any(name in variant.changes for variant in experiment.variants):
            option = "--faces" if name == "faces" else f"--set {name}"
            raise InputError(f"{experiment.name} varies {name} itself. Leave {option} out.")
    corpus = presets.corpus_of(dataset)
    corpus = corpus if corpus in DATASET_TITLES else None
    entries = []
    for variant in experiment.variants:
        files = [file for name, file in request.predictions if _same(name, variant, dataset)]
        _require_distinct_files(files, variant)
        if files or not request.only or any(_same(n, variant, dataset) for n in request.only):
            # The published figures were made under the face gate.
            policy = "caption-gated" if corpus else "detected"
            overrides = {
                "faces": policy,
                **request.overrides,
                **variant.changes,
                "same_samples": True,
            }
            settings = presets.resolve(variant.preset, dataset, overrides, request.recipe)
            jobs = [
                Job(dataset, settings.replace(seed=settings.seed + n), variant.shuffled_faces)
                for n in range(0 if files else request.seeds)
            ]
            entries.append(PlannedRow(variant, settings, jobs, files))
    plan = Plan(experiment, dataset, corpus, entries, request)
    _require_distinct_rows(plan)
    return plan


def _same(preset: str, variant: Variant, dataset: str) -> bool:
    """By their settings, so that `base` also names the row `model5`."""
    return presets.resolve(preset, dataset, {}) == presets.resolve(variant.preset, dataset, {})


def _require_distinct_files(files: Sequence[Path], variant: Variant) -> None:
    """One file under two names, or a copy of it, would pass for two seeds that agree."""
    for one, other in combinations(files, 2):
        if filecmp.cmp(one, other, shallow=False):
            raise InputError(
                f"{one} and {other} are the same predictions, so they cannot be two seeds of "
                f"{variant.preset}. Give them once."
            )


def _require_rows_named(plans: Sequence[Plan], request: ReproduceOptions) -> None:
    for name in (*request.only, *(name for name, _ in request.predictions)):
        if not any(_same(name, e.variant, plan.dataset) for plan in plans for e in plan.entries):
            rows = dict.fromkeys(v.preset for plan in plans for v in plan.experiment.variants)
            remedy = f"Its rows are {', '.join(rows)}." if rows else "It involves no model."
            raise InputError(f"The table has no row for the preset {name}. {remedy}")


def _require_distinct_rows(plan: Plan) -> None:
    """An override of the very setting that a table varies would print one run under two names."""
    for one, other in combinations([entry for entry in plan.entries if entry.jobs], 2):
        first, second = one.variant.preset, other.variant.preset
        alike = one.settings.training() == other.settings.training()
        if alike and not _same(first, other.variant, plan.dataset):
            raise InputError(
                f"With these settings, {first} and {second} of {plan.experiment.name} would be the "
                "same model. Leave out the setting that they differ in, or choose one with --only."
            )
