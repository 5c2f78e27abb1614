"""A board: one dataset's split under one protocol, what it is pinned to, and its revision."""

from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from newscap_bench.datasets import store
from newscap_bench.errors import InputError, quoted
from newscap_bench.leaderboard import files
from newscap_bench.leaderboard.files import BoardFile, Hash, one_line, one_of
from newscap_bench.metrics import ENTITY_TYPES
from newscap_bench.published import DATASET_TITLES
from newscap_bench.report.columns import PAPER_COLUMNS
from newscap_bench.text.protocols import PROTOCOLS

DEFINITION, SUBMISSIONS, RESULTS = "board.json", "submissions", "results"
README, SITE, IGNORED = "README.md", "site", ".gitignore"

_CONTENTS = (DEFINITION, SUBMISSIONS, RESULTS)

# A board's file only chooses among these, so it can never make anyone run code of its own. They
# are not taken from `eval`'s defaults, since stored results must outlive those.
_MEASURES = ("precision", "recall", "f1")
_ENGLISH = {
    **{f"bleu{n}": "bleu" for n in range(1, 5)},
    **{name: name for name in ("meteor", "rouge_l", "cider")},
    **dict.fromkeys(_MEASURES, "entities"),
}
_MULTILINGUAL = {"bleu4": "bleu", "chrf": "chrf", "cider": "cider"}
_ENGLISH_IF_RANKED_BY = {
    "chrf": "chrf",
    **{f"{label}_{measure}": "entities" for label in ENTITY_TYPES for measure in _MEASURES},
}


class Pin(BoardFile):
    """Recognises a board's references and their ids, and reveals neither."""

    samples: PositiveInt
    ids_sha256: Hash
    references_sha256: Hash


class EarlierIds(BoardFile):
    """The ids of an earlier revision. A submission that has exactly these stays on the board."""

    revision: PositiveInt
    ids_sha256: Hash
    lacks: NonNegativeInt | None
    """How many of today's samples are not among them. None if no submission was there to tell."""


class BoardDefinition(BoardFile):
    """What board.json holds."""

    FORMAT_VERSION: ClassVar[int] = 2

    title: Annotated[str, one_line(100)]
    dataset: Annotated[str, one_line(64)]
    split: Annotated[str, one_line(20)]
    protocol: Annotated[str, one_of(*PROTOCOLS)]
    quotes: Annotated[str, one_of(*DATASET_TITLES)] | None = None
    """The corpus whose published rows the board shows."""
    notes: list[Annotated[str, one_line(1000)]] | None = None
    pin: Pin | None = None
    # Format 1 ends here.
    language: Annotated[str, one_line(35)] | None = None
    """Of the samples that do not say."""
    rank_by: str = "cider"
    revision: PositiveInt = 1
    change: Annotated[str, one_line(300)] | None = None
    """What this revision changed."""
    earlier_ids: list[EarlierIds] = Field(default_factory=list)

    @model_validator(mode="after")
    def _ranks_by_a_known_column(self) -> "BoardDefinition":
        offered = _MULTILINGUAL if self.multilingual else _ENGLISH | _ENGLISH_IF_RANKED_BY
        if self.rank_by not in offered:
            raise ValueError(
                f"under {self.protocol} a board can rank by one of {', '.join(offered)}, not "
                f"{quoted(self.rank_by)}"
            )
        return self

    @property
    def multilingual(self) -> bool:
        return PROTOCOLS[self.protocol].multilingual

    @property
    def metric_by_column(self) -> dict[str, str]:
        """The columns that its results hold."""
        usual = _MULTILINGUAL if self.multilingual else _ENGLISH
        if self.rank_by in usual:
            return usual
        return usual | {self.rank_by: _ENGLISH_IF_RANKED_BY[self.rank_by]}

    @property
    def shown_columns(self) -> list[str]:
        usual = _MULTILINGUAL if self.multilingual else PAPER_COLUMNS
        return list(dict.fromkeys([*usual, self.rank_by]))


class Board(BoardDefinition):
    folder: Annotated[Path, Field(exclude=True)]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def synthetic(self) -> bool:
        """Anyone can generate the demo's references. Those of every other board are private."""
        return self.dataset.lower() == store.DEMO

    @property
    def label(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    def submission_folder(self, name: str) -> Path:
        return files.refuse_link(self.folder / SUBMISSIONS) / name

    def submission_folders(self) -> list[Path]:
        return files.entries(self.folder / SUBMISSIONS)

    def result_path(self, name: str) -> Path:
        return files.refuse_link(self.folder / RESULTS) / f"{name}.json"

    def orphaned_results(self) -> list[Path]:
        expected = {self.result_path(folder.name) for folder in self.submission_folders()}
        return [path for path in files.entries(self.folder / RESULTS) if path not in expected]

    def earlier_revision(self, ids_sha256: str) -> EarlierIds | None:
        return next((ids for ids in self.earlier_ids if ids.ids_sha256 == ids_sha256), None)

    def save(self) -> None:
        files.write_document(self.folder / DEFINITION, self)


def board_folders(root: Path) -> list[Path]:
    # The root is the user's own choice, and so may be a link.
    paths = [files.refuse_link(root / path.name) for path in files.entries(root.resolve())]
    return [path for path in paths if any((path / name).exists() for name in _CONTENTS)]


def open_boards(root: Path) -> list[Board]:
    """By name, with the real boards before the synthetic ones."""
    folders = board_folders(root)
    if not folders:
        raise InputError(
            f"{root}: there are no boards here. Run this at the top of a clone of the repository, "
            "or pass its leaderboards folder as --root. `leaderboard init` starts a board."
        )
    return sorted(map(_read_board, folders), key=lambda board: board.synthetic)


def open_board(root: Path, name: str) -> Board:
    boards = {board.name: board for board in open_boards(root)}
    if name.lower() not in boards:
        raise InputError(f"There is no board {quoted(name)}. Choose from {', '.join(boards)}.")
    return boards[name.lower()]


def _read_board(folder: Path) -> Board:
    if not files.FOLDER_NAME.fullmatch(folder.name):
        raise InputError(f"{folder}: a board's name has small letters, digits and dashes only.")
    definition = files.read_document(folder / DEFINITION, BoardDefinition)
    files.refuse_other_entries(folder, _CONTENTS)
    return Board(folder=folder, **dict(definition))
