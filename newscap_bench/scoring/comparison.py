"""What `compare` returns, and the names of the systems that it is given."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from newscap_bench import __version__
from newscap_bench.errors import InputError, counted
from newscap_bench.records.source import Captions
from newscap_bench.scoring.result import FORMAT_VERSION, Result
from newscap_bench.scoring.samples import default_name

if TYPE_CHECKING:
    import pandas as pd

_DATA_FILES = (".jsonl", ".json", ".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".gz")

Systems = Iterable[Captions] | Mapping[str, Captions]
"""A list of systems, or a dictionary of them by name. A list of files is one system's runs."""


@dataclass(frozen=True)
class Comparison:
    _systems: tuple[Result, ...]

    @property
    def systems(self) -> list[Result]:
        """The first is the baseline, against which each of the others is tested."""
        return list(self._systems)

    @property
    def signature(self) -> str:
        return self.systems[0].signature

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "signature": self.signature,
            "systems": [{"name": system.name, **system.to_dict()} for system in self.systems],
        }

    def to_pandas(self, by: str | None = None) -> "pd.DataFrame":
        """One row per system and subset, or per system and group of the field `by`."""
        import pandas as pd

        return pd.concat({s.name: s.to_pandas(by) for s in self.systems}, names=["system"])


def runs_of(system: Any) -> list[Captions]:
    """A list of files is a system's runs. Anything else is its only run."""
    if isinstance(system, list | tuple) and system and all(map(_names_a_file, system)):
        return list(system)
    return [system]


def runs_to_compare(
    systems: Systems, names: Sequence[str] | None, fields: Iterable[str] | None
) -> tuple[list[Captions], list[str]]:
    """Every run's predictions, and beside them the name of its system.

    `fields` are those of `prediction_field`.
    """
    if isinstance(systems, Mapping):
        names = names or list(systems)
        systems = list(systems.values())
    systems = [systems] if isinstance(systems, str | os.PathLike) else list(systems)
    if isinstance(names, str) or (names and len(names) != len(systems)):
        raise InputError(
            f"There are {counted(len(systems), 'set')} of predictions, and each needs a name. "
            "Those with the same name are runs of one system."
        )
    names = names or checked_names(systems, None, fields)
    if len(set(names)) < 2:
        raise InputError("A comparison needs the predictions of two systems or more.")
    runs = [(run, name) for one, name in zip(systems, names, strict=True) for run in runs_of(one)]
    return [run for run, _ in runs], [name for _, name in runs]


def checked_names(
    systems: Sequence[Captions], names: Sequence[str] | None, fields: Iterable[str] | None = None
) -> list[str]:
    """A different name for each system: the user's, that of its file, or that of its field."""
    if names:
        if isinstance(names, str) or len(set(names)) != len(names) or len(names) != len(systems):
            raise InputError(f"{len(systems)} systems need {len(systems)} different names.")
        return list(names)
    found = [default_name(system, f"system {n}") for n, system in enumerate(systems, 1)]
    columns = list(dict.fromkeys(fields or ()))
    if len(set(found)) < len(found) == len(columns):  # They are columns of one file.
        return columns
    if len(set(found)) < len(found):  # runs/a/preds.jsonl and runs/b/preds.jsonl
        found = [
            os.fspath(system) if isinstance(system, str | os.PathLike) else name
            for system, name in zip(systems, found, strict=True)
        ]
    return [f"{name} ({n})" if found.count(name) > 1 else name for n, name in enumerate(found, 1)]


def _names_a_file(item: object) -> bool:
    """Whether it is a path and not a caption. A misspelt path must not be scored as text."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    # Unlike pathlib, os.path.isfile accepts a text that is too long to be a file name.
    return item.endswith(_DATA_FILES) or os.path.isfile(item)  # noqa: PTH113
