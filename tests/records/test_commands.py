"""The readers as `eval`, `compare` and the Scorer use them."""

import json
from pathlib import Path

import pytest

from newscap_bench import NewscapError, Scorer, compare, evaluate
from newscap_bench.records.sampling import sampled_positions
from tests.records.reading import KEYS, REFS, SAMPLES
from tests.records.test_toolchains import APART, INLINE, karpathy
from tests.scoring.captions import FAST, PREDICTIONS, REFERENCES

JSON = ("--metrics", FAST, "--format", "json")
KARPATHY = {
    "images": [karpathy("100", "For training.", "train"), *(karpathy(k, r) for k, _, r in SAMPLES)]
}


@pytest.fixture(scope="module")
def clean():
    return pytest.approx(evaluate(PREDICTIONS, REFERENCES, metrics=FAST).scores)


def test_each_file_from_a_bug_report_has_its_outcome(cli, real_data, monkeypatch):
    monkeypatch.chdir(real_data / "as-written")
    clean = json.loads(cli("eval", "clean.jsonl", *JSON).stdout)
    assert clean["notes"] == []
    refused = {
        "caption_is_reference_cleaned.jsonl",
        "id_comma_caption.txt",
        "by_image_name_plain.json",
    }
    broken = {
        "im_end.jsonl",
        "think_block.jsonl",
        "prompt_echo.jsonl",
        "special_in_references.jsonl",
    }
    for entry in json.loads((real_data / "as-written" / "index.json").read_text("utf-8")):
        name, expected = entry["file"], entry["expect"]
        flags = [*(["--refs", entry["refs"]] if "refs" in entry else []), *entry.get("args", [])]
        if name in broken:
            assert "--clean" in cli("eval", name, *JSON, exit_code=2).stderr
            cleaned = json.loads(cli("eval", name, "--clean", *JSON).stdout)
            assert cleaned["scores"] == pytest.approx(clean["scores"]), name
            flags.append("--no-clean")
        printed = cli("eval", name, *flags, *JSON, exit_code=2 * (name in refused))
        if name in refused:
            assert expected == "same or refused"
            continue
        result = json.loads(printed.stdout)
        if expected == "note":
            assert any("(first: " + name in note for note in result["notes"]), name
        elif expected == "both":
            files = [Path(path).read_text("utf-8").splitlines() for path in (name, *flags[1::2])]
            both = evaluate(files[0], list(zip(*files[1:], strict=True)), metrics=FAST)
            assert (result["scores"], result["signature"]) == (both.scores, both.signature)
        else:
            assert result["scores"] == pytest.approx(clean["scores"]), name


def test_each_misread_file_has_its_outcome(cli, real_data, monkeypatch):
    monkeypatch.chdir(real_data / "misread")
    flags = ("--metrics", "rouge_l", "--format", "json")

    def scores(name):
        return pytest.approx(json.loads(cli("eval", name, *flags).stdout)["scores"])

    refused = {
        "1-counter-image.jsonl": "--id-field image",
        "val_images.jsonl": "'val/0.jpg' here, 'test/0.jpg' there",
        "caption_pred.json": "Caption pred: ",
    }
    for entry in json.loads(Path("index.json").read_text("utf-8")):
        name, expected = entry["args"][1], entry["expect"]
        printed = cli(*entry["args"], *flags, exit_code=2 * (name in refused))
        if name in refused:
            assert refused[name] in printed.stderr
            continue
        result = json.loads(printed.stdout)
        if expected == "two systems":
            both = [system["scores"] for system in result["systems"]]
            assert both == [scores("clean_baseline.jsonl"), scores("clean.jsonl")]
        elif expected == "same or warned":
            assert any("6 of 6" in note and "(first: " in note for note in result["notes"]), name
        elif expected == "perfect":
            assert result["scores"] == {"rouge_l": pytest.approx(100)}
        else:
            assert result["scores"] == scores(entry["right"]), name


def test_what_was_read_is_shown_in_one_line_and_in_the_json(cli, write):
    predictions, references = write("p.jsonl", APART["LLaVA"]), write("r.jsonl", REFS[::-1])
    printed = cli("eval", predictions, "--refs", references, *JSON)
    assert json.loads(printed.stdout)["input"] == [
        {
            "file": str(predictions),
            "toolchain": "LLaVA's answers",
            "prediction_field": "text",
            "references": str(references),
            "reference_field": "reference",
            "paired_by": "'question_id' and 'id'",
            "first_pair": {"prediction": PREDICTIONS[0], "reference": REFERENCES[0]},
        }
    ]
    (line,) = printed.stderr.splitlines()
    assert f"'text' against 'reference' of {references}, paired by 'question_id' and 'id'" in line
    assert PREDICTIONS[0][:40] in line and REFERENCES[0][:40] in line


@pytest.mark.parametrize(
    "arguments",
    [
        "eval p.jsonl --dataset a --dataset b",
        "eval p.jsonl --reference-field=a --reference-field=b",
        "data export news --split train --split test",
    ],
)
def test_an_option_that_names_data_is_not_dropped_for_a_later_one(cli, arguments):
    assert "is given 2 times" in cli(*arguments.split(), exit_code=2).stderr


def test_two_systems_with_the_same_captions_draw_a_warning():
    notes = (
        compare([PREDICTIONS, list(PREDICTIONS)], REFERENCES, metrics="rouge_l").systems[1].notes
    )
    assert any("have the same 3 captions" in note for note in notes)


@pytest.mark.parametrize("references", [REFS, KARPATHY], ids=["ids", "Karpathy"])
@pytest.mark.parametrize("tool", ["GoodNews", "ms-swift", "OpenAI batch", "LLaMA-Factory"])
def test_a_sample_is_the_same_however_the_files_pair(tool, references):
    by_id = dict(zip(KEYS, PREDICTIONS, strict=True))
    expected = evaluate(by_id, references, metrics=FAST, sample=2)
    result = evaluate(APART[tool], references, metrics=FAST, sample=2)
    assert (result.n, result.signature) == (2, expected.signature)
    assert result.scores == pytest.approx(expected.scores)


def test_two_tools_results_can_be_compared():
    systems = [INLINE[tool] for tool in ("lmms-eval", "VLMEvalKit")]
    comparison = compare(systems, metrics="rouge_l", resamples=100).to_dict()
    assert comparison["systems"][1]["differences"] == {"rouge_l": pytest.approx(0)}


def test_rewards_from_a_file_of_references(write):
    for references, ids in [
        (KARPATHY, [1, 2, 3]),
        (write("r.txt", "\n".join(REFERENCES) + "\n\n"), [0, 1, 2]),
    ]:
        rewards = Scorer(references, metrics="rouge_l").rewards(REFERENCES, ids)
        assert list(rewards["rouge_l"]) == pytest.approx([100] * 3)


def test_cleaning_gives_the_clean_score_and_is_recorded(clean):
    replies = [f"<think></think>Sure! Here is a caption: {text}<|im_end|>" for text in PREDICTIONS]
    result = evaluate(replies, REFERENCES, metrics=FAST, clean=True)
    assert (result.scores, result.to_dict()["cleaned"]) == (clean, 3)
    assert list(result.notes) == ["--clean changed 3 of 3 predictions."]


def test_a_sample_without_its_flag_is_told_to_pass_it():
    references = {f"photo{n}": f"A ferry, number {n}." for n in range(40)}
    chosen = [list(references)[at] for at in sampled_positions(list(references), 5)]
    predictions = dict.fromkeys(chosen, "A ferry.")
    with pytest.raises(NewscapError, match=r"pass --sample 5$"):
        evaluate(predictions, references, metrics=FAST)
    assert evaluate(predictions, references, metrics=FAST, sample=5).n == 5
    with pytest.raises(NewscapError, match="--allow-missing"):
        evaluate(dict.fromkeys(list(references)[:5], "A ferry."), references, metrics=FAST)
