"""From the authors' processed files, here an invented corpus, to tokens, runs and scores."""

import json
import shutil

import pytest
import torch

from newscap_bench import load_dataset
from reference_model.config import presets
from reference_model.features.extractor import Extractor
from reference_model.modeling.backbones import Tokeniser
from reference_model.training.runs import Run
from tests.model.test_real_weights import or_skip
from tests.model.world import read_lines

pytestmark = pytest.mark.usefixtures("empty_home")

FILES = [
    ("goodnews", "GoodNews/test_dict_newsmep_ent_clip8sent_contras_name_pos.json"),
    ("goodnews", "GoodNews/test_dict_newsmep_ent_cap_name_pos.json"),
    ("nytimes800k", "NYTimes/test_dict_newsmep_ent_seg_clip10sent_contras_name_pos.json"),
    ("nytimes800k", "NYTimes/test_dict_newsmep_ent_seg_cleaned_cap_name_pos.json"),
]


@pytest.fixture(scope="module")
def processed(real_data):
    return real_data / "authors" / "processed"


@pytest.mark.parametrize(("corpus", "file"), FILES)
def test_token_ids_are_those_of_their_dataset_classes(cli, processed, corpus, file):
    cli("data", "import", corpus, processed / file)
    text_side = {"visual": "off", "colam": "off", "retrieval": "sent_" in file}
    settings = presets.resolve("base", corpus, text_side, "authors")
    extractor = Extractor(settings, or_skip(Tokeniser.load, settings), torch.device("cpu"), 512)
    ours = {
        example.id: {
            "article": example.article.tolist(),
            "chain": example.chain.tolist(),
            "caption": example.caption.tolist(),
            "caption_names": example.caption_names,
        }
        for example in extractor.extract(list(load_dataset(corpus)), "train")
    }
    assert ours == json.loads((processed / "token_ids.json").read_bytes())[file]


@pytest.fixture
def goodnews(cli, processed, tmp_path, flags):
    """The corpus has only a test split, so its samples are copied as a training split too.

    Returns the options for `train`.
    """
    folder = shutil.copytree(processed / "GoodNews", tmp_path / "GoodNews")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)  # The originals may be read-only.
    for file in list(folder.glob("test_*")):
        shutil.copy(file, file.with_name(file.name.replace("test_", "train_")))
    cli("data", "import", "goodnews", folder)
    # The face gate needs a recogniser that finds people, and the tiny one only splits sentences.
    kept = [flag for flag in flags if "_sentences=" not in flag and "=ner=" not in flag]
    # Few of the six samples pass the face gate, and the face naming loss needs two in a batch.
    return ["base", "--dataset=goodnews", *kept, "--max-steps=3", "--batch-size=6"]


@pytest.mark.parametrize("recipe", ["paper", "authors"])
def test_it_trains_and_is_scored_with_subsets_and_stored_entities(cli, goodnews, tmp_path, recipe):
    trained = cli("train", *goodnews, "--recipe", recipe, "-o", tmp_path / "run")
    assert f"Computation: {recipe}" in trained.stderr
    assert ("reinitialise_clip=false" in trained.stderr) == (recipe == "authors")
    assert Run.open(tmp_path / "run").settings.face_policy == "caption-gated"
    steps = read_lines(tmp_path / "run" / "metrics.jsonl")
    assert len(steps) == 3 and all(step["face_naming"] and step["colam"] for step in steps)

    captions = tmp_path / "captions.jsonl"
    cli("predict", tmp_path / "run", "--dataset=goodnews", "-o", captions)
    assert {line.get("computation", "paper") for line in read_lines(captions)} == {recipe}

    # A model of three steps writes noise, which may look like special tokens.
    scoring = ("--dataset=goodnews", "--reference-entities=stored", "--no-clean", "--format=json")
    result = json.loads(cli("eval", captions, *scoring).stdout)
    assert "ref-entities:stored" in result["signature"]
    assert result["entities"]["PERSON"]["reference"] == 8  # In their lists, of six captions.
    sizes = [result["subsets"][name]["n"] for name in ("face_name", "noface_name", "noname")]
    assert sizes == [2, 1, 3]


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ("--set=retrieved_sentences=7", "--set=stored_retrieval=false"),
        ("--set=lead_sentences=0", "--set=stored_retrieval=false"),
        ("--faces=detected", "--faces=caption-gated"),
    ],
)
def test_a_setting_that_the_stored_data_cannot_honour_is_refused(cli, goodnews, option, remedy):
    command = ["train", *goodnews, "--recipe=authors", "--dry-run"]
    assert remedy.replace("=", " ", 1) in cli(*command, option, exit_code=2).stderr
    cli(*command, *([remedy] if "faces" in option else [option, remedy]))
