"""Any spaCy pipeline, run by spaCy itself: in this process, or in one subprocess.

The subprocess serves --ner-python, and --device cuda, whose settings in spaCy would otherwise reach
into a program that is training on the same GPU.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from newscap_bench.entities import spacy_worker
from newscap_bench.entities.analyser import Analysis, Detail, RecogniserChoice
from newscap_bench.entities.spacy_model import DEFAULT_NAME, described, find_model
from newscap_bench.errors import InputError, MissingRequirementError, quoted
from newscap_bench.system.imports import hiding
from newscap_bench.system.threads import fork_safe_lock


class _Launch(NamedTuple):
    python: str | None  # None for this one
    model: str
    device: str
    name: str  # A folder that was loaded before it was retrained must be loaded again.


# Pipelines take seconds to load. The key's process id keeps a fork from its parent's subprocess.
_loaded: dict[tuple[_Launch, int], "spacy_worker.Pipeline | _Subprocess"] = {}
_running = fork_safe_lock()


class SpacyAnalyser:
    def __init__(self, choice: RecogniserChoice) -> None:
        if choice.python is None:
            model = find_model(choice.model)
            self.name, self.labels = model.name, model.labels
            files = model.verified_hash()
            self._launch = _Launch(None, str(model.folder), choice.device, self.name)
            self.cache_name = f"{self.name}.{files}.spacy-{version('spacy')}.{choice.device}"
            return
        # Only that Python knows where its model is, and which spaCy it has.
        python = _executable(choice.python)
        process = _Subprocess(_Launch(python, choice.model, choice.device, ""))
        about = process.description
        is_package = choice.model.isidentifier() and not Path(choice.model).exists()
        model = described(Path(about["folder"]), is_package and "_core_web_" in choice.model)
        self.name, self.labels = f"{model.name}+spacy-{about['spacy']}", tuple(about["labels"])
        self.cache_name = f"{self.name}.{model.verified_hash()}.{choice.device}"
        source = choice.model if is_package else str(model.folder)
        self._launch = _Launch(python, source, choice.device, self.name)
        with _running:
            self.unload()
            _loaded[self._key] = process

    @property
    def _key(self) -> tuple[_Launch, int]:
        return self._launch, os.getpid()

    def useful_threads(self, characters: int) -> int:
        return 1

    def analyse(self, texts: list[str], detail: Detail) -> list[Analysis]:
        with _running:
            if self._key not in _loaded:
                _loaded[self._key] = _load(self._launch)
            pipeline = _loaded[self._key]
            if detail == Detail.TAGS and not pipeline.description["has_tags"]:
                raise InputError(
                    f"The spaCy pipeline {self.name} has no tagger, so it cannot tell parts of "
                    "speech. Choose another --ner, or leave out the metrics that need them."
                )
            try:
                return list(map(Analysis._make, pipeline.analyse(texts, detail == Detail.TAGS)))
            except BaseException:  # Ctrl-C too: the next request would get this one's answer.
                self.unload()
                raise

    def check(self) -> None:
        self.analyse(["A test."], Detail.MENTIONS)

    def unload(self) -> None:
        """Give back the pipeline's memory. It is loaded again when it is needed."""
        with _running:
            pipeline = _loaded.pop(self._key, None)
        if isinstance(pipeline, _Subprocess):
            pipeline.stop()


def import_spacy() -> None:
    """For the default pipeline on a CPU, which needs neither of two imports that take seconds."""
    with hiding("torch", "cupy"):
        import spacy  # noqa: F401


def _load(launch: _Launch) -> "spacy_worker.Pipeline | _Subprocess":
    if launch.python or launch.device != "cpu":
        return _Subprocess(launch)
    if launch.name == DEFAULT_NAME:
        import_spacy()
    try:
        return spacy_worker.Pipeline(launch.model, launch.device)
    except MemoryError:
        raise
    except Exception as error:  # spaCy's loaders raise whatever a damaged file makes them.
        raise _failure(launch, str(error) or repr(error)) from error


def _failure(launch: _Launch, cause: str) -> MissingRequirementError:
    if launch.python is None:
        return MissingRequirementError(f"{launch.model}: spaCy cannot run this pipeline: {cause}")
    return MissingRequirementError(
        f"--ner-python {launch.python} cannot run {launch.model}: {cause}\n"
        "It must be Python 3.7 or later, with spaCy and that pipeline installed."
    )


def _executable(python: str) -> str:
    found = shutil.which(Path(python).expanduser())
    if found is None:
        raise MissingRequirementError(
            f"--ner-python {quoted(python, 200)} is not a program. Give the path of the Python "
            "that has spaCy and the model, such as ENVIRONMENT/bin/python."
        )
    return str(Path(found).absolute())  # Not resolved: a virtual environment's Python is a link.


class _Subprocess:
    """A `spacy_worker.Pipeline` in another process, which ends when this one does."""

    def __init__(self, launch: _Launch) -> None:
        self._launch = launch
        python = launch.python or sys.executable
        environment = dict(os.environ)
        if launch.python:  # It must not find this Python's packages.
            environment.pop("PYTHONPATH", None)
            environment.pop("PYTHONHOME", None)
        try:
            self._process: Any = subprocess.Popen(
                [python, spacy_worker.__file__, launch.model, launch.device],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
            )
        except OSError as error:
            raise _failure(launch, f"It cannot be started: {error.strerror}.") from error
        try:
            self.description = self._answer()
        except BaseException:
            self.stop()
            raise

    def analyse(self, texts: list[str], with_tags: bool) -> list[list[Any]]:
        with suppress(BrokenPipeError):  # The missing answer will say that the process has ended.
            self._process.stdin.write(json.dumps([texts, with_tags]).encode() + b"\n")
            self._process.stdin.flush()
        return list(self._answer()["analyses"])

    def _answer(self) -> dict[str, Any]:
        line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            raise _failure(self._launch, f"Its process ended with status {self._process.wait()}.")
        if not line.startswith(b'{"') or not line.endswith(b"}\n"):
            printed = quoted(line.decode(errors="replace"))
            raise _failure(self._launch, f"It printed {printed} in place of an answer.")
        answer: dict[str, Any] = json.loads(line)
        if "error" in answer:
            raise _failure(self._launch, answer["error"])
        return answer

    def stop(self) -> None:
        with suppress(OSError), self._process:  # Leaving it closes the pipes, and waits.
            self._process.kill()
