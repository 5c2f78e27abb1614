"""Real systems' output against scores from pycocoevalcap and spaCy. `make parity` checks it all."""

import json

import pytest

from newscap_bench import compare, evaluate


@pytest.mark.parametrize("protocol", ["vacnic", "tell", "coco"])
def test_news_captions_get_the_expected_scores_and_counts(real_data, protocol):
    expected = json.loads((real_data / "expected" / f"nyt-40.{protocol}.json").read_bytes())
    result = evaluate(real_data / "nyt-40.jsonl", protocol=protocol)
    assert result.scores == pytest.approx(expected["scores"], abs=1e-6)
    for label, values in expected["entities"].items():
        assert {key: result.entities[label][key] for key in values} == pytest.approx(
            values, abs=1e-6
        )


@pytest.mark.parametrize("name", ["generations.jsonl", "generations-indented.jsonl"])
def test_transform_and_tells_stored_mentions(real_data, name):
    found = evaluate(real_data / "tell" / name, protocol="tell", ner="stored").entities["all"]
    assert (found["predicted_matched"], found["predicted"]) == (27, 112)
    assert (found["reference_matched"], found["reference"]) == (26, 108)


def test_cocos_demo_gets_its_published_scores(real_data):
    folder = real_data / "coco-format"
    scores = evaluate(
        folder / "results.json",
        folder / "annotations.json",
        protocol="coco",
        metrics="bleu,meteor,rouge_l,cider",
    ).scores
    shown = [round(scores[name], 1) for name in ("bleu4", "meteor", "rouge_l", "cider")]
    assert shown == [19.1, 19.5, 39.6, 60.0]


def test_two_real_systems_compare(real_data):
    paths = [real_data / f"concadia-{name}.jsonl" for name in "ab"]
    systems = compare(paths, metrics="bleu,meteor,rouge_l,cider").systems
    for system in systems:
        expected = json.loads((real_data / "expected" / f"{system.name}.vacnic.json").read_bytes())
        assert system.scores == pytest.approx(expected["scores"], abs=1e-6)
        assert system.intervals["cider"][0] < system.scores["cider"] < system.intervals["cider"][1]


def test_vacnics_lists_come_with_its_imported_files(real_data, cli, empty_home):
    folder = real_data / "authors" / "processed" / "GoodNews"
    cli("data", "import", "goodnews", folder)
    lists = json.loads((folder / "test_dict_capent.json").read_bytes())
    captions = dict.fromkeys(lists, "Mayor Mara Tolliver speaks in Paris.")
    result = evaluate(captions, dataset="goodnews", metrics="entities", reference_entities="stored")
    for label, key in (("all", "ner_cap"), ("PERSON", "names_cap")):
        listed = [name for sample in lists.values() for name in sample[key]]
        found = result.entities[label]
        assert found["reference"] == len(listed)
        assert found["reference_matched"] == listed.count("mara tolliver") > 0
    assert "|ref-entities:stored-" in result.signature
    assert result.subsets["face_name"]["n"] == 2
