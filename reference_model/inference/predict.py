"""A trained run as one more Captioner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from accelerate.utils import gather_object

from newscap_bench.captioners.captioner import (
    Caption,
    Captioner,
    CaptionFailure,
    CaptionInput,
    Outcome,
    batches,
)
from newscap_bench.captioners.runner import Runner
from newscap_bench.datasets import load_dataset
from newscap_bench.datasets.dataset import Dataset, Split
from newscap_bench.errors import InputError
from newscap_bench.neural.loading import full_precision
from reference_model.config import identity, usable
from reference_model.features.extractor import Extractor
from reference_model.features.splits import extract_split
from reference_model.inference.decoding import beam_search
from reference_model.modeling.backbones import Tokeniser
from reference_model.modeling.batch import Example, collate
from reference_model.modeling.captioner import CaptionModel
from reference_model.training import checkpoints, processes
from reference_model.training.runs import Run

# So many samples at a time are sorted by length, which leaves a batch little padding.
_SORTED_SAMPLES = 2048


def predict(
    folder: Path,
    dataset: str | Split,
    output: Path,
    *,
    split: str = "test",
    overrides: Mapping[str, Any] | None = None,
    shuffle_faces: int | None = None,
    device: str = "auto",
) -> None:
    """Write the run's captions, resuming where it stopped. Every process of a launch calls it."""
    run = Run.open(folder)
    samples = dataset if isinstance(dataset, Split) else load_dataset(dataset, split)
    RunCaptioner(run, samples, overrides or {}, shuffle_faces, "last", device).runner(output).run()


class RunCaptioner(Captioner):
    """It takes its inputs from the split's cached features.

    Those hold nothing of a reference, but under the face policy caption-gated, which every line
    names.
    """

    def __init__(
        self,
        run: Run,
        split: Split,
        overrides: Mapping[str, Any],
        shuffle_faces: int | None,
        checkpoint: str,
        device: str,
    ) -> None:
        """`overrides` change decoding. `shuffle_faces` is a seed: images then swap their faces."""
        self._run, self._shuffle_faces = run, shuffle_faces
        self._settings = settings = run.settings_for_use(overrides)
        self._weights = run.checkpoint(checkpoint)
        self._split = usable.limited(split, settings)
        if len(self._split) < len(split):
            processes.say_once(
                f"note: this run is a trial, and captions only the first {settings.limit:,} "
                "samples. For all of them, pass --set limit=none."
            )
        if settings.names != "off":
            _require_same_faces(run, split.dataset)
        if settings.face_policy == "caption-gated":
            split.require_references("A run that was trained behind the face gate")
        self._launch = processes.start(device)
        self.reads_images = identity.reads_images(settings, split.dataset)
        is_gated = settings.face_policy is not None and split.dataset.gated_faces
        labels: dict[str, Any] = {
            "face_policy": "caption-gated" if is_gated else settings.face_policy,
            "model": f"vacnic-{run.id}",
            "checkpoint": checkpoint,
            "decoding": settings.decoding(),
            "training": "fine-tuned",
        }
        if settings.computation != "paper":
            labels["computation"] = settings.computation
        if settings.clip_seed is not None:
            labels["reinitialised_clip"] = True
        if shuffle_faces is not None:
            labels["shuffled_faces"] = shuffle_faces
        if run.is_trial or settings.limit is not None:
            labels["trial"] = True
        self.labels = labels

    def runner(self, output: Path, restart: bool = False) -> Runner:
        skips = self._settings.skip_unusable
        return Runner(self, self._split, output, skips, restart=restart, launch=self._launch)

    def caption(self, samples: Iterator[CaptionInput]) -> Iterator[Outcome]:
        with processes.out_of_memory_means(processes.PREDICT_IN_LESS_MEMORY):
            yield from self._outcomes({sample.id for sample in samples})

    def _outcomes(self, wanted: set[str]) -> Iterator[Outcome]:
        run, settings, launch = self._run, self._settings, self._launch
        selection = usable.select(self._split, settings)
        left_out = {key: why for key, why in selection.left_out.items() if key in wanted}
        yield from (CaptionFailure(key, why, unusable=True) for key, why in left_out.items())
        # The runner then refuses, and should do so before hours of decoding.
        if len(left_out) == len(wanted) or (left_out and not settings.skip_unusable):
            return

        tokeniser = checkpoints.load_tokeniser(run, settings)
        # Damaged weights are refused before the features, which can take an hour.
        model = checkpoints.load_model(run, self._weights, settings)
        extractor = Extractor(settings, tokeniser, launch.device, run.face_width)
        examples = extract_split(extractor, selection.samples, "predict")
        del extractor  # With it goes the image encoder.
        faces = {} if self._shuffle_faces is None else _swapped_faces(examples, self._shuffle_faces)
        model = model.to(launch.device)

        shown = (replace(e, faces=faces.get(e.id, e.faces)) for e in examples if e.id in wanted)
        for block in batches(shown, _SORTED_SAMPLES):
            block.sort(key=lambda example: -len(example.article))
            for shared in batches(block, settings.predict_batch_size * launch.num_processes):
                own = shared[launch.process_index :: launch.num_processes]
                texts = captions_of(model, tokeniser, own) if own else []
                yield from gather_object(list(map(Caption, (e.id for e in own), texts)))


def captions_of(model: CaptionModel, tokeniser: Tokeniser, batch: Sequence[Example]) -> list[str]:
    inputs = collate(batch, model.settings.chain_length, tokeniser.pad).to(model.bart.device)
    with full_precision(model.bart.device):
        return [tokeniser.decode(ids) for ids in beam_search(model, inputs, model.settings)]


def _require_same_faces(run: Run, dataset: Dataset) -> None:
    identity.require_face_model(
        (run.face_model, run.face_width),
        identity.face_model_of(dataset),
        dataset.name,
        "Use one face model for both: `newscap-bench data faces` changes a dataset's.",
    )
    if run.face_model == "unnamed" and dataset.name != run.dataset:
        processes.say_once(
            f"warning: {run.dataset} and {dataset.name} do not name their face models. The "
            "captions mean something only if it is the same one."
        )


def _swapped_faces(examples: Sequence[Example], seed: int) -> dict[str, Any]:
    """Each image with faces gets those of another. Whether it has any stays true."""
    showing = [(e.id, e.faces) for e in examples if e.faces is not None and len(e.faces)]
    if len(showing) < 2:
        raise InputError("Shuffling needs a model that reads faces, and two images that have some.")
    ring = [showing[row] for row in np.random.default_rng(seed).permutation(len(showing))]
    return {key: ring[position - 1][1] for position, (key, _) in enumerate(ring)}
