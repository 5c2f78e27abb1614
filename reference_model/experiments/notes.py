"""What a reader must know beside a table's figures."""

from collections.abc import Iterator, Sequence

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.corpora import size_warning
from newscap_bench.published import DATASET_TITLES, published_tables
from reference_model.experiments.plan import Plan
from reference_model.experiments.rows import Row, is_synthetic
from reference_model.settings import EXECUTION

_POLICIES = {
    "detected": "Face policy: detected. The model gets an image's faces whatever its caption says.",
    "caption-gated": (
        "Face policy: caption-gated, as in the paper. An image has no faces unless its reference "
        "names a person, in the test split too, which gives away part of the answer."
    ),
}


def notes_on(plan: Plan, rows: Sequence[Row]) -> list[str]:
    notes = [*_data(plan), *_method(plan, rows), *_sources(plan, rows)]
    notes += [f"Measured: {row.signature}" for row in rows if row.signature]
    return list(dict.fromkeys(notes))


def _data(plan: Plan) -> Iterator[str]:
    if is_synthetic(plan.dataset):
        yield "Synthetic data: these figures say nothing about real news."
    if plan.corpus and plan.entries and store.is_stored(plan.dataset):
        tests = [split for split in open_dataset(plan.dataset).splits if split.name == "test"]
        yield from filter(None, (size_warning(plan.corpus, len(test)) for test in tests))


def _method(plan: Plan, rows: Sequence[Row]) -> Iterator[str]:
    request, trained = plan.request, [entry for entry in plan.entries if entry.jobs]
    policies = [policy for entry in trained if (policy := entry.settings.face_policy)]
    yield from (_POLICIES[policy] for policy in policies)
    if plan.corpus and set(policies) == {"caption-gated"}:
        yield "--faces detected removes the gate."
    if plan.corpus and set(policies) == {"detected"}:
        yield "The published figures were made with the face gate, and the measured ones without."
    if trained:
        changes = [
            f"{k}={v}" for k, v in request.overrides.items() if k not in (*EXECUTION, "faces")
        ]
        changes += [f"recipe {request.recipe}"] * (request.recipe != "paper")
        if changes:
            yield f"Changed from the presets: {', '.join(changes)}."
        if request.overrides.get("skip_unusable"):
            yield "Unusable samples were left out of training, and scored as empty captions."
    if len({entry.settings.length_penalty for entry in trained}) > 1:
        yield "Only the full model decodes with length penalty 2, and the others with 1."
    if any(row.deviation for row in rows if row.entry in trained):
        yield f"Mean ± standard deviation over {request.seeds} seeds."
    if any(row.contrast for row in rows):
        yield "A difference is taken seed by seed, against the first row of its subset."
    if any(row.subset == "noname" for row in rows):
        yield "The gate makes the paper's 'no face, no name' the same samples as 'no name' here."
    if any(row.signature and not row.measured for row in rows):
        yield "A row of dashes: no test sample is known to be in that subset."
    for row in rows:
        if row.entry and row.entry.files:
            yield (
                f"{row.entry.variant.preset} is scored from {', '.join(map(str, row.files))}. "
                f"Its settings were not checked. Face policy: {row.face_policy or 'none'}."
            )


def _sources(plan: Plan, rows: Sequence[Row]) -> Iterator[str]:
    if plan.corpus is None or not plan.experiment.published:
        return
    tables = [published_tables()[number] for number in plan.experiment.published]
    if not any(row.quoted for row in rows):
        yield f"The paper has no such figures for {DATASET_TITLES[plan.corpus]}."
    for table in (table for table in tables if table.rows_for(plan.corpus)):
        yield f"Published and quoted figures: Table {table.number} of {table.citation}."
        yield from table.errata
    if any(row.quoted and row.quoted.extra_data for row in rows):
        yield "†: uses extra data. ‡: uses extra pretrained models."
    if any(row.entry and row.difference for row in rows):
        yield "Difference: measured less published. The paper found entities with spaCy 2.1.9."
