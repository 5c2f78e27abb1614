"""One run and its captions for the test split: where they lie, and how far they have come."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from newscap_bench.datasets import open_dataset, store
from reference_model import presets, runs
from reference_model.identity import digest
from reference_model.settings import EXECUTION, Settings


@dataclass(frozen=True)
class Job:
    dataset: str
    settings: Settings
    shuffled_faces: bool = False

    @property
    def can_exist(self) -> bool:
        """A run is named by its data and backbones, so it has no folder until they are there."""
        return store.is_stored(self.dataset) and not presets.missing_backbones(self.settings)

    @property
    def folder(self) -> Path:
        return runs.default_folder(self.settings, self.dataset)

    @property
    def predictions(self) -> Path:
        """Inside the run, whose name already covers the weights and every split's data."""
        key = digest(self.settings.decoding(), self.settings.skip_unusable, self.shuffled_faces)
        return self.folder / "predictions" / f"test-{key}.jsonl"

    @property
    def is_done(self) -> bool:
        return self.can_exist and self.predictions.is_file()

    @property
    def steps_done(self) -> int:
        return runs.steps_done(self.folder) if self.can_exist else 0

    @property
    def total_steps(self) -> int | None:
        """None until the training split is there to be counted."""
        if store.is_stored(self.dataset):
            dataset = open_dataset(self.dataset)
            if "train" in dataset.split_names:
                return runs.total_steps(self.settings, len(dataset.split("train")))
        return self.settings.max_steps

    @property
    def status(self) -> str:
        if self.is_done:
            return "done"
        if self.can_exist and runs.is_finished(self.folder):
            return "trained"
        return "started" if self.steps_done else "missing"

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "steps_done": self.steps_done,
            "total_steps": self.total_steps,
            "folder": str(self.folder) if self.can_exist else None,
            "settings": self.settings.to_dict(),
        }

    def run(self, device: str) -> None:
        """Do whatever is still missing. This alone needs torch."""
        from reference_model.prediction import predict
        from reference_model.training import train

        settings = self.settings
        presets.prepare(settings, self.dataset)
        folder = train(settings, self.dataset, device=device)
        # Another table may have trained this run, with other decoding or from other folders.
        free = {name: getattr(settings, name) for name in (*EXECUTION, "image_encoder", "ner")}
        predict(
            folder,
            self.dataset,
            self.predictions,
            overrides=free | settings.decoding(),
            shuffle_faces=settings.seed if self.shuffled_faces else None,
            device=device,
        )
