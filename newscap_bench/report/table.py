"""The one table type. It holds plain text and numbers; `render` escapes them for each format."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, zip_longest

Value = str | int | float | None
LATEX_KEY = re.compile(r"[A-Za-z0-9:.+/_-]+")
"""What a label or a BibTeX key may hold, since LaTeX takes these unescaped."""
ACL_TEXT_WIDTH = 455.0
"""16 cm, in points."""
TICK = "✓"


@dataclass(frozen=True)
class Cell:
    """A value with emphasis. A float shows with `decimals` places, and None as a dash."""

    value: Value
    bold: bool = False
    underline: bool = False
    italic: bool = False
    deviation: float | None = None
    mark: str = ""
    """A superscript such as "*"."""
    detail: str = ""
    """Follows the value and its mark, as "(Tran et al., 2020)" does."""
    below: Sequence[str] = ()
    """Lines of small print under the value, such as its interval."""
    decimals: int = 2
    signed: bool = False
    """The value is a difference, and shows its plus sign."""
    at_most: bool = False
    """The value is only an upper limit."""
    cite: str = ""
    """A BibTeX key, which LaTeX cites in place of `detail`."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Addresses by their labels. Markdown and HTML show them last."""
    legend: Sequence[str] = ()
    """What its emphasis and marks mean. The table says each of these sentences once."""

    @property
    def text(self) -> str:
        if self.value is None:
            return "-"
        if isinstance(self.value, str):
            return self.value
        if isinstance(self.value, int):
            return f"{self.value:,}"
        text = figure_text(self.value, self.decimals, self.signed)
        return f"≤{text}" if self.at_most else text

    @property
    def spread(self) -> str:
        """Such as "± 0.31"."""
        return "" if self.deviation is None else f"± {self.deviation:.{self.decimals}f}"


def figure_text(value: float, decimals: int, signed: bool = False) -> str:
    """What rounds to zero has no sign."""
    rounded = round(value, decimals) or 0.0
    return f"{rounded:+.{decimals}f}" if signed and rounded else f"{rounded:.{decimals}f}"


def p_cell(p: float | None, resamples: int, unadjusted: float | None = None) -> Cell:
    """A randomisation test gives no p below 1 / (resamples + 1), so there p is only a limit.

    An adjusted p is a limit if the `unadjusted` one that it came from is.
    """
    decimals = max(3, math.ceil(math.log10(resamples)))
    if p is None or (unadjusted or p) >= 2 / (resamples + 1):
        return Cell(p, decimals=decimals)
    rounded_up: float = math.ceil(round(p * 10**decimals, 6)) / 10**decimals
    return Cell(rounded_up, decimals=decimals, at_most=True)


def lines_of(row: Sequence[Cell]) -> list[Sequence[Cell]]:
    """A row and then its small print, for the formats in which a cell has one line."""
    below = zip_longest(*(cell.below for cell in row), fillvalue="")
    return [[replace(cell, below=()) for cell in row], *(list(map(Cell, line)) for line in below)]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell | Value]]
    footnotes: Sequence[str] = ()
    signatures: Sequence[str] = ()
    """The last footnotes."""
    groups: Sequence[str] = ()
    """For each column, a heading that it shares with its neighbours, or ""."""
    sections: Mapping[int, str] = field(default_factory=dict)
    """The rows that start a block, and each block's heading. With "", it only has a rule above."""
    label: str = ""
    """For LaTeX's \\label."""
    text_width: float = ACL_TEXT_WIDTH
    """Of the page that LaTeX must fit it on, in points."""

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in (*self.rows, self.groups or self.columns)):
            raise ValueError(f"every row of {self.title!r} needs {len(self.columns)} cells")

    @property
    def cells(self) -> list[list[Cell]]:
        return [[c if isinstance(c, Cell) else Cell(c) for c in row] for row in self.rows]

    @property
    def legend(self) -> list[str]:
        """What the marks in its cells mean, and no others: the figures' first, then the names'."""
        places: dict[str, tuple[bool, int]] = {}
        for cell in chain.from_iterable(self.cells):
            for index, sentence in enumerate(cell.legend):
                place = isinstance(cell.value, str), index
                places[sentence] = max(place, places.get(sentence, place))
        return sorted(places, key=places.__getitem__)

    @property
    def below(self) -> list[str]:
        """The paragraphs under the table."""
        return [text for text in (" ".join(self.legend), *self.footnotes, *self.signatures) if text]

    @property
    def headings(self) -> list[str]:
        """Each with its group's, for formats in which a heading cannot span columns."""
        groups = self.groups or [""] * len(self.columns)
        return [f"{g} {name}" if g else name for g, name in zip(groups, self.columns, strict=True)]

    @property
    def spans(self) -> list[tuple[str, range]]:
        """Each group's heading and columns."""
        runs = groupby(range(len(self.groups)), self.groups.__getitem__)
        members = [(group, list(columns)) for group, columns in runs]
        return [(group, range(columns[0], columns[-1] + 1)) for group, columns in members]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds no text, and so lines up on the right."""
        cells = self.cells
        return [
            not any(isinstance(row[n].value, str) and row[n].value for row in cells)
            for n in range(len(self.columns))
        ]

    def with_columns(self, kept: Sequence[int]) -> "Table":
        return replace(
            self,
            columns=[self.columns[n] for n in kept],
            rows=[[row[n] for n in kept] for row in self.rows],
            groups=[self.groups[n] for n in kept] if self.groups else (),
        )
