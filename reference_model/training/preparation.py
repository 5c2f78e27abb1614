"""Before the first step: a run's samples, their features, and the record of both."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from accelerate import Accelerator

from newscap_bench.datasets.dataset import Dataset
from newscap_bench.errors import InputError, counted, quoted
from reference_model.config import identity
from reference_model.config.identity import backbone_id, run_id
from reference_model.config.settings import Settings
from reference_model.config.usable import Selection
from reference_model.features.extractor import Extractor
from reference_model.features.splits import Examples, extract_split
from reference_model.modeling.backbones import Tokeniser
from reference_model.training import runs
from reference_model.training.processes import say_once
from reference_model.training.runs import RESUME, Run


@dataclass(frozen=True)
class PreparedRun:
    run: Run
    tokeniser: Tokeniser
    examples: Examples
    validation: Examples | None


def prepare_run(
    settings: Settings, dataset: Dataset, folder: Path, accelerator: Accelerator, begun: Run | None
) -> PreparedRun:
    data = runs.training_data(settings, dataset)
    for name, selection in data.items():
        _report_left_out(f"{dataset.name} ({name})", selection, settings)
    tokeniser = Tokeniser.load(settings)
    face_model, face_width = None, 0
    if settings.names != "off":
        face_model, width = identity.face_model_of(dataset)
        face_width = width or 1

    say_once(f"Preparing the features of {dataset.name}.")
    extractor = Extractor(settings, tokeniser, accelerator.device, face_width)
    examples, validation = extract_split(extractor, data["train"].samples, "train"), None
    if settings.names != "off" and not examples.have_faces:
        say_once(f"warning: no training sample of {dataset.name} has a face.")
    if "val" in data:
        validation = extract_split(extractor, data["val"].samples, "validate")
    else:
        say_once(f"{dataset.name} has no val split, so there is no validation.")

    image = examples[0].image
    data_hash = begun.data_hash if begun else runs.data_hash(settings, dataset)
    run = Run(
        folder=folder,
        id=begun.id if begun else run_id(settings, data_hash),
        settings=settings,
        dataset=dataset.name,
        data_hash=data_hash,
        features_hash=examples.key,
        total_steps=runs.total_steps(settings, len(examples)),
        image_encoder_id=backbone_id(settings.image_encoder) if settings.uses_images else None,
        image_width=0 if image is None else len(image),
        face_model=face_model,
        face_width=face_width,
    )
    if begun is not None and (folder / RESUME).is_file():
        has_same_features = begun.features_hash in (run.features_hash, None)
        if not has_same_features or begun.total_steps != run.total_steps:
            raise InputError(
                f"{folder} cannot be resumed: since it began, its images, the recogniser or the "
                "tokeniser changed. Put them back, or delete the folder to start again."
            )
    return PreparedRun(run, tokeniser, examples, validation)


def _report_left_out(split: str, selection: Selection, settings: Settings, shown: int = 5) -> None:
    left_out = selection.left_out
    if not left_out:
        return
    lines = [f"\n  id {quoted(key)}: {why}." for key, why in islice(left_out.items(), shown)]
    if len(left_out) > shown:
        lines.append(f"\n  and {len(left_out) - shown:,} more.")
    listed = "".join(lines)
    if not len(selection.samples):
        raise InputError(f"No sample of {split} can be used:{listed}")
    if not (settings.skip_unusable or settings.same_samples):
        raise InputError(
            f"{split} has samples that cannot be used:{listed}\n"
            "Repair them, or go on without them: --skip-unusable"
        )
    count, total = counted(len(left_out), "sample"), len(left_out) + len(selection.samples)
    # `reproduce` lists them once for all its rows.
    ending = "." if settings.same_samples else f":{listed}"
    say_once(f"warning: skipping {count} of {total:,} in {split}{ending}")
