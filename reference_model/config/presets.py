"""VACNIC's models by name, as settings for a dataset, and the sizes of the demo's backbones."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from newscap_bench.datasets import open_dataset, store
from newscap_bench.datasets.demo import REVISION
from newscap_bench.errors import InputError, quoted
from newscap_bench.system.storage import digest, home_dir
from reference_model.config.settings import RECIPES, Settings

BART_LARGE = "patrickvonplaten/bart-large-fp32"


@dataclass(frozen=True)
class Preset:
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Where it departs from the full model's settings for the dataset, at VACNIC's size."""

    def but(self, **changes: Any) -> "Preset":
        return Preset({**self.changes, **changes})


_MODEL5 = Preset()
# VACNIC gives length penalty 2 for "our full model" only.
_MODEL4 = _MODEL5.but(colam="off", length_penalty=1.0)
_MODEL3 = _MODEL4.but(retrieval=False)
_MODEL2 = _MODEL3.but(names="off")
_MODEL1 = _MODEL2.but(visual="off")
# Appendix G, which has Tables 14 to 17, lowers the batch size.
_NO_COLAM = _MODEL4.but(batch_size=24)
_COLAM = _NO_COLAM.but(colam="decoder", colam_weight=1.0, colam_margin=1.0)
_NEWSMEP = _MODEL2.but(visual="prefix", batch_size=24)

PRESETS: Mapping[str, Preset] = {
    "model1": _MODEL1,
    "model2": _MODEL2,
    "model3": _MODEL3,
    "model4": _MODEL4,
    "model5": _MODEL5,
    "base": _MODEL5,
    "large": _MODEL5.but(bart=BART_LARGE),
    "frozen-text": _MODEL1.but(freeze_bart=True),
    "frozen-model5": _MODEL5.but(freeze_bart=True),
    "text-retrieval": _MODEL1.but(retrieval=True),
    **{f"sentences{n}": _MODEL4.but(retrieved_sentences=n) for n in (7, 8, 9, 10)},
    "no-lead": _MODEL4.but(lead_sentences=0),
    **{f"length{n}": _MODEL4.but(visual_length=n, name_length=n) for n in (16, 20, 24)},
    "concatenation": _MODEL4.but(names="concatenation"),
    "no-colam": _NO_COLAM,
    **{f"margin{margin}": _COLAM.but(colam_margin=margin) for margin in (0.4, 0.6, 0.8, 1.0)},
    **{f"weight{weight}": _COLAM.but(colam_weight=weight) for weight in (0.5, 1.0, 2.0)},
    "colam-encoder": _COLAM.but(colam="encoder"),
    "colam-decoder": _COLAM,
    "newsmep": _NEWSMEP,
    "newsmep-colam": _NEWSMEP.but(colam="decoder", colam_weight=1.0),
}

# Settings' defaults are GoodNews's, and serve every dataset that is not listed.
_CORPUS_CHANGES: Mapping[str | None, Mapping[str, Any]] = {
    "nytimes800k": {"epochs": 9, "retrieved_sentences": 10, "ascii_captions": False},
}


def resolve(
    name: str, dataset: str, overrides: Mapping[str, Any], recipe: str = "paper"
) -> Settings:
    """A preset's settings for a dataset, which need not be imported yet. `overrides` win."""
    if name not in PRESETS:
        raise InputError(f"There is no preset {quoted(name)}. Choose from {', '.join(PRESETS)}.")
    # The preset comes last, so one that exists to vary a value keeps it under any recipe.
    corpus_changes = _CORPUS_CHANGES.get(corpus_of(dataset), {})
    settings = Settings(**{**corpus_changes, **RECIPES[recipe], **PRESETS[name].changes})
    if is_demo(dataset):
        settings = _at_demo_size(settings)
    elif store.is_stored(dataset) and open_dataset(dataset).gated_faces:
        settings = settings.replace(faces="caption-gated")
    return settings.replace(**overrides)


def is_demo(dataset: str) -> bool:
    return store.root_of(dataset).name == store.DEMO


def corpus_of(dataset: str) -> str | None:
    """The corpus that a dataset is a copy of. Until it is imported, its name has to tell."""
    if is_demo(dataset):
        return None
    return open_dataset(dataset).corpus if store.is_stored(dataset) else dataset.lower()


def _at_demo_size(paper: Settings) -> Settings:
    """The same switches, losses and decoding, with sizes that a CPU trains in a minute."""
    bart = BACKBONES["large" if paper.bart == BART_LARGE else "base"]
    return paper.replace(
        bart=str(bart.folder),
        image_encoder=str(BACKBONES["clip"].folder),
        # The appendix varies these three, so they follow the preset: 20 becomes 5, and 8 becomes 2.
        visual_length=paper.visual_length // 4,
        name_length=paper.name_length // 4,
        retrieved_sentences=paper.retrieved_sentences - 6,
        face_ffn_width=2 * bart.width,
        chain_length=12,
        max_article_tokens=48,
        copy_name_embeddings=True,
        epochs=6,
        learning_rate=round(paper.learning_rate * 200, 6),
        predict_batch_size=64,
        checkpoint_minutes=0.25,
    )


# Raise this with any change to how a backbone is pretrained.
_PRETRAINING_REVISION = 1


@dataclass(frozen=True, kw_only=True)
class Backbone:
    kind: str
    """Either bart or clip."""
    width: int
    layers: int
    steps: int
    batch_size: int
    learning_rate: float

    @property
    def folder(self) -> Path:
        """Beside the runs and not in the cache: another pretraining would not fit their weights."""
        key = digest(REVISION, _PRETRAINING_REVISION, asdict(self))
        return home_dir() / "backbones" / f"demo-{self.kind}-{key}"


BACKBONES = {
    "base": Backbone(kind="bart", width=64, layers=2, steps=600, batch_size=32, learning_rate=3e-3),
    "large": Backbone(
        kind="bart", width=96, layers=3, steps=600, batch_size=32, learning_rate=2e-3
    ),
    "clip": Backbone(kind="clip", width=64, layers=2, steps=400, batch_size=64, learning_rate=2e-3),
}


def missing_backbones(settings: Settings) -> list[Backbone]:
    """The demo's backbones that the settings need, and that have not been pretrained yet."""
    names = _backbone_names(settings)
    return [b for b in BACKBONES.values() if str(b.folder) in names and not b.folder.is_dir()]


def is_demo_sized(settings: Settings) -> bool:
    """Whether all its backbones are the demo's. Such a model gains little from a second thread."""
    return _backbone_names(settings) <= {str(backbone.folder) for backbone in BACKBONES.values()}


def _backbone_names(settings: Settings) -> set[str]:
    return {settings.bart, settings.image_encoder} if settings.uses_images else {settings.bart}
