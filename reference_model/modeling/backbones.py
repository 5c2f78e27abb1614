"""Loading BART and its tokeniser from a hub name or a folder."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import (
    AutoConfig,
    AutoTokenizer,
    BartConfig,
    BartForConditionalGeneration,
    PreTrainedTokenizerFast,
)

from newscap_bench.errors import InputError, first_few
from newscap_bench.neural.loading import loading
from newscap_bench.system.storage import digest
from reference_model.config.settings import Settings
from reference_model.modeling.face_naming import ADDED_TOKENS

_OPTION = "--set bart=..."


def load_config(name: str, settings: Settings) -> BartConfig:
    with loading(name, _OPTION):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if not isinstance(config, BartConfig):
        raise InputError(f"{name} is a {config.model_type} model; the setting bart needs a BART.")
    prefix = settings.visual_length if settings.visual == "prefix" else 0
    for setting, positions in [
        ("max_article_tokens", settings.max_article_tokens + prefix),
        ("max_caption_tokens", settings.max_caption_tokens),
        ("max_length", settings.max_length),
    ]:
        if positions > config.max_position_embeddings:
            raise InputError(
                f"{name} has {config.max_position_embeddings} positions, and {setting} needs "
                f"{positions}. Lower it with --set {setting}=..."
            )
    if settings.dropout is not None:
        config.dropout = config.attention_dropout = config.activation_dropout = settings.dropout
    config.encoder_layerdrop = config.decoder_layerdrop = 0.0
    # The added attentions take their masks in the form of PyTorch's fused attention.
    config._attn_implementation = "sdpa"
    return config


def load_bart(settings: Settings) -> BartForConditionalGeneration:
    config = load_config(settings.bart, settings)
    with loading(settings.bart, _OPTION):
        loaded: Any = BartForConditionalGeneration.from_pretrained(
            settings.bart, config=config, dtype=torch.float32, output_loading_info=True
        )
    bart, report = loaded
    if missing := report["missing_keys"]:
        raise InputError(f"{settings.bart} lacks weights: {first_few(sorted(missing), 3)}.")
    if not all(weight.isfinite().all() for weight in bart.parameters()):
        raise InputError(f"{settings.bart} has weights that are NaN. Download or copy it again.")
    assert isinstance(bart, BartForConditionalGeneration)
    return bart


class Tokeniser:
    """BART's tokeniser. A "</s>" or "<mask>" in someone's text stays text, but for the authors."""

    def __init__(self, backend: Tokenizer, config: BartConfig, computation: str = "paper") -> None:
        backend.no_padding()
        backend.no_truncation()
        self.backend = backend
        self.config = config
        # A special token may lack its row, like bart-large-cnn's <mask>. Then no text becomes one.
        added = backend.get_added_tokens_decoder()
        beyond = range(config.vocab_size, backend.get_vocab_size())
        if not all(token in added and added[token].special for token in beyond):
            raise InputError(
                f"BART's tokeniser has {backend.get_vocab_size():,} tokens and its weights have "
                f"{config.vocab_size:,}. Save a model and a tokeniser that belong together."
            )
        self._reads_special = computation == "authors" and not beyond
        backend.encode_special_tokens = not self._reads_special
        assert isinstance(config.bos_token_id, int) and isinstance(config.eos_token_id, int)
        self.start, self.end = config.bos_token_id, config.eos_token_id
        self.pad = config.pad_token_id or 0
        self.ent, self.noname = range(config.vocab_size, config.vocab_size + len(ADDED_TOKENS))

    @classmethod
    def load(cls, settings: Settings) -> "Tokeniser":
        config = load_config(settings.bart, settings)
        with loading(settings.bart, _OPTION):
            try:
                loaded = AutoTokenizer.from_pretrained(settings.bart, trust_remote_code=False)
            except ValueError:  # transformers 5 saves a class name that 4 does not know.
                loaded = PreTrainedTokenizerFast.from_pretrained(settings.bart)
            # Without its files transformers makes a tokeniser of the special tokens alone.
            if len(loaded) <= len(loaded.all_special_tokens):
                raise FileNotFoundError("it has no tokeniser files.")
            return cls(loaded.backend_tokenizer, config, settings.computation)

    @cached_property
    def id(self) -> str:
        parts = [self.backend.to_str(), self.start, self.end, self.ent]
        if self._reads_special:
            parts.append("reads special tokens")
        return digest(*parts)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def enclose(self, ids: list[int], limit: int) -> list[int]:
        """Put `ids` between <s> and </s>, cut to `limit` tokens in all."""
        return [self.start, *ids[: limit - 2], self.end]

    def decode(self, ids: list[int]) -> str:
        """One line of text, without the special tokens."""
        return " ".join(self.backend.decode(ids, skip_special_tokens=True).split())
