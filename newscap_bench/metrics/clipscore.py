"""CLIPScore and RefCLIPScore (Hessel et al., 2021): how well a caption fits its image."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from newscap_bench import neural
from newscap_bench.errors import InputError
from newscap_bench.metrics.metric import Array, Metric, percentage
from newscap_bench.metrics.samples import SampleSet
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import digest, file_hash
from newscap_bench.system.threads import in_parallel

if TYPE_CHECKING:
    from newscap_bench.neural.clip import Clip

_PREFIX = "A photo depicts "
_WEIGHT = 2.5


class ClipScore(Metric):
    titles = {
        "clipscore": ("CLIPScore", "CLIPScore"),
        "refclipscore": ("RefCLIPScore", "RefCLIPScore"),
    }
    needs = ("images",)

    def __init__(self, samples: SampleSet) -> None:
        super().__init__(samples)
        self._images = _checked_images(samples)
        self._model = samples.setup.clip_model or neural.DEFAULT_CLIP, samples.setup.device
        self._name = _load(*self._model).name

    def signature(self) -> dict[str, str]:
        hashes = {path: file_hash(Path(path)).hex() for path in set(self._images)}
        references = map(sorted, self.samples.tidied.references)
        pairs = sorted(zip(map(hashes.get, self._images), references, strict=True))
        return {"clip": self._name, "images": digest(pairs)[:8]}

    def statistics(self) -> Array:
        """The sample's two scores, and 1."""
        clip, texts = _load(*self._model), self.samples.tidied
        paths, captions = list(dict.fromkeys(self._images)), list(dict.fromkeys(texts.flat))
        with progress("Embedding images for CLIPScore", len(paths)) as advance:
            image = dict(zip(paths, clip.embed_images(paths, advance), strict=True))
        with progress("Embedding captions for CLIPScore", len(captions)) as advance:
            embedded = clip.embed_texts([_PREFIX + caption for caption in captions], advance)
        text = dict(zip(captions, embedded, strict=True))
        rows = []
        for path, prediction, references in zip(
            self._images, texts.predictions, texts.references, strict=True
        ):
            # The prefix alone fits any photo fairly well, and must not earn a score.
            cosine = float(text[prediction] @ image[path]) if prediction.strip() else 0.0
            score = _WEIGHT * max(cosine, 0.0)
            nearest = max((float(text[prediction] @ text[ref]) for ref in references), default=0.0)
            rows.append([score, 2 * score * nearest / (score + nearest or 1), 1])
        return np.array(rows, np.float64)

    def columns(self) -> list[str]:
        return list(self.titles) if self.samples.has_references else ["clipscore"]

    def scores(self, sums: Array) -> dict[str, Array]:
        columns = enumerate(self.columns())
        return {name: percentage(sums[..., index], sums[..., 2]) for index, name in columns}

    @classmethod
    def learn(cls, references: SampleSet) -> None:
        _checked_images(references)


METRIC = ClipScore


@lru_cache(maxsize=1)
def _load(model: str, device: str) -> "Clip":
    neural.require("clip")
    from newscap_bench.neural.clip import Clip

    return Clip(model, device)


def _checked_images(samples: SampleSet) -> list[str]:
    paths = [record.image for record in samples.records]
    distinct = list(dict.fromkeys(paths))
    faults = dict(zip(distinct, in_parallel(_fault, distinct), strict=True))
    faulty = [record for record in samples.records if faults[record.image]]
    if faulty:
        raise InputError(
            f"{faulty[0].place}: clipscore needs every image, and {faults[faulty[0].image]} "
            f"({len(faulty):,} of {len(samples):,} samples are like this). Give each record an "
            "'image', name their folder with --images, or score with --dataset against a dataset "
            "that has its images."
        )
    return list(map(str, paths))


def _fault(path: str | None) -> str | None:
    try:
        open_image(path, longest_side=32)  # Small, which decodes quickly.
    except UnreadableImageError as error:
        return str(error) if path else "this sample names none"
    return None
