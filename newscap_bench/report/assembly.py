"""From the files given to `table` to its rows and columns, refusing all it can before scoring."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from newscap_bench.entities import DEFAULT_RECOGNISER
from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.metrics import ENTITY_TYPES
from newscap_bench.report.columns import column_called, known_columns, metrics_behind, usual_columns
from newscap_bench.report.lineup import Entry, Lineup, entries_of, line_up, quotation_notes
from newscap_bench.report.paper import ColumnChoice, Layout
from newscap_bench.report.published import Quoting
from newscap_bench.report.saved import entries_in
from newscap_bench.report.scores import merged_notes
from newscap_bench.scoring.options import listed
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
    """A system's name, True for each dataset's first system, or False for no tests."""
    description: str | None = None
    """The TOML file."""

    def fault(self, key: str, cause: str) -> InputError:
        place = f"{self.description}: {quoted(key)}" if self.description else f"--{key}"
        return InputError(f"{place}: {cause}")


def entries_given(
    files: Sequence[str], names: Sequence[str], headings: Sequence[str], fields: Sequence[str]
) -> list[Entry]:
    """The systems in these files, with the user's names, headings and prediction fields."""
    in_file = {path: entries_in(path) for path in dict.fromkeys(files)}
    predictions = [path for path in files if not in_file[path][0].document]
    each_field = iter(_one_each("--prediction-field", fields, predictions, "file of predictions"))
    entries = []
    for path, heading in zip(files, _one_each("--heading", headings, files, "file"), strict=True):
        for entry in in_file[path]:
            field = None if entry.document else next(each_field)
            row = entry.row
            if field and files.count(path) > 1:  # Columns of one file are named after their fields.
                row = replace(row, name=field)
            entries.append(replace(entry, row=row, heading=heading, prediction_field=field))
    if not names:
        return entries
    if len(names) != len(entries) or not all(map(str.strip, names)):
        raise InputError(
            f"These files hold {counted(len(entries), 'system')}. Give each a --name, and the "
            "same one to the runs of a system."
        )
    return [entry.named(name) for entry, name in zip(entries, names, strict=True)]


def _one_each(
    flag: str, values: Sequence[str], files: Sequence[str], kind: str
) -> Sequence[str | None]:
    if len(values) < 2:
        return [values[0] if values else None] * len(files)
    if len(values) != len(files):
        raise InputError(f"Give {flag} once, or once for each {kind}. There are {len(files)}.")
    return values


def assemble(
    request: Request, show_what_was_read: Callable[[Sequence[Samples]], None]
) -> tuple[list[Lineup], Layout, list[str]]:
    """The datasets with their rows, the layout with its columns settled, and the notes."""
    unread = [entry for entry in request.entries if not entry.document]
    ours = _columns_on_offer(request) if unread else []
    batches: dict[str | None, list[Entry]] = {}  # So --shared-ids applies to each dataset alone.
    for entry in unread:
        batches.setdefault(entry.heading, []).append(entry)
    scorers = {heading: _scorer(request, batch, ours) for heading, batch in batches.items()}
    saved = [column for entry in request.entries for column in entry.row.scores]
    own = [column for scorer in scorers.values() for column in scorer.own_columns()]
    layout = _with_keys(request, [*saved, *own, *ours])
    _check_saved_groups(request)

    read: dict[Entry, Entry] = {}
    for heading, batch in batches.items():
        read |= _read(batch, scorers[heading])
    show_what_was_read([samples for entry in read.values() for samples in entry.runs])
    entries = [read.get(entry, entry) for entry in request.entries]
    unscored = line_up(entries, request.quoting, request.baseline)

    notes = _saved_notes(request.entries)
    entries = [entry for lineup in unscored for entry in _scored(lineup, scorers, request, notes)]
    lineups = line_up(entries, request.quoting, request.baseline)
    if not layout.columns:
        usual = usual_columns([row for lineup in lineups for row in lineup.rows])
        layout = replace(layout, columns=list(map(ColumnChoice, usual)))
    notes += quotation_notes(lineups, request.quoting)
    notes += _notes_on(lineups, layout, wants_tests=request.baseline is not False)
    return lineups, layout, list(dict.fromkeys(notes))


def _columns_on_offer(request: Request) -> list[str]:
    """Those of our own metrics. Listing them imports every metric, so it is done only on demand."""
    if not request.layout.columns and not request.layout.differences:
        return []
    added = [listed(options.get("entity_types")) for options in request.options.values()]
    return known_columns([*ENTITY_TYPES, *(label.upper() for labels in added for label in labels)])


def _scorer(request: Request, batch: Sequence[Entry], ours: Sequence[str]) -> Scorer:
    """For the predictions under one heading. It computes every column that was asked for."""
    options = dict(request.options[batch[0].heading])
    options["prediction_field"] = [entry.prediction_field for entry in batch]
    metrics = metrics_behind(request.layout.scores, ours)
    if request.layout.columns and _columns_decide(request, options):
        options["metrics"] = metrics or ["rouge_l"]  # A Scorer needs one, even for own scores.
    return Scorer(prepare_rewards=False, also_metrics=metrics, **options)


def _columns_decide(request: Request, options: Mapping[str, Any]) -> bool:
    """Whether the metrics that no column shows can be left out.

    Beside saved results they cannot, since the signatures must agree, and those name a recogniser.
    """
    chosen = any(options.get(name) for name in ("metrics", "ner_python", "reference_entities"))
    has_own_recogniser = options.get("ner", DEFAULT_RECOGNISER) != DEFAULT_RECOGNISER
    has_saved = any(entry.document for entry in request.entries)
    return not (chosen or has_own_recogniser or has_saved)


def _with_keys(request: Request, offered: Sequence[str]) -> Layout:
    """The layout with the key of each score, which a user may also name by its heading."""

    def key_of(name: str, option: str, among: Sequence[str]) -> str:
        key = column_called(name, among)
        if key is None:
            choices = ", ".join(dict.fromkeys(among))
            raise request.fault(
                option, f"there is no column {quoted(name)}. Choose from {choices}."
            )
        return key

    layout = request.layout
    chosen = [c._replace(score=key_of(c.score, "columns", offered)) for c in layout.columns]
    layout = replace(layout, columns=list(dict.fromkeys(chosen)))
    if isinstance(layout.differences, bool):
        return layout
    keys = [key_of(name, "differences", layout.scores or offered) for name in layout.differences]
    return replace(layout, differences=keys)


def _check_saved_groups(request: Request) -> None:
    for entry in request.entries:
        for by in request.layout.by or ():
            if entry.document and by not in entry.row.groups:
                raise request.fault(
                    "by",
                    f"{entry.place} was saved without the groups of {quoted(by)}. Save it again "
                    f"with --by {by}, or give its predictions.",
                )


def _read(entries: Sequence[Entry], scorer: Scorer) -> dict[Entry, Entry]:
    """Each entry, and the same with its samples and with what tells their dataset."""
    gathered = scorer.gather([entry.place for entry in entries])
    return {
        entry: replace(
            entry,
            row=replace(entry.row, n=len(samples.records)),
            references=scorer.references_hash(samples),
            conditions=scorer.conditions(samples),
            origin=samples.origin,
            runs=[samples],
        )
        for entry, samples in zip(entries, gathered, strict=True)
    }


def _scored(
    lineup: Lineup, scorers: Mapping[str | None, Scorer], request: Request, notes: list[str]
) -> list[Entry]:
    """A dataset's predictions are scored together, which tests them against the first."""
    waiting = [entry for entry in lineup.entries if entry.runs]
    if not waiting:
        return list(lineup.entries)
    waiting.sort(key=lambda entry: entry.row.name != request.baseline)
    runs = [samples for entry in waiting for samples in entry.runs]
    names = [str(entry.row.name) for entry in waiting for _ in entry.runs]
    is_testing = len(waiting) > 1 and request.baseline is not False
    results = scorers[waiting[0].heading].score(runs, names, request.layout.intervals or is_testing)
    notes += merged_notes(results)
    documents = [result.to_dict() | {"name": result.name} for result in results]
    scored = {
        before: replace(after.named(before.row.name), place=before.place, heading=before.heading)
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
        if row in lineup.untested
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
