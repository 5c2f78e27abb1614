"""The tables that say why names go wrong: their kinds of error, and the commonest ones."""

from collections.abc import Sequence

from newscap_bench.errors import counted
from newscap_bench.metrics.mention_errors import KINDS, WORDING
from newscap_bench.report.scores import Row, finished, name_of, system_column
from newscap_bench.report.table import Table
from newscap_bench.scoring.result import Result

ERROR_KINDS = {
    "spurious": ("other_form", "in_article", "invented"),
    "missed": ("other_form", "in_article", "not_in_article"),
}
KIND_TITLES = {
    "other_form": "other form",
    "in_article": "in the article",
    "invented": "invented",
    "not_in_article": "not in the article",
}


def error_tables(results: Sequence[Result]) -> list[Table]:
    if not results[0].errors:
        return []
    found = [(system_column(results, name_of(r)), r.errors or {}) for r in results]
    system, first = system_column(results, "System"), found[0][1]
    size = f"{counted(first['n'], 'caption')} with an article"
    tables = []
    for fault, kinds in KINDS.items():
        rows: list[Row] = [
            [label, *name, shares["n"], *(shares[kind] for kind in kinds)]
            for label in dict.fromkeys(label for _, errors in found for label in errors[fault])
            for name, errors in found
            if (shares := errors[fault].get(label))
        ]
        headings = [
            "Type",
            *system,
            "Mentions",
            *(f"{WORDING[fault][k].title.capitalize()}, %" for k in kinds),
        ]
        title = f"{fault.capitalize()} mentions by kind, in {size}"
        meanings = (f"{w.title.capitalize()}: {w.meaning}." for w in WORDING[fault].values())
        tables.append(Table(title, headings, rows, [" ".join(meanings)]))
    for key, title in (("invented", "invented"), ("most_missed", "missed")):
        rows = [[*name, m["text"], m["label"], m["count"]] for name, e in found for m in e[key]]
        tables.append(Table(f"Names most often {title}", [*system, "Name", "Type", "Times"], rows))
    return finished(results[0], *tables)
