"""Section 3.5: the face naming loss, the caption loss and the total. CoLaM is in colam.py."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from reference_model.config.settings import Settings

# Stands for minus infinity, whose gradient would be NaN in a row that is all padding.
_NEVER = -1e9


def face_naming_loss(faces: Tensor, face_mask: Tensor, names: Tensor, name_mask: Tensor) -> Tensor:
    """Equations 1 to 3, averaged over the samples that have a face; the others take no part.

    `faces` is (B, F, D) and `names` is (B, M, D), where every sample has at least <NONAME>.
    """
    similarities = face_name_similarities(faces, face_mask, names, name_mask)
    return contrastive_loss(*similarities, face_mask.any(dim=1))


def face_name_similarities(
    faces: Tensor, face_mask: Tensor, names: Tensor, name_mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Two (B, B) matrices, whose [k, l] are sim(F_k, N_l) and sim(N_l, F_k)."""
    with torch.autocast(faces.device.type, enabled=False):
        # a[k, l, i, j] is A for face i of sample k and name j of sample l.
        a = torch.einsum("kid,ljd->klij", faces.float(), names.detach().float())
    is_face, is_name = face_mask[:, None, :], name_mask[None, :, :]
    best_name = a.masked_fill(~is_name[:, :, None, :], _NEVER).amax(dim=3)  # (B, B, F)
    best_face = a.masked_fill(~is_face[:, :, :, None], _NEVER).amax(dim=2)  # (B, B, M)
    return _mean(best_name, is_face), _mean(best_face, is_name)


def contrastive_loss(sim_faces_names: Tensor, sim_names_faces: Tensor, counts: Tensor) -> Tensor:
    """Among the samples that `counts` (B,) marks."""
    left_out = ~(counts[:, None] & counts[None, :])
    # Equation 1 sets a sample's names against every F_k; equation 2, its faces against every N_k.
    to_names = sim_faces_names.masked_fill(left_out, _NEVER).log_softmax(dim=0).diagonal()
    to_faces = sim_names_faces.masked_fill(left_out, _NEVER).log_softmax(dim=1).diagonal()
    return _mean(-(to_names + to_faces), counts)


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return values.masked_fill(~mask, 0).sum(dim=-1) / mask.sum(dim=-1).clamp(min=1)


def caption_loss(logits: Tensor, tokens: Tensor) -> Tensor:
    """Equation 5 for a batch's caption tokens (N,) and their logits (N, vocabulary).

    A mean, as in the authors' code. The equation's sum would drown the other two losses.
    """
    return cross_entropy(logits.float(), tokens)


class Losses(NamedTuple):
    """A loss that is switched off is zero."""

    caption: Tensor
    face_naming: Tensor
    colam: Tensor

    def total(self, settings: Settings) -> Tensor:
        """Equation 6."""
        return (
            self.caption
            + settings.face_naming_weight * self.face_naming
            + settings.colam_weight * self.colam
        )
