"""Opening and saving image files, under one list of formats and one limit."""

import hashlib
import io
import re
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from newscap_bench.errors import InputError

# Pillow reads EPS by running Ghostscript on the file, so the formats are listed.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
MAX_PIXELS = 150_000_000
_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_][\w.-]{0,99}", re.ASCII)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImageError(InputError):
    pass


def open_image(path: str | None, longest_side: int | None = None) -> Image.Image:
    """The picture as a viewer shows it: upright, in RGB, and on white where it is transparent.

    With `longest_side`, a larger picture is shrunk to that size. It keeps none of its metadata.
    """
    if path is None:
        raise UnreadableImageError("its image file is missing")
    try:
        if Path(path).exists() and not Path(path).is_file():  # A pipe would wait for ever.
            raise ValueError("it is not a file")
        with Image.open(path, formats=_readable_formats()) as file:
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
            if longest_side:  # A JPEG then decodes at a fraction of its size.
                file.draft("RGB", (longest_side, longest_side))
            image = ImageOps.exif_transpose(file)
    except UnidentifiedImageError as error:
        raise UnreadableImageError(f"{path} is not an image in {', '.join(FORMATS)}") from error
    except Exception as error:  # Decoders raise whatever a damaged file makes them.
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise UnreadableImageError(f"{path} cannot be read: {cause}") from error
    if image.mode.startswith("I"):
        # Converting would clip 16-bit greys to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    image.info.clear()
    return image


def _readable_formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def save_image(content: bytes, folder: Path, name: str) -> Path:
    """Write an image's bytes as they are, to a new file with the suffix of their format.

    A name that not every system allows, or that is taken, is replaced by its hash.
    """
    try:
        with Image.open(io.BytesIO(content), formats=_readable_formats()) as image:
            suffix = "jpg" if image.format in ("JPEG", "MPO") else str(image.format).lower()
    except Exception:  # Whatever opens the file later says what is wrong with it.
        suffix = "bin"
    path = folder / f"{name}.{suffix}"
    if not _PORTABLE_NAME.fullmatch(name) or path.exists():
        path = folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
