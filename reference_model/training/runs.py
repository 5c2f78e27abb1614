"""A run's folder, and how far its training has come. This module does not import torch.

run.json            the resolved settings, the data's hash, the face model
bart/               BART's configuration and tokeniser
resume.safetensors  weights and optimiser state, only while unfinished
best.safetensors    the weights with the lowest validation loss
last.safetensors    the final weights; it is there exactly when the run is finished
metrics.jsonl       the losses of every step
speed.jsonl         how fast the steps were, twice a minute
"""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, InstanceOf

from newscap_bench.datasets import open_dataset
from newscap_bench.datasets.dataset import Dataset
from newscap_bench.errors import InputError
from newscap_bench.system.documents import validated, versioned_fields
from newscap_bench.system.storage import digest, home_dir, write_text
from reference_model.config.identity import backbone_id, hash_of_inputs, reads_images, run_id
from reference_model.config.settings import DECODING, EXECUTION, Settings
from reference_model.config.usable import Selection, limited, require_unchanged_images, select
from reference_model.training import migration

FORMAT_VERSION = 1
RECORD, RESUME, BEST, LAST = (
    "run.json",
    "resume.safetensors",
    "best.safetensors",
    "last.safetensors",
)
COPY_OR_RETRAIN = "Copy the run's folder again, or delete it and train again."
_MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit


class Run(BaseModel, frozen=True, strict=True):
    folder: Path
    id: str
    settings: InstanceOf[Settings]
    dataset: str
    data_hash: str
    features_hash: str | None
    """Of the training examples, which also depend on the recogniser. None: not comparable."""
    total_steps: int
    image_encoder_id: str | None
    image_width: int
    face_model: str | None
    face_width: int

    @classmethod
    def open(cls, folder: Path) -> "Run":
        path = folder / RECORD
        if not path.is_file():
            raise InputError(f"{folder} is not a run: it has no {RECORD}. `train` makes one.")
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is damaged: it is not JSON. {COPY_OR_RETRAIN}") from error
        record = versioned_fields(document, FORMAT_VERSION, str(path))
        if isinstance(settings := record.get("settings"), dict):
            try:
                record["settings"] = migration.completed(settings)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
        return validated(cls, record | {"folder": folder}, f"{path} is damaged")

    @property
    def is_trial(self) -> bool:
        return self.settings.limit is not None

    def to_dict(self) -> dict[str, Any]:
        record = dict(self) | {"settings": self.settings.to_dict()}
        del record["folder"]
        contrasts = self.settings.names == "face-naming"
        return {
            "format_version": FORMAT_VERSION,
            **record,
            "face_policy": self.settings.face_policy,
            "contrastive_batch_size": self.settings.contrastive_batch_size if contrasts else None,
            "trial": self.is_trial,
        }

    def settings_for_use(self, overrides: Mapping[str, Any]) -> Settings:
        """The run's settings with other decoding, or with a backbone's folder in a new place."""
        settings = self.settings.replace(**overrides)
        free = (*DECODING, *EXECUTION, "limit", "image_encoder", "ner")
        for name in overrides:
            if name not in free and getattr(settings, name) != getattr(self.settings, name):
                raise InputError(
                    f"{name} was fixed in training. These can change: {', '.join(free)}."
                )
        if settings.uses_images and backbone_id(settings.image_encoder) != self.image_encoder_id:
            raise InputError(
                f"{settings.image_encoder} is missing, or is not the image encoder that this run "
                "was trained with. If its folder has moved, name it with --set image_encoder=..."
            )
        return settings

    def checkpoint(self, which: str = "last") -> Path:
        path = self.folder / {"last": LAST, "best": BEST}[which]
        if path.is_file():
            return path
        if is_finished(self.folder):
            raise InputError(f"{self.folder} has no {BEST}, which validation makes. Use the last.")
        raise InputError(
            f"{self.folder} has trained {steps_done(self.folder):,} of {self.total_steps:,} steps. "
            "Give its `train` or `reproduce` command again to finish it."
        )

    def save(self) -> None:
        write_text(self.folder / RECORD, json.dumps(self.to_dict(), indent=2) + "\n")


def training_data(settings: Settings, dataset: Dataset) -> dict[str, Selection]:
    """What a run reads of the train and val splits. The test split is no part of a run."""
    splits = (split for split in dataset.splits if split.name in ("train", "val"))
    return {split.name: select(split, settings) for split in splits}


def require_trainable(settings: Settings, dataset: Dataset) -> None:
    """Refuse data from which a run would learn something else than its record says."""
    for split in dataset.splits:
        if split.name in ("train", "val"):
            split.require_references("Training")
            if reads_images(settings, dataset):
                require_unchanged_images(limited(split, settings))
    if settings.face_policy == "detected" and dataset.gated_faces:
        raise InputError(
            f"{dataset.name} has faces only where the reference names a person, so no run on it "
            "has the face policy detected. Use --faces caption-gated, or import Transform and "
            "Tell's dump with --vacnic."
        )
    stored = (dataset.retrieved_sentences, Settings().lead_sentences)
    asked = (settings.retrieved_sentences, settings.lead_sentences)
    if settings.retrieval and settings.stored_retrieval and stored[0] and asked != stored:
        raise InputError(
            f"The authors' retrieved text in {dataset.name} stands for retrieved_sentences="
            f"{stored[0]} and lead_sentences={stored[1]}. To vary these, retrieve anew with "
            "--set stored_retrieval=false."
        )


def data_hash(settings: Settings, dataset: Dataset) -> str:
    data = training_data(settings, dataset)
    return digest({name: hash_of_inputs(settings, part.samples) for name, part in data.items()})


def default_folder(settings: Settings, dataset: str) -> Path:
    runs, source = home_dir() / "runs", open_dataset(dataset)
    earlier = runs / migration.first_id(settings, source)
    if has_weights(earlier):
        return earlier
    return runs / run_id(settings, data_hash(settings, source))


def begun_run(folder: Path, settings: Settings, dataset: Dataset) -> Run | None:
    """The run with the settings to go on with, or None for a new start.

    A folder that holds anything else is refused.
    """
    if not (folder / RECORD).exists():
        if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
            raise InputError(f"{folder} is neither a run nor an empty folder. Choose another.")
        return None
    run = Run.open(folder)
    if not has_weights(folder):
        return None
    if run.id == run_id(settings, data_hash(settings, dataset)):
        return run.model_copy(update={"settings": settings})
    if run.id == migration.first_id(settings, dataset):
        settings = migration.as_begun(settings)
        # Where it skipped samples, its features were hashed in other shards than today's.
        has_skipped = training_data(settings, dataset)["train"].left_out
        features_hash = None if has_skipped else run.features_hash
        return run.model_copy(update={"settings": settings, "features_hash": features_hash})
    before, now = run.settings.to_dict(), settings.to_dict()
    counting = {**run.settings.training(), **settings.training()}
    changes = [f"{name} was {before[name]}" for name in counting if before[name] != now[name]]
    if run.data_hash not in (
        data_hash(run.settings, dataset),
        migration.data_hash(run.settings, dataset),
    ):
        changes.append(f"its data was another {run.dataset}, or had other images")
    raise InputError(
        f"{folder} holds another run: {', '.join(changes) or 'a backbone has changed'}. "
        "Choose another folder with -o, or delete this one."
    )


def has_weights(folder: Path) -> bool:
    return any((folder / name).exists() for name in (RESUME, BEST, LAST))


def begun_runs() -> Iterator[Run]:
    """Those in NEWSCAP_HOME that have weights and can be read."""
    for record in sorted((home_dir() / "runs").glob(f"*/{RECORD}")):
        if has_weights(record.parent):
            with suppress(InputError):
                yield Run.open(record.parent)


def find_run(name: str | Path) -> Run:
    """The run in this folder, or with this id in NEWSCAP_HOME."""
    folder = Path(name)
    if not folder.exists() and str(name).isalnum() and (home_dir() / "runs" / name).is_dir():
        folder = home_dir() / "runs" / name
    return Run.open(folder)


def total_steps(settings: Settings, samples: int) -> int:
    if settings.max_steps is not None:
        return settings.max_steps
    return settings.epochs * math.ceil(samples / settings.batch_size)


def is_finished(folder: Path) -> bool:
    return (folder / LAST).is_file() and (folder / RECORD).is_file()


def steps_done(folder: Path) -> int:
    """The steps that starting again would not repeat."""
    for name in (LAST, RESUME):
        if (folder / name).is_file():
            return int(read_progress(Run.open(folder), folder / name)["step"])
    return 0


def read_progress(run: Run, path: Path) -> dict[str, Any]:
    """The step and validation loss in a checkpoint's header, once it is known to be this run's."""
    return dict(_header(run, path)["progress"])


def checksum(progress: Mapping[str, Any], tensors: Iterable[NDArray[Any]]) -> int:
    """The CRC-32 of a checkpoint's progress, and of its tensors in the order of their names."""
    total = zlib.crc32(json.dumps(progress).encode())
    for tensor in tensors:
        total = zlib.crc32(tensor.reshape(-1).data, total)
    return total


def require_sound(folder: Path) -> None:
    """Check the checkpoint that `train` would rely on."""
    for name in (LAST, RESUME):
        if (folder / name).is_file():
            return verify(Run.open(folder), folder / name)
    return None


def verify(run: Run, path: Path) -> None:
    """Refuse a checkpoint that is cut short, has changed since it was written, or holds NaN."""
    from safetensors import SafetensorError, safe_open

    header = _header(run, path)

    def checked(name: str, tensor: NDArray[Any]) -> NDArray[Any]:
        if not np.isfinite(tensor).all():
            raise _damaged(path, f"{name} holds NaN")
        if "checksum" not in header and migration.is_wiped(name, tensor):
            raise _damaged(path, f"{name} is all zeros")
        return tensor

    try:
        with safe_open(path, "numpy") as file:
            tensors = (checked(name, file.get_tensor(name)) for name in sorted(file.keys()))
            found = checksum(header["progress"], tensors)
    except (SafetensorError, TypeError) as error:
        raise _damaged(path, "it is not a whole checkpoint") from error
    if header.get("checksum", found) != found:
        raise _damaged(path, "it does not match its checksum")


def _header(run: Run, path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            size = min(int.from_bytes(file.read(8), "little"), _MAX_HEADER_BYTES)
            record = json.loads(json.loads(file.read(size))["__metadata__"]["newscap-bench"])
        header = versioned_fields(record, FORMAT_VERSION, str(path))
        if (header["id"], header["face_model"]) != (run.id, run.face_model):
            raise InputError(
                f"{path} belongs to another run than the {RECORD} beside it. {COPY_OR_RETRAIN}"
            )
        int(header["progress"]["step"])
        return header
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(path, "it is not a whole checkpoint") from error


def _damaged(path: Path, cause: str) -> InputError:
    remedy = "delete this file and give the `train` or `reproduce` command again, to train it anew"
    if path.name == BEST:
        remedy = "use --checkpoint last"
    return InputError(f"{path} is damaged: {cause}. Copy it again if you can. Otherwise {remedy}.")
