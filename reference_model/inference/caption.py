"""Captioning one photo, by the same route as a dataset's samples."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from newscap_bench.datasets.sample import DatasetSample, Faces
from newscap_bench.errors import InputError
from newscap_bench.records.files import open_text
from newscap_bench.system.images import UnreadableImageError, open_image
from newscap_bench.system.progress import say
from reference_model.config import identity
from reference_model.features import faces, names
from reference_model.features.extractor import Extractor
from reference_model.inference.predict import captions_of
from reference_model.modeling import authors
from reference_model.modeling.backbones import Tokeniser
from reference_model.training import checkpoints, processes
from reference_model.training.runs import Run

_MAX_BYTES = 10_000_000
_FORMS = (
    'Give a .npy array of shape (faces, width), or JSON: [[0.1, ...], ...] or {"face_model": NAME, '
    '"faces": [[0.1, ...], ...]}.'
)


@dataclass(frozen=True)
class Captioned:
    """The caption and what the model was shown. A part that the model lacks is None."""

    caption: str
    faces: int | None
    names: list[str] | None
    sentences: list[str] | None


@processes.out_of_memory_means("Use --device cpu.")
def caption_photo(
    run: Run,
    image: Path,
    article: str,
    *,
    headline: str | None = None,
    face_vectors: Path | None = None,
    no_faces: bool = False,
    overrides: Mapping[str, Any] | None = None,
    checkpoint: str = "last",
    device: str = "auto",
) -> Captioned:
    settings, weights = run.settings_for_use(overrides or {}), run.checkpoint(checkpoint)
    try:
        photo = open_image(str(image))
    except UnreadableImageError as error:
        raise InputError(f"{error}. Give another --image.") from error
    found = None
    if settings.names != "off":
        none = np.zeros((0, run.face_width), np.float32)
        found = none if no_faces else _faces(run, photo, face_vectors)
    elif face_vectors is not None:
        say("note: this model reads no faces, so --face-vectors is not used.")
    if settings.face_policy == "caption-gated":
        say(
            "note: this run was trained behind the face gate: it takes any face to call for a name."
        )
    # The gate needs the reference caption, and a new photo has none.
    settings = settings.replace(faces="detected")

    sample = DatasetSample("photo", "test", "", article, headline, image=str(image), faces=found)
    place = processes.start(device).device
    tokeniser = checkpoints.load_tokeniser(run, settings)
    extractor = Extractor(settings, tokeniser, place, run.face_width)
    examples = extractor.extract([sample], "predict")
    model = checkpoints.load_model(run, weights, settings).to(place)
    (caption,) = captions_of(model, tokeniser, examples)

    shard, people, sentences = extractor.reader.open([sample]), None, None
    if settings.names != "off":
        (people,) = extractor.reader.article_people(shard)
        if settings.computation == "authors":
            people = authors.chain_names(people)
        people = _that_fit(people, tokeniser, settings.chain_length, separator=1)
    if settings.retrieval:
        (sentences,) = extractor.reader.retrieved(shard)
        sentences = _that_fit(sentences, tokeniser, settings.max_article_tokens, separator=0)
    shown = None if found is None else min(len(found), settings.max_faces)
    return Captioned(caption, shown, people, sentences)


def _faces(run: Run, photo: Image.Image, vectors_file: Path | None) -> Faces:
    trained = run.face_model, run.face_width
    if vectors_file is None:
        identity.require_face_model(
            trained,
            (identity.FACE_MODEL, identity.FACE_WIDTH),
            "the local detector",
            "Give --face-vectors from the run's face model, or --no-faces; or train again after "
            f"`newscap-bench data faces {run.dataset}`.",
        )
        return faces.embed_faces(photo)
    vectors, face_model = read_face_vectors(vectors_file)
    given = face_model, vectors.shape[1] if len(vectors) else None
    identity.require_face_model(
        trained, given, str(vectors_file), "Use the run's model, or --no-faces."
    )
    if face_model is None and len(vectors):
        say(f"note: {vectors_file} names no face model. Taking it to be {run.face_model}.")
    return vectors


def _that_fit(texts: list[str], tokeniser: Tokeniser, limit: int, separator: int) -> list[str]:
    """The texts that begin before the input is cut."""
    lengths = [len(ids) + separator for ids in names.name_tokens(texts, tokeniser)]
    starts = accumulate(lengths, initial=0)
    return [text for text, start in zip(texts, starts, strict=False) if start < limit - 2]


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
