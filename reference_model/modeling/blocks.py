"""The two kinds of block that the added modules are made of. As in BART, norms follow residuals."""

from typing import Any, TypeAlias

from torch import Tensor, nn
from transformers.models.bart.modeling_bart import BartAttention

# A BartConfig. That class declares every size optional, and a loaded one has them all.
Config: TypeAlias = Any


class FeedForwardBlock(nn.Module):
    def __init__(self, config: Config, inner_width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(config.d_model, inner_width),
            nn.GELU(),
            nn.Dropout(config.activation_dropout),
            nn.Linear(inner_width, config.d_model),
            nn.Dropout(config.dropout),
        )
        self.norm = nn.LayerNorm(config.d_model)

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = self.norm(states + self.layers(states))
        return output


class AttentionBlock(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention = BartAttention(
            config.d_model, config.encoder_attention_heads, config.attention_dropout, config=config
        )
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.d_model)

    def forward(self, queries: Tensor, source: Tensor, source_mask: Tensor | None) -> Tensor:
        """`queries` (B, Q, D) read keys and values made from `source` (B, K, D)."""
        read, _ = self.attention(
            queries, key_value_states=source, attention_mask=key_mask(source_mask)
        )
        output: Tensor = self.norm(queries + self.dropout(read))
        return output


def key_mask(mask: Tensor | None) -> Tensor | None:
    """(B, K) as fused attention takes it: the same for every head and query."""
    return None if mask is None else mask[:, None, None, :]


def initialise(module: nn.Module) -> None:
    """New weights are normal with deviation 0.02, like BART's own before pretraining."""
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear):
        nn.init.zeros_(module.bias)
