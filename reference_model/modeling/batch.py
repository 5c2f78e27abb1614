"""What the model reads. A field is None when the part that reads it is switched off."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    article: Tensor  # (B, T) token ids
    article_mask: Tensor  # (B, T)
    image: Tensor | None = None  # (B, image width)
    faces: Tensor | None = None  # (B, F, face width)
    face_mask: Tensor | None = None  # (B, F)
    chain: Tensor | None = None  # (B, C) token ids of the article's names
    chain_mask: Tensor | None = None  # (B, C)

    # Only in training.
    caption: Tensor | None = None  # (B, S) token ids, from <s> to </s>
    caption_mask: Tensor | None = None  # (B, S)
    caption_names: Tensor | None = None  # (B, M, tokens), <NONAME> among them
    caption_names_mask: Tensor | None = None  # (B, M, tokens)
    colam_target: Tensor | None = None  # (B, D) the frozen BART's pooled states

    def to(self, device: torch.device) -> "Batch":
        tensors = {field.name: getattr(self, field.name) for field in fields(self)}
        return Batch(**{name: t.to(device) for name, t in tensors.items() if t is not None})
