"""GoodNews as originally released: a JSON file of articles, a split file and the images."""

import re
from html.parser import HTMLParser
from pathlib import Path

from newscap_bench.datasets.importers.finding import FileSearch, IdList
from newscap_bench.datasets.importers.json_stream import object_members
from newscap_bench.datasets.importers.reading import (
    Entries,
    Headline,
    ImportRequest,
    OpenedSource,
    SourceRecord,
    Text,
    caption_fault,
    parse_split,
)
from newscap_bench.datasets.importers.rows import other_fields
from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.datasets.writer import Skipped
from newscap_bench.errors import InputError, quoted

FILE_NAMES = [
    "captioning_dataset.json",
    "article+caption.json",
    "article_caption.json",
    "caption.json",
]
# Transform and Tell keeps the images beside the JSON file, and GoodNews beside that file's folder.
_IMAGE_FOLDERS = (
    "images",
    "resized",
    "images_processed",
    "images/resized",
    "../images",
    "../images/resized",
)
_SPLIT_FILE = "img_splits.json"
_BRACKETED = re.compile(r"\[[^\]]*\]")


class _ReleasedArticle(SourceRecord):
    images: dict[str, Text]
    article: Text
    headline: Headline = None


def read(request: ImportRequest, corpus: Path) -> OpenedSource:
    split_file = request.split_file
    if split_file is None and (corpus.parent / _SPLIT_FILE).is_file():
        split_file = corpus.parent / _SPLIT_FILE
        request.bounds.check(split_file)
    if split_file is None and request.split is None:
        raise InputError(
            f"{corpus}: there is no {_SPLIT_FILE} beside it. Name one with --split-file FILE, or "
            "put every sample in one split with --split test."
        )
    images = request.search_images(corpus, _IMAGE_FOLDERS)
    entries = _entries(corpus, split_file, request.split, images)
    return OpenedSource(str(corpus.absolute()), entries, images, {"split_file": split_file})


def _entries(
    corpus: Path, split_file: Path | None, only_split: str | None, images: FileSearch
) -> Entries:
    splits = _read_splits(split_file) if split_file else {}
    listed = IdList(split_file, splits) if split_file else None
    for article_id, value in object_members(corpus, "GoodNews' object of articles by id"):
        article = _ReleasedArticle.read(value, f"{corpus}, article {quoted(article_id)}")
        body, headline = article.article.strip(), article.headline
        fields = other_fields(value, _ReleasedArticle.model_fields)
        for index, html in article.images.items():
            key = f"{article_id}_{index}"
            if listed is not None:
                listed.tick(key)
            split = splits.get(key) if split_file else only_split
            caption = clean_caption(html)
            if split is None:
                yield Skipped(key, "not in the split file")
            elif fault := caption_fault(caption):
                yield Skipped(key, fault)
            else:
                image = images.find_id(key)
                yield DatasetSample(
                    key, split, caption, body, headline, article_id, image, fields=fields
                )
    if listed is not None:
        yield from listed.leftovers("in the split file only")


def _read_splits(path: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    for key, value in object_members(path, "an object of splits by image id"):
        place = f"{path}, id {quoted(key)}"
        split = parse_split(value, place)
        if splits.setdefault(key, split) != split:
            raise InputError(f"{place}: listed as both {splits[key]} and {split}. Keep one.")
    return splits


def clean_caption(caption: str) -> str:
    """As in the copy that the papers use: the HTML's text, less anything in square brackets."""
    if "<" in caption or "&" in caption:
        parser = _TextOnly()
        # "<![" opens a marked section, on which some releases of the parser fail an assertion.
        parser.feed(caption.replace("<![", "&lt;!["))
        parser.close()
        caption = "".join(parser.parts)
    # Past the last "]" nothing can match, and searching there would take quadratic time.
    head, bracket, tail = caption.rpartition("]")
    return (_BRACKETED.sub("", head + bracket) + tail).strip()


class _TextOnly(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_data(self, data: str) -> None:
        self.parts.append(data)
