"""What the authors' released code (tingyu215/VACNIC) computes, where the paper says otherwise.

All of it is for `--recipe authors`. docs/model.md lists the differences, and the tests compare
these classes and functions with values that their code computed.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import BartForConditionalGeneration

from newscap_bench.errors import InputError
from reference_model.config.settings import Settings
from reference_model.modeling.backbones import Tokeniser
from reference_model.modeling.batch import Batch, Example
from reference_model.modeling.blocks import Config, initialise
from reference_model.modeling.captioner import CaptionModel, Encoded, Gather
from reference_model.modeling.face_naming import ADDED_TOKENS, FaceNamingLayer
from reference_model.modeling.losses import contrastive_loss, face_name_similarities

_CAPTION_NAME_TOKENS = 18
# In each block of an image tower: the two MLP layers and the attention's output projection, under
# open_clip's names and under transformers'. The queries, keys and values are not among them.
_REDRAWN_LAYERS = ("mlp.c_fc", "mlp.c_proj", "mlp.fc1", "mlp.fc2", "attn.out_proj")


def model_class(settings: Settings) -> type[CaptionModel]:
    return AuthorsModel if settings.computation == "authors" else CaptionModel


class AuthorsFaceNamingLayer(FaceNamingLayer):
    def __init__(self, config: Config, settings: Settings) -> None:
        super().__init__(config, settings)
        self.name_attention.dropout.p = 0.0
        # The linear layers keep their positions, and so the names of their weights.
        self.shorten[1] = nn.Sequential(nn.GELU(), nn.Dropout(config.activation_dropout))
        self.shorten.append(nn.Dropout(config.dropout))

    def shortened(self, chain: Tensor) -> Tensor:
        """Reshaped where the paper transposes, so the map runs over neighbouring values."""
        samples, positions, width = chain.shape
        names: Tensor = self.shorten(chain.reshape(samples, width, positions))  # (B, D, L)
        return names.reshape(samples, -1, width)


class AuthorsModel(CaptionModel):
    def __init__(
        self,
        bart: BartForConditionalGeneration,
        settings: Settings,
        image_width: int = 0,
        face_width: int = 0,
    ) -> None:
        super().__init__(bart, settings, image_width, face_width)
        config = self.config
        if settings.names == "face-naming":
            for layer in self.fusion:
                layer.face_naming = AuthorsFaceNamingLayer(config, settings).apply(initialise)
        if self.name_embedding is not None:
            tokens = self.name_embedding.tokens
            tokens.padding_idx = config.pad_token_id  # Its row gets no gradient.
            nn.init.zeros_(tokens.weight[config.pad_token_id])
        # This comes last, because it raises config.vocab_size, from which the ids above count.
        bart.resize_token_embeddings(config.vocab_size + len(ADDED_TOKENS), mean_resizing=False)

    def encode(self, batch: Batch) -> Encoded:
        """A padded face is all ones. Attention ignores it, and the face naming loss does not."""
        if batch.faces is not None and batch.face_mask is not None:
            faces = batch.faces.masked_fill(~batch.face_mask[..., None], 1.0)
            batch = dataclasses.replace(batch, faces=faces)
        return super().encode(batch)

    def contrasts(self, example: Example) -> bool:
        return True

    def naming_loss(self, faces: Tensor, batch: Batch, gather: Gather) -> Tensor:
        """All padding counts, so this loss depends on the longest lists and name in the batch."""
        names = self.name_vectors(batch)
        # The masks only leave out the rows by which `gather` evens out the processes' shares.
        face_mask = gather(faces.new_ones(faces.shape[:2], dtype=torch.bool))
        name_mask = gather(names.new_ones(names.shape[:2], dtype=torch.bool))
        to_names, to_faces = face_name_similarities(
            gather(faces), face_mask, gather(names), name_mask
        )
        # Transposed, so that each of equations 1 and 2 is normalised over the other's set.
        return contrastive_loss(to_names.T, to_faces.T, face_mask.any(dim=1))

    @torch.no_grad()
    def name_vectors(self, batch: Batch) -> Tensor:
        """(B, M, D). A short list is filled with <NONAME>, and a name's mean includes <pad>."""
        assert batch.caption_names is not None and batch.caption_names_mask is not None
        assert self.name_embedding is not None
        config, ids = self.config, batch.caption_names.clone()
        noname = [config.bos_token_id, config.vocab_size - 1, config.eos_token_id]
        is_missing = ~batch.caption_names_mask.any(dim=2)
        ids[is_missing, : len(noname)] = ids.new_tensor(noname)
        # The embedding has no more positions than the chain.
        embedded: Tensor = self.name_embedding(ids[:, :, : self.settings.chain_length])
        return embedded.mean(dim=2)


def chain_names(names: Sequence[str]) -> list[str]:
    """Without any name that is listed twice or stands inside another, as "Ann" in "Anna Lee"."""
    counts = Counter(names)
    # No name holds this separator, so one that occurs once in the text is part of no other.
    text = "\0".join(counts)
    return [name for name in names if counts[name] == 1 and text.count(name) == 1]


def chain(names: Sequence[str], text: str, tokeniser: Tokeniser, limit: int) -> list[int]:
    """The name chain, for the article's names and the text that BART is given, before its cut."""
    spelled = _as_spelled_in(text, chain_names(names)[:limit], tokeniser)
    ids = [token for name in spelled for token in (*name, tokeniser.ent)]
    return tokeniser.enclose(ids or [tokeniser.noname], limit)


def caption_names(names: Sequence[str], caption: str, tokeniser: Tokeniser) -> list[list[int]]:
    """Each between <s> and </s>, with <NONAME> last. The name that fills the budget stays whole."""
    kept, spent = [], 0
    for name in _as_spelled_in(caption, names, tokeniser):
        kept.append(name)
        spent += len(name) + 1
        if spent > _CAPTION_NAME_TOKENS:
            break
    return [[tokeniser.start, *name, tokeniser.end] for name in [*kept, [tokeniser.noname]]]


def _as_spelled_in(text: str, names: Sequence[str], tokeniser: Tokeniser) -> list[list[int]]:
    """Each name's tokens: with a leading space if the text has those, and otherwise without."""
    if not names:
        return []
    text_ids, *spaced = tokeniser.encode([text, *(f" {name}" for name in names)])
    # One character for each token, so that the search is for a substring.
    searched = "".join(map(chr, text_ids))
    return [
        with_space if "".join(map(chr, with_space)) in searched else without
        for with_space, without in zip(spaced, tokeniser.encode(names), strict=True)
    ]


@torch.no_grad()
def reinitialise(image_tower: nn.Module, seed: int) -> None:
    """Do to a CLIP what loading it as a part of BART does: draw its linear layers anew."""
    layers = [
        layer
        for name, layer in image_tower.named_modules()
        if isinstance(layer, nn.Linear) and name.endswith(_REDRAWN_LAYERS)
    ]
    if not layers:
        raise InputError(
            "The image encoder is no CLIP, so it cannot be re-initialised as the authors' is. "
            "Name a CLIP with --set image_encoder=..., or use --set reinitialise_clip=false."
        )
    # Drawn on the CPU, so that a seed gives the same encoder on any device.
    generator = torch.Generator().manual_seed(seed)
    for layer in layers:
        layer.weight.copy_(torch.normal(0.0, 0.02, layer.weight.shape, generator=generator))
        layer.bias.zero_()


def learning_rate(settings: Settings, step: int, total_steps: int) -> float:
    """The paper's warm-up and decay, but starting at zero."""
    warmup = settings.warmup * total_steps
    if step < warmup:
        return settings.learning_rate * step / max(warmup, 1)
    return settings.learning_rate * (total_steps - step) / max(total_steps - warmup, 1)


def update_embedding_again(model: CaptionModel, optimiser: torch.optim.Optimizer) -> None:
    """Call this after a step. Their optimiser lists the tied embedding as two parameters."""
    embedding = model.bart.model.shared.weight
    for weight in model.parameters():
        if weight is not embedding:
            weight.grad = None
    optimiser.step()
