"""Few-shot prompts."""

from dataclasses import replace

import pytest

from tests.captioners.stories import read_lines, store, stories


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    return [
        replace(story, headline=None, article=f"Old news {n}.", reference=f"Example {n}.")
        for n, story in enumerate(stories(folder, 6, "train"))
    ]


@pytest.fixture
def examples(ask, output):
    """The ids of each sample's examples."""

    def run(samples, *options):
        ask(*options, "--restart", "--overwrite", dataset=store("with-examples", samples))
        return [line["examples"] for line in read_lines(output)]

    return run


@pytest.mark.parametrize("with_images", [False, True])
def test_examples_come_first_as_turns(examples, server, training, twelve, with_images):
    options = ["--shots", 2, *(["--shot-images"] if with_images else [])]
    (shown,) = examples([*training, twelve[0]], *options)
    *turns, question = server.bodies[0]["messages"]
    assert [turn["content"] for turn in turns[1::2]] == [f"Example {key[-1]}." for key in shown]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * 2
    assert f"News article:Old news {shown[0][-1]}.Generate" in repr(turns[0])
    assert repr(turns).count("base64") == (2 if with_images else 0)
    assert "Story 0" in repr(question) and "secret" not in repr(server.bodies)


def test_the_hash_covers_the_examples(examples, training, twelve, output):
    edited = [replace(story, reference="Edited.") for story in training]
    jobs = [
        (training, ["--shots", 2]),
        (training, ["--shots", 3]),
        (training, ["--shots", 2, "--seed", 1]),
        (training, ["--shots", 2, "--shot-images"]),
        (edited, ["--shots", 2]),
    ]
    drawn, hashes = [], set()
    for samples, options in jobs:
        drawn += examples([*samples, twelve[0]], *options)
        hashes.add(read_lines(output)[0]["prompt_hash"])
    assert len(hashes) == len(jobs) and read_lines(output)[0]["prompt_settings"]["shots"] == 2
    assert drawn[0] == ["train5", "train2"] != drawn[2], "a seed always draws the same"


def test_an_example_is_of_another_article_in_the_same_language(examples, training, twelve):
    sample = replace(twelve[0], article_id="a", language="fr")
    changes = [{"article_id": "a"}, {"article": f" {sample.article}"}, {"image": sample.image}]
    changes += [{"language": "de"}, {}, {}]
    pool = [replace(s, **{"language": "fr"} | c) for s, c in zip(training, changes, strict=True)]
    assert sorted(*examples([*pool, sample], "--shots", 2)) == ["train4", "train5"]


def test_the_nearest_images(examples, training, twelve, tmp_path):
    from tests.model.world import save_clip

    save_clip(tmp_path / "clip")
    # A test story has the colour of the training story with its number.
    pool = [replace(training[0], image=__file__), *training[1:]]
    options = ["--shots", 1, "--shots-by", "image", "--clip-model", tmp_path / "clip"]
    assert examples([*pool, *twelve[1:4]], *options) == [["train1"], ["train2"], ["train3"]]


def test_a_dry_run_counts_the_examples(ask, server, training, twelve):
    name = store("with-examples", [*training, *twelve[:2]])
    printed = ask("--shots", 3, "--shot-images", "--dry-run", dataset=name).stdout
    words = 2 * (21 + 3 * (7 + 2))  # A question, and three shorter ones with their answers.
    assert f"2 requests with about {words} words and 8 images" in printed


def test_what_cannot_give_examples_is_refused_before_any_request(ask, server, training, twelve):
    hidden = [replace(story, reference=None) for story in training]
    for samples, message in [
        ([], "has none"),
        (hidden, "references"),
        (training[:2], "fewer than 3 samples"),
    ]:
        name = store("with-examples", [*samples, twelve[0]])
        assert message in ask("--shots", 3, dataset=name, exit_code=2).stderr
    assert not server.asked
