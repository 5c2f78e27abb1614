"""`predict hf:` on real and on shrunken models, and `predict api:` on a real server."""

import json
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers
from PIL import Image

from newscap_bench.neural.loading import choose_device
from tests.captioners.stories import read_lines, store, stories

SMOLVLM, SMOLLM = "HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
IS_VERSION_4 = transformers.__version__.startswith("4.")
SEES_SMOLVLM = pytest.mark.skipif(IS_VERSION_4, reason="transformers 4 scrambles its image")
ONE_TILE = ["--processor-option", "do_image_splitting=false"]
SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}


@pytest.fixture(scope="module")
def shrunken(tmp_path_factory):
    """SmolVLM's processor and architecture, with a few random weights."""
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
    config = transformers.AutoConfig.from_pretrained(SMOLVLM)
    config.initializer_range = 1.0
    config.vision_config.update({**SMALL, "num_attention_heads": 2, "initializer_range": 1.0})
    config.text_config.update(
        {**SMALL, **heads, "max_position_embeddings": 400, "initializer_range": 1.0}
    )
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("models") / "shrunken"
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    transformers.AutoProcessor.from_pretrained(SMOLVLM).save_pretrained(folder)
    return folder


@pytest.fixture
def run(cli, output):
    def predict(model, samples, *options, exit_code=0):
        place = ["--dataset", store("for-hf", samples), "-o", output, "--max-new-tokens", 4]
        return cli("predict", f"hf:{model}", *place, *options, exit_code=exit_code)

    return predict


@SEES_SMOLVLM
def test_smolvlm_reads_a_real_photo(run, twelve, real_data, output):
    photo = real_data / "photos" / "images" / "wiki-41017.jpg"
    sample = replace(twelve[0], image=str(photo))
    run(SMOLVLM, [sample], *ONE_TILE, "--context", "none", "--max-new-tokens", 12)
    (line,) = read_lines(output)
    assert "growth rate" in line["caption"].lower(), "an axis of the plot is so labelled"
    assert line["transformers"] == transformers.__version__
    assert (line["model"], len(line["revision"])) == (SMOLVLM, 40)
    assert line["usage"]["prompt_tokens"] < 100, "the processor's option was applied"


@SEES_SMOLVLM
def test_batches_change_no_caption_and_one_sample_spoils_no_other(run, shrunken, twelve, output):
    samples = [
        twelve[0],
        replace(twelve[1], article="The tag <image> ends <end_of_utterance> here."),
        replace(twelve[2], article="word " * 400),
        replace(twelve[3], image=__file__),
        replace(twelve[4], article="Short."),
    ]
    options = [*ONE_TILE, "--skip-failed", "--skip-unusable", "--restart"]
    run(shrunken, samples, *options, "--batch-size", 1)
    alone = read_lines(output)
    assert (
        "exceeds the model's 400" in alone[2]["skipped"] and "not an image" in alone[3]["skipped"]
    )
    assert len({line["caption"] for line in alone}) == 4
    assert alone[0]["truncated"] and alone[0]["usage"]["completion_tokens"] == 4
    assert alone[0]["model"] == "shrunken" and str(shrunken) not in output.read_text()
    for size in (2, 5):
        run(shrunken, samples, *options, "--batch-size", size)
        assert read_lines(output) == alone


@SEES_SMOLVLM
def test_the_chat_template_is_used_with_and_without_the_image(run, shrunken, twelve):
    for option, opening in ([], "User:<image>News"), (["--no-image"], "User: News"):
        request, _ = json.JSONDecoder().raw_decode(
            run(shrunken, twelve, "--dry-run", *option).stdout
        )
        assert request["text"].startswith(f"<|im_start|>{opening}")
        assert request["text"].endswith("caption:<end_of_utterance>\nAssistant:")


def test_a_folder_with_other_files_is_another_model(run, shrunken, twelve, tmp_path):
    copy = shutil.copytree(shrunken, tmp_path / "shrunken")
    run(copy, twelve[:1], "--no-image")
    assert "keeping 1 caption" in run(shrunken, twelve[:1], "--no-image").stderr
    (copy / "generation_config.json").write_text('{"repetition_penalty": 2.0}')
    assert "--overwrite" in run(copy, twelve[:1], "--no-image", exit_code=2).stderr


def test_predictions_beside_their_checkpoint_do_not_change_it(cli, shrunken, news, tmp_path):
    copy = shutil.copytree(shrunken, tmp_path / "shrunken")
    command = ["predict", f"hf:{copy}", "--dataset", news, "--no-image", "--max-new-tokens", 1]
    cli(*command, "--sample", 1, "-o", copy / "preds.jsonl")
    assert "keeping 1 caption" in cli(*command, "--sample", 2, "-o", copy / "preds.jsonl").stderr
    weights = ["-o", copy / "model.safetensors", "--overwrite"]
    assert "never written over" in cli(*command, *weights, exit_code=2).stderr


def test_smolvlm_is_refused_an_image_under_version_4(run, shrunken, twelve, monkeypatch):
    monkeypatch.setattr("newscap_bench.neural.chat_model.transformers.__version__", "4.57.6")
    assert "scrambles the image" in run(shrunken, twelve, exit_code=2).stderr
    run(shrunken, twelve, "--no-image", "--dry-run")


@SEES_SMOLVLM
def test_examples_with_their_images(run, shrunken, twelve, output, tmp_path):
    training = [replace(story, article="Other news.") for story in stories(tmp_path, 1, "train")]
    lengths = []
    for shots in ([], ["--shots", 1], ["--shots", 1, "--shot-images"]):
        run(shrunken, [*training, *twelve[:2]], *ONE_TILE, *shots, "--overwrite")
        lengths.append(read_lines(output)[0]["usage"]["prompt_tokens"])
    assert lengths[0] < lengths[1] and lengths[2] - lengths[1] >= 64, "the tokens of an image"


def test_a_lora_adapter_captions_as_the_merged_model_does(run, shrunken, twelve, output, tmp_path):
    import peft

    model = transformers.AutoModelForImageTextToText.from_pretrained(shrunken)
    settings = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    torch.manual_seed(0)
    adapted = peft.get_peft_model(model, settings)
    adapted.save_pretrained(tmp_path / "adapter")
    shutil.copytree(shrunken, tmp_path / "merged")
    adapted.merge_and_unload().save_pretrained(tmp_path / "merged")
    captions = []
    for folder in (shrunken, tmp_path / "merged", tmp_path / "adapter"):
        run(folder, twelve[:2], "--no-image", "--overwrite")
        captions.append([line["raw"] for line in read_lines(output)])
    assert captions[0] != captions[1] == captions[2]
    line = read_lines(output)[0]
    assert (line["model"], line["base_model"]) == ("adapter", "shrunken")
    assert line["revision"] != line["base_revision"]

    file = tmp_path / "adapter" / "adapter_config.json"
    saved = json.loads(file.read_text())
    for change, message in [
        ({"target_modules": ["k_proj"]}, "adapter keys"),
        ({"base_model_name_or_path": "/gone"}, "Correct its base_model_name_or_path"),
        ({"base_model_name_or_path": SMOLVLM, "revision": "v1"}, "asks for revision 'v1'"),
    ]:
        file.write_text(json.dumps(saved | change))
        assert message in run(file.parent, twelve, "--no-image", "--overwrite", exit_code=2).stderr


@pytest.mark.parametrize(("device", "chosen"), [("auto", "mps"), ("cpu", "cpu")])
def test_auto_takes_the_gpu_of_a_mac(monkeypatch, device, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device(device, or_apple=True).type == chosen


@pytest.fixture(scope="module")
def text_only(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    tokeniser = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    config = transformers.LlamaConfig(vocab_size=len(tokeniser), num_attention_heads=2, **SMALL)
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return folder


def test_a_text_only_model(run, text_only, twelve, output):
    assert "Pass --no-image" in run(text_only, twelve[:2], exit_code=2).stderr
    run(text_only, twelve[:2], "--no-image", "--set", "num_beams=2")
    assert all(line["caption"] and "News" not in line["raw"] for line in read_lines(output))


def test_a_template_that_opens_a_thought(run, text_only, twelve, output, tmp_path):
    copy = shutil.copytree(text_only, tmp_path / "thinker")
    ending = "<think>\n{% if enable_thinking is false %}\n</think>\n{% endif %}"
    (copy / "chat_template.jinja").write_text("{{ messages[0].content }}" + ending)
    said = run(copy, twelve, "--no-image", exit_code=2).stderr
    assert "first 5 samples all failed" in said and "is reasoning, not a caption" in said
    run(copy, twelve[:2], "--no-image", "--processor-option", "enable_thinking=false")
    assert all(line["caption"] for line in read_lines(output))


def test_running_out_of_memory_names_the_size_of_the_image(run, text_only, twelve, monkeypatch):
    def generate(*arguments, **options):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(transformers.LlamaForCausalLM, "generate", generate)
    assert "--image-size" in run(text_only, twelve, "--no-image", exit_code=2).stderr


def blip_parts(folder):
    folder.mkdir()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "photo", "of"]
    (folder / "vocab.txt").write_text("\n".join([*words, *(f"word{n}" for n in range(200))]))
    tokeniser = transformers.BertTokenizerFast.from_pretrained(folder)
    tower = {**SMALL, "num_attention_heads": 2, "initializer_range": 1.0}
    text = {**tower, "vocab_size": len(tokeniser), "encoder_hidden_size": 16}
    images = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    torch.manual_seed(0)
    return tokeniser, images, text, {**tower, "image_size": 32}


@pytest.fixture
def long_stories(twelve):
    return [replace(story, article="A photo, of. " * 200) for story in twelve[:2]]


def test_blip_captions_as_it_does_when_called_directly(run, long_stories, output, tmp_path):
    folder = tmp_path / "blip"
    tokeniser, images, text, vision = blip_parts(folder)
    text |= {"bos_token_id": 2, "sep_token_id": 3}
    config = transformers.BlipConfig(text_config=text, vision_config=vision)
    model = transformers.BlipForConditionalGeneration(config).eval()
    processor = transformers.BlipProcessor(images, tokeniser)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    (tmp_path / "opening.txt").write_text("a photo of")
    for options, opening in ([], None), (["--prompt", tmp_path / "opening.txt"], "a photo of"):
        run(folder, long_stories, *options, "--overwrite")
        inputs = processor(Image.open(long_stories[1].image), opening, return_tensors="pt")
        whole = processor.decode(model.generate(**inputs, max_new_tokens=4)[0], True)
        line = read_lines(output)[1]
        assert f"{opening or ''} {line['raw']}".strip() == whole
        assert line["prompt_settings"]["context"] == "none"
    for options, message in [
        (["--no-image"], "needs an image"),
        (["--context", "article"], "follows no instruction"),
    ]:
        assert message in run(folder, long_stories, *options, exit_code=2).stderr


def test_instructblip_reads_500_words(run, long_stories, output, tmp_path):
    folder = tmp_path / "blip"
    tokeniser, images, text, vision = blip_parts(folder)
    reader = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    processor = transformers.InstructBlipProcessor(images, reader, tokeniser, num_query_tokens=4)
    config = transformers.InstructBlipConfig(
        vision_config=vision,
        qformer_config=text,
        text_config={**SMALL, "model_type": "llama", "vocab_size": len(reader)}
        | {"num_attention_heads": 2},
        num_query_tokens=4,
        image_token_index=reader.convert_tokens_to_ids("<image>"),
    )
    transformers.InstructBlipForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    run(folder, long_stories)
    limit = config.qformer_config.max_position_embeddings
    assert all(line["usage"]["prompt_tokens"] > limit for line in read_lines(output))
    assert "needs an image" in run(folder, long_stories, "--no-image", exit_code=2).stderr


@pytest.mark.parametrize("kind", ["blip-2", "paligemma"])
def test_a_model_that_needs_an_image_is_refused_without_its_weights(run, twelve, tmp_path, kind):
    transformers.AutoConfig.for_model(kind).save_pretrained(tmp_path / kind)
    assert "needs an image" in run(tmp_path / kind, twelve, "--no-image", exit_code=2).stderr


def test_no_code_of_a_repository_is_run(run, twelve, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForImageTextToText": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    assert "custom code" in run(tmp_path, twelve, exit_code=2).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--processor-option", "do_image_spliting=false"], "do_image_splitting"),
        (["--processor-option", "trust_remote_code=true"], "has an option"),
        (["--set", "trust_remote_code=true"], "cannot pass"),
        (["--set", "num_return_sequences=2"], "cannot pass"),
        (["--base-url", "x"], "no use for --base-url"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(run, shrunken, twelve, options, message):
    assert message in run(shrunken, twelve, "--no-image", *options, exit_code=2).stderr


def test_a_model_that_lacks_weights_is_refused(run, shrunken, twelve, tmp_path):
    copy = shutil.copytree(shrunken, tmp_path / "deeper")
    config = json.loads((copy / "config.json").read_text())
    config["text_config"]["num_hidden_layers"] = 2
    (copy / "config.json").write_text(json.dumps(config))
    assert "lacks weights" in run(copy, twelve, "--no-image", exit_code=2).stderr


@pytest.fixture
def real_server(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = free.getsockname()
    model = f"--force-model={SMOLLM}" if IS_VERSION_4 else SMOLLM
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--device=cpu"]
    command += ["--dtype=float32", f"--host={address[0]}", f"--port={address[1]}"]
    log = tmp_path / "server.log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            deadline = time.monotonic() + 600
            while not _is_listening(address):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)
            yield f"http://{address[0]}:{address[1]}/v1"
        finally:
            server.terminate()


def _is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def test_transformers_serve_answers_as_the_same_model_does_here(
    cli, run, real_server, twelve, output, tmp_path
):
    run(SMOLLM, twelve[:2], "--no-image", "--max-new-tokens", 8)
    served = tmp_path / "served.jsonl"
    options = ["--base-url", real_server, "--dataset", "for-hf", "--no-image", "-o", served]
    if IS_VERSION_4:  # Its server streams unasked, which must not end as empty captions.
        refused = cli("predict", f"api:{SMOLLM}", *options, "--max-new-tokens", 8, exit_code=2)
        assert "the reply is no chat completion" in refused.stderr and not served.exists()
        return
    wrong = cli("predict", "api:another", *options, exit_code=2)
    assert SMOLLM in wrong.stderr, "the server names the model that it has"
    with_image = [option for option in options if option != "--no-image"]
    dropped = cli("predict", f"api:{SMOLLM}", *with_image, "--max-new-tokens", 1, exit_code=2)
    assert "seems to drop it" in dropped.stderr
    cli("predict", f"api:{SMOLLM}", *options, "--max-new-tokens", 8)
    for here, there in zip(read_lines(output), read_lines(served), strict=True):
        for field in ("caption", "truncated", "usage", "prompt_hash", "decoding"):
            assert here[field] == there[field]


@SEES_SMOLVLM
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16, torch.float16])
def test_a_gpu_runs_the_weights_in_their_own_type(run, shrunken, twelve, output, tmp_path, stored):
    folder, seen = shutil.copytree(shrunken, tmp_path / "model"), set()
    model = transformers.AutoModelForImageTextToText.from_pretrained(shrunken, dtype=stored)
    model.save_pretrained(folder)

    def note(module, inputs):
        if isinstance(module, torch.nn.Linear):
            seen.add((inputs[0].device.type, inputs[0].dtype))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        run(folder, twelve[:4], *ONE_TILE)
    assert seen == {("cuda", stored)}
    assert len({line["caption"] for line in read_lines(output)}) > 1
