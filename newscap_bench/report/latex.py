"""A table as a LaTeX float that fits a paper's page in type of at least 8 points.

A table that is too wide first gets smaller type, then wraps its names, then puts its deviations
under their means, and at last is cut into parts that stand one above the other. Widths are
estimated here, for Times. In a wider font LaTeX narrows the gaps between the columns, and only on
a page narrower than the table was made for does graphicx shrink it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from newscap_bench.report.escaping import escape_latex
from newscap_bench.report.table import TICK, Cell, Table, lines_of

SMALL_PRINT = r"\fontsize{8}{9.5}\selectfont"
"""Not \\scriptsize, which is 7 points in some papers' styles."""
_COLUMN_SHARE = 0.48  # Of the text's width, on a page with two columns.
_LINES_PER_FLOAT = 44
# These three are in ems.
_WRAPPED_NAME = 12
_CITATION = 14
_MARK = {"": 0.0, "*": 0.2, "other": 0.5}


class _Type(NamedTuple):
    """In points."""

    size: int
    gap: int
    """On each side of a column."""
    least_gap: int
    """On a narrower page. Stars reach into the gap, and should not touch the next figure."""


_ROOMY, _TIGHT = _Type(9, 5, 3), _Type(8, 3, 1)


def latex_table(table: Table) -> str:
    return "\n".join(_float(page) for page in _pages(table))


def latex_paragraph(texts: Sequence[str]) -> str:
    """Each text as a whole sentence."""
    whole = (text if text.endswith((".", "?", "!")) else text + "." for text in texts if text)
    # A signature has no spaces at which its line could break.
    return " ".join(map(escape_latex, whole)).replace(r"\textbar{}", r"\textbar{}\allowbreak{}")


def _pages(table: Table) -> Iterator[Table]:
    """A float cannot break, so the rows that a page cannot hold would be lost below its edge."""
    parts = [part.cells for part in _fitted(table)]
    starts, lines = [0], 0
    for index in range(len(table.rows)):
        height = sum(len(lines_of(part[index])) + (index in table.sections) for part in parts)
        if lines + height > _LINES_PER_FLOAT:
            starts.append(index)
            lines = 0
        lines += height
    for start, end in zip(starts, [*starts[1:], len(table.rows)], strict=True):
        sections = {n - start: text for n, text in table.sections.items() if start <= n < end}
        if earlier := [n for n in table.sections if n < start]:
            sections.setdefault(0, table.sections[max(earlier)])
        page = replace(table, rows=table.rows[start:end], sections=sections)
        yield replace(page, title=table.title + " (continued)", label="") if start else page


def _float(table: Table) -> str:
    column_width = _COLUMN_SHARE * table.text_width
    is_narrow = _width(table, _TIGHT) <= column_width
    width = column_width if is_narrow else table.text_width
    kind = _ROOMY if _width(table, _ROOMY) <= width else _TIGHT
    environment = "table" if is_narrow else "table*"
    tabulars = "\n\\par\\medskip\n".join(_tabular(part, kind) for part in _fitted(table))
    lines = [
        rf"\begin{{{environment}}}[tp] % needs \usepackage{{booktabs}}",
        r"\providecommand{\resizebox}[3]{#3} % With graphicx, it shrinks to fit a narrower page.",
        rf"{{\centering\fontsize{{{kind.size}}}{{{kind.size + 2}}}\selectfont"
        rf"\setlength{{\tabcolsep}}{{{kind.gap}pt}}",
        tabulars + r"\par}",
    ]
    if r"\checkmark" in tabulars:
        lines.insert(1, r"\providecommand{\checkmark}{\ensuremath{\surd}} % If amssymb is absent.")
    if table.below:
        notes = latex_paragraph(table.below)
        lines.append(rf"\smallskip{{{SMALL_PRINT}\raggedright {notes}\par}}")
    lines.append(rf"\caption{{{latex_paragraph([table.title])}}}")
    if table.label:
        lines.append(rf"\label{{{table.label}}}")
    return "\n".join([*lines, rf"\end{{{environment}}}"]) + "\n"


def _fitted(table: Table) -> list[Table]:
    """The table in as few parts as fit the page's width."""
    stacked = replace(table, rows=[list(map(_deviation_below, row)) for row in table.cells])
    for form in (table, stacked):
        if _width(form, _TIGHT, longest_name=_WRAPPED_NAME) <= table.text_width:
            return [form]
    numeric = table.numeric
    first = numeric.index(True) if any(numeric) else len(numeric)
    if len(numeric) - first < 2:
        return [table]
    cuts = [span.start for _, span in table.spans if span.start > first]
    cuts = cuts or list(range(first + 1, len(numeric)))
    cut = cuts[len(cuts) // 2]
    left, right = range(cut), [*range(first), *range(cut, len(numeric))]
    return [*_fitted(table.with_columns(left)), *_fitted(table.with_columns(right))]


def _deviation_below(cell: Cell) -> Cell:
    if cell.deviation is None:
        return cell
    return replace(cell, deviation=None, below=[cell.spread.replace(" ", ""), *cell.below])


def _width(table: Table, kind: _Type, longest_name: float = float("inf")) -> float:
    """In points."""
    ems = _column_ems(table)
    ems[0] = min(ems[0], longest_name)
    gaps = 2 * kind.gap / kind.size
    for heading, span in table.spans:
        spanned = sum(ems[n] + gaps for n in span) - gaps
        ems[span[-1]] += max(0, _ems(heading) - spanned)
    return kind.size * (sum(ems) + gaps * len(ems))


def _column_ems(table: Table) -> list[float]:
    cells, widths = table.cells, []
    for n, is_number in enumerate(table.numeric):
        column = [row[n] for row in cells]
        widest = max([_ems(table.columns[n]), *(_cell_ems(cell, is_number) for cell in column)])
        widths.append(widest + (_room_for_marks(column) if is_number else 0))
    return widths


def _cell_ems(cell: Cell, is_number: bool) -> float:
    after = _CITATION if cell.cite else _ems(cell.detail)
    mark = 0 if is_number else _ems(cell.mark)
    return max([_ems(cell.text + cell.spread) + mark + after, *map(_ems, cell.below)])


def _ems(text: str) -> float:
    def width(character: str) -> float:
        if character in " .,:;()[]-ijlft":
            return 0.31
        if character in "MWmw%":
            return 0.9
        return 0.5 if character.isascii() and (character.islower() or character.isdigit()) else 0.7

    return sum(map(width, text))


def _room_for_marks(column: Sequence[Cell]) -> float:
    """In ems. A figure's mark takes no width, so that the digits stay in line."""
    return max((_MARK.get(cell.mark, _MARK["other"]) for cell in column), default=0)


def _tabular(table: Table, kind: _Type) -> str:
    cells, numeric = table.cells, table.numeric
    columns = [[row[n] for row in cells] for n in range(len(numeric))]
    kinds = list(map(_column_kind, columns, numeric))
    # Each figure leaves room for the longest deviation of its column.
    spreads = [max((cell.spread for cell in column), key=len, default="") for column in columns]
    opening = ""
    if (excess := _width(table, kind) - table.text_width) > 0 and not numeric[0]:
        name_width = max(_column_ems(table)[0] * kind.size - excess, _WRAPPED_NAME * kind.size)
        kinds[0], opening = f"p{{{name_width:.0f}pt}}", r"\raggedright\hangindent=1em "

    body = []
    for index, row in enumerate(cells):
        if index in table.sections and index:
            body.append(r"\midrule")
        if section := table.sections.get(index):
            body.append(
                rf"\multicolumn{{{len(row)}}}{{l}}{{\textit{{{escape_latex(section)}}}}} \\"
            )
        first, *small_print = lines_of(row)
        body.append(opening + " & ".join(map(_cell, first, numeric, spreads)) + r" \\")
        for line in small_print:
            body.append(" & ".join(escape_latex(cell.text) for cell in line) + r" \\")
    lines = [
        r"\def\thetabular{%",
        rf"\begin{{tabular}}{{{''.join(kinds)}}}",
        r"\toprule",
        *_group_headings(table),
        " & ".join(map(escape_latex, table.columns)) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}\sbox0{\thetabular}%",
        # Each column has two gaps, which give way before the type does.
        r"{\ifdim\wd0>\linewidth\addtolength{\tabcolsep}"
        rf"{{\dimexpr(\linewidth-\wd0-1pt)/{2 * len(kinds)}\relax}}\fi",
        rf"\ifdim\tabcolsep<{kind.least_gap}pt\setlength{{\tabcolsep}}{{{kind.least_gap}pt}}\fi",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\thetabular}}",
    ]
    return "\n".join(lines)


def _column_kind(column: Sequence[Cell], is_number: bool) -> str:
    if not is_number:
        return "c" if all(cell.value in (TICK, "") for cell in column) else "l"
    room = _room_for_marks(column)
    return rf"r@{{\hspace{{2\tabcolsep}}\hspace{{{room}em}}}}" if room else "r"


def _cell(cell: Cell, is_number: bool, longest_spread: str) -> str:
    text = escape_latex(cell.text)
    if isinstance(cell.value, float):
        text = text.replace("-", "$-$")
    emphases = {"textbf": cell.bold, "underline": cell.underline, "textit": cell.italic}
    for command, is_wanted in emphases.items():
        if is_wanted and text:
            text = rf"\{command}{{{text}}}"
    spread = escape_latex((cell.spread or longest_spread).replace(" ", ""))
    if cell.spread:
        text += spread
    if cell.mark:
        mark = rf"\textsuperscript{{{escape_latex(cell.mark)}}}"
        text += rf"\rlap{{{mark}}}" if is_number and not cell.detail else mark
    if spread and not cell.spread:
        text += rf"\phantom{{{spread}}}"
    if cell.cite:
        return rf"{text}~\cite{{{cell.cite}}}"
    return f"{text} {escape_latex(cell.detail)}" if cell.detail else text


def _group_headings(table: Table) -> list[str]:
    headings, rules = [], []
    for group, columns in table.spans:
        headings.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{escape_latex(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{columns.start + 1}-{columns.stop}}}")
    return [" & ".join(headings) + r" \\", " ".join(rules)] if rules else []
