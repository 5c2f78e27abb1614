"""An experiment's rows in VACNIC's layout, with the notes that a reader needs beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.corpora import size_warning
from newscap_bench.errors import counted
from newscap_bench.published import DATASET_TITLES, published_tables
from newscap_bench.report.columns import TableColumn, table_column
from newscap_bench.report.marks import difference_cell, name_cells, score_cell, score_cells
from newscap_bench.report.table import TICK, Cell, Table, Value
from newscap_bench.scoring.measurement import SUBSET_TITLES
from reference_model.config.identity import FACE_MODEL, face_model_of
from reference_model.config.settings import EXECUTION, REINITIALISED_CLIP
from reference_model.experiments.plan import Plan
from reference_model.experiments.rows import RowFigures, blocks_of, is_synthetic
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


def title_of(plan: Plan) -> str:
    title = plan.experiment.title
    if plan.jobs:
        title += f", recipe {plan.request.recipe}"
    if plan.limit is not None:
        title += f", a trial on {counted(plan.limit, 'sample')} a split"
    if is_synthetic(plan.dataset):
        return f"{title} ({plan.dataset}: synthetic, not comparable with VACNIC)"
    name = DATASET_TITLES.get(plan.corpus or "", plan.dataset)
    if plan.corpus not in (None, plan.dataset):
        name += f", as {plan.dataset}"
    return f"{title} ({name})"


def tables_of(plan: Plan, rows: Sequence[RowFigures], notes: Sequence[str]) -> list[Table]:
    """A table for each block of columns, with the notes under the last."""
    blocks, tables = blocks_of(plan, rows), []
    for block in blocks:
        columns = [_column(key, rows) for key in block]
        lines = list(_lines(rows, columns))
        if not lines:
            return []
        headings = list(_labels(plan, rows[0]))
        # Where all the figures are measured, no column needs to say so.
        names_kinds = any(kind != "measured" for _, kind, _ in lines)
        if names_kinds:
            headings.append("Figures")
        body = []
        for row, kind, cells in lines:
            labels = list(_labels(plan, row).values())
            body.append([*labels, kind, *cells] if names_kinds else [*labels, *cells])
        headings += [column.heading for column in columns]
        footnotes = [*_legend(plan), *notes] if block is blocks[-1] else []
        tables.append(Table(title_of(plan), headings, body, footnotes))
    return tables


def _column(key: str, rows: Sequence[RowFigures]) -> TableColumn:
    if key in _AUDIT_TITLES:
        return TableColumn(
            key, _AUDIT_TITLES[key], better=None, decimals=0 if key == "images" else 2
        )
    return table_column(key, [row.measured for row in rows if row.measured])


def _lines(
    rows: Sequence[RowFigures], columns: Sequence[TableColumn]
) -> Iterator[tuple[RowFigures, str, Sequence[Cell]]]:
    """For each line of the table: its row, what kind of figures it holds, and their cells."""
    for _, group in groupby(rows, lambda row: row.subset):
        rivals = list(group)
        by_column = [score_cells([row.measured for row in rivals], column) for column in columns]
        for row, measured_cells in zip(rivals, zip(*by_column, strict=True), strict=True):
            if row.measured:
                yield row, "measured", measured_cells
            if row.published:
                kind = "quoted" if _is_other_system(row) else "published"
                yield row, kind, [score_cell(row.published, column) for column in columns]
            compared = row.less_published or row.measured
            if compared and compared.scores and compared.differences:
                cells = [difference_cell(compared, column, intervals=True) for column in columns]
                yield row, "difference", cells


def _is_other_system(row: RowFigures) -> bool:
    return row.entry is None and bool(row.published and row.published.name)


def _labels(plan: Plan, row: RowFigures) -> dict[str, Cell | Value]:
    """The cells that name a row, by their columns' titles."""
    experiment = plan.experiment
    if experiment.name in AUDIT_TABLES:
        return {"Faces": row.face_policy} if row.face_policy else {}
    if row.entry is None:
        assert row.published is not None
        (name,) = name_cells([row.published])
        # This command writes no bibliography, so LaTeX could not resolve a citation.
        return {"Model": replace(name, cite="")}
    labels: dict[str, Cell | Value] = {"Model": row.entry.variant.label}
    for title in experiment.descriptors:
        value = DESCRIPTORS[title](row.entry.settings)
        labels[title] = (TICK if value else "") if isinstance(value, bool) else value
    if len(experiment.subsets) > 1:
        labels["Subset"] = SUBSET_TITLES.get(row.subset, row.subset)
    return labels


def _legend(plan: Plan) -> Iterator[str]:
    experiment = plan.experiment
    if experiment.name in AUDIT_TABLES:
        yield "The measured figures are those of `data audit`, which no scoring option changes."
    if experiment.name == "table6":
        yield "Percentages of the images in all splits whose faces are known."
    modules = [f"{d}: {_MODULE_TITLES[d]}" for d in experiment.descriptors if d in _MODULE_TITLES]
    if modules:
        yield ", ".join(modules) + "."


def notes_on(plan: Plan, rows: Sequence[RowFigures]) -> list[str]:
    measured = [row.measured for row in rows if row.measured]
    notes = [*_data(plan, rows), *_method(plan, rows), *_sources(plan, rows)]
    notes += [f"Measured: {row.signature}" for row in measured if row.signature]
    return list(dict.fromkeys(notes))


def _data(plan: Plan, rows: Sequence[RowFigures]) -> Iterator[str]:
    if is_synthetic(plan.dataset):
        yield "Synthetic data: these figures say nothing about real news."
    test = plan.selections().get("test")
    planned = len(test.samples) if test else None
    size = next((row.scored for row in rows if row.scored), planned)
    if plan.limit is not None:
        yield (
            f"A trial: it used only the first {counted(plan.limit, 'sample')} of each split, so "
            "the figures are not results."
        )
    elif plan.corpus and size is not None:
        # VACNIC's count, too, is of the samples with a usable image.
        yield from filter(None, [size_warning(plan.corpus, size)])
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
    if plan.experiment.contrasts and any(row.measured for row in rows):
        yield f"A difference is against the first row of its subset. {_what_intervals_cover(rows)}"
    if any(row.subset == "noname" for row in rows):
        yield "The gate makes VACNIC's 'no face, no name' the same samples as 'no name' here."
    if any(row.measured and not row.measured.scores for row in rows):
        yield "A row of dashes: no test sample is known to be in that subset."
    for row in rows:
        if row.entry and row.entry.files:
            yield (
                f"{row.entry.variant.preset} is scored from {', '.join(map(str, row.files))}. "
                "Its recipe and settings were not checked. "
                f"Face policy: {row.face_policy or 'none'}."
            )
    lacking = [e.variant.preset for e in plan.entries if not e.jobs and not e.files]
    if lacking:
        yield f"Not measured, for lack of a file or of data to train on: {', '.join(lacking)}."


def _what_intervals_cover(rows: Sequence[RowFigures]) -> str:
    runs = {row.measured.runs for row in rows if row.measured and row.measured.scores}
    if 1 not in runs:
        return "Its interval covers the choice of test samples and the spread of our runs."
    return (
        "Its interval covers the choice of test samples, and training noise only where a row has "
        "several runs."
    )


def _has_local_faces(dataset: str) -> bool:
    return store.is_stored(dataset) and face_model_of(open_dataset(dataset))[0] == FACE_MODEL


def _sources(plan: Plan, rows: Sequence[RowFigures]) -> Iterator[str]:
    if not plan.experiment.published or (plan.corpus is None and is_synthetic(plan.dataset)):
        return
    if plan.corpus is None:
        yield (
            f"VACNIC's figures are not quoted, since {plan.dataset} is not known to be one of its "
            "corpora. If it is, add --published goodnews or --published nytimes800k."
        )
        return
    tables = [published_tables()[number] for number in plan.experiment.published]
    if not any(row.published for row in rows):
        yield f"The VACNIC paper has no such figures for {DATASET_TITLES[plan.corpus]}."
    for table in (table for table in tables if table.rows_for(plan.corpus)):
        yield f"Published and quoted figures: Table {table.number} of {table.citation}."
        for erratum in table.errata:
            named = [corpus for corpus, title in DATASET_TITLES.items() if title in erratum]
            if not named or plan.corpus in named:
                yield erratum
    if any(row.entry and row.less_published for row in rows):
        yield (
            f"Difference: measured less published. {_what_intervals_cover(rows)} The published "
            "figure has training noise of its own, and VACNIC found entities with spaCy 2.1.9."
        )
