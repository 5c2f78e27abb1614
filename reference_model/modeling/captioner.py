"""Section 3.1: BART, with whichever modules the settings switch on."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from torch.utils.checkpoint import checkpoint
from transformers import BartForConditionalGeneration

from reference_model.config.settings import Settings
from reference_model.modeling.batch import Batch, Example
from reference_model.modeling.blocks import Config, initialise
from reference_model.modeling.colam import colam_loss, masked_mean, teacher_forced
from reference_model.modeling.face_naming import NameEmbedding
from reference_model.modeling.fusion import FusionLayer, Streams, VisualMLP
from reference_model.modeling.losses import Losses, caption_loss, face_naming_loss

Gather = Callable[[Tensor], Tensor]
"""Adds other processes' samples to the contrastive batch."""


class Encoded(NamedTuple):
    states: Tensor  # (B, T, D): all that the decoder sees
    mask: Tensor  # (B, T)
    faces: Tensor | None = None  # (B, F, D) from the last layer


class CaptionModel(nn.Module):
    def __init__(
        self,
        bart: BartForConditionalGeneration,
        settings: Settings,
        image_width: int = 0,
        face_width: int = 0,
    ) -> None:
        super().__init__()
        self.settings = settings
        config: Config = bart.config
        self.config = config
        self.visual = self.face_projection = self.name_embedding = None
        if settings.visual != "off":
            self.visual = VisualMLP(settings, image_width, config.d_model)
        if settings.names != "off":
            self.face_projection = nn.Linear(face_width, config.d_model)
            self.name_embedding = NameEmbedding(config, settings.chain_length)
        self.fusion = nn.ModuleList()
        if settings.visual == "cross-attention" or settings.names != "off":
            self.fusion.extend(FusionLayer(config, settings) for _ in range(config.encoder_layers))
        self.apply(initialise)

        # BART joins after that, so that it keeps its pretrained weights.
        self.bart = bart
        if settings.freeze_bart:
            bart.requires_grad_(False)
        if settings.gradient_checkpointing:
            # transformers 5 renamed this method, and warns about the old name.
            renamed = getattr(bart, "activation_checkpointing_enable", None)
            (renamed or bart.gradient_checkpointing_enable)({"use_reentrant": False})
        if self.name_embedding is not None and settings.copy_name_embeddings:
            with torch.no_grad():
                self.name_embedding.tokens.weight[: config.vocab_size] = bart.model.shared.weight

    def encode(self, batch: Batch) -> Encoded:
        encoder = self.bart.model.encoder
        embedded, mask = encoder.embed_tokens(batch.article), batch.article_mask
        image = None if self.visual is None else self.visual(batch.image)
        if not self.fusion:
            if image is not None:
                # Table 17's NewsMEP baseline: the image vectors go before the article.
                embedded = torch.cat([image, embedded], dim=1)
                mask = torch.cat([mask.new_ones(image.shape[:2]), mask], dim=1)
            return Encoded(encoder(inputs_embeds=embedded, attention_mask=mask)[0], mask)

        article = encoder.layernorm_embedding(embedded + encoder.embed_positions(batch.article))
        faces = chain = None
        if self.face_projection is not None and self.name_embedding is not None:
            faces = self.face_projection(batch.faces)
            chain = dropout(self.name_embedding(batch.chain), encoder.dropout, self.training)
        streams = Streams(dropout(article, encoder.dropout, self.training), image, faces, chain)
        for added, layer in zip(self.fusion, encoder.layers, strict=True):
            if self.training and self.settings.gradient_checkpointing:
                streams = checkpoint(added, layer, streams, batch, use_reentrant=False)
            else:
                streams = added(layer, streams, batch)
        return Encoded(streams.article, mask, streams.faces)

    def decode(self, encoded: Encoded, caption: Tensor) -> Tensor:
        """The unchanged decoder's last states (B, S, D). Being causal, it needs no padding mask."""
        states: Tensor = self.bart.model.decoder(
            input_ids=teacher_forced(caption, self.config.decoder_start_token_id),
            encoder_hidden_states=encoded.states,
            encoder_attention_mask=encoded.mask,
            use_cache=False,
        )[0]
        return states

    def logits(self, states: Tensor) -> Tensor:
        """(..., D) -> (..., vocabulary)"""
        weight, bias = self.bart.lm_head.weight, self.bart.final_logits_bias[0]
        return nn.functional.linear(states, weight, bias)

    def forward(self, batch: Batch, gather: Gather = lambda own: own) -> Losses:
        assert batch.caption is not None and batch.caption_mask is not None
        encoded = self.encode(batch)
        decoded = self.decode(encoded, batch.caption)
        # The vocabulary is wide, so padding is dropped before the output layer.
        real = batch.caption_mask
        caption = caption_loss(self.logits(decoded[real]), batch.caption[real])

        naming = colam = torch.zeros_like(caption)
        if batch.caption_names is not None:
            assert encoded.faces is not None
            naming = self.naming_loss(encoded.faces, batch, gather)
        if batch.colam_target is not None:
            states, mask = (decoded, real) if self.settings.colam == "decoder" else encoded[:2]
            colam = colam_loss(states, mask, batch.colam_target, self.settings.colam_margin)
        return Losses(caption, naming, colam)

    def naming_loss(self, faces: Tensor, batch: Batch, gather: Gather) -> Tensor:
        """For the last layer's faces (B, F, D). A name is the mean of its tokens' embeddings."""
        assert self.name_embedding is not None
        assert batch.face_mask is not None and batch.caption_names_mask is not None
        with torch.no_grad():
            tokens = self.name_embedding(batch.caption_names)
        return face_naming_loss(
            gather(faces),
            gather(batch.face_mask),
            gather(masked_mean(tokens, batch.caption_names_mask)),
            gather(batch.caption_names_mask.any(dim=2)),
        )

    def contrasts(self, example: Example) -> bool:
        """Whether the sample takes part in the face naming loss."""
        return example.faces is not None and len(example.faces) > 0
