"""To be deleted once the checks before a run load `Clip` themselves."""

import torch

from newscap_bench.neural.clip import Clip


def load_image_encoder(name: str, device: torch.device) -> Clip:
    return Clip(name, device, needs_text=False, option="--set image_encoder=NAME")
