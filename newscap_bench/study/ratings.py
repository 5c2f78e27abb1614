"""Ratings by rater, sample and system, and reading them from the files that the pages save."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.metrics import column_of
from newscap_bench.metrics.metric import Array
from newscap_bench.report.table import Table
from newscap_bench.study import LABELS, PREFERRED
from newscap_bench.study.criteria import Criteria
from newscap_bench.study.key import KEY_FILE, Study, StudyFile, open_study, read_document
from newscap_bench.system.documents import validated
from newscap_bench.system.outputs import Kind

FORMAT_VERSION = 2
"""Of a rater's file. Format 1 does not say when it was downloaded."""

_MISTAKEN = {
    ".html": "a page holds no ratings. Ask the rater for the file that its button "
    '"Download ratings" saves.',
    ".csv": "a table names its systems, so it needs no study. Leave out the folder.",
}


class AutomaticScore(NamedTuple):
    heading: str
    values: Array
    """(samples, systems), NaN where there is none."""
    signature: str | None
    """None for a column of the table of ratings."""


@dataclass(frozen=True)
class Ratings:
    raters: list[str]
    ids: list[str]
    systems: list[str]
    criteria: Criteria
    values: dict[str, Array]
    """For each criterion and for the preference, which is 1 or 0: (raters, samples, systems), NaN
    where unanswered."""
    automatic: dict[str, AutomaticScore] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    study: Study | None = None

    @property
    def summary(self) -> str:
        """What was read, in a line."""
        measures = [name for name, given in self.values.items() if not np.isnan(given).all()]
        return (
            f"read {counted(len(self.raters), 'rater')} ({first_few(self.raters, 3)}) on "
            f"{counted(len(self.ids), 'id')} ({first_few(self.ids, 1)}) of the systems "
            f"{first_few(self.systems, 20)}, for {first_few(measures, 20)}"
        )

    @property
    def table(self) -> Table:
        """A row for each rated caption, as `read_tables` reads them."""
        cells = np.stack(list(self.values.values()), axis=-1)
        rows = [
            [
                *(self.raters[rater], self.ids[sample], self.systems[system]),
                *(_plain(value) for value in cells[rater, sample, system].tolist()),
            ]
            for rater, sample, system in np.argwhere(~np.isnan(cells).all(axis=-1))
        ]
        return Table("", [*LABELS, *self.values], rows)


def earlier_table(text: str) -> Kind:
    """Our table looks like one that was typed in, so `text` replaces only what it still holds."""
    return Kind(
        "an earlier table of these same ratings",
        lambda path: set(path.read_text("utf-8").splitlines()) <= set(text.splitlines()),
    )


def _plain(value: float) -> int | float | None:
    if math.isnan(value):
        return None
    return int(value) if value.is_integer() else value


Answers = dict[str, list[int | None] | int | None]
"""Of one screen. Each criterion has its grades by the captions' places, which only the key can
turn into systems. The preference is a place from 1, or 0 for none. None is unanswered."""


class RaterFile(StudyFile):
    study: str
    rater: Annotated[int, Field(ge=1)]
    downloaded: str | None = None
    answers: list[Answers]

    @property
    def description(self) -> str:
        finished = sum(map(_is_finished, self.answers))
        when = f", downloaded {self.downloaded}" if self.downloaded else ""
        return f"{counted(finished, 'sample')} finished{when}"


def _is_finished(answers: Answers) -> bool:
    grades = [grade for given in answers.values() if isinstance(given, list) for grade in given]
    return None not in (*grades, answers[PREFERRED])


def read_study(folder: Path, paths: Sequence[Path]) -> Ratings:
    study = open_study(folder)
    returned = dict(sorted(_rater_files(study, folder, paths).items()))
    shape = len(returned), len(study.samples), len(study.systems)
    values = {measure: np.full(shape, np.nan) for measure in (*study.criteria, PREFERRED)}
    for row, (rater, file) in enumerate(returned.items()):
        for screen, answers in zip(study.pages[rater - 1], file.answers, strict=True):
            for name in study.criteria:
                values[name][row, screen.sample, screen.systems] = np.array(answers[name], float)
            place = answers[PREFERRED]
            if isinstance(place, int):
                captions = study.samples[screen.sample].captions
                picked = captions[screen.systems[place - 1]]
                # To pick a caption is to pick its twins, and to pick them all is to pick none.
                decided = place > 0 and len(set(captions)) > 1
                values[PREFERRED][row, screen.sample] = [decided and c == picked for c in captions]

    notes = []
    if absent := [rater for rater in range(1, len(study.pages) + 1) if rater not in returned]:
        notes.append(f"There is no file from {counted(len(absent), 'rater')}: {first_few(absent)}.")
    if twins := sum(len(set(s.captions)) < len(s.captions) for s in study.samples):
        notes.append(
            f"Systems wrote identical captions for {counted(twins, 'sample')}. A preference for "
            "such a caption counts for each of them, or for none if every system wrote it."
        )
    automatic = {
        column: AutomaticScore(
            study.headings.get(column) or column_of(column).heading,
            np.array([sample.scores[column] for sample in study.samples], dtype=float),
            study.signature,
        )
        for column in study.samples[0].scores
    }
    raters, ids = [f"rater-{rater}" for rater in returned], [s.id for s in study.samples]
    return Ratings(raters, ids, study.systems, study.criteria, values, automatic, notes, study)


def _rater_files(study: Study, folder: Path, paths: Sequence[Path]) -> dict[int, RaterFile]:
    files: dict[int, RaterFile] = {}
    origins: dict[int, Path] = {}
    for path in _json_files(paths, but=folder / KEY_FILE):
        if path.suffix.lower() in _MISTAKEN:
            raise InputError(f"{path}: {_MISTAKEN[path.suffix.lower()]}")
        fields = read_document(path, FORMAT_VERSION)
        if "answers" not in fields:
            raise InputError(f"{path}: not a file of ratings, as a rater's page downloads it.")
        file = validated(RaterFile, fields, str(path))
        if file.study != study.id:
            raise InputError(
                f"{path}: these are ratings of another study ({quoted(file.study)}, and {folder} "
                f"is {study.id!r}). Leave the file out, or name that study's folder."
            )
        if not _fits(file, study):
            raise InputError(
                f"{path}: the answers do not fit any page of {folder}. Was the file edited? Ask "
                "the rater to download it again."
            )
        if file.rater in files:
            raise InputError(
                f"{origins[file.rater]} ({files[file.rater].description}) and {path} "
                f"({file.description}) are both from rater {file.rater}. Keep one."
            )
        files[file.rater], origins[file.rater] = file, path
    if not files:
        raise InputError(
            f"There are no ratings. Name the raters' files: study report {folder} ratings/*.json"
        )
    return files


def _json_files(paths: Sequence[Path], but: Path) -> Iterator[Path]:
    for path in paths:
        found = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
        yield from (file for file in found if file.resolve() != but.resolve())


def _fits(file: RaterFile, study: Study) -> bool:
    return (
        file.rater <= len(study.pages)
        and len(file.answers) == len(study.samples)
        and all(_were_offered(answers, study) for answers in file.answers)
    )


def _were_offered(answers: Answers, study: Study) -> bool:
    places = len(study.systems)
    if answers.keys() != {*study.criteria, PREFERRED}:
        return False
    for name, criterion in study.criteria.items():
        grades = answers[name]
        if not isinstance(grades, list) or len(grades) != places:
            return False
        if not {None, *criterion.grades}.issuperset(grades):
            return False
    return answers[PREFERRED] in (None, *range(places + 1))
