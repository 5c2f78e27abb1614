"""A dataset in MUNIChus' layout, from its import to a table with a row for each language."""

import json

import pytest

from benchmarks import multilingual_baseline
from tests.datasets.munichus import invented_captions, write_munichus

CHAT_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def read_lines(path):
    return list(map(json.loads, path.read_bytes().splitlines()))


def scores_by_language(system):
    return {language: group["scores"] for language, group in system["groups"]["language"].items()}


def assert_agrees(system, expected):
    assert {name: system["scores"][name] for name in expected["mean"]} == pytest.approx(
        expected["mean"], abs=1e-6
    )
    ours = scores_by_language(system)
    assert ours.keys() == expected["languages"].keys()
    for language, scores in expected["languages"].items():
        assert {name: ours[language][name] for name in scores} == pytest.approx(scores, abs=1e-6)


def test_from_the_import_to_a_table(cli, write, tmp_path):
    captions = {language: texts[:3] for language, texts in invented_captions().items()}
    folder = write_munichus(tmp_path / "MUNIChus", captions, train=1)
    cli("data", "import", "munichus", folder, "--language", "all", "--split", "test")
    references = {
        f"{language}-{n}": {"language": language, "reference": text}
        for language, texts in captions.items()
        for n, text in enumerate(texts[1:])
    }

    chat, dataset = tmp_path / "chat.jsonl", ("--dataset", "munichus")
    briefly = ("--no-image", "--context-words", 1, "--max-new-tokens", 4)
    cli("predict", CHAT_MODEL, *dataset, *briefly, "-o", chat)
    assert [line["id"] for line in read_lines(chat)] == list(references)
    constant = write(
        "constant.jsonl",
        [{"id": key, "caption": captions[row["language"]][0]} for key, row in references.items()],
    )
    expected = [
        multilingual_baseline.scores([line | references[line["id"]] for line in read_lines(path)])
        for path in (chat, constant)
    ]

    arguments = (chat, constant, *dataset, "--resamples", 100)
    compared = json.loads(cli("compare", *arguments, "--format", "json").stdout)
    table = ("table", *arguments, "--by", "language", "--format")
    (tabled,) = json.loads(cli(*table, "json").stdout)["datasets"]
    assert "munichus" in tabled["signature"]
    for document in (compared, tabled):
        for system, its_scores in zip(document["systems"], expected, strict=True):
            assert_agrees(system, its_scores)
    latex = cli(*table, "latex").stdout
    assert all(f"{scores['chrf']:.2f}" in latex for scores in expected[1]["languages"].values())


def test_real_sentences_score_as_the_benchmarks_libraries_do(cli, write, real_data, tmp_path):
    rows, captions = read_lines(real_data / "ten-languages.jsonl"), {}
    for row in rows:
        captions.setdefault(row["language"], ["A training caption."]).append(row["reference"])
    folder = write_munichus(tmp_path / "MUNIChus", captions, train=1)
    cli("data", "import", "munichus", folder, "--language", "all", "--split", "test")
    predictions = write("real.jsonl", [{"id": r["id"], "caption": r["caption"]} for r in rows])
    result = json.loads(cli("eval", predictions, "--dataset=munichus", "--format=json").stdout)
    expected = json.loads((real_data / "expected/ten-languages.munichus.json").read_bytes())
    assert_agrees(result, expected)
