"""The Scorer, and its rewards."""

import json
import math
import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from newscap_bench import NewscapError, Scorer, compare, evaluate, load_dataset
from tests.scoring.captions import EXAMPLES

ROWS = [json.loads(line) for line in (EXAMPLES / "preds.jsonl").read_text("utf-8").splitlines()]
IDS = [row["id"] for row in ROWS]
CAPTIONS = [row["caption"] for row in ROWS]
REFERENCES = {row["id"]: row["reference"] for row in ROWS}


@pytest.fixture(scope="module")
def scorer():
    return Scorer(REFERENCES)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for column in expected:
        np.testing.assert_array_equal(found[column], expected[column], err_msg=column)


def test_it_gives_what_evaluate_and_compare_give(scorer):
    ours, theirs = dict(zip(IDS, CAPTIONS, strict=True)), dict.fromkeys(IDS, "A photo of Oslo.")
    for _ in range(2):
        assert scorer.evaluate(ours, ci=True) == evaluate(ours, REFERENCES, ci=True)
    assert scorer.compare([ours, theirs]) == compare([ours, theirs], REFERENCES)


def test_references_are_read_once(write):
    path = write("references.jsonl", ROWS)
    scorer = Scorer(path, metrics="bleu")
    path.unlink()
    assert scorer.evaluate(CAPTIONS).n == len(ROWS)


@pytest.mark.parametrize("protocol", ["vacnic", "tell", "coco"])
def test_the_rewards_of_a_whole_file_are_its_per_sample_scores(protocol):
    scorer = Scorer(REFERENCES, protocol=protocol)
    rewards = scorer.rewards(CAPTIONS, IDS)
    rows = list(scorer.evaluate(CAPTIONS).per_sample())
    for column in rows[0]["scores"]:
        assert rewards[column].tolist() == [row["scores"][column] for row in rows]
    assert rewards["f1"].tolist() == [row["entities"]["f1"] or 0 for row in rows]


def test_a_reward_does_not_depend_on_its_batch(scorer):
    whole, order = scorer.rewards(CAPTIONS, IDS), [3, 3, 17, 0, 3]
    found = scorer.rewards([CAPTIONS[i] for i in order], [IDS[i] for i in order])
    assert_same(found, {column: values[order] for column, values in whole.items()})
    assert_same(scorer.rewards([], []), {column: [] for column in whole})


def test_nor_under_coco_on_the_next_caption():
    scorer = Scorer(["Plan B. then", "the end", "The end"], metrics="bleu", protocol="coco")
    rewards = scorer.rewards(["Plan B."] * 4, [1, 0, 0, 2])["bleu1"]
    assert rewards[1] == rewards[2] == scorer.rewards(["Plan B."], [0])["bleu1"][0]


def cider_by_definition(caption, references, corpus, end):
    def counts(text, order):
        words = text.split()
        return Counter(zip(*(words[start:] for start in range(order)), strict=False))

    total = 0.0
    for order in range(1, 5):
        having = Counter(g for r in corpus for g in {g for t in r for g in counts(t + end, order)})

        def weights(text, order=order, having=having):
            idf = {g: math.log(len(corpus) / max(1, having[g])) for g in counts(text, order)}
            return {g: count * idf[g] for g, count in counts(text, order).items()}

        for reference in references:
            ours, theirs = weights(caption), weights(reference + end)
            product = sum(min(ours.get(g, 0), weight) * weight for g, weight in theirs.items())
            norms = math.hypot(*ours.values()) * math.hypot(*theirs.values())
            gap = counts(caption, 2).total() - counts(reference + end, 2).total()
            total += product / (norms or 1) * math.exp(-(gap**2) / 72)
    return 1000 * total / 4 / len(references)


@pytest.mark.parametrize("end", ["", " END"])
def test_cider_rewards_follow_the_definition(end):
    rng = random.Random(0)

    def text(words):
        return " ".join(rng.choices(words, k=rng.randint(2, 9))) + " ."[: rng.randint(0, 1)]

    corpus = [[f"a {text('abcd')}" for _ in range(rng.randint(1, 3))] for _ in range(20)]
    captions, ids = [text("abcdxy") for _ in range(40)], rng.choices(range(20), k=40)
    finished = rng.choices([True, False], k=40)
    scorer = Scorer(corpus, metrics="cider", end_token=bool(end))
    expected = [
        cider_by_definition(caption + end * ended, corpus[key], corpus, end)
        for caption, key, ended in zip(captions, ids, finished, strict=True)
    ]
    found = scorer.rewards(captions, np.array(ids), finished=finished)["cider"]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_sampler_gone_wrong_earns_nothing(scorer):
    right = REFERENCES[IDS[0]]
    broken = ["", " ", "?!", None, float("nan"), right + " very" * 5000, right + "\ud83d", b"\xff"]
    for values in scorer.rewards(broken, [IDS[0]] * len(broken)).values():
        assert values.tolist() == pytest.approx([0] * len(broken), abs=1e-9)
    assert scorer.rewards([right.encode()], IDS[:1])["cider"] == pytest.approx(1000)


def test_rewards_score_what_evaluate_refuses(scorer):
    thoughts = [f"<think>Hm.</think>{caption}</s>" for caption in CAPTIONS]
    with pytest.raises(NewscapError, match="--no-clean"):
        scorer.evaluate(thoughts)
    expected = evaluate(thoughts, REFERENCES, metrics="cider", clean=False).scores["cider"]
    assert scorer.rewards(thoughts, IDS)["cider"].mean() == pytest.approx(expected)


def test_a_scorer_that_cleans_cleans_its_rewards_too():
    scorer = Scorer(REFERENCES, metrics=["cider", "style"], clean=True)
    expected = scorer.rewards(CAPTIONS, IDS)
    for wrap in (
        f"<think>{'hm ' * 3000}</think>{{}}</s>".format,
        lambda c: json.dumps({"caption": c}),
    ):
        assert_same(scorer.rewards(map(wrap, CAPTIONS), IDS), expected)
    assert scorer.rewards(["<think>"], IDS[:1])["flesch"] == [0]


def test_repeating_a_right_name_does_not_pay():
    once, twice = "Barack Obama in Paris.", "Barack Obama and Barack Obama in Paris."
    reference = "Barack Obama in London."
    scorer = Scorer([reference, [reference, reference]], metrics="entities")
    rows = scorer.evaluate([twice, twice]).per_sample()
    assert next(rows)["entities"]["f1"] > 50
    assert scorer.rewards([once, twice] * 2, [0, 0, 1, 1])["f1"] == pytest.approx([50, 40] * 2)


@pytest.mark.parametrize(
    ("captions", "ids", "message"),
    [
        (["a"], ["nobody"], "no references with the id 'nobody'"),
        (["a", "b"], IDS[:1], "2 captions, but ids has 1"),
        ("a caption", IDS[:1], "captions must be a list"),
        ([[{"role": "assistant", "content": "a"}]], IDS[:1], "pass its content"),
    ],
)
def test_mistakes_of_the_caller_are_errors(scorer, captions, ids, message):
    with pytest.raises(NewscapError, match=message):
        scorer.rewards(captions, ids)


def test_several_rows_for_an_id_are_its_references():
    rows = [{"id": key, "reference": text} for key, text in ("ax", "ay", "bz", "bz")]
    rewards = Scorer(rows, metrics="rouge_l").rewards(list("xyzz"), list("aaab"))
    assert rewards["rouge_l"].tolist() == [100, 100, 0, 100]


def test_it_can_be_pickled_and_shared_by_threads(scorer):
    expected, copy = scorer.rewards(CAPTIONS, IDS), pickle.loads(pickle.dumps(scorer))
    with ThreadPoolExecutor(4) as threads:
        for found in threads.map(lambda _: copy.rewards(CAPTIONS, IDS), range(8)):
            assert_same(found, expected)


def test_one_group_has_no_cider_of_its_own():
    group = ["A ferry in Oslo.", "A boat."] * 4, ["A ferry in Oslo."] * 8
    result = evaluate(*group, metrics="cider")
    assert result.scores == {"cider": None}
    assert any("Scorer" in note for note in result.notes)
    with pytest.warns(UserWarning, match="Every CIDEr reward will be 0"):
        Scorer(group[1], metrics="cider")


def test_a_split_serves_as_references():
    split = load_dataset("demo", "val")
    captions = {sample.id: sample.reference.rsplit(" ", 2)[0] for sample in split}
    by_name = Scorer(dataset="demo", split="val", metrics="cider")
    result = evaluate(captions, split, metrics="cider")
    assert result == by_name.evaluate(captions)
    rewards = Scorer(split, metrics="cider").rewards(captions.values(), list(captions))
    assert rewards["cider"].mean() == pytest.approx(result.scores["cider"])


def test_a_plain_list_follows_the_order_of_the_split():
    split = load_dataset("demo", "val").sample(30)
    scorer, captions = Scorer(split, metrics="rouge_l"), split.column("reference")
    assert scorer.evaluate(captions).scores == {"rouge_l": 100}
    assert any("no more than" in note for note in scorer.evaluate(captions[::-1]).notes)
    with pytest.raises(NewscapError, match="29 captions"):
        scorer.evaluate(captions[1:])


@pytest.mark.parametrize("caption", ["", ".", "-", "the the " * 900, "<think>", "<s><s>", '["a'])
def test_what_an_untrained_model_writes_does_not_stop_a_scorer_that_cleans(caption):
    split = load_dataset("demo", "val").sample(30)
    scorer = Scorer(split, metrics="cider", clean=True)
    assert scorer.evaluate([caption] * len(split)).scores["cider"] < 5


def test_so_do_its_samples_in_a_list_or_a_torch_subset():
    from torch.utils.data import Subset

    split = load_dataset("demo", "val")
    captions = {sample.id: sample.reference.rsplit(" ", 2)[0] for sample in split[:9]}
    expected = evaluate(captions, split[:9], metrics="cider")
    for references in (list(split[:9]), Subset(split, range(9))):
        result = evaluate(captions, references, metrics="cider")
        assert (result.scores, result.signature) == (expected.scores, expected.signature)


def test_a_sample_is_the_same_wherever_the_references_are():
    split = load_dataset("demo", "val")
    rows = [{"id": s.id, "prediction": s.reference[:30], "reference": s.reference} for s in split]
    captions = {row["id"]: row["prediction"] for row in rows}
    references = {row["id"]: row["reference"] for row in rows}
    chosen, more = (split.sample(size).column("id") for size in (10, 25))
    for arguments in [
        (rows,),
        (captions, split),
        (captions, references),
        (list(captions.values()), references),
        ({key: captions[key] for key in more}, references),
        ({key: captions[key] for key in chosen}, references),
    ]:
        result = evaluate(*arguments, metrics="bleu", sample=10)
        assert [row["id"] for row in result.per_sample()] == chosen
    with pytest.raises(NewscapError, match="missing"):
        evaluate({key: captions[key] for key in chosen}, references, metrics="bleu", sample=11)


def test_a_result_cannot_be_changed(scorer):
    result = scorer.evaluate([{**row, "article": row["reference"]} for row in ROWS], ci=True)
    before = json.dumps(result.to_dict())
    result.notes.append("mine")
    result.entities["all"].clear()
    result.intervals["cider"].clear()
    result.subsets["noname"]["scores"].clear()
    result.summaries["all"]["scores"].clear()
    result.diagnostics["predictions"].clear()
    result.to_dict()["scores"].clear()
    with pytest.raises(AttributeError):
        result.name = "other"
    assert json.dumps(result.to_dict()) == before
    assert pickle.loads(pickle.dumps(result)) == result


def test_self_critical_training_raises_cider():
    """The model is a table of logits: for each image and position, one for each word."""
    rng = np.random.default_rng(0)
    words = np.array(["ferry", "mayor", "crowd", "bridge", "waits", "speaks", "in", "Oslo", "Lima"])
    references = [" ".join(rng.permutation(words)[:4]) for _ in range(6)]
    scorer, ids = Scorer(references, metrics="cider"), np.repeat(np.arange(6), 8)
    logits = np.zeros((6, 4, len(words)))

    def captions(choices):
        return [" ".join(row) for row in words[choices]]

    before = scorer.evaluate(captions(logits.argmax(-1))).scores["cider"]
    for _ in range(100):
        sampled = (logits[ids] + rng.gumbel(size=logits[ids].shape)).argmax(-1)
        greedy = scorer.rewards(captions(logits.argmax(-1)), range(6))["cider"]
        advantage = scorer.rewards(captions(sampled), ids)["cider"] - greedy[ids]
        probabilities = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
        gradient = np.eye(len(words))[sampled] - probabilities[ids]
        np.add.at(logits, ids, 0.001 * advantage[:, None, None] * gradient)
    after = scorer.evaluate(captions(logits.argmax(-1))).scores["cider"]
    assert before < 100 < 500 < after
