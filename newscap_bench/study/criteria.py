"""What raters are asked about each caption: VACNIC's two criteria, or those of a TOML file."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from newscap_bench.errors import InputError, quoted
from newscap_bench.records.fields import plain_name
from newscap_bench.records.files import read_lines
from newscap_bench.study import LABELS, PREFERRED
from newscap_bench.system.documents import validated

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_CRITERIA = 10
MAX_GRADES = 11
"""On a rater's page, which has a button for each. A table of ratings may use any scale."""
RESERVED_NAMES = (*LABELS, PREFERRED, "name", "upper_bound", "against", "data")
"""These stand beside the criteria's names in a table of ratings, or in the report."""


class Criterion(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    title: Annotated[str, Field(min_length=1)]
    question: str = ""
    scale: Annotated[list[int], Field(min_length=2, max_length=2)] | None = None
    """The lowest grade and the highest. A criterion that only a table names has none."""
    anchors: dict[str, str] = {}
    """What each grade means, by the grade. Those between the ends may be left out."""
    ends: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    """Short labels for the scale's two ends, in place of their anchors."""
    better: Literal["higher", "lower"] = "higher"

    @model_validator(mode="after")
    def _anchors_fit_the_scale(self) -> "Criterion":
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValueError("'scale' must be the lowest grade and then the highest, as in [1, 5]")
        for grade in self.anchors:
            if not re.fullmatch("0|-?[1-9][0-9]{0,8}", grade):
                raise ValueError(
                    f"the anchor {quoted(grade)} must be keyed by its grade, such as 1"
                )
            if int(grade) not in self.grades:
                raise ValueError(f"the anchor of grade {grade} is not on the 'scale'")
        return self

    @property
    def grades(self) -> range:
        return range(self.scale[0], self.scale[1] + 1) if self.scale else range(0)

    def anchor(self, grade: int) -> str:
        return self.anchors.get(str(grade), "")

    @property
    def end_labels(self) -> list[str]:
        return self.ends or [self.anchor(self.grades[0]), self.anchor(self.grades[-1])]


Criteria = dict[str, Criterion]
"""By the name that the criterion has in the JSON, and as a column of a table."""

DEFAULT_CRITERIA: Criteria = {
    "correctness": Criterion(
        title="Correctness",
        question="Is the caption true of this photo, given the article? Check who, what, where "
        "and when.",
        scale=[1, 5],
        anchors={
            "1": "Wrong or unrelated, or there is no caption",
            "2": "Wrong about the main person or event",
            "3": "Partly right, or too vague",
            "4": "Right, apart from a small detail",
            "5": "Right in every name and fact",
        },
        ends=["Wrong", "Fully right"],
    ),
    "fluency": Criterion(
        title="Fluency",
        question="Is it well written? Judge the language alone, whether or not it is true.",
        scale=[1, 5],
        anchors={
            "1": "Cannot be understood, or there is no caption",
            "2": "Hard to read: broken, cut off or repetitive",
            "3": "Understandable, with clear errors",
            "4": "Reads well, apart from a small slip",
            "5": "Could be printed as it is",
        },
        ends=["Unreadable", "Fit to print"],
    ),
}


def criterion_called(name: str) -> Criterion:
    """For a criterion of which only the name is known."""
    return DEFAULT_CRITERIA.get(name) or Criterion(title=_title(name))


def criteria_of_option(given: str) -> Criteria:
    """`--criteria` of a table of ratings is a file, or the names of columns with commas."""
    if given.lower().endswith(".toml") or Path(given).is_file():
        return read_criteria(Path(given))
    names = [name.strip() for name in given.split(",")]
    names = [name.lower() if name.lower() in DEFAULT_CRITERIA else name for name in names]
    names = [name for name in names if plain_name(name) != PREFERRED]  # It is always read.
    _check_names(names, "--criteria")
    return {name: criterion_called(name) for name in names}


def read_criteria(path: Path) -> Criteria:
    try:
        document = tomllib.loads("".join(read_lines(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not TOML ({error}). docs/study.md has an example.") from error
    if not document:
        raise InputError(f"{path}: holds no criteria. docs/study.md has an example.")
    _check_names(list(document), str(path))
    return {
        name: _criterion(name, fields, f"{path}, [{name}]") for name, fields in document.items()
    }


def criteria_for_page(path: Path | None) -> Criteria:
    """Raters need more than a report does: a question, and the meaning of the scale's ends."""
    criteria = read_criteria(path) if path else DEFAULT_CRITERIA
    if len(criteria) > MAX_CRITERIA:
        raise InputError(f"{path}: a rater's page asks about at most {MAX_CRITERIA} criteria.")
    for name, criterion in criteria.items():
        place, grades = f"{path}, [{name}]", criterion.grades
        if not criterion.question.strip():
            raise InputError(f"{place}: 'question' is missing.")
        if grades[-1] - grades[0] >= MAX_GRADES:
            raise InputError(f"{place}: a rater's page offers at most {MAX_GRADES} grades.")
        if not all(label.strip() for label in criterion.end_labels):
            raise InputError(
                f"{place}: raters need to know what the scale's ends mean. Add "
                f'anchors = {{ {grades[0]} = "...", {grades[-1]} = "..." }}.'
            )
    return criteria


def _criterion(name: str, fields: Any, place: str) -> Criterion:
    if not isinstance(fields, dict):
        raise InputError(f"{place}: each criterion is a table, under a line such as [relevance].")
    if not fields and name in DEFAULT_CRITERIA:
        return DEFAULT_CRITERIA[name]
    criterion = validated(Criterion, {"title": _title(name)} | fields, place)
    if criterion.scale is None:
        raise InputError(f"{place}: 'scale' is missing. Add a line such as scale = [1, 5].")
    return criterion


def _check_names(names: list[str], place: str) -> None:
    """Tables of ratings ignore case and spacing in their headers, so names must differ in more."""
    taken = {"", *map(plain_name, RESERVED_NAMES)}
    for name in names:
        if plain_name(name) in taken:
            raise InputError(f"{place}: a criterion cannot be called {quoted(name)}. Rename it.")
        taken.add(plain_name(name))


def _title(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")
