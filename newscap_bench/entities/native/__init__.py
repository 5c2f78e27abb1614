"""en_core_web_lg's own weights, run by our kernels in threads of the calling process.

This file decides whether they can be trusted here. It imports neither spaCy nor Numba, which a run
whose texts are all in the cache does without.
"""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from newscap_bench.entities import DEFAULT_RECOGNISER
from newscap_bench.entities.analyser import Analysis, Detail, RecogniserChoice
from newscap_bench.entities.spacy_analyser import SpacyAnalyser, import_spacy
from newscap_bench.entities.spacy_model import DEFAULT_NAME, find_model
from newscap_bench.errors import InputError
from newscap_bench.system import cache as file_cache
from newscap_bench.system.progress import say
from newscap_bench.system.storage import cache_dir, digest
from newscap_bench.system.threads import fork_safe_lock

if TYPE_CHECKING:
    from newscap_bench.entities.native.pipeline import NativePipeline

REVISION = 1
"""Raise it when a change could alter an analysis, so that the cached ones are not used."""
_CHARACTERS_PER_THREAD = 4_000
# Tokenising holds the GIL for a fifth of the time, so more threads would only wait.
_MOST_THREADS = 8
_TRIAL_TEXTS = [
    "Angela Merkel met President Xi Jinping in Beijing on Monday. They didn't discuss the euro.",
    "The U.S. Senate voted 52-48 on Jan. 5, 2021, to spend $3.5 billion (about 2% of the budget).",
    "Zoë Saldaña, left, at the Cannes Film Festival — “There is nothing like it,” she said.",
    "Firefighters  near\tSão Paulo\n\nlast week; see www.example.com/fires?day=2 :)",
    "A report was published by NASA yesterday that surprised the British Museum's staff",
    "Paris",
    " ",
    "",
]
_AGREED, _DIFFERED = "agreed with spaCy", "differed from spaCy"
_preparing = fork_safe_lock()


class NativeAnalyser:
    """It is compared with spaCy once per installation, and hands over to spaCy if they differ."""

    @classmethod
    def serving(cls, choice: RecogniserChoice) -> "NativeAnalyser | None":
        is_default = choice.model in (DEFAULT_RECOGNISER, DEFAULT_NAME) and choice.python is None
        is_wanted = (choice.engine, choice.device) == ("native", "cpu")
        return cls(choice) if is_default and is_wanted else None

    def __init__(self, choice: RecogniserChoice) -> None:
        model = find_model(choice.model)
        self.name, self.labels, self._folder = model.name, model.labels, model.folder
        self._spacy = SpacyAnalyser(choice)
        self._is_trusted: bool | None = None

    @property
    def cache_name(self) -> str:
        return self._spacy.cache_name + (f".native-{REVISION}" if self._trusted() else "")

    def useful_threads(self, characters: int) -> int:
        if self._trusted():
            return min(characters // _CHARACTERS_PER_THREAD, _MOST_THREADS)
        return self._spacy.useful_threads(characters)

    def analyse(self, texts: list[str], detail: Detail) -> list[Analysis]:
        if not self._trusted():
            return self._spacy.analyse(texts, detail)
        with _preparing:
            pipeline = _pipeline(self._folder)
        return pipeline.analyse(texts, detail)

    def check(self) -> None:
        with _preparing:
            self._conclude(self._compare())

    def _trusted(self) -> bool:
        with _preparing:
            if self._is_trusted is None:
                recorded = file_cache.read(_outcome_file())
                self._conclude(bytes(recorded).decode() if recorded else self._compare())
            return bool(self._is_trusted)

    def _conclude(self, outcome: str) -> None:
        self._is_trusted = outcome == _AGREED
        if not self._is_trusted:
            say(
                f"note: The native recogniser {outcome} in its set-up check, so spaCy "
                "runs instead, which is slower. `newscap-bench setup` checks again."
            )

    def _compare(self) -> str:
        expected = self._spacy.analyse(_TRIAL_TEXTS, Detail.TAGS)
        try:
            found = _pipeline(self._folder).analyse(_TRIAL_TEXTS, Detail.TAGS)
        except Exception as error:  # spaCy has just run this model, so it can stand in.
            return f"failed ({type(error).__name__}: {error})"
        outcome = _AGREED if _as_lists(found) == _as_lists(expected) else _DIFFERED
        if outcome == _AGREED:
            self._spacy.unload()
        with suppress(OSError, InputError):  # Without a record, the next run compares again.
            file_cache.write(_outcome_file(), outcome.encode())
        return outcome


def _as_lists(analyses: list[Analysis]) -> list[list[list[object]]]:
    return [[list(map(list, part or ())) for part in analysis] for analysis in analyses]


@cache
def _pipeline(folder: Path) -> "NativePipeline":
    import_spacy()
    from newscap_bench.entities.native.pipeline import NativePipeline

    return NativePipeline(folder)


def _outcome_file() -> Path:
    """Named after all that the outcome depends on. The model's files are always the same."""
    facts = [platform.machine(), *map(version, ("spacy", "thinc", "numba", "numpy"))]
    facts += [source.read_text("utf-8") for source in sorted(Path(__file__).parent.glob("*.py"))]
    return cache_dir() / "checks" / f"recogniser-{digest(facts)}"
