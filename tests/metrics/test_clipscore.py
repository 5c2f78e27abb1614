"""CLIPScore against a computation by transformers alone, on a small CLIP with random weights."""

import string

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPTokenizer

from newscap_bench import NewscapError, evaluate

CAPTIONS = ["A ferry.", "Voters wait in line " * 30, "Two dogs on a beach.", "x y z"]
REFERENCES = [["A boat.", "A ferry in Oslo."], ["A queue."], ["Dogs."], ["A market " * 50]]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    letters = string.ascii_lowercase + "."
    tokens = [*letters, *(f"{c}</w>" for c in letters), "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(str({t: n for n, t in enumerate(tokens)}).replace("'", '"'))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    CLIPTokenizer.from_pretrained(folder).save_pretrained(folder)
    CLIPImageProcessor().save_pretrained(folder)
    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    size["num_attention_heads"] = 2
    text = {"vocab_size": len(tokens), "bos_token_id": 54, "eos_token_id": 55, **size}
    torch.manual_seed(3)
    model = CLIPModel(CLIPConfig(text_config=text, vision_config=size, projection_dim=4))
    # A common direction keeps the cosines above zero, where they would all score the same.
    model.visual_projection.weight.data = model.text_projection.weight.data.clone()
    for norm in (model.vision_model.post_layernorm, model.text_model.final_layer_norm):
        norm.bias.data += 3
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def rows(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number, (caption, references) in enumerate(zip(CAPTIONS, REFERENCES, strict=True)):
        path = tmp_path / f"{number}.png"
        Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8)).resize((448, 336)).save(
            path
        )
        rows.append({"caption": caption, "references": references, "image": str(path)})
    return rows


@torch.no_grad()
def by_definition(folder, row):
    tokeniser = CLIPTokenizer.from_pretrained(folder)
    picture = Image.open(row["image"]).resize((298, 224), Image.BICUBIC).crop((37, 0, 261, 224))
    colours = CLIPImageProcessor()
    pixels = (np.asarray(picture) / 255 - colours.image_mean) / colours.image_std
    pixels = torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]
    model, texts = CLIPModel.from_pretrained(folder), []
    for text in (row["caption"], *row["references"]):
        *body, end = tokeniser("A photo depicts " + text).input_ids
        output = model(input_ids=torch.tensor([[*body[:76], end]]), pixel_values=pixels)
        texts.append(output.text_embeds[0])
    score = 2.5 * max(0, float(texts[0] @ output.image_embeds[0]))
    nearest = max(float(texts[0] @ other) for other in texts[1:])
    return 100 * score, 100 * 2 * score * nearest / (score + nearest)


def test_scores_follow_the_definition(clip, rows):
    result = evaluate(rows, metrics="clipscore", clip_model=clip)
    expected = np.array([by_definition(clip, row) for row in rows])
    assert (expected > 1).all()
    found = [list(sample["scores"].values()) for sample in result.per_sample()]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(list(result.scores.values()), expected.mean(axis=0), atol=1e-3)
    assert "|clip:folder-" in result.signature


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_a_program_that_trains_in_half_precision_gets_the_same_scores(clip, rows, half):
    def scores():
        return evaluate(rows, metrics="clipscore", clip_model=clip).scores

    plain = scores()
    with torch.autocast("cuda" if torch.cuda.is_available() else "cpu", half):
        assert scores() == plain


def test_clipscore_alone_needs_no_references(clip, rows):
    both = evaluate(rows, metrics="clipscore", clip_model=clip).scores
    bare = [{"caption": row["caption"], "image": row["image"]} for row in rows]
    alone = evaluate(bare, metrics="clipscore", clip_model=clip).scores
    assert alone == {"clipscore": pytest.approx(both["clipscore"], abs=1e-4)}


def test_an_empty_caption_scores_nothing_and_the_images_are_signed(clip, rows):
    def score():
        return evaluate([rows[0] | {"caption": ""}], metrics="clipscore", clip_model=clip)

    first = score()
    assert first.scores == {"clipscore": 0, "refclipscore": 0}
    rows[0]["image"] = rows[1]["image"]
    assert score().signature != first.signature


def test_a_missing_image_is_refused_before_any_model_loads(rows):
    rows[2]["image"] += ".gone"
    with pytest.raises(NewscapError, match=r"needs every image.*\.gone.*1 of 4"):
        evaluate(rows, metrics="clipscore", clip_model="no such model")
