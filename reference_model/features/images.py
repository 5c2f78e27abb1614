"""Opening image files, and naming them by their contents."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps, UnidentifiedImageError

from newscap_bench.errors import InputError
from newscap_bench.storage import file_hash
from reference_model.features.cache import cached
from reference_model.identity import digest

# Pillow reads EPS by running Ghostscript on the file, so the formats are listed.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
_MAX_PIXELS = 150_000_000
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImageError(InputError):
    pass


def open_image(path: str | None) -> Image.Image:
    """The picture as a viewer shows it: upright, in RGB, and on white where it is transparent."""
    if path is None:
        raise UnreadableImageError("its image file is missing")
    Image.init()
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise ValueError("it is not a file")
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as file:
            if file.width * file.height > _MAX_PIXELS:
                raise ValueError(f"it has more than {_MAX_PIXELS:,} pixels")
            image = ImageOps.exif_transpose(file)
    except UnidentifiedImageError as error:
        raise UnreadableImageError(f"{path} is not an image in {', '.join(_FORMATS)}") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise UnreadableImageError(f"{path} cannot be read: {cause}") from error
    if image.mode.startswith("I"):
        # Converting would clip 16-bit greys to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def images_key(paths: Sequence[str | None]) -> str:
    """A hash of the files' bytes. They are read again only after a size or a time has changed."""
    table = cached(
        "image-hashes",
        digest([_stamp(path) for path in paths]),
        lambda: pa.table({"hash": [_content_hash(path) for path in paths]}),
    )
    return digest(table["hash"].to_pylist())


def _stamp(path: str | None) -> object:
    try:
        status = Path(path or "").stat()
    except OSError:
        return path
    return path and (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _content_hash(path: str | None) -> str:
    with suppress(OSError):
        if path is not None and Path(path).is_file():
            return file_hash(Path(path)).hex()
    return f"unreadable {path}"
