"""Transform and Tell's MongoDB dumps, from an archive or a server.

Documents come in no useful order, so they are spooled to disk and then read back sorted by id.
An archive and a server therefore give the same dataset.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from newscap_bench.datasets.corpora import CORPORA
from newscap_bench.datasets.importers import bson, dump_samples, fields
from newscap_bench.datasets.importers.archive import Catalogue, Documents, is_archive, read_archive
from newscap_bench.datasets.importers.request import Entries, Reading, Request
from newscap_bench.datasets.importers.server import is_address, public_name, read_server
from newscap_bench.datasets.importers.spool import Spool, spool_in
from newscap_bench.datasets.writer import Entry
from newscap_bench.errors import InputError, first_few, quoted

FACE_MODEL = "facenet"


@dataclass(frozen=True)
class _Dump:
    database: str
    collections: tuple[str, ...]
    entries: Callable[[Spool, Path | None, str], Iterator[Entry]]


_DUMPS = {
    "goodnews": _Dump("goodnews", ("articles", "splits"), dump_samples.goodnews),
    "nytimes800k": _Dump("nytimes", ("articles",), dump_samples.nytimes),
}


def is_dump(source: str) -> bool:
    return is_address(source) or is_archive(Path(source))


def read(request: Request, scratch: Path) -> Reading:
    dump, name = _DUMPS[request.kind], public_name(request.source)
    choose = partial(_choose_database, request.kind, name)
    if is_address(request.source):
        beside = None
        documents = read_server(request.source, dump.collections, choose, dump.database)
    elif is_archive(Path(request.source)):
        beside = Path(request.source).parent
        documents = read_archive(Path(request.source), dump.collections, choose)
    else:
        raise InputError(
            f"{name}: not an archive written by `mongodump --archive`. Name Transform and Tell's "
            f"{dump.database}-2020-04-21.gz, or a mongodb:// address."
        )
    images = request.image_folder(beside, f"{dump.database}/images_processed", "images_processed")
    entries = _entries(dump, documents, images, name, scratch)
    return Reading(entries, FACE_MODEL, found={"images": images})


def _choose_database(corpus: str, name: str, catalogue: Catalogue) -> str:
    dump = _DUMPS[corpus]
    # Both have `articles`; only GoodNews has `splits`.
    fitting = [
        database
        for database, collections in catalogue.items()
        if collections & {"articles", "splits"} == set(dump.collections)
    ]
    if dump.database in fitting:
        return dump.database
    if len(fitting) == 1:
        return fitting[0]
    held = sorted(f"{database}.{c}" for database in catalogue for c in catalogue[database])
    expected = " and ".join(f"{dump.database}.{collection}" for collection in dump.collections)
    raise InputError(
        f"{name}: this is not Transform and Tell's {CORPORA[corpus].title}, which has {expected}. "
        f"It holds {first_few(held, 8) or 'no collections'}. Check the source and the kind named."
    )


def _entries(
    dump: _Dump,
    documents: Documents,
    images: Path | None,
    name: str,
    scratch: Path,
) -> Entries:
    with spool_in(scratch) as spool, closing(documents):
        for collection, data in documents:
            place = f"{name}, {collection}"
            try:
                document = bson.decode(data, dump_samples.FIELDS)
            except bson.BsonError as error:
                raise InputError(f"{place}: {error}. The source is damaged.") from error
            key = fields.identifier(document, "_id", place)
            if not spool.put(collection, key, document):
                raise InputError(f"{place}: two documents have the id {quoted(key)}.")
        yield from dump.entries(spool, images, name)
