"""The user's own table or image folder, and what `data export` writes."""

from pathlib import Path

from newscap_bench.datasets.importers.mongodb import is_archive
from newscap_bench.datasets.importers.reading import ImportRequest, OpenedSource
from newscap_bench.datasets.importers.rows import USUAL_COLUMNS, SourceRow, open_rows
from newscap_bench.errors import InputError
from newscap_bench.records.files import STANDARD_INPUT, display_name
from newscap_bench.records.rows import read_rows

# The table of an image folder, as the `datasets` library names it.
_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")


def read(request: ImportRequest) -> OpenedSource:
    if request.source == STANDARD_INPUT:
        file, name = request.source, display_name(request.source)
    else:
        file = str(_table_in(request))
        name = str(Path(file).absolute())
    known = [*USUAL_COLUMNS, *filter(None, request.field.values())]
    rows = (SourceRow(place, values) for place, values in read_rows(file, known))
    images = request.search_images(Path(file), ["."])
    return open_rows(name, rows, _count_lines(Path(file)), request, images)


def _table_in(request: ImportRequest) -> Path:
    source = request.source_path()
    if is_archive(source):
        raise InputError(
            f"{source}: this is a MongoDB archive. Import it as goodnews or nytimes800k."
        )
    if not source.is_dir():
        return source
    found = [source / name for name in _METADATA if (source / name).is_file()]
    if len(found) != 1:
        raise InputError(
            f"{source}: a folder needs exactly one of {', '.join(_METADATA)}. Name the file "
            "itself, or import a folder of several files with `newscap-bench data import hf`."
        )
    request.bounds.check(found[0])
    return found[0]


def _count_lines(path: Path) -> int | None:
    if not path.is_file() or path.suffix != ".jsonl":
        return None
    with path.open("rb") as file:
        return sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(1 << 20), b""))
