"""Table 7, which needs people: VACNIC's figures, and the commands that set up such a study."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from newscap_bench.published import published_tables
from newscap_bench.report.columns import TableColumn
from newscap_bench.report.marks import score_table
from newscap_bench.report.rows import Row
from newscap_bench.report.table import Table
from reference_model.experiments.plan import Plan, PlannedRow
from reference_model.experiments.tables import HUMAN_STUDY

POINTER = "Table 7 is a human study. `newscap-bench reproduce table7` shows how to run one."
_COLUMNS = (
    TableColumn("correctness", "Correctness"),
    TableColumn("fluency", "Fluency"),
    TableColumn("preferred", "Preferred (%)", decimals=0),
)


def study_table(notes: Sequence[str]) -> Table:
    rows = [Row.from_published(row) for row in published_tables()[7].rows]
    labels = {"Model": [row.name for row in rows], "Figures": ["published"] * len(rows)}
    return score_table(HUMAN_STUDY.title, rows, _COLUMNS, labels=labels, footnotes=notes)


def study_rows() -> list[dict[str, Any]]:
    """With the keys that the rows of every table have."""
    unknown = ("dataset", "preset", "face_policy", "seeds", "signature", "measured", "deviation")
    return [
        dict.fromkeys(unknown)
        | {"synthetic": False, "subset": "all", "system": row.system}
        | {"published": dict(row.scores), "published_deviation": dict(row.deviations)}
        for row in published_tables()[7].rows
    ]


def published_notes() -> list[str]:
    published = published_tables()[7]
    return [f"Published figures: Table 7 of {published.citation}.", *published.errata]


def instructions(plans: Sequence[Plan]) -> list[str]:
    notes = []
    for plan in plans:
        missing = [e.variant.preset for e in plan.entries if e.jobs and not e.jobs[0].is_done]
        if missing:
            only = " ".join(f"--only {preset}" for preset in missing)
            notes += [
                f"A human study of your own on {plan.dataset} needs captions first. Run this, "
                "with the other options that you gave here:",
                f"newscap-bench reproduce table2 --dataset {plan.dataset} {only}",
                "Then `reproduce table7` prints the following with the finished runs' files:",
            ]
        else:
            notes.append(f"To run a human study of your own on {plan.dataset}:")
        notes += _study_commands(plan)
    return notes


def _study_commands(plan: Plan) -> Iterator[str]:
    """A run has no captions for the samples that its table leaves out, so none may be drawn."""
    files = [_predictions(entry) for entry in plan.entries]
    of_runs = [file for file, entry in zip(files, plan.entries, strict=True) if entry.jobs]
    source, test = f"--dataset {plan.dataset}", plan.selections().get("test")
    if of_runs and test and test.samples != test.samples.whole:
        if plan.limit is None and not plan.text_only.skip_unusable:
            source += " --allow-missing"  # They lack a photo, and a study passes over those.
        else:
            part = f"{plan.dataset}-scored"
            yield (
                f"newscap-bench data export {plan.dataset} | newscap-bench data import jsonl - "
                f"--ids {shlex.quote(of_runs[0])} --name {part}"
            )
            source = f"--dataset {part}"
    names = " ".join(f"--name {entry.variant.preset}" for entry in plan.entries)
    yield (
        f"newscap-bench study create {shlex.join(files)} {names} {source} "
        "--samples 50 --raters 3 -o study"
    )


def _predictions(entry: PlannedRow) -> str:
    """Of its first seed."""
    if entry.files:
        return str(entry.files[0])
    if entry.jobs and entry.jobs[0].is_done:
        return str(entry.jobs[0].predictions)
    return f"{entry.variant.preset}.jsonl"
