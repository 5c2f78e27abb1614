"""Reading the ready face vectors of one photo: `caption --face-vectors`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from newscap_bench.datasets.sample import Faces
from newscap_bench.errors import InputError
from newscap_bench.records.files import open_text

_MAX_BYTES = 10_000_000
_FORMS = (
    'Give a .npy array of shape (faces, width), or JSON: [[0.1, ...], ...] or {"face_model": NAME, '
    '"faces": [[0.1, ...], ...]}.'
)


def read_face_vectors(path: Path) -> tuple[Faces, str | None]:
    """(faces, width), and the face model if the file names it."""
    try:
        values, face_model = _contents(path), None
        if isinstance(values, dict) and "faces" in values:
            values, face_model = values["faces"], values.get("face_model")
        array = np.asarray(values)
    except InputError:
        raise
    except (ValueError, RecursionError, EOFError) as error:
        raise InputError(f"{path}: cannot be read as face vectors ({error}). {_FORMS}") from error
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise InputError(f"{path}: does not hold vectors of numbers. {_FORMS}")
    if not isinstance(face_model, str | None):
        raise InputError(f"{path}: face_model must be a name. {_FORMS}")
    if not (np.abs(array.astype(np.float64)) < 1e6).all():
        raise InputError(f"{path}: holds NaN, or a number far too large for a face vector.")
    vectors = np.atleast_2d(array).astype(np.float32)
    return vectors[: len(vectors) if array.size else 0], face_model


def _contents(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        # Mapped, so that a header cannot claim more memory than the file has.
        return np.lib.format.open_memmap(path, mode="r")[:1000]
    with open_text(path) as file:
        text = file.read(_MAX_BYTES + 1)
    if len(text) > _MAX_BYTES:
        raise InputError(f"{path}: over {_MAX_BYTES:,} characters is too much for one photo.")
    return json.loads(text)
