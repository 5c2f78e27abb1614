"""One run and its captions for the test split: where they lie, and how far they have come."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from newscap_bench.datasets import load_dataset, open_dataset, store
from newscap_bench.datasets.dataset import Split
from newscap_bench.system.storage import digest
from reference_model.config import presets, usable
from reference_model.config.identity import hash_of_inputs
from reference_model.config.settings import Settings
from reference_model.training import migration, runs


@dataclass(frozen=True)
class Job:
    dataset: str
    settings: Settings
    shuffled_faces: bool = False
    label: str = field(default="", compare=False)
    """Its row's name. Rows with equal settings are one job."""
    chosen_folder: Path | None = None
    """`train -o`. A table's runs are in NEWSCAP_HOME."""
    writes_captions: bool = True
    """`train` does not, and so reads no test split."""

    @property
    def has_data(self) -> bool:
        return store.is_stored(self.dataset) and "train" in open_dataset(self.dataset).split_names

    @property
    def can_exist(self) -> bool:
        """A run is named by its data and backbones, so it has no folder until they are there."""
        return self.has_data and not presets.missing_backbones(self.settings)

    @cached_property
    def adopts_wider_run(self) -> bool:
        """Whether it takes a run that exists, though that read samples which the table leaves out.

        A text-only run from before the images were imported is one. A day of training is worth
        more than the few samples by which it differs, and the table says that it does.
        """
        wider = self.settings.replace(same_samples=False)
        if not self.can_exist or self._sizes(wider) == self._sizes(self.settings):
            return False
        own, other = (runs.default_folder(s, self.dataset) for s in (self.settings, wider))
        return runs.has_weights(other) and (own == other or not runs.has_weights(own))

    @property
    def training_settings(self) -> Settings:
        return self.settings.replace(same_samples=False) if self.adopts_wider_run else self.settings

    @cached_property
    def folder(self) -> Path:
        """Known once the run can exist."""
        return self.chosen_folder or runs.default_folder(self.training_settings, self.dataset)

    @property
    def splits_to_read(self) -> list[Split]:
        """Those that are stored, and that the work which is left needs."""
        names = [] if self.is_trained else ["train", "val"]
        if self.writes_captions:
            names.append("test")
        stored = open_dataset(self.dataset).splits if store.is_stored(self.dataset) else []
        return [usable.limited(split, self.settings) for split in stored if split.name in names]

    @property
    def test_samples(self) -> Split:
        return usable.select(load_dataset(self.dataset, "test"), self.settings).samples

    @property
    def predictions(self) -> Path:
        """Inside the run, and named by the decoding and by what it reads of the test split."""
        folder, settings, samples = self.folder / "predictions", self.settings, self.test_samples
        earlier = migration.predictions(folder, settings, self.shuffled_faces, samples)
        key = digest(settings.decoding(), hash_of_inputs(settings, samples), self.shuffled_faces)
        return earlier or folder / f"test-{key}.jsonl"

    @property
    def has_begun(self) -> bool:
        return self.can_exist and runs.has_weights(self.folder)

    @property
    def is_trained(self) -> bool:
        return self.can_exist and runs.is_finished(self.folder)

    @property
    def is_done(self) -> bool:
        has_test = self.can_exist and "test" in open_dataset(self.dataset).split_names
        return self.writes_captions and has_test and self.predictions.is_file()

    @property
    def steps_done(self) -> int:
        return runs.steps_done(self.folder) if self.can_exist else 0

    @property
    def total_steps(self) -> int | None:
        """None until there are training samples to count."""
        samples = self._sizes(self.training_settings)[0] if self.has_data else 0
        return runs.total_steps(self.settings, samples) if samples else self.settings.max_steps

    @property
    def status(self) -> str:
        if self.is_done:
            return "done"
        if self.is_trained:
            return "trained"
        return "started" if self.has_begun else "missing"

    def _sizes(self, settings: Settings) -> list[int]:
        """How many samples of the train split, and of any val split, these settings read."""
        data = runs.training_data(settings, open_dataset(self.dataset))
        return [len(selection.samples) for selection in data.values()]
