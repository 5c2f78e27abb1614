import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from newscap_bench.captioners.articles import ArticleReader
from newscap_bench.captioners.captioner import CaptionInput
from newscap_bench.captioners.prompt import Prompt
from reference_model.inference import predict as prediction
from tests.model.world import FACE_WIDTH, read_lines, store


@pytest.fixture
def shown(monkeypatch):
    """The examples that reach beam search."""
    collate, examples = prediction.collate, []
    monkeypatch.setattr(prediction, "collate", lambda e, *a: examples.extend(e) or collate(e, *a))
    return examples


def test_under_detected_a_test_reference_cannot_change_its_prediction(
    memorised, tiny, samples, predicted, shown
):
    rewritten = [replace(s, reference="Nobody.", reference_mentions=()) for s in samples[10:]]
    assert predicted(memorised, tiny) == predicted(memorised, store("rewritten", rewritten))
    assert repr(shown[:5]) == repr(shown[5:]) and any(len(example.faces) for example in shown)


def test_batch_size_changes_no_prediction(memorised, tiny, predicted):
    assert predicted(memorised, tiny, "--batch-size", 1) == predicted(memorised, tiny)


def test_an_interrupted_run_resumes(cli, memorised, tiny, predicted, shown, monkeypatch, tmp_path):
    whole, search = predicted(memorised, tiny), prediction.beam_search
    shown.clear()

    def interrupted(*arguments):
        if len(shown) > 2:
            raise KeyboardInterrupt
        return search(*arguments)

    command = ["predict", memorised, "--dataset", tiny, "-o", tmp_path / "resumed.jsonl"]
    with monkeypatch.context() as patch:
        patch.setattr(prediction, "beam_search", interrupted)
        cli(*command, "--batch-size", 2, exit_code=1)
    assert "other settings" in cli(*command, "--set", "beams=2", exit_code=2).stderr
    shown.clear()
    cli(*command)
    assert len(shown) == 3 and read_lines(tmp_path / "resumed.jsonl") == whole


def test_damaged_weights_are_refused_before_any_feature_is_prepared(
    memorised, tiny, refused, monkeypatch, tmp_path
):
    run = shutil.copytree(memorised, tmp_path / "run")
    weights = run / "last.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1000] + bytes(1000))
    monkeypatch.setattr(prediction, "extract_split", lambda *_: pytest.fail("It began."))
    assert "last.safetensors is damaged" in refused(run, tiny)


def test_a_sample_gets_the_captions_of_the_whole_split(memorised, tiny, predicted):
    some, whole = predicted(memorised, tiny, "--sample", 2), predicted(memorised, tiny)
    assert len(some) == 2 and some == [line for line in whole if line in some]


def test_decoding_can_change_and_training_settings_cannot(memorised, tiny, predicted, refused):
    short = predicted(memorised, tiny, "--set", "max_length=4", "--checkpoint", "best")
    assert all(len(line["caption"].split()) == 1 for line in short)
    assert "fixed in training" in refused(memorised, tiny, "--set", "retrieval=false")
    assert "not the image encoder" in refused(memorised, tiny, "--set", "image_encoder=other")


def test_shuffling_gives_each_image_with_faces_those_of_another(
    memorised, samples, predicted, shown
):
    own = {s.id: s.faces + n for n, s in enumerate(samples[10:])}
    name = store("distinct-faces", [replace(s, faces=own[s.id]) for s in samples[10:]])
    assert predicted(memorised, name, "--shuffle-faces", 3)[0]["shuffled_faces"] == 3
    assert sorted(e.faces.tolist() for e in shown) == sorted(f.tolist() for f in own.values())
    for example in shown:
        assert np.array_equal(example.faces, own[example.id]) == (len(own[example.id]) == 0)


def test_vectors_of_another_face_model_are_refused(memorised, samples, refused):
    message = refused(memorised, store("other-model", samples, face_model="facenet"))
    assert "from synthetic (6 values)" in message and "from facenet (6 values)" in message


def test_broken_samples_stop_a_command_or_are_skipped_on_request(
    cli, memorised, samples, flags, predicted, refused, tmp_path
):
    (tmp_path / "broken.png").write_text("<html>Not found</html>")
    changes = [{"image": str(tmp_path / "broken.png")}, {"article": " ", "headline": None}]
    damaged = list(samples)
    for row, change in zip((0, 1, 10, 11, 12), [*changes, *changes, {"image": None}], strict=True):
        damaged[row] = replace(samples[row], **change)
    name = store("damaged", damaged)

    message = refused(memorised, name)
    assert "'test0'" in message and "broken.png is not an image" in message
    assert "'test1': its article is empty" in message and "'test2': its image file is" in message
    lines = predicted(memorised, name, "--skip-unusable")
    assert [(line["caption"] == "", "skipped" in line) for line in lines] == (
        [(True, True)] * 3 + [(False, False)] * 2
    )
    training = ["train", "base", "--dataset", name, *flags, "-o", tmp_path / "run"]
    assert "--skip-unusable" in cli(*training, exit_code=2).stderr
    assert "skipping 2 samples of 7" in cli(*training, "--skip-unusable").stderr


def test_the_baselines(debug, samples, predicted):
    flags = [f"--set=ner={debug.ner}"]
    last = replace(samples[-1], reference="Nothing at all was agreed.")
    name = store("baselines", [samples[10], last])
    lead = predicted("lead-sentence", name, *flags)
    assert lead[0]["caption"] == "The council met in Oslo on day 10."
    oracle = predicted("oracle-sentence", name, *flags)
    assert oracle[1]["caption"] == "Nothing was agreed." and oracle[1]["upper_bound"] is True

    import torch

    from reference_model.features.reader import Reader

    reader = Reader(debug.replace(lead_sentences=0), torch.device("cpu"))
    retrieved = reader.retrieved(reader.open([samples[10], last]))
    nearest = predicted("nearest-sentence", name, *flags, "--clip-model", debug.image_encoder)
    assert [[line["caption"]] for line in nearest] == retrieved


def test_a_prompt_retrieves_what_the_model_reads(debug, samples):
    import torch

    from reference_model.features.reader import Reader

    longer = [replace(s, article=f"{s.article} {samples[0].article}") for s in samples[10:]]
    reader = Reader(debug.replace(lead_sentences=3), torch.device("cpu"))
    articles = ArticleReader(debug.ner, debug.image_encoder, device="cpu")
    prompt = Prompt("{article}", "retrieved", retrieved_sentences=1, reader=articles)
    texts = [text for _, text in prompt.texts(map(CaptionInput.of, longer))]
    assert texts == reader.texts(reader.open(longer))
    assert all(len(text) < len(sample.article) for text, sample in zip(texts, longer, strict=True))


@pytest.fixture
def caption(cli, memorised, samples, tmp_path):
    """`caption` on the first training sample."""
    sample, article = samples[0], tmp_path / "article.txt"
    article.write_text(sample.article.replace(" ", "\xa0") + " \r\n", encoding="utf-16")

    def run(*options, exit_code=0, image=sample.image, article=article):
        given = ["--image", image, "--article", article, "--headline", sample.headline]
        return cli("caption", memorised, *given, *options, exit_code=exit_code)

    return run


def test_caption_shows_the_names_and_sentences_that_it_used(caption, samples, tmp_path):
    np.save(tmp_path / "faces.npy", samples[0].faces)
    (tmp_path / "faces.json").write_text(json.dumps(samples[0].faces[0].tolist()))
    result = json.loads(caption("--face-vectors", tmp_path / "faces.npy", "--format=json").stdout)
    assert (result["caption"], result["faces"]) == (samples[0].reference, 1)
    assert result["names"] == ["Ada Moreno", "Boris Lind"]
    assert result["sentences"][:2] == ["Talks in Lisbon", "The council met in Lisbon on day 0."]
    text = caption("--face-vectors", tmp_path / "faces.json").stdout
    assert text.startswith(f"{samples[0].reference}\n\nFaces: 1\nNames: Ada Moreno; Boris Lind\n")
    assert "Faces: 0" in caption("--no-faces").stdout


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([[0.5] * 5], "(5 values)"),
        ({"face_model": "facenet", "faces": [[0.5] * FACE_WIDTH]}, "from facenet"),
        ([[0.5] * FACE_WIDTH, [0.5]], "cannot be read as face vectors"),
        ([[float("nan")] * FACE_WIDTH], "NaN"),
        ([["a"] * FACE_WIDTH], "vectors of numbers"),
        ({"vectors": []}, "vectors of numbers"),
    ],
)
def test_caption_refuses_bad_face_vectors(caption, tmp_path, contents, message):
    (tmp_path / "faces.json").write_text(json.dumps(contents))
    assert message in caption("--face-vectors", tmp_path / "faces.json", exit_code=2).stderr


def test_caption_refuses_what_it_cannot_use(caption, tmp_path):
    (tmp_path / "empty").write_text(" \n")
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    for options, files, message in [
        ([], {}, "--no-faces"),
        (["--no-faces"], {"image": tmp_path / "empty"}, "is not an image"),
        (["--no-faces"], {"article": tmp_path / "empty"}, "the article is empty"),
        (["--face-vectors", tmp_path / "objects.npy"], {}, "cannot be read as face vectors"),
    ]:
        assert message in caption(*options, exit_code=2, **files).stderr


@pytest.mark.parametrize(
    "command",
    [
        "train base --dataset demo",
        "predict run --dataset demo -o out.jsonl",
        "caption run --image a.jpg --article a.txt",
    ],
)
def test_without_the_model_extra_a_command_says_what_to_install(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert 'pip install ".[model]"' in cli(*command.split(), exit_code=2).stderr
