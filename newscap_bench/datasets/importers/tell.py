"""Transform and Tell's MongoDB dumps of GoodNews and NYTimes800k, from an archive or a server.

Documents come in no useful order, so they are spooled to disk and then read back sorted by id.
An archive and a server therefore give the same dataset.
"""

import errno
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import bson
import numpy as np

from newscap_bench.datasets.corpora import CORPORA
from newscap_bench.datasets.importers import mongodb
from newscap_bench.datasets.importers.finding import FileSearch
from newscap_bench.datasets.importers.reading import (
    Entries,
    FaceVectors,
    Headline,
    Id,
    ImportRequest,
    OpenedSource,
    SourceRecord,
    SplitName,
    StoredMentions,
    Text,
    caption_fault,
    missing_field,
    required_id,
)
from newscap_bench.datasets.importers.rows import other_fields
from newscap_bench.datasets.sample import DatasetSample, Faces, Paragraph, mentions_of
from newscap_bench.datasets.writer import Entry, Skipped
from newscap_bench.errors import InputError, first_few, quoted
from newscap_bench.system.progress import progress

FACE_MODEL = "facenet"

Document = dict[str, Any]
# Python's own dates end at the year 9999, and a later one must not stop an import.
_CODEC: Any = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)


class _DetectedFaces(SourceRecord):
    embeddings: FaceVectors
    detect_probs: list[float]


class _GoodNewsImage(SourceRecord):
    split: SplitName
    image_index: Id
    article_id: Id
    facenet_details: _DetectedFaces | None = None


class _GoodNewsArticle(SourceRecord):
    context: Text
    images: dict[str, Text]
    headline: Headline = None
    context_ner: StoredMentions = None
    caption_ner: dict[str, StoredMentions] | None = None
    other_fields: Any = None


class _TimesArticle(SourceRecord):
    parsed_section: list[dict[str, Any]]
    image_positions: list[int]
    split: SplitName | None = None
    headline: Headline = None
    other_fields: Any = None


class _TimesCaption(SourceRecord):
    hash: Id
    text: Text


class _TimesSection(SourceRecord):
    text: Text
    named_entities: StoredMentions = None
    facenet_details: _DetectedFaces | None = None


_FIELDS = {"_id", "type"}.union(
    *(
        model.model_fields
        for model in (_GoodNewsImage, _GoodNewsArticle, _TimesArticle, _TimesCaption, _TimesSection)
    )
)


class _Spool:
    """A scratch table on disk, for joining and sorting more documents than memory holds."""

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._name = name
        self._sql = connection.execute
        self._sql("PRAGMA journal_mode = OFF")
        self._sql("PRAGMA synchronous = OFF")
        self._sql("CREATE TABLE documents (collection TEXT, key TEXT, document BLOB)")
        self._sql("CREATE UNIQUE INDEX by_key ON documents (collection, key)")

    def place(self, collection: str, key: str) -> str:
        return f"{self._name}, {collection}, {quoted(key)}"

    def put(self, collection: str, data: bytes) -> None:
        place = f"{self._name}, {collection}"
        try:
            whole = bson.decode(data, _CODEC)
        except bson.errors.InvalidBSON as error:
            raise InputError(
                f"{place}: a document is not valid BSON. Download it again."
            ) from error
        document = _needed(whole)
        if collection == "articles":
            document["other_fields"] = other_fields(whole, _FIELDS)
        if "_id" not in document:
            raise missing_field(document, "_id", place)
        key = required_id(document["_id"], place, "_id")
        row = (collection, key, bson.encode(document))
        if self._sql("INSERT OR IGNORE INTO documents VALUES (?, ?, ?)", row).rowcount != 1:
            raise InputError(f"{place}: two documents have the id {quoted(key)}.")

    def get(self, collection: str, key: str) -> Document | None:
        query = "SELECT document FROM documents WHERE collection = ? AND key = ?"
        row = self._sql(query, (collection, key)).fetchone()
        return None if row is None else bson.decode(row[0], _CODEC)

    def ids(self, collection: str) -> Iterator[str]:
        query = "SELECT key FROM documents WHERE collection = ? ORDER BY key"
        return (key for (key,) in self._sql(query, (collection,)))

    def in_order(self, collection: str, description: str) -> Iterator[tuple[str, Document]]:
        where = "FROM documents WHERE collection = ?"
        (count,) = self._sql(f"SELECT count(*) {where}", (collection,)).fetchone()
        with progress(description, count) as advance:
            for key, data in self._sql(f"SELECT key, document {where} ORDER BY key", (collection,)):
                yield key, bson.decode(data, _CODEC)
                advance(1)


def _needed(document: Document) -> Document:
    """Most of a dump's bytes are annotations that nothing here reads, such as parts of speech."""
    kept = {
        name: str(value) if isinstance(value, bson.ObjectId) else value
        for name, value in document.items()
        if name in _FIELDS
    }
    if isinstance(sections := kept.get("parsed_section"), list):
        kept["parsed_section"] = [_needed(s) if isinstance(s, dict) else s for s in sections]
    return kept


class _GoodNews:
    def __init__(self, spool: _Spool, images: FileSearch) -> None:
        self._spool, self._images = spool, images
        # An image's id starts with its article's, so sorted images ask for one article in a row.
        self._article = lru_cache(maxsize=1)(self._read_article)

    def entries(self) -> Iterator[Entry]:
        for key, document in self._spool.in_order("splits", "Storing samples"):
            yield self._entry(key, document)

    def find(self, split: str, key: str) -> DatasetSample | None:
        document = self._spool.get("splits", key)
        entry = None if document is None else self._entry(key, document)
        return entry if isinstance(entry, DatasetSample) else None

    def ids(self) -> Iterator[str]:
        return self._spool.ids("splits")

    def _read_article(self, key: str) -> _GoodNewsArticle | None:
        document = self._spool.get("articles", key)
        if document is None:
            return None
        return _GoodNewsArticle.read(document, self._spool.place("articles", key))

    def _entry(self, key: str, document: Document) -> Entry:
        place = self._spool.place("splits", key)
        image = _GoodNewsImage.read(document, place)
        article = self._article(image.article_id)
        if article is None or image.image_index not in article.images:
            return Skipped(key, "no caption in its article" if article else "no such article")
        caption = article.images[image.image_index].strip()
        if fault := caption_fault(caption):
            return Skipped(key, fault)
        # The papers' models read `context`, so the headline is kept only if it is part of that.
        context, headline = article.context, article.headline
        body = context.removeprefix(f"{headline}\n\n") if headline else context
        return DatasetSample(
            id=key,
            split=image.split,
            reference=caption,
            article=body.strip(),
            headline=None if body == context else headline,
            article_id=image.article_id,
            image=self._images.find_id(key),
            faces=_faces(image.facenet_details, place),
            reference_mentions=(article.caption_ner or {}).get(image.image_index),
            article_mentions=article.context_ner,
            fields=article.other_fields,
        )


class _Times:
    def __init__(self, spool: _Spool, images: FileSearch) -> None:
        self._spool, self._images = spool, images
        self._samples_of = lru_cache(maxsize=1)(self._read_samples)
        # An image can recur, and as in VACNIC's code its last usable appearance stands.
        self._last: dict[tuple[str | None, str], tuple[str, int]] = {}
        """By split and image, the article and the position in it."""
        for key, article in self._articles("Finding repeated images"):
            for position, caption in self._captions(key, article).items():
                if not caption_fault(caption.text.strip()):
                    self._last[article.split, caption.hash] = (key, position)

    def entries(self) -> Iterator[Entry]:
        for key, article in self._articles("Storing samples"):
            yield from self._entries_of(key, article)

    def find(self, split: str, key: str) -> DatasetSample | None:
        if (split, key) not in self._last:
            return None
        article_id, _ = self._last[split, key]
        return self._samples_of(article_id)[key]

    def ids(self) -> Iterator[str]:
        return (key for _, key in self._last)

    def _articles(self, description: str) -> Iterator[tuple[str, _TimesArticle]]:
        """Those that the makers parsed."""
        for key, document in self._spool.in_order("articles", description):
            if document.get("split") is not None or "image_positions" in document:
                yield key, _TimesArticle.read(document, self._spool.place("articles", key))

    def _read_samples(self, key: str) -> dict[str, DatasetSample]:
        place = self._spool.place("articles", key)
        entries = self._entries_of(key, _TimesArticle.read(self._spool.get("articles", key), place))
        return {entry.id: entry for entry in entries if isinstance(entry, DatasetSample)}

    def _captions(self, key: str, article: _TimesArticle) -> dict[int, _TimesCaption]:
        """By position."""
        place, captions = self._spool.place("articles", key), {}
        for n in article.image_positions:
            if not 0 <= n < len(article.parsed_section):
                raise InputError(
                    f"{place}: 'image_positions' has {n}, which is not an index into "
                    "'parsed_section'."
                )
            captions[n] = _TimesCaption.read(article.parsed_section[n], f"{place}, section {n}")
        return captions

    def _entries_of(self, key: str, article: _TimesArticle) -> Iterator[Entry]:
        kept = {}
        for position, caption in self._captions(key, article).items():
            if article.split is None:
                yield Skipped(caption.hash, "its article is in no split")
            elif fault := caption_fault(caption.text.strip()):
                yield Skipped(caption.hash, fault)
            elif self._last[article.split, caption.hash] != (key, position):
                yield Skipped(caption.hash, "the image appears again later in its split")
            else:
                kept[position] = caption.hash
        if article.split is None or not kept:
            return
        place = f"{self._spool.place('articles', key)}, section"
        sections = tuple(
            _paragraph(section, f"{place} {n}") for n, section in enumerate(article.parsed_section)
        )
        paragraphs = [section for section in sections if section is not None]
        body = "\n".join(paragraph.text for paragraph in paragraphs)
        for position, image_id in kept.items():
            shown = _TimesSection.read(article.parsed_section[position], f"{place} {position}")
            yield DatasetSample(
                id=image_id,
                split=article.split,
                reference=shown.text.strip(),
                article=body if body.strip() else "",
                headline=article.headline,
                article_id=key,
                image=self._images.find_id(image_id),
                faces=_faces(shown.facenet_details, f"{place} {position}"),
                reference_mentions=shown.named_entities,
                article_mentions=mentions_of(paragraphs),
                sections=sections,
                image_position=position,
                fields=article.other_fields,
            )


Dump = _GoodNews | _Times
"""A spooled dump. It gives all its samples in the order of their documents' ids, or finds one."""


def _paragraph(section: Document, place: str) -> Paragraph | None:
    if "type" not in section:
        raise missing_field(section, "type", place)
    if section["type"] != "paragraph":
        return None
    paragraph = _TimesSection.read(section, place)
    return Paragraph(paragraph.text, paragraph.named_entities)


def _faces(detected: _DetectedFaces | None, place: str) -> Faces:
    """Every detected face, whatever the caption says. The dumps put the largest first."""
    if detected is None:
        return np.zeros((0, 0), np.float32)
    confidence = detected.detect_probs[: len(detected.embeddings)]
    if len(confidence) < len(detected.embeddings):
        raise InputError(f"{place}: 'detect_probs' must have a number for each face.")
    return detected.embeddings[np.argsort(-np.array(confidence), kind="stable")]


class _Layout(NamedTuple):
    database: str
    collections: tuple[str, ...]
    open: Callable[[_Spool, FileSearch], Dump]


_LAYOUTS = {
    "goodnews": _Layout("goodnews", ("articles", "splits"), _GoodNews),
    "nytimes800k": _Layout("nytimes", ("articles",), _Times),
}


def read(
    request: ImportRequest,
    archive: Path | None,
    entries_of: Callable[[Dump], Iterator[Entry]] = lambda dump: dump.entries(),
) -> OpenedSource:
    """Without an `archive`, the request's source is a server's address."""
    layout = _LAYOUTS[request.kind]
    name = mongodb.public_name(request.source) if archive is None else str(archive)
    choose = partial(_choose_database, request.kind, name)
    if archive is None:
        documents = mongodb.read_server(request.source, layout.collections, choose, layout.database)
    else:
        documents = mongodb.read_archive(archive, layout.collections, choose)
    # The makers keep the archives in data/mongobackups, and the images in data/DATABASE.
    processed = f"{layout.database}/images_processed"
    images = request.search_images(archive, [processed, "images_processed", f"../{processed}"])

    def entries() -> Entries:
        with closing(documents), _spooling(request.scratch / "spool.sqlite", name) as spool:
            for collection, data in documents:
                spool.put(collection, data)
            yield from entries_of(layout.open(spool, images))

    source = name if archive is None else str(archive.absolute())
    return OpenedSource(source, entries(), images, face_model=FACE_MODEL)


def _choose_database(corpus: str, name: str, catalogue: mongodb.Catalogue) -> str:
    layout = _LAYOUTS[corpus]
    # Both have `articles`; only GoodNews has `splits`.
    fitting = [
        database
        for database, collections in catalogue.items()
        if collections & {"articles", "splits"} == set(layout.collections)
    ]
    if layout.database in fitting:
        return layout.database
    if len(fitting) == 1:
        return fitting[0]
    held = sorted(f"{database}.{c}" for database in catalogue for c in catalogue[database])
    expected = " and ".join(f"{layout.database}.{collection}" for collection in layout.collections)
    raise InputError(
        f"{name}: this is not Transform and Tell's {CORPORA[corpus].title}, which has {expected}. "
        f"It holds {first_few(held, 8) or 'no collections'}. Check the source and the kind named."
    )


@contextmanager
def _spooling(path: Path, name: str) -> Iterator[_Spool]:
    try:
        # The store's lock already keeps others out, and SQLite's fail on some network drives.
        with closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as connection:
            yield _Spool(connection, name)
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error), str(path)) from error
    finally:
        path.unlink(missing_ok=True)
