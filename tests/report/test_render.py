import pytest
from click import unstyle
from markdown_it import MarkdownIt

from newscap_bench.report.escaping import escape_latex
from newscap_bench.report.render import render
from newscap_bench.report.table import Cell, Table, p_cell

HOSTILE = [
    "<img src=x onerror=alert(1)> a|b **c** [d](http://e.example) `f` _g_ &amp; ~~h~~ \\",
    "=1+1",
    "[bold red]x[/] \x1b[2J \u202e",
]


def test_names_stay_text_in_every_format():
    table = Table("Title", ["System", "Score"], [[name, -1.5] for name in HOSTILE])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    cells = [t.children for t in tokens.parse(render([table], "markdown")) if t.type == "inline"]
    assert [(part.type, part.content) for part in cells[3]] == [("text", HOSTILE[0])]
    assert "'=1+1,-1.5\n" in render([table], "csv")
    assert "<img" not in render([table], "html")
    assert r"[bold red]x[/] \x1b[2J \u202e" in render([table], "table")
    assert (
        escape_latex(r"[a] \input{x} 5% $_&#") == r"{[}a] \textbackslash{}input\{x\} 5\% \$\_\&\#"
    )


SIDE_BY_SIDE = Table(
    "Results",
    ["System", "CIDEr", "CIDEr"],
    [["北京", 11.11, 1.0], ["b", Cell(22.22, mark="**"), None], ["c", Cell(33.33, mark="*"), 2.0]],
    groups=["", "A long heading", "B"],
    sections={1: ""},
)


def test_the_terminal_keeps_digits_in_line_under_spanning_headings():
    assert unstyle(render([SIDE_BY_SIDE], "table")).splitlines() == [
        "Results",
        "         A long heading   ─ B ─",
        "System             CIDEr  CIDEr",
        "───────────────────────────────",
        "北京             11.11     1.00",
        "───────────────────────────────",
        "b                22.22**      -",
        "c                33.33*    2.00",
    ]


@pytest.mark.parametrize("output_format", ["markdown", "csv", "html"])
def test_a_heading_that_cannot_span_is_repeated(output_format):
    printed = render([SIDE_BY_SIDE], output_format)
    assert "A long heading CIDEr" in printed
    assert "B CIDEr" in printed


@pytest.mark.parametrize(
    ("p", "resamples", "unadjusted", "text"),
    [
        (1 / 1001, 1000, None, "≤0.001"),
        (2 / 1001, 1000, None, "0.002"),
        (2 / 1001, 1000, 1 / 1001, "≤0.002"),
        (1 / 101, 100, None, "≤0.010"),
        (1 / 301, 300, None, "≤0.004"),
        (1 / 100_001, 100_000, None, "≤0.00001"),
        (4 / 100_001, 100_000, None, "0.00004"),
        (None, 1000, None, "-"),
    ],
)
def test_a_p_at_its_floor_is_a_limit_and_never_zero(p, resamples, unadjusted, text):
    assert p_cell(p, resamples, unadjusted).text == text
