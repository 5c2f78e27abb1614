"""The one table type. It holds plain text and numbers; `render` escapes them for each format."""

from collections.abc import Sequence
from dataclasses import dataclass

Value = str | int | float | None


@dataclass(frozen=True)
class Cell:
    """A value with emphasis. A float shows with `decimals` places, and None as a dash."""

    value: Value
    bold: bool = False
    underline: bool = False
    italic: bool = False
    mark: str = ""
    """A superscript such as "*"."""
    detail: str = ""
    """Follows the value: "± 0.31" or "[6.1, 7.9]"."""
    decimals: int = 2

    @property
    def text(self) -> str:
        if self.value is None:
            return "-"
        if isinstance(self.value, float):
            return f"{self.value:.{self.decimals}f}"
        return f"{self.value:,}" if isinstance(self.value, int) else self.value


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell | Value]]
    footnotes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"every row of {self.title!r} needs {len(self.columns)} cells")

    @property
    def cells(self) -> list[list[Cell]]:
        return [[c if isinstance(c, Cell) else Cell(c) for c in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds no text, and so lines up on the right."""
        cells = self.cells
        return [
            not any(isinstance(row[column].value, str) and row[column].value for row in cells)
            for column in range(len(self.columns))
        ]
