"""The one rule for bold, ties, stars and footnote marks."""

from dataclasses import replace

import pytest

from newscap_bench.published import PublishedRow
from newscap_bench.report.columns import TableColumn, table_column
from newscap_bench.report.marks import ranks, score_cells, score_table
from newscap_bench.report.rows import Row

HIGH = TableColumn("x", "X")
LOW = replace(HIGH, better="lower")
GOODNEWS = {"n": 23_053, "signature": "protocol:vacnic-1|refs:a"}


def rows(*scores, **fields):
    return [Row(name=f"s{n}", scores={"x": score}, **fields) for n, score in enumerate(scores)]


def emphasis(*arguments, **options):
    cells = score_cells(*arguments, **options)
    return "".join("B" if cell.bold else "U" if cell.underline else "." for cell in cells)


@pytest.mark.parametrize(
    ("scores", "column", "expected", "places"),
    [
        ((1, 3, 2), HIGH, ".B.", [3, 1, 2]),
        ((1, 3, 2), LOW, "B..", [1, 3, 2]),
        ((1, 3, 2), replace(HIGH, better=None), "...", [None] * 3),
        ((3.004, 3, 2), HIGH, "BB.", [1, 1, 3]),
        ((3.04, 3, 2), replace(HIGH, decimals=1), "BB.", [1, 1, 3]),
        ((3, 3), HIGH, "..", [1, 1]),
        ((3, None), HIGH, "..", [1, None]),
    ],
)
def test_the_best_is_the_best_as_printed(scores, column, expected, places):
    assert emphasis(rows(*scores), column) == expected
    assert ranks(rows(*scores), column) == places


def test_an_upper_bound_and_another_signature_are_no_rivals():
    table = [*rows(1, 2), *rows(9, upper_bound=True), *rows(7, 8, signature="other")]
    assert emphasis(table, HIGH) == ".B..B"


@pytest.mark.parametrize(
    ("key", "measured", "expected", "reason"),
    [
        ("cider", GOODNEWS, "..UB", None),
        ("precision", GOODNEWS, ".B.B", "other recognisers"),
        ("cider", GOODNEWS | {"n": 30}, ".B.B", "same test set"),
        ("cider", GOODNEWS | {"synthetic": True}, ".B.B", "same test set"),
        ("cider", GOODNEWS | {"signature": "protocol:coco-1|"}, ".B.B", "same test set"),
    ],
)
def test_quoted_rows_are_ranked_with_ours_only_where_comparable(key, measured, expected, reason):
    published = [PublishedRow(dataset="goodnews", system="a", scores={key: x}) for x in (1, 2)]
    table = [*map(Row.from_published, published)]
    table += [Row(name="b", scores={key: x}, **measured) for x in (3, 4)]
    column = table_column(key)
    assert emphasis(table, column, rank_quoted=True) == expected
    legend = " ".join(score_cells(table, column, rank_quoted=True)[-1].legend)
    assert reason in legend if reason else "quoted" not in legend.lower()
    assert emphasis(table, column) == "...B"


@pytest.mark.parametrize(
    ("column", "difference", "p", "mark"),
    [
        (HIGH, 1, 0.01, "**"),
        (HIGH, 1, 0.05, "*"),
        (HIGH, 1, 0.051, ""),
        (HIGH, 0.001, 0.01, "**"),
        (HIGH, -1, 0.01, "▽"),
        (LOW, -1, 0.01, "**"),
        (LOW, 1, 0.05, "▽"),
        (replace(HIGH, better=None), -1, 0.05, "*"),
    ],
)
def test_a_worse_system_gets_no_stars(column, difference, p, mark):
    tested = rows(1, baseline="old", differences={"x": difference}, adjusted_p_values={"x": p})
    assert score_cells(tested, column)[0].mark == mark


@pytest.mark.parametrize(("score", "gain"), [(1e-6, 1e-7), (0.0047, 0.0019), (0.0028, -0.0019)])
def test_two_scores_of_zero_get_no_stars(score, gain):
    """The last two are the BLEU-4 of twelve captions that match no 4-gram."""
    tested = rows(score, baseline="old", differences={"x": gain}, adjusted_p_values={"x": 0.01})
    assert score_cells(tested, HIGH)[0].mark == ""


def test_the_legend_explains_the_marks_in_use_and_no_others():
    assert score_table("T", rows(1), [HIGH]).legend == []
    marked = rows(1, 2, runs=3, deviations={"x": 0.5}, extra_data="web images")
    assert sorted(score_table("T", marked, [HIGH]).legend) == [
        "Bold: best.",
        "Mean ± standard deviation over 3 runs.",
        "†: uses extra data.",
    ]
