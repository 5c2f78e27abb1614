"""The tables of `data list`, `data info` and `data audit`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from newscap_bench.datasets.audit import Audit
from newscap_bench.datasets.dataset import Dataset
from newscap_bench.datasets.sample import SPLITS
from newscap_bench.datasets.store import DEMO
from newscap_bench.datasets.writer import SKIPPED_FILE
from newscap_bench.errors import counted
from newscap_bench.published import published_tables
from newscap_bench.report.table import Cell, Table, Value

_STATISTICS = {
    "images": "Images",
    "article_words": "Words per article",
    "caption_words": "Words per caption",
    "captions_with_entities": "Captions with entities (%)",
    "captions_with_names": "Captions with person names (%)",
    "images_with_faces": "Images with faces (%)",
    "entities_in_article": "Reference entities in the article (%)",
}
_SUBSETS = {
    "face_name": "Face, name",
    "noface_noname": "No face, no name",
    "face_noname": "Face, no name",
    "noface_name": "No face, name",
}


def list_table(datasets: Sequence[Dataset]) -> Table:
    rows: list[list[Value]] = []
    for dataset in datasets:
        sizes = {split.name: len(split) for split in dataset.splits}
        kind = dataset.manifest.origin.kind + (" (synthetic)" if dataset.synthetic else "")
        rows.append([dataset.name, kind, *map(sizes.get, SPLITS), dataset.face_model])
    footnotes = []
    if all(dataset.name != DEMO for dataset in datasets):
        rows.append([DEMO, "demo (synthetic)", *[None] * len(SPLITS), None])
        footnotes.append(f"{DEMO} is generated on first use.")
    return Table("Datasets", ["Name", "Kind", *SPLITS, "Face model"], rows, footnotes)


def describe(dataset: Dataset) -> dict[str, Any]:
    """`data info --format json`."""
    manifest = dataset.manifest
    return {
        "format_version": 1,
        "name": dataset.name,
        **asdict(manifest.origin),
        "face_model": dataset.face_model,
        "face_width": dataset.face_width,
        "gated_faces": dataset.gated_faces,
        "splits": {split.name: asdict(split.summary) for split in dataset.splits},
        "sources": {split.name: split.origin.source for split in dataset.splits},
        "skipped": manifest.skipped,
        "skipped_file": str(dataset.root / manifest.folder / SKIPPED_FILE),
        "notes": notes_on(dataset),
    }


def notes_on(dataset: Dataset, images: bool = True) -> list[str]:
    notes = list(dict.fromkeys(n for split in dataset.split_names for n in dataset.caveats(split)))
    if images and (missing := sum(split.summary.missing_images for split in dataset.splits)):
        remedy = "for a model, import again with --images FOLDER"
        if missing < sum(map(len, dataset.splits)) / 10:  # The real corpora lack a few.
            remedy = "`reproduce` leaves them out, and so does `train --skip-unusable`"
        notes.append(
            f"No image file was found for {counted(missing, 'sample')}. Scoring needs none; "
            f"{remedy}."
        )
    if missing := sum(split.summary.missing_articles for split in dataset.splits):
        notes.append(f"The article is missing or empty for {counted(missing, 'sample')}.")
    if stand_ins := dataset.manifest.origin.options.get("retrieved_as_article"):
        notes.append(
            f"The article of {counted(stand_ins, 'sample')} is only the sentences that VACNIC "
            "retrieved. For whole articles, import Transform and Tell's dump with --vacnic FOLDER."
        )
    if bare := [split.name for split in dataset.splits if not split.has_references]:
        notes.append(
            f"There are no references in {' or '.join(bare)}, which is enough for `predict`. If a "
            "column holds the captions, import again with --field reference=COLUMN."
        )
    return notes


def info_tables(dataset: Dataset) -> list[Table]:
    facts = describe(dataset)
    columns = ["Split", "Samples", "No image", "With faces", "Faces unknown", "Content hash"]
    counts = ("samples", "missing_images", "with_faces", "unknown_faces")
    rows = [
        [name, *(split[count] for count in counts), split["content_hash"][:16]]
        for name, split in facts["splits"].items()
    ]
    footnotes = [f"Source: {facts['source']} ({facts['kind']})"]
    for name, value in facts["options"].items():
        if name not in ("images_tried", "retrieved_as_article"):
            footnotes.append(f"{name.replace('_', ' ').capitalize()}: {_in_words(value)}")
    for name, earlier in dataset.manifest.earlier.items():
        footnotes.append(f"Source of {name}, from an earlier import: {earlier.origin.source}")
    if dataset.protocol:
        footnotes.append(f"Default protocol: {dataset.protocol}")
    if dataset.face_width:
        footnotes.append(f"Faces: {dataset.face_model}, {dataset.face_width} values each")
    if dataset.gated_faces:
        footnotes.append("Its faces are caption-gated, as the source gives them.")
    tables = [Table(_title(dataset), columns, rows, footnotes)]
    if facts["skipped"]:
        skipped = [list(item) for item in facts["skipped"].items()]
        where = f"Their ids are in {facts['skipped_file']}"
        tables.append(Table("Skipped", ["Reason", "Samples"], skipped, [where]))
    return tables


def _in_words(option: object) -> str:
    if isinstance(option, dict):
        return ", ".join(f"{name}={value}" for name, value in option.items())
    return ", ".join(option) if isinstance(option, list) else str(option)


def audit_tables(audit: Audit) -> list[Table]:
    tables = [_statistics_table(audit), _subsets_table(audit)]
    return [*tables, _shared_table(audit)] if audit.shared else tables


def _statistics_table(audit: Audit) -> Table:
    columns: dict[str, Mapping[str, Any]] = {
        name: tally.statistics() for name, tally in audit.tallies.items()
    }
    if published := _published(5, audit.dataset):
        columns["published"] = published
    rows: list[list[Cell | Value]] = [
        [title, *(Cell(column.get(key), decimals=1) for column in columns.values())]
        for key, title in _STATISTICS.items()
    ]
    footnotes = [f"Entities: {' and '.join(audit.entity_sources)}."]
    if unknown := columns["all"]["unknown_faces"]:
        footnotes.append(
            f"Faces are unknown for {counted(unknown, 'image')}, left out of the shares that "
            f"involve faces. `newscap-bench data faces {audit.dataset.name}` detects them."
        )
    title = f"{_title(audit.dataset)}: statistics (VACNIC's Table 5)"
    return Table(title, ["Statistic", *columns], rows, footnotes)


def _subsets_table(audit: Audit) -> Table:
    rows: list[list[Value]] = [
        [policy, name, *map(tally.subsets(gated).get, _SUBSETS)]
        for policy, gated in (("detected", False), ("caption-gated", True))
        for name, tally in audit.tallies.items()
    ]
    if published := _published(6, audit.dataset):
        rows.append(["published", "all", *map(published.get, _SUBSETS)])
    return Table(
        f"{_title(audit.dataset)}: faces and names, % of images (VACNIC's Table 6)",
        ["Faces", "Split", *_SUBSETS.values()],
        rows,
        ["caption-gated: an image counts as faceless whenever its reference names no person."],
    )


def _shared_table(audit: Audit) -> Table:
    return Table(
        f"{_title(audit.dataset)}: shared between splits",
        ["Split", "Shared with", "Samples", "Same article", "Same caption", "Same image"],
        [[s.split, s.other, s.samples, s.articles, s.captions, s.images] for s in audit.shared],
        ["Counts are samples of the first split. A dash: there was nothing to compare."],
    )


def _published(number: int, dataset: Dataset) -> Mapping[str, float | None] | None:
    rows = published_tables()[number].rows_for(dataset.corpus or "")
    return rows[0].scores if rows else None


def _title(dataset: Dataset) -> str:
    return f"{dataset.name} (synthetic)" if dataset.synthetic else dataset.name
