"""An experiment's rows in VACNIC's layout, with the notes that a reader needs beside them."""

from collections.abc import Iterator, Sequence

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.corpora import size_warning
from newscap_bench.errors import counted
from newscap_bench.published import DATASET_TITLES, published_tables
from newscap_bench.report.columns import short_title
from newscap_bench.report.table import Cell, Table, Value
from newscap_bench.scoring.measurement import SUBSET_TITLES
from reference_model.config.identity import FACE_MODEL, face_model_of
from reference_model.config.settings import EXECUTION, REINITIALISED_CLIP
from reference_model.experiments.plan import Plan
from reference_model.experiments.rows import RowFigures, Scores, is_synthetic
from reference_model.experiments.tables import AUDIT_TABLES, DESCRIPTORS

_MODULE_TITLES = {"VF": "visual features", "NF": "name features", "RS": "retrieved sentences"}
_AUDIT_TITLES = {
    "images": "Images",
    "article_words": "Article words",
    "caption_words": "Caption words",
    "captions_with_entities": "% with entities",
    "captions_with_names": "% with names",
    "images_with_faces": "% with faces",
    **SUBSET_TITLES,
}
_RECIPES = {
    "paper": "the computation and the hyperparameters that the VACNIC paper describes",
    "released": "the paper's computation, with three hyperparameters of its authors' script",
    "authors": "the computation and the hyperparameters of the code that VACNIC's authors released",
}
_POLICIES = {
    "detected": "Face policy: detected. The model gets an image's faces whatever its caption says.",
    "caption-gated": (
        "Face policy: caption-gated, as in VACNIC. An image has no faces unless its reference "
        "names a person, in the test split too, which gives away part of the answer."
    ),
}

# What its figures are, the figures, and their deviations.
_Line = tuple[str, Scores | None, Scores | None]


def title_of(plan: Plan) -> str:
    title = plan.experiment.title
    if any(entry.jobs for entry in plan.entries):
        title += f", recipe {plan.request.recipe}"
    if plan.limit is not None:
        title += f", a trial on {counted(plan.limit, 'sample')} a split"
    if is_synthetic(plan.dataset):
        return f"{title} ({plan.dataset}: synthetic, not comparable with VACNIC)"
    name = DATASET_TITLES.get(plan.corpus or "", plan.dataset)
    renamed = f", imported as {plan.dataset}" if plan.corpus not in (None, plan.dataset) else ""
    return f"{title} ({name}{renamed})"


def tables_of(plan: Plan, rows: Sequence[RowFigures], notes: Sequence[str]) -> list[Table]:
    """A table for each block of columns, with the notes under the last."""
    experiment = plan.experiment
    lines = [(row, line) for row in rows for line in _lines(row)]
    if not lines:
        return []
    name_kinds = any(kind != "measured" for _, (kind, _, _) in lines)
    tables = []
    for block in experiment.blocks:
        body = []
        for row, (kind, scores, deviations) in lines:
            cells = [_cell(kind, scores or {}, deviations or {}, column) for column in block]
            body.append([*_labels(plan, row).values(), *[kind] * name_kinds, *cells])
        titles = [_AUDIT_TITLES.get(column) or short_title(column) for column in block]
        columns = [*_labels(plan, rows[0]), *["Figures"] * name_kinds, *titles]
        footnotes = [*_legend(plan), *notes] if block is experiment.blocks[-1] else []
        tables.append(Table(title_of(plan), columns, body, footnotes))
    return tables


def _lines(row: RowFigures) -> Iterator[_Line]:
    if row.measured or row.signature:
        yield "measured", row.measured, row.deviation
    if row.quoted:
        is_other_system = row.quoted.system and not row.entry
        yield "quoted" if is_other_system else "published", row.published, None
    if row.difference:
        yield "difference", row.difference, None
    if row.contrast:
        yield "difference", row.contrast, row.contrast_deviation


def _labels(plan: Plan, row: RowFigures) -> dict[str, Cell | Value]:
    """The cells that name a row, by their columns' titles."""
    experiment = plan.experiment
    if experiment.name in AUDIT_TABLES:
        return {"Faces": row.face_policy} if row.face_policy else {}
    if row.entry is None:
        assert row.quoted is not None
        mark = "†" * bool(row.quoted.extra_data) + "‡" * bool(row.quoted.extra_models)
        return {"Model": Cell(row.quoted.system, mark=mark)}
    labels: dict[str, Cell | Value] = {"Model": row.entry.variant.label}
    for title in experiment.descriptors:
        value = DESCRIPTORS[title](row.entry.settings)
        labels[title] = ("✓" if value else "") if isinstance(value, bool) else value
    if len(experiment.subsets) > 1:
        labels["Subset"] = SUBSET_TITLES.get(row.subset, row.subset)
    return labels


def _cell(kind: str, scores: Scores, deviations: Scores, column: str) -> Cell:
    deviation = deviations.get(column)
    detail = "" if deviation is None else f"± {deviation:.2f}"
    return Cell(scores.get(column), italic=kind in ("published", "quoted"), detail=detail)


def _legend(plan: Plan) -> Iterator[str]:
    experiment = plan.experiment
    if experiment.name == "table6":
        yield "Percentages of the images in all splits whose faces are known."
    if modules := [
        f"{d}: {_MODULE_TITLES[d]}" for d in experiment.descriptors if d in _MODULE_TITLES
    ]:
        yield ", ".join(modules) + "."
    if any(column.endswith("recall") for column in experiment.columns):
        yield "P, R: precision and recall of the named entities."


def notes_on(plan: Plan, rows: Sequence[RowFigures]) -> list[str]:
    notes = [*_data(plan), *_method(plan, rows), *_sources(plan, rows)]
    notes += [f"Measured: {row.signature}" for row in rows if row.signature]
    return list(dict.fromkeys(notes))


def _data(plan: Plan) -> Iterator[str]:
    if is_synthetic(plan.dataset):
        yield "Synthetic data: these figures say nothing about real news."
    test = plan.selections().get("test")
    if plan.limit is not None:
        yield (
            f"A trial: it used only the first {counted(plan.limit, 'sample')} of each split, so "
            "the figures are not results."
        )
    elif test and plan.corpus:  # VACNIC's count, too, is of the samples with a usable image.
        yield from filter(None, [size_warning(plan.corpus, len(test.samples))])
    elif test:
        yield from test.samples.dataset.caveats("test")
    yield from left_out_notes(plan)


def left_out_notes(plan: Plan) -> Iterator[str]:
    counts = [
        f"{len(chosen.left_out):,} of {len(chosen.left_out) + len(chosen.samples):,} in {split}"
        for split, chosen in plan.selections().items()
        if chosen.left_out
    ]
    if counts:
        parts = "image, article or faces" if plan.text_only.skip_unusable else "image"
        yield f"Samples left out of every row for an unusable {parts}: {', '.join(counts)}."
    for entry in plan.entries:
        if any(job.adopts_wider_run for job in entry.jobs):
            yield (
                f"{entry.variant.label} keeps an earlier run, which trained on the left-out "
                "samples too. It is scored without them. To train it anew, delete that run."
            )


def _method(plan: Plan, rows: Sequence[RowFigures]) -> Iterator[str]:
    request, trained = plan.request, [entry for entry in plan.entries if entry.jobs]
    policies = [policy for entry in trained if (policy := entry.settings.face_policy)]
    yield from (_POLICIES[policy] for policy in policies)
    if plan.corpus and set(policies) == {"caption-gated"}:
        yield "--faces detected removes the gate."
    if plan.corpus and set(policies) == {"detected"}:
        yield "The published figures were made with the face gate, and the measured ones without."
    if plan.corpus and policies and _has_local_faces(plan.dataset):
        yield (
            f"The faces are from {FACE_MODEL}. The published figures were made with the FaceNet "
            "vectors in Transform and Tell's dumps."
        )
    if trained:
        told = (*EXECUTION, "faces", "limit")
        changes = [f"{k}={v}" for k, v in request.overrides.items() if k not in told]
        yield f"Recipe {request.recipe}: {_RECIPES[request.recipe]}."
        if changes:
            yield f"Changed from the presets: {', '.join(changes)}."
    if any(entry.settings.clip_seed is not None and not entry.variant.changes for entry in trained):
        yield REINITIALISED_CLIP
    if len({entry.settings.length_penalty for entry in trained}) > 1:
        yield "Only the full model decodes with length penalty 2, and the others with 1."
    if any(row.deviation for row in rows if row.entry in trained):
        yield f"Mean ± standard deviation over {request.seeds} seeds."
    if any(row.contrast for row in rows):
        yield "A difference is taken seed by seed, against the first row of its subset."
    if any(row.subset == "noname" for row in rows):
        yield "The gate makes VACNIC's 'no face, no name' the same samples as 'no name' here."
    if any(row.signature and not row.measured for row in rows):
        yield "A row of dashes: no test sample is known to be in that subset."
    for row in rows:
        if row.entry and row.entry.files:
            yield (
                f"{row.entry.variant.preset} is scored from {', '.join(map(str, row.files))}. "
                f"Its settings were not checked. Face policy: {row.face_policy or 'none'}."
            )


def _has_local_faces(dataset: str) -> bool:
    return store.is_stored(dataset) and face_model_of(open_dataset(dataset))[0] == FACE_MODEL


def _sources(plan: Plan, rows: Sequence[RowFigures]) -> Iterator[str]:
    if plan.corpus is None or not plan.experiment.published:
        return
    tables = [published_tables()[number] for number in plan.experiment.published]
    if not any(row.quoted for row in rows):
        yield f"The VACNIC paper has no such figures for {DATASET_TITLES[plan.corpus]}."
    for table in (table for table in tables if table.rows_for(plan.corpus)):
        yield f"Published and quoted figures: Table {table.number} of {table.citation}."
        for erratum in table.errata:
            named = [corpus for corpus, title in DATASET_TITLES.items() if title in erratum]
            if not named or plan.corpus in named:
                yield erratum
    if any(row.quoted and row.quoted.extra_data for row in rows):
        yield "†: uses extra data. ‡: uses extra pretrained models."
    if any(row.entry and row.difference for row in rows):
        yield "Difference: measured less published. VACNIC found entities with spaCy 2.1.9."
