"""Choosing the training samples that a few-shot prompt shows as examples."""

from collections import Counter
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from newscap_bench import neural
from newscap_bench.captioners.articles import ArticleReader
from newscap_bench.captioners.captioner import CaptionInput, batches
from newscap_bench.captioners.options import PredictOptions
from newscap_bench.datasets.changes import check_images
from newscap_bench.datasets.dataset import Split
from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.errors import InputError, counted, quoted
from newscap_bench.system.cache import cached
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import digest

_BATCH_IMAGES = 64
_EXAMPLES_KEPT = 1024


class Shots:
    """A sample gets the first training samples, in one order or another, that may be shown to it.

    The random order is the same for every sample, so a server can cache what the prompts share.
    """

    def __init__(self, split: Split, options: PredictOptions, reader: ArticleReader) -> None:
        dataset = split.dataset
        if "train" not in dataset.split_names:
            raise InputError(
                f"--shots takes its examples from the training split, and {dataset.name} has "
                "none. Import it under the same name."
            )
        self._train = dataset.split("train")
        self._train.require_references("--shots")
        self._count, self._seed, self._reader = options.shots, options.seed, reader
        self._by_image, self.with_images = options.shots_by == "image", options.shot_images
        self._languages = np.array([code or "" for code in self._train.column("language")])
        available = Counter(self._languages.tolist())
        for language in set(split.column("language")):
            if available[language or ""] < self._count:
                raise self._too_few(f"in the language {language}" if language else "in all")
        self.labels: dict[str, Any] = {
            "shots": self._count,
            "shots_by": options.shots_by,
            "shot_images": self.with_images,
        }
        shown = ["id", "reference", "headline", "article", "article_id", "language"]
        if self._by_image or self.with_images:
            check_images(self._train)
            shown.append("image")
        if self._by_image:
            neural.require("clip")
            self.labels["shots_clip_model"] = neural.model_id(reader.clip)
        else:
            self.labels["seed"] = self._seed
        self.labels["examples_hash"] = self._train.hash_of(*shown)[:16]
        self._usable_at = lru_cache(_EXAMPLES_KEPT)(self._read_if_usable)

    def choose(self, sample: CaptionInput) -> list[DatasetSample]:
        try:
            order = self._nearest_first(sample) if self._by_image else self._shuffled
        except UnreadableImageError:
            return []  # The sample fails when the model is to be shown that image.
        chosen = []
        for position in order[self._languages[order] == (sample.language or "")]:
            example = self._usable_at(int(position))
            if example is not None and not _is_same_story(example, sample):
                chosen.append(example)
            if len(chosen) == self._count:
                return chosen
        raise self._too_few(f"that can be shown to id {quoted(sample.id)}")

    def _too_few(self, which: str) -> InputError:
        return InputError(
            f"{self._train} has fewer than {counted(self._count, 'sample')} {which}. Lower --shots."
        )

    def _read_if_usable(self, position: int) -> DatasetSample | None:
        example = self._train[position]
        if self.with_images and not _is_readable(example.image):
            return None
        return example if (example.reference or "").strip() else None

    @cached_property
    def _shuffled(self) -> NDArray[np.int64]:
        # Unlike the newer generators, RandomState draws the same in every version of NumPy.
        return np.random.RandomState(self._seed).permutation(len(self._train))

    def _nearest_first(self, sample: CaptionInput) -> NDArray[np.int64]:
        positions, vectors = self._embedded
        cosines = vectors @ self._reader.embed_image(sample)
        return positions[np.argsort(-cosines, kind="stable")]

    @cached_property
    def _embedded(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The positions of the readable training images, and CLIP's vector of each."""
        paths = self._train.column("image")
        # A drive that is not mounted must not leave its gaps in the cache.
        present = [at for at, path in enumerate(paths) if path and Path(path).is_file()]
        if len(present) < self._count:
            raise self._too_few("with an image")
        key = digest(self.labels["shots_clip_model"], self._train.hash_of("image"), present)
        content = cached(f"shots/{key}.bin", lambda: self._embed([paths[at] for at in present]))
        vectors = np.frombuffer(content, np.float32).reshape(len(present), -1)
        is_readable = vectors.any(axis=1)
        return np.array(present)[is_readable], vectors[is_readable]

    def _embed(self, paths: list[str]) -> bytes:
        """One row for each path, of zeros if the image is broken."""
        embed = self._reader.clip_model.embed_images
        rows: dict[str, NDArray[np.float32]] = {}
        with progress(f"Embedding the images of {self._train}, once", len(paths)) as advance:
            for batch in batches(paths, _BATCH_IMAGES):
                advance(len(batch))
                try:
                    rows.update(zip(batch, embed(batch), strict=True))
                except UnreadableImageError:
                    readable = list(filter(_is_readable, batch))
                    rows.update(zip(readable, embed(readable), strict=True))
        if not rows:
            raise self._too_few("with a readable image")
        zeros = np.zeros_like(next(iter(rows.values())))
        return b"".join(rows.get(path, zeros).tobytes() for path in paths)


def _is_same_story(example: DatasetSample, sample: CaptionInput) -> bool:
    """Whether the example's caption could give the answer away.

    Not every source numbers its articles, so the text and the image are compared too.
    """
    pairs = [
        (example.article_id, sample.article_id),
        (example.article.split(), sample.article.split()),
        (example.image, sample.image),
    ]
    return any(ours and ours == theirs for ours, theirs in pairs)


def _is_readable(path: str | None) -> bool:
    try:
        open_image(path)
    except UnreadableImageError:
        return False
    return True
