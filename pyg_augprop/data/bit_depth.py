"""Brings samples of more than 8 bits to 8.

Files rarely say how much of their range is in use: 16 bits often hold a 12-bit sensor's values.
Dividing by each image's maximum would hide which images are the brighter, so white is instead
the top of a usual range, and images of one pool share it.
"""

import math
import sys
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

Source = Path | IO[bytes]

_OVERSHOOT = 1.1  # Resampling and calibration leave values a little outside their range.
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def deep_samples(image: Image.Image, source: Source) -> np.ndarray | None:
    """Returns the colour samples of a newly opened image, if they have more than 8 bits."""
    if is_deep_grey(image):
        return np.asarray(image)
    tiles = getattr(image, "tile", [])
    args = [tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in tiles]
    if not args or str(args[0][0])[:-1] not in ("RGB;16", "RGBA;16"):
        return None
    # Pillow keeps only the high bytes of colour. Told the other byte order, it gives the low ones.
    swapped = args[0][0][:-1] + _OTHER_BYTE_ORDER[args[0][0][-1]]
    with Image.open(source) as low:
        low.tile = [t._replace(args=(swapped, *a[1:])) for t, a in zip(tiles, args, strict=True)]
        return (np.asarray(image).astype(np.uint16) << 8 | np.asarray(low))[..., :3]


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def white_of(samples: np.ndarray, shared: float = 0) -> float:
    """Returns the top of the least range that holds the samples: 1, 255, 1023, 4095 and so on.

    A dark image takes the ``shared`` white instead, unless it shows that it has another range.
    """
    peak = float(samples.max(initial=0, where=np.isfinite(samples)))
    white = 4.0 ** math.ceil(math.log(peak / _OVERSHOOT, 4)) if peak else 1.0
    if white >= 256 or samples.dtype.kind != "f":
        white = max(white, 256) - 1
    is_saturated, is_fraction = peak == white >= 255, white <= 1 and shared >= 255
    return white if is_saturated or is_fraction else max(white, shared)


def to_8_bits(samples: np.ndarray, shared_white: float) -> np.ndarray:
    white = white_of(samples, shared_white)
    values = np.nan_to_num(samples.astype(np.float32)).clip(-white, white) / white
    if values.min() < 1 - _OVERSHOOT:  # Signed data, such as Hounsfield units: zero is grey.
        values = (values + 1) / 2
    return _quantise(values)


def to_8_bits_version_1(samples: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(samples.astype(np.float32))
    peak = float(values.max())
    white = 65535 if samples.dtype.kind != "f" else 1 if peak <= 1 else max(255, peak)
    return _quantise(values / white)


def _quantise(values: np.ndarray) -> np.ndarray:
    return (values * 255).round().clip(0, 255).astype(np.uint8)
