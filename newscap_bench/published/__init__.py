"""Figures printed in papers, and those papers' BibTeX entries. None was measured by us.

vacnic.json and merge.json each hold one paper's tables. papers.json holds the entries of the quoted
systems, the metrics and the datasets, with only the details that we found in a source, which
`details_from` names.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Any

DATASET_TITLES = {"goodnews": "GoodNews", "nytimes800k": "NYTimes800k"}
DATASET_PAPERS = {
    "goodnews": ("GoodNews", "Biten et al., 2019"),
    "nytimes800k": ("NYTimes800k", "Tran et al., 2020"),
    "visualnews": ("VisualNews", "Liu et al., 2021"),
    "munichus": ("MUNIChus", "Chen et al., 2026"),
}
"""By importer: the dataset's name, and its paper."""
TEST_SIZES = {"goodnews": 23_053, "nytimes800k": 21_537}
"""The numbers of test samples in VACNIC's code."""


@dataclass(frozen=True, kw_only=True)
class PublishedRow:
    dataset: str
    scores: Mapping[str, float | None]
    """By column, on the papers' scale. None: the paper prints no figure there."""
    deviations: Mapping[str, float] = field(default_factory=dict)
    """What the paper prints after a ±."""
    printed_in: str | None = None
    """The paper whose table the figures were copied from, named as `source` is."""
    preset: str | None = None
    """The preset with this row's settings. None for another system or a dataset's statistics."""
    subset: str | None = None
    # Only the rows that compare systems have the rest.
    system: str | None = None
    source: str | None = None
    """The system's own paper, such as "Tran et al., 2020"."""
    second_hand: bool = False
    """The figures were not checked against the system's own paper."""
    cite: str | None = None
    """The BibTeX key of `source`."""
    url: str | None = None
    """The address of `source`, where we have one."""
    extra_data: str | None = None
    """What the system is known to use besides the dataset."""
    extra_models: str | None = None
    """The pretrained models that it uses besides its language and vision backbones."""
    note: str | None = None


@dataclass(frozen=True)
class PublishedTable:
    number: int
    title: str
    citation: str
    errata: tuple[str, ...]
    rows: tuple[PublishedRow, ...]

    def rows_for(self, dataset: str) -> list[PublishedRow]:
        return [row for row in self.rows if row.dataset == dataset]


@dataclass(frozen=True)
class Paper:
    key: str
    kind: str
    fields: Mapping[str, str]
    details_from: str
    url: str | None = None
    """Its address, where we found one beside its title."""

    @property
    def citation(self) -> str:
        """Its title, venue and year in plain text."""
        wanted = ("title", "booktitle", "journal", "note", "year")
        text = ", ".join(self.fields[name] for name in wanted if name in self.fields)
        return text.replace("{", "").replace("}", "").replace("``", "“").replace("''", "”")

    @property
    def bibtex(self) -> str:
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in self.fields.items())
        warning = "" if "title" in self.fields else "% We found no title. Please complete this.\n"
        return f"{warning}@{self.kind}{{{self.key},\n{lines}}}\n"


@cache
def papers() -> Mapping[str, Paper]:
    """By the name that rows give as their `source` or `printed_in`."""
    return {source: Paper(**entry) for source, entry in _data("papers")["papers"].items()}


@cache
def published_tables(paper: str = "vacnic") -> Mapping[int, PublishedTable]:
    """By number: VACNIC's Tables 1 to 17, or what we quote of Tables 1 and 2 of "merge"."""
    data = _data(paper)

    def row(fields: dict[str, Any]) -> PublishedRow:
        if "source" in fields:
            own = papers()[fields["source"]]
            fields = fields | {"cite": own.key, "url": own.url}
        return PublishedRow(**fields, printed_in=data["source"])

    return {
        int(number): PublishedTable(
            int(number),
            table["title"],
            data["citation"],
            tuple(table["errata"]),
            tuple(map(row, table["rows"])),
        )
        for number, table in data["tables"].items()
    }


def published_rows(dataset: str) -> list[PublishedRow]:
    """Every system that we can quote on a corpus's test set, oldest first."""
    tables = (published_tables()[1], published_tables("merge")[2], published_tables("merge")[1])
    rows = [row for table in tables for row in table.rows_for(dataset)]
    return sorted(rows, key=year_of)


def year_of(row: PublishedRow) -> str:
    """A user's row whose source we do not know sorts after every year."""
    paper = papers().get(row.source or "")
    return paper.fields["year"] if paper else "unknown"


def _data(name: str) -> Any:
    return json.loads(resources.files(__name__).joinpath(f"{name}.json").read_bytes())
