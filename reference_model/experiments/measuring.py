"""Scoring a table's captions, be they its runs' or the user's files, as `compare` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from newscap_bench.datasets import open_dataset
from newscap_bench.datasets.audit import Audit, audit
from newscap_bench.entities import DEFAULT_RECOGNISER
from newscap_bench.errors import InputError
from newscap_bench.scoring.result import OVERALL, Result
from newscap_bench.scoring.samples import Samples
from newscap_bench.scoring.scorer import Scorer
from newscap_bench.system.progress import say
from reference_model.config import presets
from reference_model.experiments.plan import Plan
from reference_model.preflight import Job

# These options describe the user's files, and not those that a run writes.
_READING = ("prediction_field", "reference_field", "id_field", "pair_by", "encoding")


class Measurer:
    """Tables that share files read and score them once."""

    def __init__(self) -> None:
        self._read: dict[object, list[Samples]] = {}
        self._results: dict[object, list[Result]] = {}
        self._audits: dict[str, Audit] = {}
        self._said: set[str] = set()

    @property
    def what_was_read(self) -> list[Samples]:
        """The user's files."""
        return [samples for gathered in self._read.values() for samples in gathered]

    def given(self, plan: Plan) -> list[Samples]:
        """The samples of each of the table's files, with their references."""
        key = _files_key(plan, plan.given)
        if plan.given and key not in self._read:
            options = dict(plan.request.scoring)
            if plan.given[0].field:
                options["prediction_field"] = [file.field for file in plan.given]
            try:
                self._read[key] = _scorer(plan, options).gather([f.path for f in plan.given])
            except InputError as error:
                if not presets.is_demo(plan.dataset):
                    raise
                raise InputError(
                    f"{error}\nThe references were the demo's. For captions of one of VACNIC's "
                    "corpora, add --dataset goodnews or --dataset nytimes800k: files that hold "
                    "their own references need no import."
                ) from error
        return self._read.get(key, [])

    def written(self, plan: Plan, files: Sequence[Path]) -> list[Samples]:
        """Likewise for the captions of runs."""
        options = {k: v for k, v in plan.request.scoring.items() if k not in _READING}
        return _scorer(plan, options).gather(files) if files else []

    def results(self, plan: Plan, *, with_runs: bool = True) -> dict[str, Result]:
        """By label, each row that has captions, with intervals and tested against the first."""
        labels = [entry.variant.label for entry in plan.entries for _ in entry.given]
        # Two presets can be one model, as in Table 12, which is then scored once.
        first_with: dict[Job, Job] = {}
        for job in plan.jobs if with_runs else ():
            first_with.setdefault(job, job)
        labels += [job.label for job in first_with]
        key = _files_key(plan, [*plan.given, *first_with, *labels])
        if key not in self._results:
            say(f"Scoring {'; '.join(dict.fromkeys(labels))} on {plan.dataset}.")
            written = self.written(plan, [job.predictions for job in first_with])
            scorer = _scorer(plan, dict(plan.request.scoring))
            self._results[key] = scorer.score([*self.given(plan), *written], labels, ci=True)
            self._say_notes(plan, self._results[key])
        results = {result.name: result for result in self._results[key]}
        for job in plan.jobs if with_runs else ():
            results[job.label] = results[first_with[job].label]
        return results

    def audit(self, plan: Plan) -> Audit:
        if plan.dataset not in self._audits:
            self._audits[plan.dataset] = audit(open_dataset(plan.dataset), DEFAULT_RECOGNISER)
        return self._audits[plan.dataset]

    def require_face_flags(self, plan: Plan) -> None:
        """Without them, a table of face and name subsets would hold nothing."""
        if OVERALL in plan.experiment.subsets:
            return
        flags = [record.has_face for samples in self.given(plan) for record in samples.records]
        test = plan.selections().get("test")
        if test:
            flags += test.samples.column("has_face")
        if any(flag is not None for flag in flags) or not flags:
            return
        remedy = (
            "Add has_face, true or false, to each record of the predictions or of --refs, or "
            "import VACNIC's processed files, which hold the flags (docs/datasets.md)."
        )
        if test:
            remedy = f"Find the faces with `newscap-bench data faces {plan.dataset}`."
        raise InputError(
            f"{plan.experiment.name} sorts the samples by whether their image shows a face, and "
            f"nothing says so for {plan.dataset}. {remedy}"
        )

    def _say_notes(self, plan: Plan, results: Sequence[Result]) -> None:
        test = plan.selections().get("test")
        if test:  # The table has these, with the number of the samples that were scored.
            self._said.update(test.samples.dataset.caveats("test"))
        for note in (note for result in results for note in result.notes):
            if note not in self._said:
                say(f"note: {note}")
                self._said.add(note)


def score_a_little(plan: Plan) -> None:
    """With the table's metrics and recogniser, so that none of them fails after the training."""
    scoring = plan.request.scoring
    test = plan.selections().get("test")
    if test is None:
        return
    options = {k: v for k, v in scoring.items() if k not in (*_READING, "ids", "sample")}
    few = test.samples[:2]
    captions = {key: f"A bridge {n} in Oslo." for n, key in enumerate(few.column("id"))}
    Scorer(few, prepare_rewards=False, **options).evaluate(captions)


def _scorer(plan: Plan, options: dict[str, Any]) -> Scorer:
    references: Any = plan.request.references.get(plan.dataset)
    if plan.needs_dataset:
        references = plan.selections()["test"].samples
    return Scorer(references, prepare_rewards=False, **options)


def _files_key(plan: Plan, files: Sequence[object]) -> object:
    """A table that trains can leave out more samples than one that does not."""
    return plan.dataset, bool(plan.jobs), tuple(files)
