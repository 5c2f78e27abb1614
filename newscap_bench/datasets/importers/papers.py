"""GoodNews and NYTimes800k: telling which of their copies a source is."""

from dataclasses import replace
from pathlib import Path

from newscap_bench.datasets.importers import goodnews, tell, vacnic
from newscap_bench.datasets.importers.mongodb import is_address, is_archive
from newscap_bench.datasets.importers.reading import ImportRequest, OpenedSource
from newscap_bench.errors import InputError

_ARCHIVE_FOLDERS = ("", "mongobackups/", "data/mongobackups/")
_JSON_FOLDERS = ("data/", "goodnews/", "data/goodnews/")
# Within a folder given as the source, in order of preference.
_CORPUS_FILES = {
    "goodnews": [
        goodnews.FILE_NAMES,
        [f"{folder}goodnews-*.gz" for folder in _ARCHIVE_FOLDERS],
        [folder + name for folder in _JSON_FOLDERS for name in goodnews.FILE_NAMES],
    ],
    "nytimes800k": [[f"{folder}nytimes-*.gz" for folder in _ARCHIVE_FOLDERS]],
}


def read(request: ImportRequest) -> OpenedSource:
    corpus = None if is_address(request.source) else _corpus_in(request)
    if corpus is None or is_archive(corpus):
        _refuse_split_file(request)
        if request.vacnic is None:
            return tell.read(request, corpus)
        files = vacnic.find_files(request.vacnic, request)
        dump = tell.read(request, corpus, lambda dump: vacnic.joined_entries(files, dump))
        return replace(dump, options=files.options)
    if request.vacnic is not None:
        raise InputError(
            f"{corpus} is not Transform and Tell's dump, which --vacnic goes beside. To import "
            f"VACNIC's files alone, run: newscap-bench data import {request.kind} {request.vacnic}"
        )
    if vacnic.has_files(corpus, request.kind):
        _refuse_split_file(request)
        return vacnic.read(request)
    if request.kind == "goodnews":
        return goodnews.read(request, corpus)
    raise InputError(
        f"{corpus}: not an archive written by `mongodump --archive`. Name Transform and Tell's "
        "nytimes-2020-04-21.gz, a mongodb:// address, or the folder of VACNIC's processed files."
    )


def _refuse_split_file(request: ImportRequest) -> None:
    if request.split_file is not None:
        raise InputError("--split-file is for the original release of GoodNews only.")


def _corpus_in(request: ImportRequest) -> Path:
    """The source, or for the top folder of a makers' download, the corpus's file in it."""
    source = request.source_path()
    if not source.is_dir():
        return source
    for patterns in _CORPUS_FILES[request.kind]:
        found = sorted(path for each in patterns for path in source.glob(each) if path.is_file())
        if len(found) > 1:
            raise InputError(f"{source} has both {found[0]} and {found[1]}. Name one of them.")
        if found:
            request.bounds.check(found[0])
            return found[0]
    if vacnic.has_files(source, request.kind):
        return source
    expected = [patterns[0] for patterns in _CORPUS_FILES[request.kind][:2]]
    raise InputError(
        f"{source}: there is no {' or '.join(expected)} in this folder, nor where the makers put "
        f"it, and none of VACNIC's files such as {vacnic.usual_file(request.kind)}. Name the file "
        "itself."
    )
