"""The report's JSON as tables."""

from dataclasses import replace
from itertools import product
from typing import Any

from newscap_bench.errors import counted
from newscap_bench.report.columns import LOWER_IS_BETTER, TableColumn
from newscap_bench.report.marks import difference_cell, score_table
from newscap_bench.report.rows import Row
from newscap_bench.report.table import Cell, Table, Value, p_cell
from newscap_bench.scoring.significance import CONFIDENCE
from newscap_bench.study import PREFERRED

Report = dict[str, Any]


def report_tables(report: Report) -> list[Table]:
    """VACNIC's Table 7 first, then what it lacks."""
    rows, columns = _rows(report), _columns(report)
    further = []
    if report["comparisons"]:
        further.append(_tests(report, rows, columns))
    if report["correlations"]:
        further.append(_correlations(report, columns))
    if report["synthetic"]:
        further = [replace(table, title=f"{table.title} (synthetic data)") for table in further]
    return [_means(report, rows, columns), _intervals(report, rows, columns), *further]


def flat_table(report: Report) -> Table:
    """For CSV: a row for each system, with its differences from the first."""
    lines = []
    for row in _rows(report):
        line: dict[str, Value] = {"system": row.label}
        for measure in (column.key for column in _columns(report)):
            low, high = row.intervals[measure] or (None, None)
            least, most = row.difference_intervals.get(measure) or (None, None)
            figures = {
                "": row.scores[measure],
                "_deviation": row.deviations[measure],
                "_low": low,
                "_high": high,
                "_alpha": report["agreement"][measure],
                "_difference": row.differences.get(measure),
                "_difference_low": least,
                "_difference_high": most,
                "_p": row.p_values.get(measure),
                "_adjusted_p": row.adjusted_p_values.get(measure),
            }
            line |= {measure + suffix: figure for suffix, figure in figures.items()}
        lines.append(line | ({"data": "synthetic"} if row.synthetic else {}))
    return Table("", list(lines[0]), [list(line.values()) for line in lines])


def _columns(report: Report) -> list[TableColumn]:
    """Of the measures that anyone rated."""
    columns = []
    for name, criterion in report["criteria"].items():
        column = TableColumn(name, criterion["title"], criterion["title"], criterion["better"])
        if column.better == "lower":
            column = replace(column, heading=f"{column.title} ↓", legend=[LOWER_IS_BETTER])
        columns.append(column)
    columns.append(TableColumn(PREFERRED, "Preferred (%)", "Preferred", decimals=1))
    return [c for c in columns if any(system[c.key]["n"] for system in report["systems"])]


def _by_measure(report: Report, figures: dict[str, Any], key: str) -> dict[str, Any]:
    return {measure: figures[measure][key] for measure in (*report["criteria"], PREFERRED)}


def _rows(report: Report) -> list[Row]:
    """Each system, tested against the first."""
    first, *others = (
        Row(
            name=system["name"],
            scores=_by_measure(report, system, "mean"),
            deviations=_by_measure(report, system, "deviation"),
            intervals=_by_measure(report, system, "interval"),
            synthetic=report["synthetic"],
            upper_bound="upper_bound" in system,
        )
        for system in report["systems"]
    )
    tests = {
        test["system"]: test for test in report["comparisons"] if test["against"] == first.name
    }
    return [first, *(_tested(report, row, first, tests[row.name]) for row in others)]


def _tested(report: Report, row: Row, baseline: Row, test: dict[str, Any]) -> Row:
    return replace(
        row,
        baseline=baseline.label,
        differences=_by_measure(report, test, "difference"),
        difference_intervals=_by_measure(report, test, "interval"),
        p_values=_by_measure(report, test, "p_value"),
        adjusted_p_values=_by_measure(report, test, "adjusted_p_value"),
    )


def _means(report: Report, rows: list[Row], columns: list[TableColumn]) -> Table:
    sentences = ["Mean ± standard deviation over raters.", *_scales(report, columns)]
    if (undecided := report["no_preference"]["mean"]) is not None:
        sentences.append(f"No caption was preferred in {undecided:.1f}% of cases.")
    due = report["raters"] * report["samples"]
    if any(system[column.key]["n"] < due for system in report["systems"] for column in columns):
        sentences.append("Not every rater rated every caption.")
    footnotes = [" ".join(sentences)]
    alphas = {column.title: report["agreement"][column.key] for column in columns}
    if agreement := [f"{title} {a:.2f}" for title, a in alphas.items() if a is not None]:
        footnotes.append(f"Krippendorff's α: {', '.join(agreement)}.")
    size = f"{counted(report['raters'], 'rater')}, {counted(report['samples'], 'sample')}"
    return score_table(f"Human evaluation: {size}", rows, columns, footnotes=footnotes)


def _scales(report: Report, columns: list[TableColumn]) -> list[str]:
    scales = {c.title: report["criteria"][c.key]["scale"] for c in columns if c.key != PREFERRED}
    known = {title: f"from {scale[0]} to {scale[1]}" for title, scale in scales.items() if scale}
    if len(known) == len(scales) and len(set(known.values())) == 1:
        return [f"Scales run {next(iter(known.values()))}."]
    return [f"{title} runs {extent}." for title, extent in known.items()]


def _intervals(report: Report, rows: list[Row], columns: list[TableColumn]) -> Table:
    means = [replace(row, deviations={}, adjusted_p_values={}) for row in rows]
    note = f"From {report['resamples']:,} bootstrap resamples of the samples, with the same raters."
    title = f"Means with {CONFIDENCE:.0%} intervals"
    return score_table(title, means, columns, intervals=True, footnotes=[note])


def _tests(report: Report, rows: list[Row], columns: list[TableColumn]) -> Table:
    by_name, trials = {row.name: row for row in rows}, report["resamples"]
    several = len(report["comparisons"]) > 1
    lines: list[list[Cell | Value]] = []
    for test, column in product(report["comparisons"], columns):
        row = _tested(report, by_name[test["system"]], by_name[test["against"]], test)
        difference, p_value = difference_cell(row, column, intervals=True), row.p_values[column.key]
        lines.append([row.label, row.baseline, column.heading, difference, p_cell(p_value, trials)])
        if several:
            lines[-1].append(p_cell(row.adjusted_p_values[column.key], trials, p_value))
    headings = ["System", "Against", "Measure", "Difference", "p"]
    footnote = f"Two-sided randomisation tests over samples, with {trials:,} trials."
    if several:
        headings.append("Adjusted p")
        footnote += " Holm's adjustment is for all pairs of systems on one measure."
    return Table("Paired tests", headings, lines, [footnote])


def _correlations(report: Report, columns: list[TableColumn]) -> Table:
    scores = report["scores"]
    signatures = dict.fromkeys(score["signature"] for score in scores.values())
    return Table(
        "Kendall's tau between the ratings and the automatic scores",
        ["Score", "Captions", *(column.title for column in columns)],
        [
            [scores[key]["heading"], scores[key]["n"], *(taus[column.key] for column in columns)]
            for key, taus in report["correlations"].items()
        ],
        [
            "Tau-b over the captions of all systems, each with its mean rating. It is negative for "
            "a good score if lower is better on one side."
        ],
        [f"Signature: {signature}" for signature in signatures if signature],
    )
