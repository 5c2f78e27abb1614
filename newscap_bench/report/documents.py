"""What `table` prints as JSON and as CSV."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import newscap_bench
from newscap_bench.report import published
from newscap_bench.report.lineup import Lineup
from newscap_bench.report.paper import Layout
from newscap_bench.report.rows import Row
from newscap_bench.report.spreadsheet import flat_figures, flat_marks, parts_of
from newscap_bench.report.table import Value
from newscap_bench.scoring.result import FORMAT_VERSION


def table_document(lineups: Sequence[Lineup], layout: Layout) -> dict[str, Any]:
    datasets = []
    for lineup in lineups:
        results = [entry.document for entry in lineup.entries]
        systems = [_system(*pair, layout) for pair in zip(lineup.rows, results, strict=True)]
        datasets.append(
            {
                "name": lineup.title,
                "signature": lineup.signature,
                "n": lineup.n,
                "synthetic": lineup.synthetic,
                "baseline": lineup.baseline if lineup.rows[1:] else None,
                "systems": systems,
                "published": published.documents(lineup.quoted),
            }
        )
    return {
        "format_version": FORMAT_VERSION,
        "version": newscap_bench.__version__,
        "columns": layout.scores,
        "datasets": datasets,
    }


def table_lines(lineups: Sequence[Lineup], layout: Layout) -> Iterator[dict[str, Value]]:
    """One for each dataset and system, and in a breakdown for each group."""
    is_breakdown = any(layout.fields_of(row) for lineup in lineups for row in lineup.rows)
    for lineup in lineups:
        for row in lineup.rows:
            for subset, part in parts_of(row, layout.fields_of(row)):
                figures = _figures(part, layout)
                line: dict[str, Value] = {"dataset": lineup.title, "system": row.name}
                line |= {"subset": subset} if is_breakdown else {}
                line |= {"n": part.n, **figures["scores"], "signature": lineup.signature}
                shown = [score for score in layout.scores if score in row.self_reported]
                yield line | flat_figures(figures) | flat_marks(row, shown)
        for quotation in lineup.quoted:
            scores = {score: quotation.scores.get(score) for score in layout.scores}
            names = {"dataset": lineup.title, "system": quotation.system}
            yield {**names, **scores, **published.provenance(quotation)}


def _system(row: Row, result: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    system = {
        "name": row.name,
        "upper_bound": row.upper_bound,
        "self_reported": [score for score in layout.scores if score in row.self_reported],
        **_figures(row, layout),
    }
    if row.runs > 1:
        system["runs"] = [
            {"scores": _figures(Row.from_document(run, row.name), layout)["scores"]}
            | _kept(run, "n", "input", "cleaned")
            for run in result["runs"]
        ]
    for by in layout.fields_of(row):
        system.setdefault("groups", {})[by] = {
            value: {"n": part.n, **_figures(part, layout)}
            | _kept(result["groups"][by][value], "entities")
            for value, part in row.groups[by].items()
        }
    described = {key: column for key, column in row.columns.items() if key in layout.scores}
    system |= {"columns": described} if described else {}
    return system | _kept(result, "input", "dataset", "cleaned", "resamples", "seed")


def _kept(result: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: result[key] for key in keys if result.get(key) is not None}


def _figures(row: Row, layout: Layout) -> dict[str, Any]:
    """What the table shows of a row, under the keys of a result's JSON."""
    shown = {
        "scores": True,
        "deviations": row.runs > 1,
        "intervals": layout.intervals,
        "differences": bool(layout.differences and row.differences),
        "difference_intervals": bool(layout.differences and row.difference_intervals),
        "adjusted_p_values": bool(row.p_values),
    }
    figures = {
        key: {score: getattr(row, key).get(score) for score in layout.scores}
        for key, is_shown in shown.items()
        if is_shown
    }
    missing = {score: count for score, count in row.missing.items() if score in layout.scores}
    return figures | {"missing": missing} if missing else figures
