"""A frozen CLIP, for CLIPScore, for choosing sentences, and as a model's image encoder."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import normalize

from newscap_bench import neural
from newscap_bench.errors import InputError, first_few
from newscap_bench.neural.loading import choose_device, full_precision, loading
from newscap_bench.system.images import open_image
from newscap_bench.system.threads import in_order

Vectors = NDArray[np.float32]
Advance = Callable[[float], None]

_BATCH_IMAGES = 64
_BATCH_TEXTS = 256
# A text is padded to a multiple of this, and goes into a batch with others of that length.
_LENGTH_STEP = 4


class Clip:
    """`model` is open_clip's ARCHITECTURE:TAG, or a hub name or a folder of either library.

    With `needs_text=False` it may also be a plain vision model. `option` is how the user names
    another model, for messages.
    """

    def __init__(
        self,
        model: str = neural.DEFAULT_CLIP,
        device: str | torch.device = "auto",
        *,
        needs_text: bool = True,
        option: str = "--clip-model",
    ) -> None:
        self._source = model
        self._device = choose_device(device) if isinstance(device, str) else device
        with loading(model, f"{option}."):
            found = _open_clip_name(model)
            self._towers = _OpenClipTowers(*found) if found else _TransformersTowers(model)
        if needs_text and not self._towers.reads_text:
            raise InputError(
                f"{model} is not a CLIP, so it cannot compare an image with text. "
                f"Name a CLIP with {option}."
            )
        self._towers.model.to(self._device).eval().requires_grad_(False)

    @cached_property
    def name(self) -> str:
        return neural.model_id(self._source)

    @property
    def reads_text(self) -> bool:
        return self._towers.reads_text

    @property
    def image_tower(self) -> nn.Module:
        return self._towers.image_tower

    def pixels(self, image: Image.Image) -> Tensor:
        """(3, height, width), prepared as in the model's training."""
        return self._towers.prepare(image)

    @torch.inference_mode()
    def encode_images(self, pixels: Tensor) -> tuple[Vectors, Vectors]:
        """The class token after the last norm, and its projection to unit length beside text."""
        with full_precision(self._device):
            features, projected = self._towers.images(pixels.to(self._device))
        return features.cpu().numpy(), normalize(projected).cpu().numpy()

    def embed_images(self, paths: Sequence[str], advance: Advance | None = None) -> Vectors:
        """Unit rows. Raises UnreadableImageError."""
        parts = []
        for first in range(0, len(paths), _BATCH_IMAGES):
            batch = paths[first : first + _BATCH_IMAGES]
            pixels = in_order(lambda path: self.pixels(open_image(path)), batch)
            parts.append(self.encode_images(torch.stack(list(pixels)))[1])
            if advance:
                advance(len(batch))
        return np.concatenate(parts) if parts else np.zeros((0, 0), np.float32)

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str], advance: Advance | None = None) -> Vectors:
        """Unit rows. A text is cut to the model's length, 77 tokens, and keeps its end token.

        The text tower is causal, so what follows the end token changes nothing. Leaving most of
        that padding out more than halves the work.
        """
        if not texts:
            return np.zeros((0, 0), np.float32)
        tokens, lengths = self._towers.tokenise(list(texts))
        by_length = defaultdict(list)
        for row, length in enumerate(lengths.tolist()):
            by_length[length + -length % _LENGTH_STEP].append(row)
        order, parts = [], []
        for length, rows in by_length.items():
            for first in range(0, len(rows), _BATCH_TEXTS):
                batch = rows[first : first + _BATCH_TEXTS]
                with full_precision(self._device):
                    embedded = self._towers.texts(tokens[batch, :length].to(self._device))
                order += batch
                parts.append(normalize(embedded).cpu().numpy())
                if advance:
                    advance(len(batch))
        return np.concatenate(parts)[np.argsort(order)]


def _open_clip_name(name: str) -> tuple[str, str | None] | None:
    """The model and tag to ask open_clip for, or None if the model is for transformers."""
    if Path(name).is_dir():
        is_theirs = (Path(name) / "open_clip_config.json").exists()
        return (f"local-dir:{name}", None) if is_theirs else None
    if name.startswith("hf-hub:"):
        return name, None
    if ":" in name:
        architecture, tag = name.split(":", 1)
        return architecture, tag
    return (f"hf-hub:{name}", None) if _is_open_clip_repository(name) else None


def _is_open_clip_repository(name: str) -> bool:
    from huggingface_hub import errors, hf_hub_download

    try:
        hf_hub_download(name, "open_clip_config.json")
    except (errors.EntryNotFoundError, OSError):
        return False
    return True


class _OpenClipTowers:
    reads_text = True

    def __init__(self, name: str, tag: str | None) -> None:
        import open_clip

        # Unlike create_model, this refuses to hand back random weights.
        self.model, transform = open_clip.create_model_from_pretrained(name, tag)
        self.prepare: Callable[[Image.Image], Tensor] = transform
        self.image_tower: nn.Module = self.model.visual
        self._tokenise = open_clip.get_tokenizer(name)
        # Other models, such as SigLIP, read their padding.
        self._is_causal = (
            isinstance(self.model, open_clip.CLIP)
            and self.model.attn_mask is not None
            and self.model.text_pool_type == "argmax"
        )
        self._projection = None
        if isinstance(self.model.visual, open_clip.transformer.VisionTransformer):
            # Taken out of the tower, so that one pass gives the vector before and after it.
            self._projection, self.model.visual.proj = self.model.visual.proj, None
            self.model.visual.output_tokens = False

    def images(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.image_tower(pixels)
        if self._projection is None:
            return features, features
        return features, features @ self._projection.to(features.device)

    def tokenise(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        """The padded ids, and how many of each row's the tower has to read."""
        tokens = self._tokenise(texts)
        if self._is_causal:  # The end token has the highest id.
            return tokens, tokens.argmax(dim=1) + 1
        return tokens, torch.full([len(texts)], tokens.shape[1])

    def texts(self, tokens: Tensor) -> Tensor:
        if not self._is_causal:
            whole: Tensor = self.model.encode_text(tokens)
            return whole
        # open_clip expects the full length, so for this call its positions and mask are cut too.
        length = tokens.shape[1]
        cut = {
            "positional_embedding": self.model.positional_embedding[:length],
            "attn_mask": self.model.attn_mask[:length, :length],
        }
        embedded: Tensor = torch.func.functional_call(self.model, cut, (None, tokens))[1]
        return embedded


class _TransformersTowers:
    def __init__(self, name: str) -> None:
        import open_clip
        from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

        options: dict[str, Any] = {"trust_remote_code": False}
        self.model, report = AutoModel.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **options
        )
        config = self.model.config
        self.reads_text = config.model_type == "clip"
        if not self.reads_text and self.model.main_input_name != "pixel_values":
            raise InputError(f"{name} is a {config.model_type} model, not a CLIP or a ViT.")
        # transformers would leave these random. A classifier has no pooler, and we use none.
        missing = [key for key in report["missing_keys"] if not key.startswith("pooler.")]
        if missing:
            raise InputError(
                f"{name} lacks weights: {first_few(sorted(missing), 3)}. Download or copy it again."
            )
        processor = AutoImageProcessor.from_pretrained(name, **options)
        self.prepare: Callable[[Image.Image], Tensor]
        self.image_tower: nn.Module
        if not self.reads_text:
            self.prepare = lambda image: processor(image, return_tensors="pt").pixel_values[0]
            self.image_tower = self.model
            return
        # OpenAI's own resizing and cropping: transformers' crop can lie a pixel off.
        self.prepare = open_clip.image_transform(
            config.vision_config.image_size,
            is_train=False,
            mean=tuple(processor.image_mean),
            std=tuple(processor.image_std),
        )
        self.image_tower = self.model.vision_model
        self._tokenise = AutoTokenizer.from_pretrained(name, padding_side="right", **options)
        # Without its files transformers makes a tokeniser of the special tokens alone.
        if len(self._tokenise) <= len(self._tokenise.all_special_tokens):
            raise FileNotFoundError("it has no tokeniser files.")

    def images(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.image_tower(pixel_values=pixels)
        if self.reads_text:
            return output.pooler_output, self.model.visual_projection(output.pooler_output)
        states = output.last_hidden_state
        # A convolutional network has no class token, so its feature map is averaged.
        features = states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))
        return features, features[:, :0]

    def tokenise(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        """The padded ids, and how many of each row's the tower has to read."""
        limit = self.model.config.text_config.max_position_embeddings
        tokens = self._tokenise(
            texts, padding="max_length", truncation=True, max_length=limit, return_tensors="pt"
        )
        return tokens.input_ids, tokens.attention_mask.sum(dim=1)

    def texts(self, tokens: Tensor) -> Tensor:
        embedded: Tensor = self.model.text_projection(self.model.text_model(tokens).pooler_output)
        return embedded
