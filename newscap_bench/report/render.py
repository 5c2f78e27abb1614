"""Tables as terminal text, Markdown, CSV and HTML. LaTeX has a file of its own."""

import csv
import html
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote

from newscap_bench.report.escaping import escape_markdown, escape_spreadsheet, one_line
from newscap_bench.report.latex import latex_table
from newscap_bench.report.table import Cell, Table, Value, lines_of

_GAP = "  "
_TERMINAL_WIDTH = 100
# Brackets, bars, quotes and the like would end the link or its table cell.
_KEPT_IN_LINKS = "%/:?#=&;+,@!"


def render(tables: Sequence[Table], format: str) -> str:
    """`format` is one of table, markdown, latex, csv and html."""
    return "\n".join(_RENDERERS[format](table) for table in tables)


def html_cell(cell: Cell) -> str:
    """What stands inside its <td>, for a page that lays out a table of its own."""
    return _styled(cell, _HTML)


def _escape_html(text: str) -> str:
    return html.escape(one_line(text))


class _Style(NamedTuple):
    """How a format writes a cell. All but `escape` are templates."""

    escape: Callable[[str], str]
    bold: str
    underline: str
    italic: str
    superscript: str = "{}"
    below: str = ""
    link: str = ""


_TERMINAL = _Style(one_line, "\x1b[1m{}\x1b[0m", "\x1b[4m{}\x1b[0m", "\x1b[3m{}\x1b[0m")
_MARKDOWN = _Style(
    escape_markdown,
    bold="**{}**",
    underline="<ins>{}</ins>",
    italic="*{}*",
    superscript="<sup>{}</sup>",
    below="<br><sub>{}</sub>",
    link="[{label}]({address})",
)
_HTML = _Style(
    _escape_html,
    bold="<strong>{}</strong>",
    underline="<u>{}</u>",
    italic="<em>{}</em>",
    superscript="<sup>{}</sup>",
    below="<br><small>{}</small>",
    link='<a href="{address}">{label}</a>',
)


def _styled(cell: Cell, style: _Style, room: str = "") -> str:
    """`room` follows the mark, to keep the digits in line with those of other cells."""
    text = style.escape(cell.text)
    emphases = {style.bold: cell.bold, style.underline: cell.underline, style.italic: cell.italic}
    for template, is_wanted in emphases.items():
        if is_wanted and text:
            text = template.format(text)
    if cell.spread:
        text += f" {cell.spread}"
    if cell.mark:
        text += style.superscript.format(style.escape(cell.mark))
    if cell.detail:
        text += f" {style.escape(cell.detail)}"
    for label, address in cell.links.items() if style.link else ():
        safe = html.escape(quote(address, safe=_KEPT_IN_LINKS))
        link = style.link.format(label=style.escape(label), address=safe)
        text = f"{text}; {link}" if text else link
    return text + room + "".join(style.below.format(style.escape(line)) for line in cell.below)


def _terminal(table: Table) -> str:
    """Emphasis is ANSI styling, which `click.echo` removes when the output is not a terminal.

    It is as wide as it needs: a narrow terminal may wrap a line, but never cuts a number short.
    """
    from click import unstyle

    lines = _terminal_lines(table)
    if len(unstyle(lines[-1])) > _TERMINAL_WIDTH:  # An interval's ends can stand on two lines.
        rows = [[replace(c, below=" ".join(c.below).split()) for c in row] for row in table.cells]
        lines = _terminal_lines(replace(table, rows=rows))
    lines = [one_line(table.title), *lines, *map(one_line, table.below)]
    return "".join(f"{line.rstrip()}\n" for line in lines if line)


def _terminal_lines(table: Table) -> list[str]:
    from click import unstyle
    from rich.cells import cell_len

    def tail(cell: Cell) -> int:
        """How far the cell reaches past its last digit."""
        return len(cell.mark) + (len(cell.spread) + 1 if cell.spread else 0)

    cells, numeric = table.cells, table.numeric
    tails = [max(map(tail, column)) for column in zip(*cells, strict=True)]
    texts, starts = [[one_line(name) for name in table.columns]], {}
    for index, row in enumerate(cells):
        starts[index] = len(texts)
        first, *small_print = lines_of(row)
        rooms = [" " * (tails[n] - tail(c)) if numeric[n] else "" for n, c in enumerate(first)]
        texts.append([_styled(cell, _TERMINAL, rooms[n]) for n, cell in enumerate(first)])
        texts += ([one_line(cell.text) for cell in line] for line in small_print)
    lengths = [[cell_len(unstyle(text)) for text in line] for line in texts]
    widths = [max(column) for column in zip(*lengths, strict=True)]

    def width_of(columns: range) -> int:
        return sum(widths[n] + len(_GAP) for n in columns) - len(_GAP)

    above = []
    for group, columns in table.spans:
        heading = f" {one_line(group)} " if group else ""
        widths[columns[0]] += max(0, cell_len(heading) - width_of(columns))
        spare = width_of(columns) - cell_len(heading)
        above.append(heading.center(len(heading) + spare, "─" if group else " "))

    lines = []
    for own_texts, own_lengths in zip(texts, lengths, strict=True):
        spaces = [" " * (width - own) for width, own in zip(widths, own_lengths, strict=True)]
        aligned = zip(own_texts, spaces, numeric, strict=True)
        lines.append(_GAP.join(pad + text if right else text + pad for text, pad, right in aligned))
    for index, section in sorted({0: "", **table.sections}.items(), reverse=True):
        heading = f"─ {one_line(section)} " if section else ""
        rule = heading + "─" * (width_of(range(len(widths))) - cell_len(heading))
        lines.insert(starts.get(index, 1), rule)
    return [_GAP.join(above), *lines]


def _markdown(table: Table) -> str:
    cells, numeric = table.cells, table.numeric
    longest = [max(len(cell.mark) for cell in column) for column in zip(*cells, strict=True)]

    def shown(cell: Cell, column: int) -> str:
        blank = "\N{FIGURE SPACE}" * (longest[column] - len(cell.mark))
        is_padded = blank and numeric[column] and cell.text
        return _styled(cell, _MARKDOWN, f"<sup>{blank}</sup>" if is_padded else "")

    rows = [
        [escape_markdown(name) for name in table.headings],
        ["---:" if is_number else ":---" for is_number in numeric],
    ]
    for index, row in enumerate(cells):
        if section := table.sections.get(index):
            rows.append([f"*{escape_markdown(section)}*", *[""] * (len(row) - 1)])
        elif index in table.sections and index:  # Markdown has no rule inside a table.
            rows.append(["───"] * len(row))
        rows.append([shown(cell, n) for n, cell in enumerate(row)])
    blocks = [f"**{escape_markdown(table.title)}**"] if table.title else []
    blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    blocks += map(escape_markdown, table.below)
    return "\n\n".join(blocks) + "\n"


def _csv(table: Table) -> str:
    """Values only, unrounded. Whatever a CSV reader needs must stand in a column of its own."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    rows: list[Sequence[Value]] = [[cell.value for cell in row] for row in table.cells]
    for row in (table.headings, *rows):
        writer.writerow(escape_spreadsheet(v) if isinstance(v, str) else v for v in row)
    return output.getvalue()


def _html(table: Table) -> str:
    """The columns that name a row are joined into one, which can stay in view when scrolling."""
    numeric = table.numeric
    naming = max(1, numeric.index(True)) if any(numeric) else 1
    classes = [' class="number"' if is_number else "" for is_number in numeric]

    def row(tag: str, scope: str, texts: Sequence[str]) -> str:
        name = " · ".join(filter(None, texts[:naming]))
        cells = zip(classes[naming:], texts[naming:], strict=True)
        rest = "".join(f"<{tag}{kind}>{text}</{tag}>" for kind, text in cells)
        return f'<th scope="{scope}">{name}</th>{rest}</tr>'

    lines = [
        f"<table>\n<caption>{_escape_html(table.title)}</caption>",
        f"<thead><tr>{row('th', 'col', list(map(_escape_html, table.headings)))}</thead>\n<tbody>",
    ]
    for index, cells in enumerate(table.cells):
        opening = '<tr class="ruled">' if index in table.sections else "<tr>"
        if section := table.sections.get(index):
            heading = f"<em>{_escape_html(section)}</em>"
            lines.append(f'{opening}<th colspan="{len(cells) - naming + 1}">{heading}</th></tr>')
            opening = "<tr>"
        lines.append(opening + row("td", "row", list(map(html_cell, cells))))
    lines.append("</tbody>\n</table>")
    lines += (f'<p class="footnote">{_escape_html(text)}</p>' for text in table.below)
    return "\n".join(lines) + "\n"


_RENDERERS = {
    "table": _terminal,
    "markdown": _markdown,
    "latex": latex_table,
    "csv": _csv,
    "html": _html,
}
