"""Sorting results by dataset, so that only comparable scores share a column."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.published import DATASET_TITLES, PublishedRow
from newscap_bench.report.published import Quoting, corpus_named, size_note
from newscap_bench.report.rows import Figures, Row
from newscap_bench.scoring.samples import DatasetOrigin, Samples
from newscap_bench.scoring.significance import holm


@dataclass(frozen=True, eq=False, kw_only=True)
class Entry:
    """One system on one dataset: a result, or predictions that are still to be scored."""

    row: Row
    place: str
    """Its file."""
    heading: str | None = None
    """What the user calls its dataset."""
    named_after_file: bool = False
    prediction_field: str | None = None

    # These three tell its dataset, and are known once the predictions have been read.
    references: str = ""
    """The signature's hash of them."""
    conditions: str = ""
    """How the signature begins."""
    origin: DatasetOrigin | None = None

    runs: Sequence[Samples] = ()
    """The predictions, between reading and scoring."""
    document: Mapping[str, Any] = field(default_factory=dict)
    """The result's JSON."""
    against: Figures | None = None
    """The scores of the system that it was tested against, which identify it under any name."""

    def named(self, name: str) -> "Entry":
        return replace(self, row=replace(self.row, name=name), named_after_file=False)


def entries_of(documents: Sequence[Mapping[str, Any]], place: str) -> list[Entry]:
    """`documents` are one result as JSON with its name, or the systems of one comparison."""
    rows = [Row.from_document(document, document["name"]) for document in documents]
    return [
        Entry(
            row=row,
            place=place,
            references=row.signature.rpartition("|refs:")[2].partition("|")[0],
            conditions=row.signature.partition("|ner:")[0],
            origin=DatasetOrigin(**document["dataset"]) if document.get("dataset") else None,
            document=document,
            against=rows[0].scores if row.p_values else None,
        )
        for row, document in zip(rows, documents, strict=True)
    ]


@dataclass(frozen=True)
class Lineup:
    """The rows of one dataset."""

    title: str | None
    rows: Sequence[Row]
    entries: Sequence[Entry] = ()
    """Where each of the rows came from."""
    baseline: str | None = None
    """The name of the row that the others are set against."""
    corpus: str | None = None
    """The published corpus whose test set this is."""
    quoted: Sequence[PublishedRow] = ()

    @property
    def n(self) -> int:
        return self.rows[0].n or 0

    @property
    def signature(self) -> str:
        return self.rows[0].signature

    @property
    def synthetic(self) -> bool:
        return any(row.synthetic for row in self.rows)

    @property
    def heading(self) -> str:
        title = self.title or ""
        return title + " (synthetic data)" if self.synthetic else title

    @property
    def size_note(self) -> str | None:
        return size_note(self.corpus, self.n) if self.corpus and self.quoted else None

    @property
    def untested(self) -> list[Row]:
        """The rows that have rivals, and no test against the baseline."""
        if len(self.rows) == 1:
            return []
        return [row for row in self.rows if row.name != self.baseline and not row.p_values]


def line_up(
    entries: Sequence[Entry], quoting: Quoting, baseline: str | bool = True
) -> list[Lineup]:
    """Also takes predictions that are not yet scored, so that it can refuse them beforehand.

    `baseline` is a system's name, True for that of each dataset's first comparison, or False.
    """
    titles: dict[str, str] = {}  # A result that names its dataset names it for the others too.
    for entry in sorted(entries, key=lambda entry: not entry.heading):
        if title := entry.heading or _title_of(entry.origin):
            titles.setdefault(entry.references, title)
    members: dict[tuple[str | None, str], list[Entry]] = {}
    for entry in entries:
        title = entry.heading or titles.get(entry.references)
        members.setdefault((title, "" if title else entry.references), []).append(entry)

    lineups = []
    for (title, _), given in members.items():
        own = _told_apart(_comparable(given))
        first = _baseline_among(own, baseline)
        rows, name = _set_against(first, own), first.row.name if first else None
        lineups.append(Lineup(title, rows, own, name, _corpus_of(title, own)))
    lineups = _with_titles(_with_corpora(lineups, quoting.corpora))
    quotations = quoting.rows_for([(lineup.corpus, lineup.title) for lineup in lineups])
    return [replace(one, quoted=rows) for one, rows in zip(lineups, quotations, strict=True)]


def quotation_notes(lineups: Sequence[Lineup], quoting: Quoting) -> list[str]:
    notes = [lineup.size_note for lineup in lineups if lineup.size_note]
    shown = [row for lineup in lineups for row in lineup.quoted]
    if others := dict.fromkeys(row.dataset for row in quoting.own_rows if row not in shown):
        notes.append(f"Left out the rows of --published-rows that are on {first_few(others)}.")
    return notes


def _title_of(origin: DatasetOrigin | None) -> str | None:
    if origin is None:
        return None
    title = DATASET_TITLES.get(origin.corpus or "", origin.name)
    return title if origin.split == "test" else f"{title} ({origin.split})"


def _corpus_of(title: str | None, entries: Sequence[Entry]) -> str | None:
    for origin in (entry.origin for entry in entries):
        if origin and origin.split == "test" and origin.corpus in DATASET_TITLES:
            return origin.corpus
    # A store's name proves nothing: anything can be imported as "goodnews".
    return corpus_named(title) if any(entry.heading for entry in entries) else None


def _comparable(entries: list[Entry]) -> list[Entry]:
    first, scored = entries[0], [entry for entry in entries if entry.document]
    for entry in entries:
        if (entry.references, entry.conditions) != (first.references, first.conditions):
            raise _incomparable(first, entry)
        if entry.document and entry.row.signature != scored[0].row.signature:
            raise _incomparable(scored[0], entry)
    return entries


def _incomparable(*pair: Entry) -> InputError:
    lines = (
        f"  {e.row.signature or f'{e.conditions}|refs:{e.references}|n:{e.row.n}'}  {e.place}\n"
        for e in pair
    )
    return InputError(
        "These results cannot stand under one dataset, since their signatures differ:\n"
        + "".join(lines)
        + "Score both against the same references with the same options; --shared-ids scores the "
        "samples that all files have. To set them side by side instead, give a --heading for each "
        "file, or name the datasets in the TOML file."
    )


def _told_apart(entries: Sequence[Entry]) -> list[Entry]:
    """Each system once, under a name of its own. Predictions that share a given name are runs."""
    distinct: dict[object, Entry] = {}
    for entry in entries:
        key: object = entry
        if entry.document:  # Two saved comparisons may share a baseline.
            key = entry.row.name, tuple(entry.row.scores.items())
        elif not entry.named_after_file:
            key = entry.row.name
        earlier = distinct.get(key)
        if earlier and entry.runs:
            distinct[key] = replace(earlier, runs=[*earlier.runs, *entry.runs])
        elif earlier is None or (entry.against and not earlier.against):
            distinct[key] = entry

    uses = Counter(entry.row.name for entry in distinct.values())
    by_name: dict[str, Entry] = {}
    for entry in distinct.values():
        name = (
            entry.place if uses[entry.row.name] > 1 and entry.named_after_file else entry.row.name
        )
        if name in by_name:
            raise InputError(
                f"{by_name[name].place} and {entry.place} both hold a system called {quoted(name)} "
                "on the same dataset. Give each system a name of its own. Runs of one system must "
                "be given as predictions, or as one saved result of them all."
            )
        by_name[name] = entry.named(name)
    return list(by_name.values())


def _baseline_among(entries: Sequence[Entry], wanted: str | bool) -> Entry | None:
    """Marks mean one thing in a column, so of several comparisons only the first one's counts."""
    if wanted is False:
        return None
    named = next((entry for entry in entries if entry.row.name == wanted), None)
    against = next((entry.against for entry in entries if entry.against), None)
    return named or next((entry for entry in entries if entry.row.scores == against), None)


def _set_against(baseline: Entry | None, entries: Sequence[Entry]) -> list[Row]:
    def is_tested(entry: Entry) -> bool:
        return bool(baseline and entry is not baseline and entry.against == baseline.row.scores)

    rows = [entry.row for entry in entries]
    return _compared(rows, baseline.row if baseline else None, list(map(is_tested, entries)))


def _compared(rows: Sequence[Row], baseline: Row | None, tested: Sequence[bool]) -> list[Row]:
    """The rows and their groups, with their differences from the baseline.

    Holm's correction is made anew, since the tests may come from several saved comparisons.
    """
    p_values = [
        row.p_values if is_tested else {} for row, is_tested in zip(rows, tested, strict=True)
    ]
    columns = dict.fromkeys(column for own in p_values for column in own)
    adjusted = {column: holm([own.get(column) for own in p_values]) for column in columns}

    groups: list[dict[str, dict[str, Row]]] = [{} for _ in rows]
    keys = ((by, value) for row in rows for by, values in row.groups.items() for value in values)
    for by, value in dict.fromkeys(keys):
        having = [n for n, row in enumerate(rows) if value in row.groups.get(by, {})]
        parts = _compared(
            [rows[n].groups[by][value] for n in having],
            baseline and baseline.groups.get(by, {}).get(value),
            [tested[n] for n in having],
        )
        for n, part in zip(having, parts, strict=True):
            groups[n].setdefault(by, {})[value] = part

    return [
        replace(
            row,
            baseline=baseline.label if baseline and row is not baseline else "",
            differences=_differences(row, baseline) if baseline and row is not baseline else {},
            difference_intervals=row.difference_intervals if tested[n] else {},
            p_values=p_values[n],
            adjusted_p_values={column: adjusted[column][n] for column in p_values[n]},
            groups=groups[n],
        )
        for n, row in enumerate(rows)
    ]


def _differences(row: Row, baseline: Row) -> Figures:
    differences = {}
    for column, score in row.scores.items():
        theirs = baseline.scores.get(column)
        differences[column] = None if score is None or theirs is None else score - theirs
    return differences


def _with_corpora(lineups: list[Lineup], named: Sequence[str]) -> list[Lineup]:
    """--published names the datasets that do not say what they are, in order."""
    known = [lineup.corpus for lineup in lineups if lineup.corpus]
    pending = [corpus for corpus in dict.fromkeys(named) if corpus not in known]
    unknown = [lineup for lineup in lineups if not lineup.corpus]
    if not pending:
        return lineups
    if not unknown:
        raise InputError(
            f"--published {pending[0]} does not fit these references, which are from "
            f"{DATASET_TITLES[known[0]]}. Use --with-published instead."
        )
    if len(pending) < len(unknown) and not any(lineup.title for lineup in unknown):
        raise _incomparable(unknown[0].entries[0], unknown[1].entries[0])
    if len(pending) != len(unknown):
        raise InputError(
            f"--published names {counted(len(pending), 'test set')}, but there "
            f"{'is' if len(unknown) == 1 else 'are'} {len(unknown)} to name. Give it once for "
            "each. In a table, --heading GoodNews or --heading NYTimes800k can name just one."
        )
    corpora = iter(pending)
    lineups = [one if one.corpus else replace(one, corpus=next(corpora)) for one in lineups]
    return [replace(one, title=one.title or DATASET_TITLES[one.corpus or ""]) for one in lineups]


def _with_titles(lineups: list[Lineup]) -> list[Lineup]:
    """Unnamed references that differ are a mistake, unless some system was scored on both."""
    if len(lineups) == 1:
        return lineups
    uses = Counter(row.name for lineup in lineups for row in lineup.rows)
    for lineup in lineups:
        if not lineup.title and all(uses[row.name] == 1 for row in lineup.rows):
            other = next(other for other in lineups if other is not lineup)
            raise _incomparable(other.entries[0], lineup.entries[0])
    return [replace(one, title=one.title or f"Dataset {n}") for n, one in enumerate(lineups, 1)]
