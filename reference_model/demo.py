"""Pretraining the small BART and CLIP that stand in for the downloaded ones on the demo."""

import json
import random
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import BartConfig, BartForConditionalGeneration, PreTrainedTokenizerFast

from newscap_bench.datasets import load_dataset
from newscap_bench.datasets.sample import DatasetSample, full_text
from newscap_bench.datasets.store import DEMO
from newscap_bench.neural.loading import quiet
from newscap_bench.system.images import open_image
from newscap_bench.system.progress import say
from newscap_bench.system.storage import atomic_path
from reference_model.config.presets import Backbone, is_demo_sized, missing_backbones
from reference_model.config.settings import Settings
from reference_model.features.reader import reference_of
from reference_model.training.step import learning_rate

# In BART's order, which BartConfig's defaults assume.
_SPECIAL = {
    "bos_token": "<s>",
    "pad_token": "<pad>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
    "mask_token": "<mask>",
}
_START, _PAD, _END, _, _MASK = range(len(_SPECIAL))
_IGNORED = -100
_PASSAGE_SENTENCES = 3
_SPAN_CHANCE = 0.08
_IMAGE_SIZE = 32
_CONTEXT_TOKENS = 24
_SECONDS_BETWEEN_LINES = 10


def set_up(settings: Settings) -> None:
    """Call this before training. It does nothing unless the backbones are the demo's."""
    if is_demo_sized(settings):
        # Beside another busy process, several threads would mostly wait for one another.
        torch.set_num_threads(1)
    for backbone in missing_backbones(settings):
        pretrain(backbone)


def pretrain(backbone: Backbone) -> None:
    """On the demo's training split. Of several processes, one does the work."""
    backbone.folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(backbone.folder.with_suffix(".lock")):
        if backbone.folder.is_dir():
            return
        samples = list(load_dataset(DEMO, "train"))
        say(f"Pretraining a small {backbone.kind.upper()} on the demo's training split, once.")
        fit = _pretrain_bart if backbone.kind == "bart" else _pretrain_clip
        with atomic_path(backbone.folder) as draft:
            draft.mkdir()
            fit(backbone, samples, draft)


def _pretrain_bart(backbone: Backbone, samples: Sequence[DatasetSample], folder: Path) -> None:
    """With a tokeniser of its own. Like the real one, it learns to repair damaged text."""
    articles = dict.fromkeys(full_text(sample.headline, sample.article) for sample in samples)
    texts = [*articles, *map(reference_of, samples)]
    tokeniser = _learn_tokeniser(texts)
    documents = [
        [sentence.ids for sentence in tokeniser.encode_batch(re.split(r"(?<=\.)\s+", text))]
        for text in texts
    ]
    torch.manual_seed(0)
    chance = random.Random(0)
    model = BartForConditionalGeneration(_bart_config(backbone, tokeniser.get_vocab_size()))

    def batch_loss() -> Tensor:
        passages = [_passage(chance, d) for d in chance.choices(documents, k=backbone.batch_size)]
        damaged = _padded([_damaged(chance, passage) for passage in passages], _PAD)
        whole = _padded([[token for s in passage for token in s] for passage in passages], _IGNORED)
        loss: Tensor = model(damaged, damaged != _PAD, labels=whole, use_cache=False).loss
        return loss

    _fit(model, backbone, batch_loss)
    with quiet():
        model.save_pretrained(folder)
        PreTrainedTokenizerFast(tokenizer_object=tokeniser, **_SPECIAL).save_pretrained(folder)


def _learn_tokeniser(texts: Sequence[str]) -> Tokenizer:
    """Byte-level, so it spells any text. Each of the demo's words becomes one token."""
    tokeniser = Tokenizer(models.BPE())
    # A word is then the same token at the start of a text, of a paragraph, or after a space.
    tokeniser.normalizer = normalizers.Replace(Regex(r"\s+"), " ")
    tokeniser.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokeniser.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=list(_SPECIAL.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokeniser.train_from_iterator(texts, trainer)
    return tokeniser


def _bart_config(backbone: Backbone, vocabulary: int) -> BartConfig:
    return BartConfig(
        vocab_size=vocabulary,
        d_model=backbone.width,
        encoder_layers=backbone.layers,
        decoder_layers=backbone.layers,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=2 * backbone.width,
        decoder_ffn_dim=2 * backbone.width,
        max_position_embeddings=256,
        dropout=0.0,
        # BART's 0.02 suits its width of 768. So narrow a model would start with flat attention.
        init_std=0.6 * backbone.width**-0.5,
    )


def _passage(chance: random.Random, sentences: list[list[int]]) -> list[list[int]]:
    first = chance.randint(0, max(len(sentences) - _PASSAGE_SENTENCES, 0))
    return sentences[first : first + _PASSAGE_SENTENCES]


def _damaged(chance: random.Random, passage: list[list[int]]) -> list[int]:
    """BART's two noises: the sentences are shuffled, and spans give way to one <mask> each."""
    tokens = [token for sentence in chance.sample(passage, len(passage)) for token in sentence]
    kept, position = [], 0
    while position < len(tokens):
        masked = chance.random() < _SPAN_CHANCE
        kept.append(_MASK if masked else tokens[position])
        position += chance.randint(1, 3) if masked else 1
    return kept


def _padded(rows: list[list[int]], fill: int) -> Tensor:
    enclosed = [torch.tensor([_START, *row, _END]) for row in rows]
    return pad_sequence(enclosed, batch_first=True, padding_value=fill)


def _pretrain_clip(backbone: Backbone, samples: Sequence[DatasetSample], folder: Path) -> None:
    """Like the real one, it learns to match images with their captions."""
    import open_clip

    config = _clip_config(backbone)
    transform = open_clip.image_transform(_IMAGE_SIZE, is_train=False)
    images = torch.stack([transform(open_image(sample.image)) for sample in samples])
    texts = open_clip.tokenize(list(map(reference_of, samples)), _CONTEXT_TOKENS)
    torch.manual_seed(0)
    model = open_clip.CLIP(**config)
    contrast = open_clip.ClipLoss()

    def batch_loss() -> Tensor:
        batch = torch.randperm(len(samples))[: backbone.batch_size]
        loss: Tensor = contrast(*model(images[batch], texts[batch]))
        return loss

    _fit(model, backbone, batch_loss)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}, indent=2))


def _clip_config(backbone: Backbone) -> dict[str, Any]:
    tower = {"width": backbone.width, "layers": backbone.layers, "mlp_ratio": 2.0}
    return {
        "embed_dim": backbone.width // 2,
        "vision_cfg": {**tower, "image_size": _IMAGE_SIZE, "patch_size": 8, "head_width": 16},
        "text_cfg": {**tower, "context_length": _CONTEXT_TOKENS, "heads": 4},
    }


def _fit(model: nn.Module, backbone: Backbone, batch_loss: Callable[[], Tensor]) -> None:
    schedule = Settings(learning_rate=backbone.learning_rate, warmup=0.1)
    optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), fused=True)
    spoke = time.monotonic()
    model.train()
    for step in range(1, backbone.steps + 1):
        optimiser.param_groups[0]["lr"] = learning_rate(schedule, step - 1, backbone.steps)
        loss = batch_loss()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        if time.monotonic() - spoke > _SECONDS_BETWEEN_LINES or step == backbone.steps:
            say(f"step {step:,}/{backbone.steps:,}  loss {loss.item():.3f}")
            spoke = time.monotonic()
