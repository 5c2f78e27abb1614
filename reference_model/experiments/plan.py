"""From what was asked for to the runs and files behind each row."""

import filecmp
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.dataset import Split
from newscap_bench.datasets.store import DEMO
from newscap_bench.errors import InputError
from newscap_bench.published import DATASET_TITLES
from reference_model.config import presets, usable
from reference_model.config.settings import Settings
from reference_model.experiments.tables import Experiment, Variant
from reference_model.preflight import Job


class GivenFile(NamedTuple):
    """One --predictions."""

    dataset: str
    preset: str
    path: Path
    field: str | None = None
    """Its own --prediction-field, where there is one for each file."""


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions:
    """The options of `newscap-bench reproduce`."""

    datasets: Sequence[str] = (DEMO,)
    only: Sequence[str] = ()
    predictions: Sequence[GivenFile] = ()
    references: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """By dataset, the files of --refs."""
    published: str | None = None
    """The corpus whose figures to quote, for a dataset that does not say which it is."""
    seeds: int = 1
    recipe: str = "paper"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Changes to every row's settings."""
    scoring: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of `evaluate`."""


@dataclass(frozen=True)
class PlannedRow:
    """A variant with the source of its captions: a job for each seed, or the user's files.

    It has neither where the other rows come from files, and there is no data to train on.
    """

    variant: Variant
    settings: Settings
    jobs: Sequence[Job]
    given: Sequence[GivenFile]

    @property
    def files(self) -> list[Path]:
        return [file.path for file in self.given]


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
    def jobs(self) -> list[Job]:
        return [job for entry in self.entries for job in entry.jobs]

    @property
    def given(self) -> list[GivenFile]:
        return [file for entry in self.entries for file in entry.given]

    @property
    def needs_dataset(self) -> bool:
        """False for a table from files that hold their references, or have them in --refs."""
        if self.jobs or not self.given:
            return True
        return self.dataset not in self.request.references and _has_split(self.dataset, "test")

    @property
    def limit(self) -> int | None:
        """How many samples of each split a trial uses. None: this is no trial."""
        return self.entries[0].settings.limit if self.entries else None

    @property
    def splits(self) -> Sequence[str]:
        """The splits that its rows read."""
        if self.jobs:
            return ("train", "val", "test")
        return ("test",) if self.given and self.needs_dataset else ()

    @property
    def text_only(self) -> Settings:
        """Settings under which a row reads, and leaves out, what every row of the table does."""
        return self.entries[0].settings.replace(visual="off", names="off", retrieval=False)

    def selections(self) -> dict[str, usable.Selection]:
        """By split, the samples of all its rows. Empty until the dataset is there."""
        if not self.splits or not store.is_stored(self.dataset):
            return {}
        stored = open_dataset(self.dataset).splits
        return {split.name: self._select(split) for split in stored if split.name in self.splits}

    def _select(self, split: Split) -> usable.Selection:
        if self.jobs or self.text_only.skip_unusable:
            return usable.select(split, self.text_only)
        # Files need no articles. The papers' scores leave out the samples without an image.
        first = usable.limited(split, self.text_only)
        lacking = usable.lacking(first, "image")
        left_out = lacking if len(lacking) < len(first) else {}
        return usable.Selection(first.without(left_out), left_out)


def make_plans(experiments: Sequence[Experiment], request: ReproduceOptions) -> list[Plan]:
    if request.published and len(request.datasets) > 1:
        raise InputError("--published says which corpus a dataset is: give it one --dataset.")
    plans = [_plan(e, dataset, request) for e in experiments for dataset in request.datasets]
    _require_rows_named(plans, request)
    wanted = [plan for plan in plans if _is_wanted(plan)]
    for plan in wanted:
        _require_distinct_rows(plan)
        _require_fitting_options(plan)
    return wanted


def _plan(experiment: Experiment, dataset: str, request: ReproduceOptions) -> Plan:
    if experiment.contrasts and request.predictions:
        raise InputError(f"{experiment.name} varies how one model is run, so no file can fill it.")
    for name in request.overrides:
        if any(name in variant.changes for variant in experiment.variants):
            option = "--faces" if name == "faces" else f"--set {name}"
            raise InputError(f"{experiment.name} varies {name} itself. Leave {option} out.")
    corpus = presets.corpus_of(dataset)
    corpus = corpus if corpus in DATASET_TITLES else None
    if corpus and request.published not in (None, corpus):
        raise InputError(f"{dataset} is {DATASET_TITLES[corpus]}. Leave --published out.")
    # The published figures were made under the face gate.
    gate = {"faces": "caption-gated"} if corpus else {}
    given = [file for file in request.predictions if file.dataset == dataset]
    entries = []
    for variant in experiment.variants:
        files = [file for file in given if _same(file.preset, variant, dataset)]
        _require_distinct_files(files, variant)
        if files or not request.only or any(_same(n, variant, dataset) for n in request.only):
            overrides = {**gate, **request.overrides, **variant.changes, "same_samples": True}
            settings = presets.resolve(variant.preset, dataset, overrides, request.recipe)
            seeds = 0 if files or _has_only_files(dataset, request) else request.seeds
            jobs = [
                Job(dataset, settings.replace(seed=seed), variant.shuffled_faces, variant.label)
                for seed in range(settings.seed, settings.seed + seeds)
            ]
            entries.append(PlannedRow(variant, settings, jobs, files))
    return Plan(experiment, dataset, corpus or request.published, entries, request)


def _has_split(dataset: str, split: str) -> bool:
    if presets.is_demo(dataset):
        return True  # It is generated when it is first opened.
    return store.is_stored(dataset) and split in open_dataset(dataset).split_names


def _has_only_files(dataset: str, request: ReproduceOptions) -> bool:
    """Whether files are given for a dataset on which nothing can be trained."""
    has_files = any(file.dataset == dataset for file in request.predictions)
    return has_files and not _has_split(dataset, "train")


def _is_wanted(plan: Plan) -> bool:
    """Of all the tables, --only and files without a dataset keep those that have their rows."""
    if _has_only_files(plan.dataset, plan.request):
        return bool(plan.given)
    return bool(plan.entries) or not plan.request.only


def _same(preset: str, variant: Variant, dataset: str) -> bool:
    """By their settings, so that `base` also names the row `model5`."""
    return presets.resolve(preset, dataset, {}) == presets.resolve(variant.preset, dataset, {})


def _require_distinct_files(files: Sequence[GivenFile], variant: Variant) -> None:
    """One file under two names, or a copy of it, would pass for two seeds that agree."""
    for one, other in combinations(files, 2):
        if one.field == other.field and filecmp.cmp(one.path, other.path, shallow=False):
            raise InputError(
                f"{one.path} and {other.path} are the same predictions, so they cannot be two "
                f"seeds of {variant.preset}. Give them once."
            )


def _require_rows_named(plans: Sequence[Plan], request: ReproduceOptions) -> None:
    for name in (*request.only, *(file.preset for file in request.predictions)):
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


def _require_fitting_options(plan: Plan) -> None:
    """These would fail only after the training, or be ignored."""
    scoring = plan.request.scoring
    for_files = {
        "--refs": plan.dataset in plan.request.references,
        "--shared-ids": scoring.get("shared_ids"),
        "--own-scores": scoring.get("own_scores"),
        "--ner stored": scoring.get("ner") == "stored",
    }
    for option, is_given in for_files.items():
        if is_given and plan.jobs:
            raise InputError(
                f"{option} is for tables whose rows all come from --predictions, and "
                f"{plan.jobs[0].label} on {plan.dataset} has no file. Give it one, or name the "
                "rows that you want with --only."
            )
    if plan.jobs and scoring.get("seed"):
        raise InputError("--seed is for the intervals. To train from seed N, give --set seed=N.")
    if plan.limit is not None and not plan.needs_dataset:
        raise InputError("--limit cuts an imported dataset. To score part of a file, use --sample.")
