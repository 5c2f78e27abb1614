"""What the model reads: a sample as numbers, and several of them padded into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Tokens = NDArray[np.int32]
Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Batch:
    """A field is None when the part that reads it is switched off."""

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
        return Batch(**{name: tensor.to(device) for name, tensor in self._tensors().items()})

    def rows(self, chosen: slice) -> "Batch":
        """Some of the samples, with the whole batch's padding."""
        return Batch(**{name: tensor[chosen] for name, tensor in self._tensors().items()})

    def _tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}


@dataclass(slots=True)
class Example:
    """The fields of `Batch`, for one sample and without padding."""

    id: str
    article: Tokens
    image: Vectors | None = None
    faces: Vectors | None = None
    chain: Tokens | None = None
    caption: Tokens | None = None
    caption_names: list[list[int]] | None = None
    colam_target: Vectors | None = None
    flipped_image: Vectors | None = None
    """The mirrored image's vector, which a training step may take in place of `image`."""


def collate(examples: Sequence[Example], chain_length: int, pad: int) -> Batch:
    """Pad to the batch's longest; only the name chain has a fixed length."""

    def column(name: str) -> list[Any]:
        rows = [getattr(example, name) for example in examples]
        return [] if rows[0] is None else rows

    fields: dict[str, Any] = {}
    for name in ("article", "caption"):
        if rows := column(name):
            fields[name], fields[f"{name}_mask"] = _padded(rows, pad, np.int64)
    if rows := column("chain"):
        fields["chain"], fields["chain_mask"] = _padded(rows, pad, np.int64, chain_length)
    if rows := column("faces"):
        fields["faces"], fields["face_mask"] = _padded(rows, 0, np.float32)
    for name in ("image", "colam_target"):
        if rows := column(name):
            fields[name] = torch.from_numpy(np.stack(rows))
    if rows := column("caption_names"):
        tokens = max(len(name) for names in rows for name in names)
        ids = np.full((len(rows), max(map(len, rows)), tokens), -1)
        for row, names in enumerate(rows):
            for index, name_ids in enumerate(names):
                ids[row, index, : len(name_ids)] = name_ids
        fields["caption_names"] = torch.from_numpy(np.where(ids < 0, pad, ids))
        fields["caption_names_mask"] = torch.from_numpy(ids >= 0)
    return Batch(**fields)


def _padded(
    rows: Sequence[NDArray[Any]], fill: int, dtype: type, at_least: int = 1
) -> tuple[Tensor, Tensor]:
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(max(lengths.max(), at_least)) < lengths[:, None]
    values: NDArray[Any] = np.full((*mask.shape, *rows[0].shape[1:]), fill, dtype)
    values[mask] = np.concatenate(rows)
    return torch.from_numpy(values), torch.from_numpy(mask)
