"""Datasets that the `datasets` library reads, on the Hugging Face hub or in a folder; MUNIChus."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from newscap_bench.datasets.dataset import split_name
from newscap_bench.datasets.importers.reading import ImportRequest, OpenedSource
from newscap_bench.datasets.importers.rows import Row, SourceRow, open_rows
from newscap_bench.datasets.sample import SPLITS
from newscap_bench.errors import InputError, MissingRequirementError, NewscapError, check_choice
from newscap_bench.system.progress import say

MUNICHUS = "tharindu/MUNIChus"
MUNICHUS_LANGUAGES = ("ar", "en", "fr", "hi", "id", "ja", "si", "ur", "yue", "zh")

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# The library's readers that only parse. Some of its others can unpickle.
_FORMATS = ("parquet", "arrow", "json", "csv", "imagefolder")
_READ_ROWS, _READ_BYTES = 100, 8_000_000


def read(request: ImportRequest) -> OpenedSource:
    return _open(request, {request.config: None})


def read_munichus(request: ImportRequest) -> OpenedSource:
    if request.language is None:
        raise InputError(
            f"Choose MUNIChus' languages with --language: {', '.join(MUNICHUS_LANGUAGES)}, several "
            "with commas, or all."
        )
    chosen = [language.strip() for language in request.language.lower().split(",")]
    for language in chosen:
        check_choice("language", language, (*MUNICHUS_LANGUAGES, "all"))
    languages = [each for each in MUNICHUS_LANGUAGES if each in chosen or "all" in chosen]
    columns = {"article": "content", "headline": "title", "reference": "caption"}
    # Its own scripts go by position, and the configuration says the language.
    field = {**columns, "id": "", "language": "", **request.field}
    source = _open(replace(request, field=field), {each: each for each in languages})
    options = source.options | {"language": ",".join(languages)}
    return replace(source, protocol="munichus", options=options)


def _open(request: ImportRequest, languages: Mapping[str | None, str | None]) -> OpenedSource:
    """`languages` has the configurations to read, each with its language if that is known."""
    with _reporting(request.source):
        source = _Source(request)
        configurations = {config: source.splits(config) for config in languages}
    streams = [
        (config, name, split, splits[name])
        for config, splits in configurations.items()
        for name, split in _chosen_splits(list(splits), request).items()
    ]

    def rows(
        config: str | None, name: str, split: str | None, stream: Iterator[Row]
    ) -> Iterator[SourceRow]:
        where = ", ".join(filter(None, (request.source, config, name)))
        with _reporting(where):
            for number, values in enumerate(islice(stream, request.limit)):
                yield SourceRow(f"{where}, row {number + 1}", values, split, languages[config])

    # Its paths are not the user's own, so they are held to the folders as links are.
    inside = None if source.folder is None else source.folder / "README.md"
    images = request.search_images(inside, ["."], trusts_paths=False)
    all_rows = chain.from_iterable(rows(*stream) for stream in streams)
    opened = open_rows(source.name, all_rows, None, request, images)
    return replace(opened, options={"revision": source.revision})


def _chosen_splits(names: list[str], request: ImportRequest) -> dict[str, str | None]:
    """The source's splits that are to be read, each with ours, or None if its rows must say."""
    ours = {name: split_name(name) for name in names}
    # The library calls data without splits "train", so that name alone does not bind.
    if request.kind == "hf" and len(names) == 1 and ours[names[0]] not in ("val", "test"):
        if request.split is None:
            return {names[0]: "train" if ours[names[0]] == "train" else None}
        return {names[0]: request.split}
    wanted = SPLITS if request.split is None else (request.split,)
    chosen: dict[str, str | None] = {name: ours[name] for name in names if ours[name] in wanted}
    if not chosen:
        raise InputError(
            f"{request.source} has the splits {', '.join(names)}, and no {' or '.join(wanted)}."
        )
    if request.split is None and len(chosen) < len(names):
        others = ", ".join(name for name in names if name not in chosen)
        say(f"note: left out {others}, since a dataset's splits are train, val and test.")
    return chosen


@contextmanager
def _reporting(place: str) -> Iterator[None]:
    try:
        yield
    except (NewscapError, MemoryError):
        raise
    except Exception as error:  # The library raises whatever its parsers and its client do.
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(f"{place} cannot be read. The datasets library says: {cause}") from error


class _Source:
    """A folder, or one revision of a dataset on the hub."""

    def __init__(self, request: ImportRequest) -> None:
        self._request = request
        self.folder = Path(request.source).absolute() if Path(request.source).is_dir() else None
        if self.folder is None and (
            Path(request.source).exists() or not _HUB_NAME.fullmatch(request.source)
        ):
            raise InputError(
                f"{request.source} is neither a folder nor a name on the hub, such as OWNER/NAME. "
                "Import a single file with `newscap-bench data import jsonl`."
            )
        if self.folder is not None and request.revision is not None:
            raise InputError("--revision is for a dataset on the hub, and this is a folder.")
        self.name = request.source if self.folder is None else str(self.folder)
        self._library = _import_library()
        self.revision = self._find_revision() if self.folder is None else None

    def _find_revision(self) -> str | None:
        """Every file is then read from this commit, whatever is pushed meanwhile."""
        from huggingface_hub import HfApi

        return HfApi().dataset_info(self.name, revision=self._request.revision).sha

    def splits(self, config: str | None) -> dict[str, Iterator[Row]]:
        """A stream of rows for each split. No row is read yet."""
        if self.folder is not None:
            saved = self.folder / (config or "")
            if any((saved / name).is_file() for name in ("dataset_dict.json", "state.json")):
                return self._saved_splits(saved)
        try:
            builder = self._library.load_dataset_builder(self.name, config, revision=self.revision)
        except ValueError as error:
            names = self._library.get_dataset_config_names(self.name, revision=self.revision)
            if config in names or (config is None and len(names) == 1):
                raise
            flag = "--language" if self._request.kind == "munichus" else "--config"
            raise InputError(
                f"{self.name} has the configurations {', '.join(names)}. Choose with {flag}."
            ) from error
        if builder.name not in _FORMATS:
            raise InputError(
                f"{self.name} is in the format {builder.name}, and only these are read: "
                f"{', '.join(_FORMATS)}."
            )
        files = {str(name): listed for name, listed in builder.config.data_files.items()}
        everything = list(chain.from_iterable(files.values()))
        for file in everything:
            self._check_inside(file)
        if all(file.endswith(".parquet") for file in everything) and not builder.config.filters:
            features = builder.info.features
            return {name: self._parquet_rows(listed, features) for name, listed in files.items()}
        streams = builder.as_streaming_dataset()
        return {str(name): self._streamed_rows(stream) for name, stream in streams.items()}

    def _saved_splits(self, folder: Path) -> dict[str, Iterator[Row]]:
        """What `save_to_disk` wrote, which the library opens by another call."""
        saved = self._library.load_from_disk(str(folder))
        splits = saved if isinstance(saved, Mapping) else {str(saved.split or "train"): saved}
        for file in chain.from_iterable(split.cache_files for split in splits.values()):
            self._check_inside(file["filename"])
        return {name: self._streamed_rows(s.to_iterable_dataset()) for name, s in splits.items()}

    def _check_inside(self, file: str) -> None:
        """A dataset's card can name any file or address as its data."""
        if self.folder is not None and "://" not in file:
            self._request.bounds.check(file)
        elif not self._is_in_repository(file):
            raise InputError(f"{self.name} takes data from {file}, which is not among its files.")

    def _is_in_repository(self, file: str) -> bool:
        own = f"hf://datasets/{self.name}@".lower()
        return self.folder is None and file.lower().startswith(own) and "::" not in file

    def _parquet_rows(self, files: list[str], features: Any) -> Iterator[Row]:
        """Read in this thread, as needed. The library's stream reads far ahead in others, which
        downloads more than --limit asks for, and aborts the process if it ends meanwhile."""
        for file in files:
            with self._library.utils.file_utils.xopen(file, "rb") as opened:
                parquet = pq.ParquetFile(opened, buffer_size=_READ_BYTES, pre_buffer=False)
                its_features = features or self._library.Features.from_arrow_schema(
                    parquet.schema_arrow
                )
                for group in range(parquet.num_row_groups):
                    for batch in parquet.iter_batches(_READ_ROWS, [group], use_threads=False):
                        yield from self._plain(batch.to_pylist(), its_features)

    def _streamed_rows(self, stream: Any) -> Iterator[Row]:
        undecoded = stream.decode(False) if stream.features else stream
        return self._plain(undecoded, stream.features or {})

    def _plain(self, rows: Iterable[Row], features: Any) -> Iterator[Row]:
        """Images stay encoded, and class labels become their names."""
        images = [name for name in features if isinstance(features[name], self._library.Image)]
        labels = [name for name in features if isinstance(features[name], self._library.ClassLabel)]
        for row in rows:
            for name in labels:
                number = row[name]
                row[name] = None if number in (None, -1) else features[name].int2str(number)
            for name in images:
                row[name] = row[name] and self._fetched(row[name])
            yield row

    def _fetched(self, image: Row) -> Row:
        """An image folder on the hub, or in an archive, gives addresses in place of bytes."""
        address = image.get("path") or ""
        if image.get("bytes") or "://" not in address:
            return image
        member, _, file = address.rpartition("::")
        self._check_inside(file if re.fullmatch(r"zip://[^:]*", member) else address)
        with self._library.utils.file_utils.xopen(address, "rb") as opened:
            return {"bytes": opened.read()}


def _import_library() -> Any:
    try:
        import datasets
    except ImportError as error:
        raise MissingRequirementError(
            "This import needs the datasets library: pip install 'newscap-bench[hub]'"
        ) from error
    if int(datasets.__version__.split(".")[0]) < 4:
        raise MissingRequirementError(
            f"datasets {datasets.__version__} can run a dataset's own code, so version 4 or later "
            "is needed: pip install 'newscap-bench[hub]'"
        )
    datasets.disable_progress_bars()
    return datasets
