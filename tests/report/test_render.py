import pytest
from click import unstyle
from markdown_it import MarkdownIt

from newscap_bench.report.escaping import escape_latex
from newscap_bench.report.render import render
from newscap_bench.report.table import Cell, Table, p_cell
from tests.report.latex import compiled, words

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


def test_marks_do_not_shift_the_digits_on_the_page(tmp_path):
    page = words(compiled(render([SIDE_BY_SIDE], "latex"), tmp_path))
    starts = [x for text, x, _ in page if text[:5] in ("11.11", "22.22", "33.33")]
    assert starts == pytest.approx([starts[0]] * 3, abs=0.01)


def test_any_character_compiles_without_extra_packages(tmp_path):
    every = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2200), 0x5317, 0x1F600]))
    names = [every[start : start + 50] for start in range(0, len(every), 50)]
    table = Table(every[:400], ["[a]"], [[name] for name in ["*b", "[c]", *names]])
    compiled(render([table], "latex"), tmp_path)
    assert escape_latex("Łódź 北京 😀 β--") == r"Łódź BeiJing {[}U+1F600] $\beta$-{}-"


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


def test_latex_continues_a_table_that_is_longer_than_a_page(tmp_path):
    table = Table("Long", ["System", "Score"], [[f"row{n}", 1.0] for n in range(90)])
    found = [word for word, *_ in words(compiled(render([table], "latex"), tmp_path))]
    assert [word for word in found if word.startswith("row")] == [row[0] for row in table.rows]
    assert found.count("(continued).") == 2


def test_latex_marks_leave_a_gap_before_the_next_figure(tmp_path):
    table = Table("T", ["System", "A", "B"], [["a", Cell(11.11, mark="**"), 222.22]])
    edges = {word: rest for word, *rest in words(compiled(render([table], "latex"), tmp_path))}
    marks_end = max(right for word, (_, right) in edges.items() if "*" in word)
    assert edges["222.22"][0] - marks_end > 7
