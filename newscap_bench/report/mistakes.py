"""The tables that say why names go wrong: their kinds of error, and the commonest ones."""

from collections.abc import Sequence
from itertools import product

from newscap_bench.errors import counted
from newscap_bench.metrics.mention_errors import KINDS, WORDING
from newscap_bench.report.scores import Line, each_run, finished, without_lone_system
from newscap_bench.report.table import Table
from newscap_bench.scoring.result import Result


def error_tables(results: Sequence[Result]) -> list[Table]:
    found = [(name, run["errors"]) for name, run in each_run(results) if run.get("errors")]
    if not found:
        return []
    size = f"{counted(found[0][1]['n'], 'caption')} with an article"
    tables = []
    # Without references, only the names that the article lacks are known to be wrong.
    has_references = any(record.references for record in results[0].measurement.samples.records)
    for fault, kinds in KINDS.items() if has_references else ():
        labels = dict.fromkeys(label for _, errors in found for label in errors.get(fault, ()))
        lines: list[Line] = []
        for label, (name, errors) in product(labels, found):
            if shares := errors[fault].get(label):
                lines.append([label, name, shares["n"], *(shares[kind] for kind in kinds)])
        wording = [WORDING[fault][kind] for kind in kinds]
        tables.append(
            Table(
                f"{fault.capitalize()} mentions by kind, in {size}",
                ["Type", "System", "Mentions", *(f"{w.title.capitalize()}, %" for w in wording)],
                lines,
                [" ".join(f"{w.title.capitalize()}: {w.meaning}." for w in wording)],
            )
        )
    for key, title in (("invented", "invented"), ("most_missed", "missed")):
        lines = [
            [name, mention["text"], mention["label"], mention["count"]]
            for name, errors in found
            for mention in errors.get(key, ())
            if mention["count"] > 1  # Among those seen once, none is the most frequent.
        ]
        tables.append(
            Table(f"Names most often {title}", ["System", "Name", "Type", "Times"], lines)
        )
    return finished(results[0], tables if found[1:] else list(map(without_lone_system, tables)))
