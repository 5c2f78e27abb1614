"""Section 3.2 and Appendix B: from the frozen image encoder's vector to H_V."""

from torch import Tensor, nn

from reference_model.settings import Settings


class VisualMLP(nn.Module):
    def __init__(self, settings: Settings, image_width: int, model_width: int) -> None:
        super().__init__()
        self.length = settings.visual_length
        width = settings.visual_width or image_width
        hidden = settings.visual_hidden or max(width * self.length // 2, 1)
        self.layers = nn.Sequential(
            nn.Linear(image_width, hidden), nn.Tanh(), nn.Linear(hidden, width * self.length)
        )
        # With BART-large the MLP keeps the image encoder's width, and this widens its output.
        self.to_model = nn.Identity() if width == model_width else nn.Linear(width, model_width)

    def forward(self, image: Tensor) -> Tensor:
        """(B, image width) -> (B, L, D)"""
        vectors: Tensor = self.to_model(self.layers(image).unflatten(1, (self.length, -1)))
        return vectors
