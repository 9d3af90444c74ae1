"""Reads an image as a viewer shows it."""

import hashlib
import struct
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from pyg_augprop.data.examples import Picture

#: What Pillow raises for a damaged or oversized file.
READ_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    LookupError,
    TypeError,
    struct.error,
    Image.DecompressionBombError,
)


class Decoded(NamedTuple):
    pixels: Tensor  # uint8, [3, H, W], perhaps squeezed to fit the canvas.
    aspect: float  # The true width over height.


def fingerprint(picture: Picture) -> bytes:
    """Returns a hash of the content, so that a renamed file keeps its embedding."""
    if isinstance(picture, np.ndarray):
        return hashlib.sha256(str(picture.shape).encode() + picture.tobytes()).digest()
    with picture.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def decode(picture: Picture, canvas: int) -> Decoded:
    """Returns upright RGB pixels on white, with no side above ``canvas``."""
    with (
        Image.fromarray(picture) if isinstance(picture, np.ndarray) else Image.open(picture) as file
    ):
        file.draft("RGB", (canvas, canvas))  # A large JPEG is then decoded at a smaller scale.
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I") or image.mode == "F":
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else max(255, values.max())
        image = Image.fromarray((values / white * 255).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    size = (min(image.width, canvas), min(image.height, canvas))
    pixels = np.array(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))
    return Decoded(torch.from_numpy(pixels).permute(2, 0, 1), image.width / image.height)
