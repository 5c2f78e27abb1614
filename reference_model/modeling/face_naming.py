"""Section 3.3: the chain of the article's names reads the faces, and becomes H_E."""

import torch
from torch import Tensor, nn

from reference_model.config.settings import Settings
from reference_model.modeling.blocks import AttentionBlock, Config, FeedForwardBlock

# Their ids follow BART's vocabulary.
ADDED_TOKENS = ("<ENT>", "<NONAME>")


class NameEmbedding(nn.Module):
    """H_N. A layer of its own, shaped like BART's: tokens plus positions, then a norm."""

    def __init__(self, config: Config, chain_length: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(config.vocab_size + len(ADDED_TOKENS), config.d_model)
        self.positions = nn.Embedding(chain_length, config.d_model)
        self.norm = nn.LayerNorm(config.d_model)
        self.scale = config.d_model**0.5 if config.scale_embedding else 1.0

    def forward(self, ids: Tensor) -> Tensor:
        """(..., tokens) -> (..., tokens, D)"""
        positions = self.positions.weight[: ids.shape[-1]]
        embedded: Tensor = self.norm(self.tokens(ids) * self.scale + positions)
        return embedded


class FaceNamingLayer(nn.Module):
    """The face naming module's share of one encoder layer."""

    def __init__(self, config: Config, settings: Settings) -> None:
        super().__init__()
        length = settings.name_length
        self.face_block = FeedForwardBlock(config, settings.face_ffn_width)
        self.name_attention = AttentionBlock(config)
        self.shorten = nn.Sequential(
            nn.Linear(settings.chain_length, 4 * length), nn.GELU(), nn.Linear(4 * length, length)
        )
        self.norm = nn.LayerNorm(config.d_model)

    def forward(
        self, faces: Tensor, face_mask: Tensor, chain: Tensor, chain_mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The next layer's faces (B, F, D) and chain (B, C, D), and this layer's H_E (B, L, D)."""
        faces = self.face_block(faces)
        # Prefix-augmented attention over [H_F; H_N]. With every face masked it is self-attention.
        chain = self.name_attention(
            chain, torch.cat([faces, chain], dim=1), torch.cat([face_mask, chain_mask], dim=1)
        )
        return faces, chain, self.norm(self.shortened(chain))

    def shortened(self, chain: Tensor) -> Tensor:
        """(B, C, D) -> (B, L, D). The map runs over positions, so a chain is always C long."""
        names: Tensor = self.shorten(chain.transpose(1, 2))
        return names.transpose(1, 2)
