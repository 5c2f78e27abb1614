"""CLIP from either library, against computations that share no code with ours."""

import json
import shutil
import string

import numpy as np
import open_clip
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn.modules.module import register_module_forward_pre_hook

from newscap_bench import neural
from newscap_bench.errors import NewscapError
from newscap_bench.neural.clip import Clip
from newscap_bench.neural.loading import tf32

MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
TEXTS = ["A photo depicts a harbour", "a b " * 100]
SMALL = {
    "embed_dim": 4,
    "quick_gelu": True,
    "vision_cfg": {"image_size": 32, "patch_size": 8, "width": 8, "head_width": 4, "layers": 1},
    "text_cfg": {"width": 8, "heads": 1, "layers": 1},
}


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    """Its path, and its pixels as OpenAI's CLIP prepares them. The crop starts at round(7.5)."""
    path = tmp_path_factory.mktemp("photo") / "noise.png"
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 94, 3), np.uint8))
    image.save(path)
    cropped = image.resize((47, 32), Image.BICUBIC).crop((8, 0, 40, 32))
    pixels = (np.asarray(cropped) / 255 - MEAN) / STD
    return str(path), torch.tensor(pixels.transpose(2, 0, 1)[None], dtype=torch.float32)


def assert_directions(rows, expected):
    assert rows.dtype == np.float32
    unit = expected / expected.norm(dim=1, keepdim=True)
    np.testing.assert_allclose(rows, unit.detach(), atol=1e-5)


def test_a_transformers_folder(photo, tmp_path):
    pieces = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    vocabulary = {p: n for n, p in enumerate([*pieces, "<|startoftext|>", "<|endoftext|>"])}
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    (tmp_path / "merges.txt").write_text("#version: 0.2\n")
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    small["num_attention_heads"] = 2
    config = transformers.CLIPConfig(
        text_config={**small, "vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53},
        vision_config={**small, "image_size": 32, "patch_size": 8},
        projection_dim=4,
    )
    torch.manual_seed(0)
    model = transformers.CLIPModel(config).eval()
    model.save_pretrained(tmp_path)
    transformers.CLIPImageProcessor().save_pretrained(tmp_path)

    clip = Clip(str(tmp_path), "cpu")
    expected = model(torch.tensor([[52, *[26, 27] * 37, 26, 53]]), photo[1])
    assert_directions(clip.embed_images([photo[0]]), expected.image_embeds)
    assert_directions(clip.embed_texts(TEXTS)[1:], expected.text_embeds)
    np.testing.assert_allclose(clip.embed_texts(TEXTS)[:1], clip.embed_texts(TEXTS[:1]), atol=1e-5)

    weights = load_file(tmp_path / "model.safetensors")
    partial = {name: value.clone() for name, value in weights.items() if "fc1" not in name}
    broken = shutil.copytree(tmp_path, tmp_path / "broken")
    save_file(partial, broken / "model.safetensors", {"format": "pt"})
    for needs_text in (True, False):
        with pytest.raises(NewscapError, match=r"lacks weights.*fc1"):
            Clip(str(broken), "cpu", needs_text=needs_text)

    (tmp_path / "vocab.json").unlink()
    (tmp_path / "merges.txt").unlink()
    with pytest.raises(NewscapError, match="--clip-model"):
        Clip(str(tmp_path), "cpu")


def save_open_clip(folder, config):
    torch.manual_seed(0)
    model = open_clip.CLIP(**config).eval()
    folder.mkdir()
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return model


def test_an_open_clip_folder(photo, tmp_path):
    folder = tmp_path / "clip"
    model = save_open_clip(folder, SMALL)
    clip = Clip(str(folder), "cpu")
    assert_directions(clip.embed_images([photo[0]]), model.encode_image(photo[1]))
    start, a, b, end = 49406, 320, 321, 49407
    cut = torch.tensor([[start, *[a, b] * 37, a, end]])
    assert_directions(clip.embed_texts(TEXTS)[1:], model.encode_text(cut))
    # Texts of many lengths are trimmed, embedded apart, and put back in their order.
    texts = [f"{n} " + "a " * (n * 37 % 90) for n in range(40)]
    assert_directions(clip.embed_texts(texts), model.encode_text(open_clip.tokenize(texts)))

    moved = shutil.copytree(folder, tmp_path / "moved")
    assert neural.model_id(str(moved)) == clip.name
    (moved / "open_clip_model.safetensors").write_bytes(b"other")
    assert neural.model_id(str(moved)) != clip.name


def test_a_text_tower_that_reads_its_padding_is_given_all_of_it(tmp_path):
    config = SMALL | {"text_cfg": SMALL["text_cfg"] | {"no_causal_mask": True}}
    model = save_open_clip(tmp_path / "clip", config)
    rows = Clip(str(tmp_path / "clip"), "cpu").embed_texts(TEXTS)
    assert_directions(rows, model.encode_text(open_clip.tokenize(TEXTS)))


def test_tf32_is_off_for_clip_and_stays_on_for_the_caller(photo, tmp_path):
    save_open_clip(tmp_path / "clip", SMALL)
    clip, seen = Clip(str(tmp_path / "clip"), "cpu"), set()

    def precisions():
        return torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision

    def note(module, _):
        if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
            seen.add(precisions())

    torch.backends.fp32_precision = "tf32"
    try:
        with register_module_forward_pre_hook(note):
            clip.embed_images([photo[0]])
            clip.embed_texts(TEXTS)
        assert seen == {("ieee", "ieee")} and precisions() == ("tf32", "tf32")
    finally:
        torch.backends.fp32_precision = "none"
        torch.backends.cudnn.conv.fp32_precision = "tf32"  # The defaults.
    assert not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.parametrize("allowed", [False, True])
@pytest.mark.parametrize("callers", ["highest", "high", "medium"])
def test_both_of_pytorchs_tf32_switches_agree(callers, allowed):
    with tf32(allowed=False):  # This undoes the next line at the end.
        torch.set_float32_matmul_precision(callers)
        with tf32(allowed):
            assert torch.backends.cuda.matmul.allow_tf32 == allowed
        assert torch.get_float32_matmul_precision() == callers
        assert torch.backends.cuda.matmul.allow_tf32 == (callers != "highest")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_gives_the_vectors_of_a_cpu(photo, tmp_path):
    # Wide enough, and enough images, for the GPU to take its TF32 kernels if it may.
    config = open_clip.get_model_config("ViT-B-32")
    config["vision_cfg"]["layers"] = config["text_cfg"]["layers"] = 1
    save_open_clip(tmp_path / "clip", config)
    cpu, gpu = (Clip(str(tmp_path / "clip"), device) for device in ("cpu", "cuda"))
    with tf32(allowed=True):
        for embed, inputs in (Clip.embed_images, [photo[0]] * 64), (Clip.embed_texts, TEXTS):
            np.testing.assert_allclose(embed(gpu, inputs), embed(cpu, inputs), atol=2e-6)


def test_the_default_is_openais_vit_b_32():
    architecture, tag = neural.DEFAULT_CLIP.split(":")
    config = open_clip.get_model_config(architecture)
    assert config["quick_gelu"] and config["vision_cfg"]["patch_size"] == 32
    assert tag == "openai" and open_clip.get_pretrained_cfg(architecture, tag)


def test_a_missing_folder_is_not_taken_for_a_hub_name(tmp_path):
    with pytest.raises(NewscapError, match="There is no folder"):
        Clip(str(tmp_path / "absent"))
