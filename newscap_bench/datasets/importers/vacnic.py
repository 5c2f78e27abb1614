"""The processed files of VACNIC's authors, alone or beside Transform and Tell's dump.

Each file is one JSON object from image id to record, in the samples' order. A split has one for
each text that their model can read, and the test split has two more for scoring.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from newscap_bench.datasets.importers.finding import FileSearch, read_article
from newscap_bench.datasets.importers.json_stream import object_members
from newscap_bench.datasets.importers.reading import (
    Entries,
    ImportRequest,
    OpenedSource,
    caption_fault,
    missing_field,
    parse_faces,
)
from newscap_bench.datasets.importers.tell import FACE_MODEL, Dump
from newscap_bench.datasets.sample import SPLITS, DatasetSample, Faces, Prepared
from newscap_bench.datasets.writer import Entry, Skipped
from newscap_bench.errors import InputError, counted, first_few, quoted
from newscap_bench.records.values import parse_text
from newscap_bench.system.progress import say


class _Layout(NamedTuple):
    folder: str
    stem: str
    """Follows the split in a file's name, and is followed by the text's name."""
    whole: str
    """The name of the text that is the whole article."""
    sentences: int
    """How many the paper retrieves."""
    caption_names: str
    article_names: str
    side_folder: str
    articles_folder: str


_LAYOUTS = {
    "goodnews": _Layout(
        folder="GoodNews",
        stem="_dict_newsmep_ent_",
        whole="cap_name_pos",
        sentences=8,
        caption_names="names",
        article_names="names_art",
        side_folder="goodnews",
        articles_folder="articles_full",
    ),
    "nytimes800k": _Layout(
        folder="NYTimes",
        stem="_dict_newsmep_ent_seg_",
        whole="cleaned_cap_name_pos",
        sentences=10,
        caption_names="name_cap",
        article_names="name_art",
        side_folder="nytimes",
        articles_folder="articles_seg",
    ),
}
# The texts retrieved by their tuned CLIP, which is their default, and by the plain one.
_RETRIEVED = re.compile(r"clip(\d+)sent_(contras_name_pos|name_pos_notune)")
_ENTITY_LISTS = {"all": "ner_cap", "PERSON": "names_cap", "ORG": "org_cap", "GPE": "gpe_cap"}
_EXPECTED = "VACNIC's object of records by image id"


@dataclass(frozen=True)
class Files:
    """The files of one corpus that an import reads."""

    layout: _Layout
    folder: Path
    text: str
    by_split: dict[str, Path]
    """The file of each split's samples."""

    @property
    def options(self) -> dict[str, Any]:
        retrieved = _RETRIEVED.fullmatch(self.text)
        read = (file for split in self.by_split for file in self.of_split(split))
        return {
            "vacnic_files": [
                str(file.absolute()) for file in dict.fromkeys(read) if file.is_file()
            ],
            "retrieved_sentences": int(retrieved[1]) if retrieved else None,
        }

    def of_split(self, split: str) -> tuple[Path, Path, Path]:
        """Its samples, and the files of its subsets and its entities, which may be absent."""
        subsets, entities = (
            self.folder / f"{split}_dict_{name}.json" for name in ("raw", "capent")
        )
        return self.by_split[split], subsets, entities


def usual_file(corpus: str) -> str:
    layout = _LAYOUTS[corpus]
    return f"{layout.folder}/test{layout.stem}clip{layout.sentences}sent_contras_name_pos.json"


def has_files(source: Path, corpus: str) -> bool:
    folder = _folder_of(source, _LAYOUTS[corpus])
    files = [file for split in SPLITS for file in folder.glob(f"{split}_dict_*.json")]
    return bool(files) if source.is_dir() else source in files


def _folder_of(source: Path, layout: _Layout) -> Path:
    if not source.is_dir():
        return source.parent
    return source / layout.folder if (source / layout.folder).is_dir() else source


def find_files(source: Path, request: ImportRequest) -> Files:
    """`source` is their folder, the one above it, or a file, which chooses the text."""
    layout = _LAYOUTS[request.kind]
    folder = _folder_of(source, layout)
    text = _chosen_text(source, folder, layout)
    by_split = {}
    for split in SPLITS if request.split is None else [request.split]:
        names = [f"{split}{layout.stem}{each}.json" for each in (text, layout.whole)]
        present = sorted(file.name for file in folder.glob(f"{split}_dict_*.json"))
        if usable := [name for name in (*names, f"{split}_dict_raw.json") if name in present]:
            by_split[split] = folder / usable[0]
        elif present:
            say(f"note: left out the {split} split, since there is no {folder / names[0]}.")
    if not by_split or not source.exists():
        raise InputError(
            f"{source}: VACNIC's files of {request.kind} are not there, such as "
            f"{usual_file(request.kind).replace('test', request.split or 'test')}."
        )
    files = Files(layout, folder, text, by_split)
    for file in files.options["vacnic_files"]:
        request.bounds.check(file)
    return files


def _chosen_text(source: Path, folder: Path, layout: _Layout) -> str:
    """One text for all the splits: that of the file named, or else the paper's if it is there."""
    if source.is_file() and layout.stem in source.name:
        return source.stem.partition(layout.stem)[2]
    texts = {file.stem.partition(layout.stem)[2] for file in folder.glob(f"*{layout.stem}*.json")}
    retrieved = sorted(filter(_RETRIEVED.fullmatch, texts))
    for ending in ("contras_name_pos", "name_pos_notune"):
        if f"clip{layout.sentences}sent_{ending}" in retrieved:
            return f"clip{layout.sentences}sent_{ending}"
    if len(retrieved) > 1:
        raise InputError(
            f"{folder} has several retrieved texts ({first_few(retrieved)}), and none with the "
            f"paper's {layout.sentences} sentences. Choose one by naming its file for the folder."
        )
    return retrieved[0] if retrieved else layout.whole


def read(request: ImportRequest) -> OpenedSource:
    """Their files alone, with whichever images, articles and faces lie beside them."""
    source = request.source_path()
    files = find_files(source, request)
    side, any_file = files.layout.side_folder, next(iter(files.by_split.values()))
    images = request.search_images(any_file, [f"{side}/images_processed", "images_processed"])
    articles = FileSearch(any_file, [f"{side}/{files.layout.articles_folder}"], request.bounds)
    faces = FileSearch(any_file, [f"{side}/faces"], request.bounds)
    options = files.options

    def entries() -> Entries:
        for entry in _entries(files):
            if isinstance(entry, Skipped):
                yield entry
                continue
            assert entry.prepared is not None
            article = read_article(articles.find_id(entry.id, ".txt"))
            if entry.article and not article:
                options["retrieved_as_article"] = options.get("retrieved_as_article", 0) + 1
            vectors = None
            if faces.has_folder:
                vectors = _faces(faces.find_id(entry.id, ".npy"), entry.prepared.has_face)
            yield replace(
                entry,
                article=article or entry.article,
                image=images.find_id(entry.id),
                faces=vectors,
                face_flag=entry.prepared.has_face if vectors is None else None,
            )

    face_model = FACE_MODEL if faces.has_folder else None
    name = str((source if source.is_file() else files.folder).absolute())
    return OpenedSource(name, entries(), images, options, face_model, gated_faces=True)


def joined_entries(files: Files, dump: Dump) -> Iterator[Entry]:
    """Their samples in their order, with the dump's articles, images and faces."""
    listed, absent = set(), []
    for entry in _entries(files):
        listed.add(entry.id)
        if isinstance(entry, Skipped):
            yield entry
            continue
        found = dump.find(entry.split, entry.id)
        if found is None:
            absent.append(entry.id)
            yield entry
            continue
        yield replace(
            found,
            split=entry.split,
            reference=entry.reference,
            reference_mentions=found.reference_mentions
            if found.reference == entry.reference
            else None,
            prepared=entry.prepared,
        )
    if absent and len(absent) >= len(listed):
        raise InputError(
            f"{files.folder}: none of its ids, such as {quoted(absent[0], 80)}, is in the dump. "
            "Name a dump and a folder of the same corpus."
        )
    if absent:
        say(
            f"warning: the dump lacks {counted(len(absent), 'sample')} of VACNIC's, such as "
            f"{quoted(absent[0], 80)}. They have no image or faces, and no text but the retrieved."
        )
    yield from (Skipped(key, "not in VACNIC's files") for key in dump.ids() if key not in listed)


def _entries(files: Files) -> Iterator[Entry]:
    """What the JSON files hold. The retrieved sentences stand in for the article."""
    layout = files.layout
    for split in files.by_split:
        path, subsets_path, entities_path = files.of_split(split)
        subsets, entities = _records_by_id(subsets_path), _records_by_id(entities_path)
        for key, value in object_members(path, _EXPECTED):
            record = _Record.of(value, path, key)
            caption = record.text("caption").strip()
            if fault := caption_fault(caption):
                yield Skipped(key, fault)
                continue
            flags = record if subsets is None else _Record.find(subsets, subsets_path, key)
            lists = None
            if entities is not None:
                listed = _Record.find(entities, entities_path, key)
                lists = {label: listed.names(name) for label, name in _ENTITY_LISTS.items()}
            prepared = Prepared(
                retrieved=record.text("sents_byclip") if _RETRIEVED.search(path.name) else None,
                caption_names=record.names(layout.caption_names),
                article_names=None if path == subsets_path else record.names(layout.article_names),
                has_face=flags.has_face(),
                has_name=bool(flags.names(layout.caption_names)),
                entities=lists,
            )
            yield DatasetSample(key, split, caption, prepared.retrieved or "", prepared=prepared)


def _records_by_id(path: Path) -> dict[str, Any] | None:
    return dict(object_members(path, _EXPECTED)) if path.is_file() else None


class _Record(NamedTuple):
    """One sample in one of their files. Asking for a key that it lacks is an InputError."""

    values: dict[str, Any]
    place: str

    @classmethod
    def of(cls, values: object, path: Path, key: str) -> "_Record":
        place = f"{path}, id {quoted(key, 80)}"
        if not isinstance(values, dict):
            raise InputError(f"{place}: expected an object, found {quoted(values)}.")
        return cls(values, place)

    @classmethod
    def find(cls, records: dict[str, Any], path: Path, key: str) -> "_Record":
        if key not in records:
            raise InputError(
                f"{path}: the id {quoted(key, 80)} is missing (it has {first_few(records, 2)}). "
                "To import the samples without this file, move it out of the folder."
            )
        return cls.of(records[key], path, key)

    def _value(self, name: str) -> Any:
        if name not in self.values:
            raise missing_field(self.values, name, self.place)
        return self.values[name]

    def text(self, name: str) -> str:
        return parse_text(self._value(name), self.place, name) or ""

    def names(self, name: str) -> tuple[str, ...]:
        value = self._value(name)
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise InputError(
                f"{self.place}: {name!r} must be a list of names, not {quoted(value)}."
            )
        return tuple(value)

    def has_face(self) -> bool:
        """The path is one of their machine's, so it is only ever taken as a flag."""
        value = self._value("face_emb_dir")
        if value != [] and not (isinstance(value, str) and value):
            raise InputError(
                f"{self.place}: 'face_emb_dir' must be a path or [], not {quoted(value)}."
            )
        return bool(value)


def _faces(path: str | None, has_face: bool) -> Faces | None:
    if not has_face:
        return np.zeros((0, 0), np.float32)
    if path is None:
        return None
    try:
        vectors = np.lib.format.open_memmap(path, mode="r")  # It never unpickles.
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: not a NumPy array of face vectors ({error}).") from error
    return parse_faces(vectors, path, "faces")
