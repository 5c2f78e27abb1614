"""Tables as terminal text, Markdown, LaTeX, CSV and HTML."""

import csv
import html
import io
from collections.abc import Callable, Sequence

from newscap_bench.report.escaping import (
    escape_latex,
    escape_markdown,
    escape_spreadsheet,
    one_line,
)
from newscap_bench.report.table import Cell, Table


def render(tables: Sequence[Table], format: str) -> str:
    """`format` is one of table, markdown, latex, csv and html."""
    return "\n".join(_RENDERERS[format](table) for table in tables)


def _styled(cell: Cell, escape: Callable[[str], str], styles: Sequence[str]) -> str:
    """`styles` holds the format's templates for bold, underline, italics and a superscript."""
    *emphases, superscript = styles
    text = escape(cell.text)
    for wanted, template in zip((cell.bold, cell.underline, cell.italic), emphases, strict=True):
        if wanted and text:
            text = template % text
    if cell.mark:
        text += superscript % escape(cell.mark)
    return f"{text} {escape(cell.detail)}" if cell.detail else text


def _terminal(table: Table) -> str:
    """Emphasis is ANSI styling, which `click.echo` removes when the output is not a terminal."""
    from rich import box
    from rich.console import Console
    from rich.style import Style
    from rich.table import Table as Grid
    from rich.text import Text

    def shown(cell: Cell, mark_width: int) -> Text:
        style = Style(bold=cell.bold, underline=cell.underline, italic=cell.italic)
        detail = f" {one_line(cell.detail)}" if cell.detail else ""
        return Text.assemble((one_line(cell.text), style), cell.mark.ljust(mark_width), detail)

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name, numeric in zip(table.columns, table.numeric, strict=True):
        grid.add_column(Text(one_line(name)), justify="right" if numeric else "left")
    rows = table.cells
    # Room for a mark in every cell of a column keeps its digits in line.
    mark_widths = [max(len(cell.mark) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        grid.add_row(*map(shown, row, mark_widths))
    output = io.StringIO()
    # As wide as it needs: a narrow terminal may wrap a line, but must never cut a number short.
    Console(file=output, width=10_000, force_terminal=True, color_system="standard").print(grid)
    lines = [one_line(table.title), *output.getvalue().splitlines()]
    lines += map(one_line, table.footnotes)
    return "".join(f"{line.rstrip()}\n" for line in lines if line)


def _markdown(table: Table) -> str:
    styles = ("**%s**", "<ins>%s</ins>", "*%s*", "<sup>%s</sup>")
    rows = [
        [escape_markdown(name) for name in table.columns],
        ["---:" if numeric else ":---" for numeric in table.numeric],
        *([_styled(cell, escape_markdown, styles) for cell in row] for row in table.cells),
    ]
    blocks = [f"**{escape_markdown(table.title)}**"] if table.title else []
    blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    blocks += map(escape_markdown, table.footnotes)
    return "\n\n".join(blocks) + "\n"


def _latex(table: Table) -> str:
    styles = (r"\textbf{%s}", r"\underline{%s}", r"\textit{%s}", r"\textsuperscript{%s}")
    body = [[_styled(cell, escape_latex, styles) for cell in row] for row in table.cells]
    caption = " ".join(
        escape_latex(sentence if sentence.endswith(".") else f"{sentence}.")
        for sentence in (table.title, *table.footnotes)
        if sentence
    )
    lines = [
        r"\begin{table}[t] % needs \usepackage{booktabs}",
        r"\centering",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        r"\toprule",
        " & ".join(map(escape_latex, table.columns)) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in body),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{caption}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _csv(table: Table) -> str:
    """Values only, unrounded. Whatever a CSV reader needs must stand in a column of its own."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for row in (table.columns, *([cell.value for cell in row] for row in table.cells)):
        writer.writerow(escape_spreadsheet(v) if isinstance(v, str) else v for v in row)
    return output.getvalue()


def _html(table: Table) -> str:
    styles = ("<strong>%s</strong>", "<u>%s</u>", "<em>%s</em>", "<sup>%s</sup>")
    classes = [' class="number"' if numeric else "" for numeric in table.numeric]

    def escape(text: str) -> str:
        return html.escape(one_line(text))

    def row(tag: str, contents: Sequence[str]) -> str:
        cells = zip(classes, contents, strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{text}</{tag}>" for kind, text in cells) + "</tr>"

    lines = [
        f"<table>\n<caption>{escape(table.title)}</caption>",
        f"<thead>{row('th', [escape(name) for name in table.columns])}</thead>\n<tbody>",
        *(row("td", [_styled(cell, escape, styles) for cell in cells]) for cells in table.cells),
        "</tbody>\n</table>",
        *(f'<p class="footnote">{escape(footnote)}</p>' for footnote in table.footnotes),
    ]
    return "\n".join(lines) + "\n"


_RENDERERS = {
    "table": _terminal,
    "markdown": _markdown,
    "latex": _latex,
    "csv": _csv,
    "html": _html,
}
