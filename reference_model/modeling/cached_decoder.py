"""BART's decoder, run a token at a time with a key-value cache.

transformers keeps a copy of the article's keys and values for every beam, and reorders them at
every step. Here the beams of a sample are several queries into one copy, which never moves.
"""

from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.bart.modeling_bart import BartAttention, BartDecoder, BartDecoderLayer

from reference_model.modeling.blocks import key_mask

KeysValues = tuple[Tensor, Tensor]  # Each is (rows, heads, positions, head width).


class CachedDecoder:
    def __init__(self, decoder: BartDecoder, article: Tensor, article_mask: Tensor) -> None:
        self._decoder = decoder
        self._heads = decoder.config.decoder_attention_heads
        self._layers = cast(list[BartDecoderLayer], list(decoder.layers))
        self._article = [self._keys_values(layer.encoder_attn, article) for layer in self._layers]
        self._article_mask = article_mask
        self._past: list[KeysValues] = []
        self._position = 0

    def step(self, tokens: Tensor) -> Tensor:
        """The states (B, beams, D) that follow each beam's newest token (B, beams)."""
        decoder = self._decoder
        position = decoder.embed_positions.weight[self._position + decoder.embed_positions.offset]
        states: Tensor = decoder.layernorm_embedding(decoder.embed_tokens(tokens) + position)
        for index, layer in enumerate(self._layers):
            beams = states.flatten(0, 1)[:, None]  # (B * beams, 1, D)
            past = self._remember(index, self._keys_values(layer.self_attn, beams))
            read = self._attend(layer.self_attn, beams, past).view_as(states)
            states = layer.self_attn_layer_norm(states + read)
            read = self._attend(
                layer.encoder_attn, states, self._article[index], self._article_mask
            )
            states = layer.encoder_attn_layer_norm(states + read)
            change = layer.fc2(layer.activation_fn(layer.fc1(states)))
            states = layer.final_layer_norm(states + change)
        self._position += 1
        return states

    def keep_beams(self, rows: Tensor) -> None:
        """Continue from these rows of the last step's (B * beams)."""
        self._past = [(k.index_select(0, rows), v.index_select(0, rows)) for k, v in self._past]

    def keep_samples(self, samples: Tensor) -> None:
        self._article = [(keys[samples], values[samples]) for keys, values in self._article]
        self._article_mask = self._article_mask[samples]

    def _remember(self, layer: int, new: KeysValues) -> KeysValues:
        if self._position == 0:
            self._past.append(new)
        else:
            keys, values = self._past[layer]
            self._past[layer] = torch.cat([keys, new[0]], 2), torch.cat([values, new[1]], 2)
        return self._past[layer]

    def _keys_values(self, attention: BartAttention, source: Tensor) -> KeysValues:
        keys, values = attention.k_proj(source), attention.v_proj(source)
        return self._split(keys).contiguous(), self._split(values).contiguous()

    def _attend(
        self,
        attention: BartAttention,
        states: Tensor,
        source: KeysValues,
        mask: Tensor | None = None,
    ) -> Tensor:
        queries = self._split(attention.q_proj(states))
        read = scaled_dot_product_attention(queries, *source, attn_mask=key_mask(mask))
        output: Tensor = attention.out_proj(read.transpose(1, 2).flatten(2))
        return output

    def _split(self, states: Tensor) -> Tensor:
        """(rows, positions, D) -> (rows, heads, positions, head width)"""
        heads: Tensor = states.unflatten(2, (self._heads, -1))
        return heads.transpose(1, 2)
