"""From the files given to `table` to its rows and columns, refusing all it can before scoring."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.metrics import ENTITY_TYPES, metric_of
from newscap_bench.report.columns import column_called, known_columns, usual_columns
from newscap_bench.report.lineup import Entry, Lineup, entries_of, line_up, quotation_notes
from newscap_bench.report.paper import ColumnChoice, Layout
from newscap_bench.report.published import Quoting
from newscap_bench.report.saved import entries_in
from newscap_bench.report.scores import merged_notes
from newscap_bench.scoring.options import Options, listed
from newscap_bench.scoring.samples import Samples
from newscap_bench.scoring.scorer import Scorer


@dataclass(frozen=True)
class Request:
    """A table as the flags, or a TOML file, describe it."""

    entries: Sequence[Entry]
    options: Mapping[str | None, Mapping[str, Any]]
    """A Scorer's keywords, for each heading of the entries."""
    layout: Layout
    quoting: Quoting
    baseline: str | bool = True
    description: str | None = None
    """The TOML file."""

    def fault(self, key: str, cause: str) -> InputError:
        place = f"{self.description}: {quoted(key)}" if self.description else f"--{key}"
        return InputError(f"{place}: {cause}")


def entries_given(
    files: Sequence[str], names: Sequence[str], headings: Sequence[str]
) -> list[Entry]:
    """The systems in these files, under the user's names and headings."""
    if len(headings) not in (0, 1, len(files)):
        raise InputError(f"Give --heading once, or once for each of the {len(files)} files.")
    in_file = {path: entries_in(path) for path in dict.fromkeys(files)}
    each = headings if len(headings) > 1 else [headings[0] if headings else None] * len(files)
    entries = [
        replace(entry, heading=heading)
        for path, heading in zip(files, each, strict=True)
        for entry in in_file[path]
    ]
    if len(names) not in (0, len(entries)) or not all(map(str.strip, names)):
        raise InputError(
            f"These files hold {counted(len(entries), 'system')}. Give each a --name, and the "
            "same one to the runs of a system."
        )
    return list(map(Entry.named, entries, names)) if names else entries


class Assembly:
    """Making one reads every file and refuses what it can. Only `finish` scores."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._saved = [entry for entry in request.entries if entry.document]
        self._unread = [entry for entry in request.entries if not entry.document]
        self._headings = list(dict.fromkeys(entry.heading for entry in self._unread))
        self._layout = self._with_keys(request.layout)
        self._check_breakdown()

        self._scorers: dict[int, Scorer] = {}  # By the id of the samples that each has read.
        self.gathered: list[Samples] = []
        read: dict[Entry, Entry] = {}
        for entries, options in self._batches():
            read |= zip(entries, self._read(entries, options), strict=True)
        self._lineups = self._line_up([read.get(entry, entry) for entry in request.entries])

    def finish(self) -> tuple[list[Lineup], Layout, list[str]]:
        """The datasets, the layout with its columns settled, and the notes."""
        notes = _saved_notes(self._saved)
        entries = [entry for lineup in self._lineups for entry in self._scored(lineup, notes)]
        lineups, layout = self._line_up(entries), self._layout
        if not layout.columns:
            usual = usual_columns([row for lineup in lineups for row in lineup.rows])
            layout = replace(layout, columns=list(map(ColumnChoice, usual)))
        notes += quotation_notes(lineups, self._request.quoting)
        notes += _notes_on(lineups, layout, wants_tests=self._request.baseline is not False)
        return lineups, layout, list(dict.fromkeys(notes))

    def _line_up(self, entries: Sequence[Entry]) -> list[Lineup]:
        return line_up(entries, self._request.quoting, self._request.baseline)

    def _with_keys(self, layout: Layout) -> Layout:
        """A user may name a score by its heading."""
        offered = [column for entry in self._saved for column in entry.row.scores]
        self._own: list[str] = []
        self._ours: list[str] = []
        for options in map(self._request.options.__getitem__, self._headings):
            types = (*ENTITY_TYPES, *map(str.upper, listed(options.get("entity_types"))))
            self._own += Scorer(prepare_rewards=False, **options).own_columns()
            self._ours += known_columns(types) if layout.columns or layout.differences else ()
        offered += [*self._own, *self._ours]

        def key_of(name: str, key: str, among: Sequence[str]) -> str:
            if column := column_called(name, among):
                return column
            choices = ", ".join(dict.fromkeys(among))
            raise self._request.fault(
                key, f"there is no column {quoted(name)}. Choose from {choices}."
            )

        chosen = [c._replace(score=key_of(c.score, "columns", offered)) for c in layout.columns]
        layout = replace(layout, columns=list(dict.fromkeys(chosen)))
        if isinstance(layout.differences, bool):
            return layout
        among = layout.scores or offered
        return replace(
            layout, differences=[key_of(name, "differences", among) for name in layout.differences]
        )

    def _check_breakdown(self) -> None:
        for entry in self._saved:
            for by in self._layout.by or ():
                if by not in entry.row.groups:
                    raise self._request.fault(
                        "by",
                        f"{entry.place} was saved without the groups of {quoted(by)}. Save it "
                        f"again with --by {by}, or give its predictions.",
                    )

    def _batches(self) -> Iterator[tuple[list[Entry], dict[str, Any]]]:
        """Each heading's files are read together, so that --shared-ids applies to each alone."""
        for heading in self._headings:
            options = dict(self._request.options[heading])
            entries = [entry for entry in self._unread if entry.heading == heading]
            fields = Options(prediction_field=options.get("prediction_field")).prediction_field
            if len(fields or ()) == len(self._unread) > 1:  # There is one for each file.
                own = dict(zip(self._unread, fields or (), strict=True))
                options["prediction_field"] = [own[entry] for entry in entries]
            yield entries, options

    def _read(self, entries: Sequence[Entry], options: Mapping[str, Any]) -> list[Entry]:
        # A column that was asked for is computed. No metric lists those of single entity types.
        wanted = [c for c in self._layout.scores if c in self._ours and c not in self._own]
        metrics = [metric_of(column) or "entities" for column in wanted]
        scorer = Scorer(prepare_rewards=False, also_metrics=metrics, **options)
        gathered = scorer.gather([entry.place for entry in entries])
        self.gathered += gathered
        self._scorers |= {id(samples): scorer for samples in gathered}
        return [
            replace(
                entry,
                row=replace(entry.row, n=len(samples.records)),
                references=scorer.references_hash(samples),
                conditions=scorer.conditions(samples),
                origin=samples.origin,
                runs=[samples],
            )
            for entry, samples in zip(entries, gathered, strict=True)
        ]

    def _scored(self, lineup: Lineup, notes: list[str]) -> list[Entry]:
        """A dataset's predictions are scored together, which tests them against the first."""
        waiting = [entry for entry in lineup.entries if entry.runs]
        if not waiting:
            return list(lineup.entries)
        waiting.sort(key=lambda entry: entry.row.name != self._request.baseline)
        runs = [samples for entry in waiting for samples in entry.runs]
        names = [str(entry.row.name) for entry in waiting for _ in entry.runs]
        is_testing = len(waiting) > 1 and self._request.baseline is not False
        results = self._scorers[id(runs[0])].score(
            runs, names, self._layout.intervals or is_testing
        )
        notes += merged_notes(results)
        documents = [result.to_dict() | {"name": result.name} for result in results]
        scored = {
            before: replace(
                after.named(before.row.name), place=before.place, heading=before.heading
            )
            for before, after in zip(waiting, entries_of(documents, ""), strict=True)
        }
        return [scored.get(entry, entry) for entry in lineup.entries]


def _saved_notes(entries: Sequence[Entry]) -> list[str]:
    """A warning that came with a result still holds when the result goes into a paper."""
    places: dict[str, dict[str, None]] = {}
    for entry in entries:
        for note in entry.document.get("notes", ()):
            places.setdefault(note, {})[entry.place] = None
    return [f"{', '.join(files)}: {note}" for note, files in places.items()]


def _notes_on(lineups: Sequence[Lineup], layout: Layout, wants_tests: bool) -> Iterator[str]:
    entries = [entry for lineup in lineups for entry in lineup.entries]
    untested = dict.fromkeys(
        entry.place
        for lineup in lineups
        for entry, row in zip(lineup.entries, lineup.rows, strict=True)
        if lineup.rows[1:] and row in lineup.untested
    )
    if untested and wants_tests:
        yield (
            f"No significance marks for {first_few(untested)}. A test needs the predictions, or "
            "one result of compare --format json for the dataset."
        )
    lacking = dict.fromkeys(entry.place for entry in entries if not entry.row.intervals)
    if layout.intervals and lacking:
        yield f"No intervals in {first_few(lacking)}. Save them with eval --ci --format json."
    for entry in entries:
        if absent := [score for score in layout.scores if score not in entry.row.scores]:
            yield (
                f"{entry.place} was scored without {first_few(absent)}, so the table has dashes "
                "there."
            )
