"""Finding, verifying and fetching a spaCy pipeline. Nothing here imports spaCy."""

import base64
import csv
import hashlib
import json
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from newscap_bench.entities import DEFAULT_RECOGNISER
from newscap_bench.errors import MissingRequirementError, quoted
from newscap_bench.system import conda
from newscap_bench.system.cache import cached_json
from newscap_bench.system.progress import say
from newscap_bench.system.storage import atomic_path, cache_dir, digest, file_hash

DEFAULT_VERSION = "3.8.0"
DEFAULT_NAME = f"{DEFAULT_RECOGNISER}-{DEFAULT_VERSION}"
_CONDA_PACKAGE = f"spacy-model-{DEFAULT_RECOGNISER}={DEFAULT_VERSION}"
# How the SHA-256 begins of each file of the default pipeline that can change an analysis.
_DEFAULT_FILES = {
    "attribute_ruler/patterns": "f8b97f7ebef9b853",
    "config.cfg": "24b1b17065a74a6a",
    "ner/cfg": "a7172edadafba9f4",
    "ner/model": "e0cb90b0eeb6a08e",
    "ner/moves": "d82b13473ebd33e0",
    "parser/cfg": "e2a240ef01f95e58",
    "parser/model": "adbf43164ed1e7e6",
    "parser/moves": "ec41318c32eb7f9e",
    "tagger/cfg": "d484c3d9391f37bf",
    "tagger/model": "0626a4af15ead7b9",
    "tok2vec/cfg": "f8a5a26e3056eb6f",
    "tok2vec/model": "af68f93539570b27",
    "tokenizer": "b014e8bba4958b12",
    "vocab/key2row": "c8163b927a234a67",
    "vocab/lookups.bin": "fce9c883c56165f2",
    "vocab/strings.json": "efd814b36290d251",
    "vocab/vectors": "dd82f972c4fca3d4",
    "vocab/vectors.cfg": "ff4359091952c8cd",
}


@dataclass(frozen=True)
class SpacyModel:
    name: str
    """What the signature shows. Two pipelines of one name find the same entities."""
    folder: Path
    labels: tuple[str, ...]

    def verified_hash(self) -> str:
        """A hash of its files, once they are known to be those that its name stands for."""
        found = _file_hashes(self.folder)
        expected = _DEFAULT_FILES if self.name == DEFAULT_NAME else _as_installed(self.folder)
        for name, beginning in expected.items():
            if not found.get(name, "").startswith(beginning):
                raise MissingRequirementError(
                    f"{self.folder / name} is missing or damaged: it is not the file of "
                    f"{self.name}, and would change the entity scores. {self._remedy}"
                )
        return _content_hash(self.folder)

    @property
    def _remedy(self) -> str:
        if self.folder.is_relative_to(cache_dir()):
            return f"Delete {self.folder} and run `newscap-bench setup`."
        return "Uninstall that pipeline and install it again."


def find_model(model: str) -> SpacyModel:
    """`model` is an installed pipeline's name or a folder. No other ever stands in for it."""
    if model in (DEFAULT_RECOGNISER, DEFAULT_NAME):
        installed = _installed_folder(DEFAULT_RECOGNISER)
        pinned = installed if installed and installed.name == DEFAULT_NAME else None
        return described(pinned or _cached_default_folder(), official=True)
    if installed := _installed_folder(model):
        return described(installed, official=model.startswith("en_core_web_"))
    if (Path(model) / "config.cfg").is_file():
        return described(Path(model).absolute(), official=False)
    if (Path(model) / "meta.json").is_file():
        raise MissingRequirementError(
            f"{model} has no config.cfg, like a pipeline saved by spaCy 2. To run it, pass "
            "--ner-python with the path of a Python that has that spaCy."
        )
    raise MissingRequirementError(
        f"--ner {quoted(model, 200)} is neither an installed spaCy pipeline nor the folder of one. "
        "Install it (python -m spacy download NAME), or leave --ner out."
    )


def _installed_folder(package: str) -> Path | None:
    spec = find_spec(package) if package.isidentifier() else None
    if spec is None or spec.origin is None:
        return None
    configs = sorted(Path(spec.origin).parent.glob(f"{package}-*/config.cfg"))
    return configs[-1].parent if configs else None


def described(folder: Path, official: bool) -> SpacyModel:
    try:
        meta = json.loads((folder / "meta.json").read_bytes())
        name = re.sub(r"[^\w.-]", "_", f"{meta['lang']}_{meta['name']}-{meta['version']}")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise MissingRequirementError(
            f"{folder}: not a whole spaCy pipeline ({error}). Delete it and get it again."
        ) from error
    if not official:
        # Every pipeline that somebody trains is called en_pipeline-0.0.0 unless they rename it.
        name += "-" + _content_hash(folder)
    labels = meta.get("labels", {})
    found = (label for part in labels if re.search("ner|entity", part) for label in labels[part])
    return SpacyModel(name, folder, tuple(sorted(set(found))))


def _content_hash(folder: Path) -> str:
    return hashlib.sha256(bytes.fromhex("".join(_file_hashes(folder).values()))).hexdigest()[:8]


def _file_hashes(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file. They are read again only after a size or a time has changed."""
    paths = sorted(filter(Path.is_file, folder.rglob("*")), key=Path.as_posix)
    files = {path.relative_to(folder).as_posix(): path for path in paths}
    stamps = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, paths)]
    return cached_json(
        f"checks/model-{digest(list(files), stamps)}.json",
        lambda: {name: file_hash(path).hex() for name, path in files.items()},
    )


def _as_installed(folder: Path) -> dict[str, str]:
    """The hashes that pip recorded for a pipeline's package, if the folder is in one."""
    record = folder.parent.parent / f"{folder.name}.dist-info" / "RECORD"
    if not record.is_file():
        return {}
    inside = f"{folder.parent.name}/{folder.name}/"
    hashes = {}
    for row in csv.reader(record.read_text("utf-8").splitlines()):
        if row and row[0].startswith(inside) and row[1].startswith("sha256="):
            unpadded = row[1].removeprefix("sha256=")
            hashes[row[0].removeprefix(inside)] = base64.urlsafe_b64decode(f"{unpadded}=").hex()
    return hashes


def _cached_default_folder() -> Path:
    folder = cache_dir() / "models" / DEFAULT_NAME
    if not folder.is_dir():
        from filelock import FileLock  # Slow to import, and seldom needed.

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{DEFAULT_NAME}.lock")):
            if not folder.is_dir():  # Another process may have fetched it while we waited.
                _fetch_default(folder)
    return folder


def _fetch_default(folder: Path) -> None:
    failures = []
    for route, fetch in (("spaCy's download", _from_spacy), ("conda-forge", _from_conda_forge)):
        say(f"Fetching {DEFAULT_NAME} (400 MB, once) through {route} ...")
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            try:
                fetch(Path(scratch) / "download")
            except MissingRequirementError as error:
                failures.append(f"{route}: {error}")
                continue
            for config in Path(scratch).glob(f"**/{DEFAULT_NAME}/config.cfg"):
                with atomic_path(folder) as draft:
                    # A copy, because conda may have linked the files to a cache of its own.
                    shutil.copytree(config.parent, draft)
                say(f"Saved it in {folder}.")
                return
            failures.append(f"{route}: the download did not hold the model")
    raise MissingRequirementError(
        f"Entity scores need spaCy's {DEFAULT_NAME}, which could not be fetched.\n"
        + "".join(f"  {failure}\n" for failure in failures)
        + "Where there is a network, run\n"
        f"  {sys.executable} -m spacy download {DEFAULT_NAME} --direct\n"
        f"or put micromamba on PATH and run `newscap-bench setup`, or copy the model's folder to\n"
        f"  {folder}\n"
        "Text metrics work without it: --metrics bleu,meteor,rouge_l,cider"
    )


def _from_spacy(target: Path) -> None:
    download = [sys.executable, "-m", "spacy", "download", DEFAULT_NAME, "--direct"]
    installer_options = ["--no-deps", "--target", str(target)]
    if find_spec("pip"):  # spaCy turns to uv otherwise, which lacks these options.
        installer_options += ["--retries", "1", "--timeout", "20"]
    conda.run_installer([*download, *installer_options])


def _from_conda_forge(target: Path) -> None:
    conda.create_environment(target, [_CONDA_PACKAGE], dependencies=False)
