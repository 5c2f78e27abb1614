"""Quoting papers' results beside the user's: which rows, their provenance, and their BibTeX."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from newscap_bench.errors import InputError, first_few
from newscap_bench.published import (
    DATASET_TITLES,
    TEST_SIZES,
    PublishedRow,
    papers,
    published_rows,
)
from newscap_bench.report.table import Value
from newscap_bench.system.outputs import Kind, beginning

_BIB_MARK = "% Written by newscap-bench table"


@dataclass(frozen=True)
class Quoting:
    """What the user asked to have quoted."""

    with_published: bool = False
    corpora: Sequence[str] = ()
    own_rows: Sequence[PublishedRow] = ()
    systems: Collection[str] | None = None
    """Which of our rows to keep. None keeps all."""

    def __bool__(self) -> bool:
        return bool(self.with_published or self.corpora or self.own_rows)

    def rows_for(
        self, datasets: Sequence[tuple[str | None, str | None]]
    ) -> list[list[PublishedRow]]:
        """For each dataset, given as its corpus and its title."""
        if self.own_rows and datasets[1:] and not all(row.dataset for row in self.own_rows):
            raise InputError(
                "With several datasets, each row of --published-rows needs a 'dataset'."
            )
        found, any_own = [], False
        for corpus, title in datasets:
            names = {"", *(name.casefold() for name in (corpus, title) if name)}
            own = [row for row in self.own_rows if row.dataset.casefold() in names]
            # The user's row replaces ours of that system, so that a figure can be corrected.
            replaced = {row.system for row in own}
            found.append([*(r for r in self._ours_on(corpus) if r.system not in replaced), *own])
            any_own |= bool(own)
        if self.with_published and not any_own and not any(corpus for corpus, _ in datasets):
            raise InputError(
                "We quote results on the test splits of GoodNews and NYTimes800k, and these "
                "references do not come from an import of either. Say which they are with "
                "--published goodnews or --published nytimes800k, or in a TOML file with a "
                "dataset called GoodNews or NYTimes800k."
            )
        if self.own_rows and not any_own:
            ours_are = first_few([title for _, title in datasets if title]) or "an unnamed dataset"
            raise InputError(
                f"The rows of --published-rows are on "
                f"{first_few(dict.fromkeys(row.dataset for row in self.own_rows))}, and these "
                f"results are on {ours_are}. Remove or correct the rows' 'dataset', or name "
                "GoodNews or NYTimes800k with --published."
            )
        return found

    def _ours_on(self, corpus: str | None) -> list[PublishedRow]:
        if corpus is None or not (self.with_published or corpus in self.corpora):
            return []
        rows = published_rows(corpus)
        return [row for row in rows if self.systems is None or row.system in self.systems]


def corpus_named(title: str | None) -> str | None:
    corpus = (title or "").casefold()
    return corpus if corpus in DATASET_TITLES else None


def size_note(corpus: str, size: int) -> str | None:
    if size == TEST_SIZES[corpus]:
        return None
    return (
        f"The test set of {DATASET_TITLES[corpus]} has {TEST_SIZES[corpus]:,} samples and the "
        f"measured rows have {size:,}, so they are not comparable with the quoted ones."
    )


def documents(rows: Sequence[PublishedRow]) -> list[dict[str, Any]]:
    """The JSON's `published`."""
    keys = ("system", "dataset", "source", "second_hand", "printed_in", "note")
    return [
        {key: getattr(row, key) for key in (*keys, "extra_data", "extra_models", "url")}
        | {"scores": dict(row.scores)}
        for row in rows
    ]


def provenance(row: PublishedRow) -> dict[str, Value]:
    """The CSV columns that mark a quoted row."""
    return {
        "quoted_from": row.source,
        "second_hand": str(row.second_hand).lower(),
        "printed_in": row.printed_in,
    }


def bibliography(rows: Sequence[PublishedRow]) -> str:
    """The entries that these rows cite, and those of the papers that they were copied from.

    A key that only the user's own rows give is left to the user's own bibliography.
    """
    keys, printed_in = {row.cite for row in rows}, {row.printed_in for row in rows}
    cited = [p.bibtex for name, p in papers().items() if p.key in keys or name in printed_in]
    return "\n".join(
        [f"{_BIB_MARK}, which will not replace this file once it is edited.\n", *cited]
    )


def _holds_only_our_entries(path: Path) -> bool:
    if not beginning(path).startswith(_BIB_MARK):
        return False
    rest = path.read_text(encoding="utf-8").partition("\n")[2]
    for paper in papers().values():
        rest = rest.replace(paper.bibtex, "")
    return not rest.strip()


BIBLIOGRAPHY = Kind("a bibliography as --bib wrote it, without edits", _holds_only_our_entries)
