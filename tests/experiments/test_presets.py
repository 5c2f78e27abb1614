"""The expected values are written out from the paper, and share nothing with presets.py."""

from pathlib import Path

import pytest

from newscap_bench.errors import InputError
from newscap_bench.system.storage import digest
from reference_model.config.presets import PRESETS, is_demo_sized, resolve

pytestmark = pytest.mark.usefixtures("empty_home")

# Section 4.1 and Appendix B.
FULL_MODEL = {
    "bart": "facebook/bart-base",
    "image_encoder": "ViT-B-16-quickgelu:openai",
    "freeze_bart": False,
    "visual": "cross-attention",
    "visual_length": 20,
    "names": "face-naming",
    "name_length": 20,
    "retrieval": True,
    "lead_sentences": 3,
    "max_article_tokens": 512,
    "max_caption_tokens": 100,
    "face_naming_weight": 1.0,
    "colam": "decoder",
    "colam_weight": 2.0,
    "colam_margin": 1.0,
    "max_steps": None,
    "batch_size": 32,
    "learning_rate": 1e-5,
    "warmup": 0.05,
    "weight_decay": 0.01,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
    "clip_norm": 0.1,
    "beams": 5,
    "length_penalty": 2.0,
}
BY_DATASET = {
    "goodnews": {"epochs": 16, "retrieved_sentences": 8, "ascii_captions": True},
    "nytimes800k": {"epochs": 9, "retrieved_sentences": 10, "ascii_captions": False},
}
ABLATION = {"colam": "off", "length_penalty": 1.0}
TEXT_ONLY = ABLATION | {"visual": "off", "names": "off", "retrieval": False}
APPENDIX_G = {"batch_size": 24, "length_penalty": 1.0}
NEWSMEP = APPENDIX_G | {"visual": "prefix", "names": "off", "retrieval": False}
DEPARTURES = {
    "model1": TEXT_ONLY,
    "model2": ABLATION | {"names": "off", "retrieval": False},
    "model3": ABLATION | {"retrieval": False},
    "model4": ABLATION,
    "model5": {},
    "base": {},
    "large": {"bart": "patrickvonplaten/bart-large-fp32"},
    "frozen-text": TEXT_ONLY | {"freeze_bart": True, "max_steps": 0},
    "frozen-model5": {"freeze_bart": True},
    "text-retrieval": TEXT_ONLY | {"retrieval": True},
    "sentences7": ABLATION | {"retrieved_sentences": 7},
    "sentences8": ABLATION | {"retrieved_sentences": 8},
    "sentences9": ABLATION | {"retrieved_sentences": 9},
    "sentences10": ABLATION | {"retrieved_sentences": 10},
    "no-lead": ABLATION | {"lead_sentences": 0},
    "length16": ABLATION | {"visual_length": 16, "name_length": 16},
    "length20": ABLATION,
    "length24": ABLATION | {"visual_length": 24, "name_length": 24},
    "concatenation": ABLATION | {"names": "concatenation"},
    "no-colam": APPENDIX_G | {"colam": "off"},
    "margin0.4": APPENDIX_G | {"colam_weight": 1.0, "colam_margin": 0.4},
    "margin0.6": APPENDIX_G | {"colam_weight": 1.0, "colam_margin": 0.6},
    "margin0.8": APPENDIX_G | {"colam_weight": 1.0, "colam_margin": 0.8},
    "margin1.0": APPENDIX_G | {"colam_weight": 1.0},
    "weight0.5": APPENDIX_G | {"colam_weight": 0.5},
    "weight1.0": APPENDIX_G | {"colam_weight": 1.0},
    "weight2.0": APPENDIX_G,
    "colam-encoder": APPENDIX_G | {"colam_weight": 1.0, "colam": "encoder"},
    "colam-decoder": APPENDIX_G | {"colam_weight": 1.0},
    "newsmep": NEWSMEP | {"colam": "off"},
    "newsmep-colam": NEWSMEP | {"colam_weight": 1.0},
}


@pytest.mark.parametrize("dataset", BY_DATASET)
@pytest.mark.parametrize("name", PRESETS)
def test_preset_has_the_papers_settings(name, dataset):
    expected = FULL_MODEL | BY_DATASET[dataset] | DEPARTURES[name]
    settings = resolve(name, dataset, {}).to_dict()
    assert {key: settings[key] for key in expected} == expected


def test_other_datasets_start_from_goodnews():
    assert resolve("model5", "visualnews", {}) == resolve("model5", "goodnews", {})


def test_the_demo_keeps_each_presets_switches_and_keeps_the_presets_apart():
    kept = ["visual", "names", "retrieval", "lead_sentences", "freeze_bart", "batch_size", "beams"]
    kept += ["colam", "colam_weight", "colam_margin", "face_naming_weight", "length_penalty"]
    sizes = [(resolve(name, "goodnews", {}), resolve(name, "demo", {})) for name in PRESETS]
    for paper, demo in sizes:
        assert all(getattr(paper, key) == getattr(demo, key) for key in kept)
    assert len({demo for _, demo in sizes}) == len({paper for paper, _ in sizes})


def test_overrides_beat_presets_and_presets_beat_recipes():
    assert resolve("model5", "goodnews", {}, "released").colam_weight == 0.5
    assert resolve("weight2.0", "goodnews", {}, "released").colam_weight == 2.0
    assert resolve("weight2.0", "goodnews", {"colam_weight": 3}, "released").colam_weight == 3.0


def test_an_unknown_preset_is_answered_with_the_known_ones():
    with pytest.raises(InputError, match=r"'model6'.*model1, model2"):
        resolve("model6", "demo", {})


def test_the_demos_settings_and_backbones_still_name_the_released_runs():
    """The ids themselves cannot be pinned: they cover weights that differ between processors."""
    trained = [resolve(name, "demo", {}).training() for name in PRESETS]
    for settings in trained:
        for backbone in settings.keys() & {"bart", "image_encoder"}:
            settings[backbone] = Path(settings[backbone]).name
    assert digest(trained) == "dc769f5d9dd0586f"


def test_the_demo_with_a_full_size_backbone_is_not_taken_for_a_small_model():
    assert all(is_demo_sized(resolve(name, "demo", {})) for name in PRESETS)
    assert not is_demo_sized(resolve("model1", "demo", {"bart": "facebook/bart-base"}))
    assert not is_demo_sized(resolve("model2", "demo", {"image_encoder": "ViT-L-14:openai"}))
