"""Detecting and embedding faces with dlib, where a dataset or a photo has none stored."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from newscap_bench.datasets.dataset import Split
from newscap_bench.datasets.faces import attach_faces
from newscap_bench.datasets.sample import DatasetSample, Faces
from newscap_bench.errors import MissingRequirementError
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.progress import progress
from newscap_bench.system.storage import digest
from newscap_bench.system.threads import cores
from reference_model.config.identity import FACE_MODEL, FACE_WIDTH
from reference_model.features import cache

# Change FACE_MODEL with anything here that changes a vector: runs record that name.
_MAX_FACES = 10
_MIN_CONFIDENCE = 0.25
# The detector needs a face 80 pixels wide. The second size, nine times as slow, is tried only
# when the first finds nobody: it is what finds the small faces of a group photo.
_LONGER_SIDES = (1024, 3072)
_MAX_ENLARGEMENT = 5
_BATCH_IMAGES = 1024


def weights_folder() -> Path:
    """Found without importing its package, which needs the retired pkg_resources."""
    package = importlib.util.find_spec("face_recognition_models")
    if package is None or package.origin is None or importlib.util.find_spec("dlib") is None:
        raise MissingRequirementError(
            'Finding faces needs the faces extra. In a clone, run: pip install ".[faces]"'
        )
    return Path(package.origin).parent / "models"


@lru_cache(1)
def _models() -> tuple[Any, Any, Any]:
    folder = weights_folder()
    import dlib

    return (
        dlib.get_frontal_face_detector(),
        dlib.shape_predictor(str(folder / "shape_predictor_5_face_landmarks.dat")),
        dlib.face_recognition_model_v1(str(folder / "dlib_face_recognition_resnet_model_v1.dat")),
    )


def embed_faces(image: Image.Image) -> Faces:
    """(faces, 128) unit vectors, the most confident first."""
    detector, landmarks, embedder = _models()
    vectors = []
    for scale in sorted({min(side / max(image.size), _MAX_ENLARGEMENT) for side in _LONGER_SIDES}):
        size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
        pixels = np.array(image.resize(size, Image.Resampling.BICUBIC))
        boxes, confidences, _ = detector.run(pixels, 0, 0.0)
        found = sorted(zip(boxes, confidences, strict=True), key=lambda pair: -pair[1])
        for box, confidence in found[:_MAX_FACES]:
            if confidence >= _MIN_CONFIDENCE:
                vector = np.array(embedder.compute_face_descriptor(pixels, landmarks(pixels, box)))
                vectors.append(vector / np.linalg.norm(vector))
        if vectors:
            break
    return np.array(vectors, np.float32).reshape(-1, FACE_WIDTH)


def faces_of_files(
    paths: Sequence[str | None], advance: Callable[[float], None]
) -> Iterator[Faces | None]:
    """Each image's faces, or None where it is unreadable. On all cores, cached and resumable."""
    weights_folder()
    for first in range(0, len(paths), _BATCH_IMAGES):
        batch = paths[first : first + _BATCH_IMAGES]
        # A file for each image, so that every subset of a corpus shares this slow work.
        keys = [digest(FACE_MODEL, cache.content_hash(path)) for path in batch]
        files = [cache.path_of(f"faces/{key[:2]}", key) for key in keys]
        known = [cache.is_sound(file) for file in files]
        found = _detected([path for path, has in zip(batch, known, strict=True) if not has])
        for file, is_known in zip(files, known, strict=True):
            faces: Faces | None
            if is_known:
                faces = cache.rows_of(file, "faces")[0].reshape(-1, FACE_WIDTH).copy()
            else:
                faces = next(found)
                if faces is not None:
                    column = cache.vector_column([faces.ravel()], FACE_MODEL)
                    cache.write(file, pa.table({"faces": column}))
            advance(1)
            yield faces


def _detected(paths: Sequence[str | None]) -> Iterator[Faces | None]:
    import loky

    # dlib holds the interpreter's lock, so it needs processes. One costs a few images to start.
    run = loky.get_reusable_executor(cores()).map if len(paths) > 16 else map
    return iter(run(_faces_of_file, paths))


def _faces_of_file(path: str | None) -> Faces | None:
    try:
        return embed_faces(open_image(path))
    except UnreadableImageError:
        return None


def with_detected_faces(
    samples: Sequence[DatasetSample], advance: Callable[[float], None]
) -> list[DatasetSample]:
    """For a dataset without vectors. The dataset itself, and so its signature, stays as it is."""
    found = faces_of_files([sample.image for sample in samples], advance)
    return [replace(sample, faces=faces) for sample, faces in zip(samples, found, strict=True)]


def embed_dataset(name: str) -> None:
    def faces_of_split(split: Split) -> Iterator[Faces | None]:
        with progress(f"Finding the faces of {split}", len(split)) as advance:
            yield from faces_of_files(split.column("image"), advance)

    attach_faces(name, FACE_MODEL, faces_of_split)
