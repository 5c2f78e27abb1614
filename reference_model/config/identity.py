"""Hashes that say when two runs, or two sets of features, are the same."""

from functools import cache
from pathlib import Path
from typing import Any

from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.errors import InputError
from newscap_bench.system.storage import digest, file_hash
from reference_model.config.settings import Settings

# The local face model, which finds the faces of a dataset that has none.
FACE_MODEL = "dlib-resnet-v1"
FACE_WIDTH = 128

_BACKBONES = ("bart", "image_encoder")


def backbone_id(name: str) -> str:
    """A hub name as it is. A folder by its contents, which can change or move.

    Unlike `neural.model_id` it passes over no file, since stored runs are found by this hash.
    """
    folder = Path(name)
    if not folder.is_dir():
        return name
    files = sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith("."))
    return "folder-" + digest(
        [(p.name, _hash_once(p.resolve(), p.stat().st_size, p.stat().st_mtime_ns)) for p in files]
    )


@cache
def _hash_once(path: Path, size: int, modified: int) -> str:
    """Size and time are arguments so that a rewritten file is hashed again."""
    return file_hash(path).hex()


def with_absolute_folders(settings: Settings) -> Settings:
    """So that a run finds its backbones from any working directory."""
    names = (*_BACKBONES, "ner")
    folders = {name: _expanded(getattr(settings, name)) for name in names}
    return settings.replace(**{k: str(v.absolute()) for k, v in folders.items() if v.is_dir()})


def _expanded(name: str) -> Path:
    """A shell leaves the tilde of --set bart=~/bart as it is."""
    return Path(name).expanduser() if name.startswith("~/") else Path(name)


def training_identity(settings: Settings) -> dict[str, Any]:
    """The training settings, with each backbone folder replaced by a hash of its files."""
    return {
        name: backbone_id(value) if name in _BACKBONES else value
        for name, value in with_absolute_folders(settings).training().items()
    }


def run_id(settings: Settings, data_hash: str) -> str:
    """Equal for two runs exactly when they train the same weights, whatever their presets."""
    return digest(training_identity(settings), data_hash)


def needs_detection(dataset: Dataset) -> bool:
    return dataset.face_model is None and any(s.summary.unknown_faces for s in dataset.splits)


def face_model_of(dataset: Dataset) -> tuple[str | None, int | None]:
    """The name and width of the dataset's face model, once it has one."""
    if needs_detection(dataset) or dataset.face_model == FACE_MODEL:
        return FACE_MODEL, dataset.face_width or FACE_WIDTH
    return dataset.face_model, dataset.face_width


def reads_images(settings: Settings, dataset: Dataset) -> bool:
    return settings.uses_images or (settings.names != "off" and needs_detection(dataset))


def has_local_faces(dataset: Dataset) -> bool:
    attached = dataset.manifest.attached
    return needs_detection(dataset) or (attached is not None and attached.face_model == FACE_MODEL)


def hash_of_inputs(settings: Settings, split: Split) -> str:
    """Of the columns that this model reads, so that a text-only run outlives a change of images.

    The local face model's vectors count as the images, so that storing them orphans no run.
    """
    columns = ["id", "reference", "headline", "article", "sections", "image_position"]
    reads_faces, are_local = settings.names != "off", has_local_faces(split.dataset)
    if settings.uses_images or (reads_faces and are_local):
        columns.append("image")
    reads_their_names = reads_faces and settings.computation == "authors"
    reads_their_text = settings.retrieval and settings.stored_retrieval
    if (reads_their_names or reads_their_text) and split.has_column("prepared"):
        columns.append("prepared")
    if not reads_faces:
        return digest(split.hash_of(*columns))
    columns += ["reference_mentions", "article_mentions"] + ([] if are_local else ["faces"])
    return digest(split.hash_of(*columns), face_model_of(split.dataset)[0])


def require_face_model(
    trained: tuple[str | None, int], given: tuple[str | None, int | None], source: str, remedy: str
) -> None:
    """Vectors of two face models have nothing in common, even when they are equally long."""
    if given[0] not in (None, trained[0]) or given[1] not in (None, trained[1]):
        described = [
            (name or "an unnamed model") + (f" ({width} values)" if width else "")
            for name, width in (trained, given)
        ]
        raise InputError(
            f"This run was trained on face vectors from {described[0]}, and cannot read those of "
            f"{source}, which come from {described[1]}. {remedy}"
        )
