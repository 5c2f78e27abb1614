"""Results as one flat table, for CSV; and the per-sample file."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from newscap_bench.metrics import metric_of
from newscap_bench.metrics.entities import MEASURES, Outcome, column_name
from newscap_bench.report.render import render
from newscap_bench.report.rows import Row, rows_of
from newscap_bench.report.table import Table, Value
from newscap_bench.scoring.result import OVERALL, Result
from newscap_bench.system.outputs import Kind, beginning, other_fields
from newscap_bench.system.progress import printable

_LIKE_A_LIST = re.compile(r"\s*([\[({]|array\()")
# A key of the JSON, and the suffixes of the columns that it adds to each score.
_EXTRAS = {
    "deviations": ("deviation",),
    "missing": ("missing",),
    "intervals": ("low", "high"),
    "differences": ("difference",),
    "difference_intervals": ("difference_low", "difference_high"),
    "p_values": ("p",),
    "adjusted_p_values": ("adjusted_p",),
}
_ALWAYS_PER_SAMPLE = {
    "format_version",
    "id",
    "caption",
    "references",
    "has_face",
    "subset",
    "scores",
    "entities",
}
_AT_TIMES = {"system", "run", "language", "groups", "synthetic", "upper_bound", "self_reported"}


def flat_rows(results: Sequence[Result], errors: bool = False) -> list[dict[str, Value]]:
    lines = []
    for result, row in zip(results, rows_of(results), strict=True):
        overall, *groups = parts_of(row, row.groups)
        for subset, part in (overall, *row.subsets.items(), *groups):
            line: dict[str, Value] = {"system": row.name, "subset": subset, "n": part.n}
            line |= {**part.scores, "signature": row.signature}
            line |= flat_marks(row, row.self_reported) | flat_figures(vars(part))
            if errors and part is row and result.errors:
                line |= _flat_errors(result.errors)
            lines.append(line)
    return lines


def parts_of(row: Row, fields: Iterable[str]) -> Iterator[tuple[str, Row]]:
    """The row, and its groups under these fields, each as the column `subset` names it."""
    yield OVERALL, row
    for by in fields:
        yield from ((f"{by}={value}", part) for value, part in row.groups[by].items())


def flat_figures(figures: Mapping[str, Any]) -> dict[str, Value]:
    """Columns such as cider_low and cider_p, from the keys of the JSON that hold them."""
    line: dict[str, Value] = {}
    for key, suffixes in _EXTRAS.items():
        for column, value in figures.get(key, {}).items():
            values = value if isinstance(value, list) else [value] * len(suffixes)
            line |= {f"{column}_{s}": v for s, v in zip(suffixes, values, strict=True)}
    return line


def flat_marks(row: Row, self_reported: Sequence[str]) -> dict[str, Value]:
    """What other formats say in titles and names. A column appears only where it applies."""
    marks: dict[str, Value] = {
        "data": "synthetic" if row.synthetic else None,
        "upper_bound": "true" if row.upper_bound else None,
        "self_reported": ",".join(self_reported),
        "runs": row.runs if row.runs > 1 else None,
    }
    return {column: mark for column, mark in marks.items() if mark}


def _flat_errors(errors: dict[str, Any]) -> dict[str, Value]:
    """Columns such as spurious_invented and PERSON_missed_n."""
    row: dict[str, Value] = {
        column_name(label, f"{fault}_{kind}"): value
        for fault in ("spurious", "missed")
        for label, shares in errors.get(fault, {}).items()
        for kind, value in shares.items()
    }
    return row | {key: _listed(errors.get(key, ()), "count") for key in ("invented", "most_missed")}


def _listed(mentions: Sequence[dict[str, Any]], detail: str) -> str:
    return "; ".join(
        f"{m['text']} ({m['label']}{f', {m[detail]}' if detail in m else ''})" for m in mentions
    )


def flat_table(rows: Sequence[dict[str, Value]]) -> Table:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return Table("", columns, [[row.get(column) for column in columns] for row in rows])


def per_sample_file(results: Sequence[Result], path: Path) -> str:
    """JSON lines, or CSV when the name says so. With several systems each row names its own."""
    rows: list[dict[str, Any]] = []
    for result in results:
        marks = {
            "synthetic": result.synthetic,
            "upper_bound": result.upper_bound,
            "self_reported": list(result.self_reported),
        }
        name = {"system": result.name} if results[1:] else {}
        shared = {key: mark for key, mark in marks.items() if mark}
        rows += (name | row | shared for row in result.per_sample())
    if path.suffix.lower() == ".csv":
        return render([flat_table([_flat_sample(row) for row in rows])], "csv")
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows)


def _is_per_sample_file(path: Path) -> bool:
    first = beginning(path, 1_000_000).partition("\n")[0]
    if first.startswith("{"):
        return set(json.loads(first)) >= _ALWAYS_PER_SAMPLE
    return {"format_version", "references", "has_face", "subset"} <= set(first.rstrip().split(","))


PER_SAMPLE = Kind("a file of per-sample scores", _is_per_sample_file)


def per_sample_kind(scores: Collection[str], by: Collection[str]) -> Kind:
    """PER_SAMPLE, for a command with these scores and groups. Our metrics' are never a loss."""
    known = {*_ALWAYS_PER_SAMPLE, *_AT_TIMES, *MEASURES, *Outcome._fields, *scores}
    known |= {f"by_{field}" for field in (*by, "language")}

    def surplus(path: Path) -> str | None:
        names = dict.fromkeys(_names_in(path))
        return other_fields(name for name in names if name not in known and not metric_of(name))

    return replace(PER_SAMPLE, surplus=surplus)


def _names_in(path: Path) -> Iterator[str]:
    """The fields and scores of every row, since the user may have annotated only a few."""
    with path.open(encoding="utf-8", newline="") as file:
        if beginning(path, 1) == "{":
            for row in map(json.loads, filter(str.strip, file)):
                yield from (*row, *row["scores"])
        else:
            for row in csv.DictReader(file, restkey=""):
                yield from row


def _flat_sample(row: dict[str, Any]) -> dict[str, Value]:
    scores, entities = row.pop("scores"), row.pop("entities")
    row["caption"], row["references"] = _cell([row["caption"]]), _cell(row["references"])
    if "self_reported" in row:
        row["self_reported"] = ",".join(row["self_reported"])
    row |= {f"by_{field}": value for field, value in row.pop("groups", {}).items()}
    row |= scores
    if entities:
        row |= {measure: entities[measure] for measure in MEASURES}
        row |= {outcome: _listed(entities[outcome], "kind") for outcome in Outcome._fields}
    return row


def _cell(texts: Sequence[str]) -> str:
    """A JSON list, unless there is one text that would be read back just as it is."""
    text = texts[0]
    is_plain = len(texts) == 1 and printable(text) == text and not _LIKE_A_LIST.match(text)
    return text if is_plain else json.dumps(list(texts))
