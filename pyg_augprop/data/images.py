"""Reads an image as a viewer shows it."""

import hashlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor

from pyg_augprop.data.bit_depth import (
    Source,
    deep_samples,
    is_deep_grey,
    to_8_bits,
    to_8_bits_version_1,
    white_of,
)
from pyg_augprop.data.examples import Picture

# By EXIF orientation. Pillow's exif_transpose also rewrites the other tags, and fails on odd ones.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_WHITE_SAMPLE = 100  # Enough images to meet a bright one, and few enough to read on every run.
_WHITE_QUANTILE = 0.9  # A few strays of a greater depth must not darken all the rest.


class Preprocessing(NamedTuple):
    """How a file becomes a backbone's input. A saved model keeps the one that it was trained with.

    Attributes:
        version: 1 shows the central square, and takes all 16 bits of a file to be in use.
            2 shows the ends of a long image too, and finds the range in use.
        white: The sample value that is white in images of more than 8 bits, or 0 for each its own.
    """

    version: int = 2
    white: float = 0.0


class Decoded(NamedTuple):
    pixels: Tensor  # uint8, [3, H, W], perhaps squeezed to fit the canvas.
    aspect: float  # The true width over height.


def fingerprint(picture: Picture) -> bytes:
    """Returns a hash of the content, so that a renamed file keeps its embedding."""
    if isinstance(picture, np.ndarray):
        return hashlib.sha256(str(picture.shape).encode() + picture.tobytes()).digest()
    with picture.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def decode(picture: Picture, canvas: int, preprocessing: Preprocessing | None = None) -> Decoded:
    """Returns upright RGB pixels on white, with no side above ``canvas``, or raises ``OSError``."""
    if isinstance(picture, np.ndarray):
        return _fit(Image.fromarray(picture), canvas)
    return _read(picture, partial(_decode, canvas, preprocessing or Preprocessing()))


def shared_white(pictures: Sequence[Picture]) -> float:
    """Returns the white of the pictures that have more than 8 bits, or 0 if there are none."""
    whites = []
    for picture in pictures[:: len(pictures) // _WHITE_SAMPLE + 1]:
        with suppress(OSError):
            if isinstance(picture, Path) and (samples := _read(picture, deep_samples)) is not None:
                whites.append(white_of(samples))
    return float(np.quantile(whites, _WHITE_QUANTILE, method="higher")) if whites else 0.0


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Hides Pillow's remarks on metadata. Filters are global, so enter this around threads too."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def _decode(
    canvas: int, preprocessing: Preprocessing, file: Image.Image, source: Source
) -> Decoded:
    file.draft("RGB", (canvas, canvas))  # A large JPEG is then decoded at a smaller scale.
    image = file
    if preprocessing.version == 1:
        if is_deep_grey(file):
            image = Image.fromarray(to_8_bits_version_1(np.asarray(file)))
    elif (samples := deep_samples(file, source)) is not None:
        image = Image.fromarray(to_8_bits(samples, preprocessing.white))
        if file.mode == "RGBA":
            image.putalpha(file.getchannel("A"))
    file.load()
    with suppress(Exception):  # An orientation that is missing or damaged must not cost the pixels.
        image = image.transpose(_UPRIGHT[file.getexif()[ExifTags.Base.Orientation]])
    return _fit(image, canvas)


def _fit(image: Image.Image, canvas: int) -> Decoded:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    size = (min(image.width, canvas), min(image.height, canvas))
    fitted = image if image.mode == "RGB" else image.convert("RGB")  # Each step would copy.
    fitted = fitted if fitted.size == size else fitted.resize(size, Image.Resampling.BICUBIC)
    pixels = np.array(fitted).transpose(2, 0, 1)
    return Decoded(torch.from_numpy(pixels), image.width / image.height)


def _read[T](source: Source, read: Callable[[Image.Image, Source], T]) -> T:
    try:
        with quiet_pillow(), Image.open(source) as file:
            return read(file, source)
    except Exception as error:  # Pillow's decoders raise errors of many kinds for a damaged file.
        if isinstance(source, Path) and source.suffix.lower() == ".png":
            with suppress(OSError):
                return _read(_without_metadata(source.read_bytes()), read)
        raise OSError(str(error) or type(error).__name__) from error


def _without_metadata(png: bytes) -> io.BytesIO:
    """Pillow refuses a whole PNG for one oversized or damaged chunk of metadata."""
    parts, start = [png[:8]], 8
    while len(head := png[start : start + 8]) == 8 and head[4:].isalpha():
        end = start + 12 + int.from_bytes(head[:4])  # Length, kind and checksum take 4 bytes each.
        parts += [png[start:end]] if head[4:] in _PNG_PIXEL_CHUNKS else []
        start = end
    return io.BytesIO(b"".join(parts))
