"""The figures printed in the VACNIC paper. They are quoted, and none was measured by us."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources

DATASET_TITLES = {"goodnews": "GoodNews", "nytimes800k": "NYTimes800k"}


@dataclass(frozen=True, kw_only=True)
class PublishedRow:
    dataset: str
    scores: Mapping[str, float | None]
    """By column, on the papers' scale. None: the paper prints no figure there."""
    preset: str | None = None
    """The preset with this row's settings. None for another system or a dataset's statistics."""
    subset: str | None = None
    # Only Table 1 has the rest.
    system: str | None = None
    source: str | None = None
    extra_data: str | None = None
    """What the system was trained on besides the dataset."""
    extra_models: str | None = None
    """The pretrained models that it uses besides its language and vision backbones."""


@dataclass(frozen=True)
class PublishedTable:
    number: int
    title: str
    citation: str
    errata: tuple[str, ...]
    rows: tuple[PublishedRow, ...]

    def rows_for(self, dataset: str) -> list[PublishedRow]:
        return [row for row in self.rows if row.dataset == dataset]


@cache
def published_tables() -> Mapping[int, PublishedTable]:
    """Tables 1 to 6 and 8 to 17 by number. Table 7 is a human study."""
    paper = json.loads(resources.files(__name__).joinpath("vacnic.json").read_bytes())
    return {
        int(number): PublishedTable(
            int(number),
            table["title"],
            paper["citation"],
            tuple(table["errata"]),
            tuple(PublishedRow(**row) for row in table["rows"]),
        )
        for number, table in paper["tables"].items()
    }
