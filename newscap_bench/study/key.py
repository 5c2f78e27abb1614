"""A study's key: who wrote each caption, and where each rater's page shows it."""

import hashlib
import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from newscap_bench.errors import InputError
from newscap_bench.records.files import PathLike, display_name, read_json_values, read_lines
from newscap_bench.study import MAX_SYSTEMS
from newscap_bench.study.criteria import DEFAULT_CRITERIA, Criteria
from newscap_bench.system.documents import validated, versioned_fields
from newscap_bench.system.storage import write_text

KEY_FILE = "key.json"
FORMAT_VERSION = 2
"""Format 1 has no criteria, headings or languages. Their defaults say what it meant."""


class StudyFile(BaseModel):
    """Fields of the key or of a rater's file. No value is coerced, and no key ignored."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


class StudySample(StudyFile):
    id: str
    references: list[str]
    captions: list[str]
    """One for each system."""
    scores: dict[str, list[FiniteFloat | None]]
    """By column: each system's automatic score."""
    language: str | None = None


class Screen(StudyFile):
    """What a page shows at one time."""

    sample: int
    systems: list[int]
    """Whose caption stands first, second and so on."""


class Study(StudyFile):
    id: str
    """Random, so that neither a browser nor the report can take one study for another."""
    seed: int
    hide_reference: bool
    synthetic: bool
    signature: str
    """Of the automatic scores."""
    headings: dict[str, str] = {}
    """Of the automatic scores, by column."""
    criteria: Criteria = DEFAULT_CRITERIA
    systems: Annotated[list[str], Field(min_length=2, max_length=MAX_SYSTEMS)]
    upper_bounds: list[str]
    """The systems that read the references."""
    samples: Annotated[list[StudySample], Field(min_length=1)]
    pages: Annotated[list[list[Screen]], Field(min_length=1)]
    """One for each rater."""

    @model_validator(mode="after")
    def _fits_together(self) -> "Study":
        systems, samples = list(range(len(self.systems))), list(range(len(self.samples)))
        widths = {len(sample.captions) for sample in self.samples}
        widths |= {len(row) for sample in self.samples for row in sample.scores.values()}
        if (
            widths != {len(systems)}
            or any(sample.scores.keys() != self.samples[0].scores.keys() for sample in self.samples)
            or any(sorted(screen.sample for screen in page) != samples for page in self.pages)
            or any(sorted(screen.systems) != systems for page in self.pages for screen in page)
        ):
            raise ValueError("its pages, samples and systems do not fit together. Restore the file")
        return self

    def save(self, folder: Path) -> None:
        document = {"format_version": FORMAT_VERSION, **self.model_dump()}
        write_text(folder / KEY_FILE, json.dumps(document, indent=1, ensure_ascii=False) + "\n")


def open_study(folder: Path) -> Study:
    path = folder / KEY_FILE
    if not path.is_file():
        raise InputError(f"{folder}: no {KEY_FILE}. Name the folder that `study create` wrote.")
    return validated(Study, read_document(path, FORMAT_VERSION), str(path))


def read_document(path: PathLike, newest: int) -> dict[str, Any]:
    name = display_name(path)
    values = [value for _, value in read_json_values(read_lines(path), name)]
    return versioned_fields(values[0] if len(values) == 1 else None, newest, name)


def drawing_order(ids: Sequence[str], seed: int) -> list[int]:
    """Positions in `ids`. A hash draws the same ids from files in any order, on any machine."""
    return sorted(
        range(len(ids)), key=lambda n: hashlib.sha256(f"{seed} {ids[n]}".encode()).digest()
    )


def arrange(samples: int, systems: int, raters: int, secret: bytes) -> list[list[Screen]]:
    """Each rater's page, on which every system takes every place equally often, to within one.

    The orders come in Latin squares, whose rows go to random samples so that a screen says nothing
    about the next. Raters form groups of `systems`, who see a sample with each system first once.
    """
    dice = random.Random(secret)
    pages = []
    for rater in range(raters):
        turn = rater % systems
        if turn == 0:
            squares = [dice.sample(range(systems), systems) for _ in range(0, samples, systems)]
            orders = [_rotated(squares[n // systems], n % systems) for n in range(samples)]
            dice.shuffle(orders)
        sequence = dice.sample(range(samples), samples)
        pages.append([Screen(sample=n, systems=_rotated(orders[n], turn)) for n in sequence])
    return pages


def _rotated(order: list[int], places: int) -> list[int]:
    return order[places:] + order[:places]
