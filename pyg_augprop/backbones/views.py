"""Plain and augmented views of images, cut in batches on the encoder's device."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from pyg_augprop.backbones.settings import ViewSettings
from pyg_augprop.data.images import Decoded, Preprocessing
from pyg_augprop.functional.sampling import seeded

_WIDEST = 4 / 3  # A crop's long side over its short one.
_TRIES = 10
# Photos, up to 16:9, lose accuracy when squeezed. Longer images lose too much when cropped.
_LONGEST_PHOTO = 1.8
_CANVAS_SCALE = 1.3  # A crop of 60% of the area has sides this much shorter.
_GRID = 1000  # Boxes are drawn on a grid this fine, whatever the image's size.


def canvas_size(size: int) -> int:
    """Returns the side at which a usual crop still has ``size`` pixels."""
    return math.ceil(_CANVAS_SCALE * size)


def draw_boxes(
    image: Decoded, key: bytes, settings: ViewSettings, preprocessing: Preprocessing
) -> list[list[float]]:
    """Returns top, bottom, left and right, as shares, of the plain view and of each other one.

    A photo's plain view is its central square. A long image is squeezed whole, and its other
    views lose only the margins that a square's would, so that all of them show both ends.
    The draw depends on the image's content and the seed alone. A flip swaps left and right.
    """
    tall, wide = min(1.0, image.aspect), min(1.0, 1 / image.aspect)
    height, width = round(_GRID / tall), round(_GRID / wide)
    is_long = preprocessing.version > 1 and max(height, width) > _LONGEST_PHOTO * _GRID
    if is_long:
        tall = wide = 1.0
    boxes = [[(1 - tall) / 2, (1 + tall) / 2, (1 - wide) / 2, (1 + wide) / 2]]
    if not settings.count:
        return boxes
    frame = (_GRID, _GRID) if is_long else (height, width)
    draws = _Draws(int.from_bytes(hashlib.sha256(key + str(settings.seed).encode()).digest()[:7]))
    areas = (settings.min_area * tall * wide, tall * wide)  # As shares of the plain view.
    for _ in range(settings.count):
        top, left, rows, columns = _crop(*frame, areas, draws)
        rows, columns = rows + height - frame[0], columns + width - frame[1]
        sides = [left / width, (left + columns) / width]
        flip = settings.flip and draws.between(0, 1) < 0.5
        boxes.append([top / height, (top + rows) / height, *sides[:: -1 if flip else 1]])
    return boxes


class _Draws:
    """The single numbers that torch draws from a seed, without a tensor for each.

    Those calls would cost as much as decoding a small image, and wait for the decoding threads.
    """

    def __init__(self, seed: int) -> None:
        self._words = self._words_of(seeded(seed))

    @staticmethod
    def _words_of(generator: torch.Generator) -> Iterator[int]:
        pairs = torch.empty(16, dtype=torch.long, device="cpu")
        while True:
            for pair in pairs.random_(-(2**63), None, generator=generator).tolist():
                yield from divmod(pair % 2**64, 2**32)

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * (next(self._words) % 2**24) / 2**24

    def up_to(self, most: int) -> int:
        return next(self._words) % (most + 1)


def _crop(height: int, width: int, areas: tuple[float, float], draws: _Draws) -> tuple[int, ...]:
    """Returns a box's top, left, rows and columns, as torchvision's ``RandomResizedCrop`` does."""
    for _ in range(_TRIES):
        area, ratio = height * width * draws.between(*areas), _WIDEST ** draws.between(-1, 1)
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            return draws.up_to(height - rows), draws.up_to(width - columns), rows, columns
    rows, columns = min(height, round(width * _WIDEST)), min(width, round(height * _WIDEST))
    return (height - rows) // 2, (width - columns) // 2, rows, columns


def cut_views(images: Sequence[Decoded], boxes: Tensor, size: int) -> Tensor:
    """Resizes ``[B, V, 4]`` boxes bicubically, to ``[B, V, 3, size, size]`` values from 0 to 1."""
    by_shape = defaultdict(list)
    for row, image in enumerate(images):
        by_shape[image.pixels.shape].append(row)
    out = boxes.new_empty(*boxes.shape[:2], 3, size, size)
    for (_, height, width), rows in by_shape.items():
        pixels = torch.stack([images[row].pixels for row in rows]).to(boxes.device).float()
        down = _resampling(boxes[rows, :, :2], height, size)
        across = _resampling(boxes[rows, :, 2:], width, size)
        narrow = torch.einsum("bchw,bvxw->bvchx", pixels, across / 255)
        out[rows] = down.unsqueeze(2) @ narrow
    return out.clamp_(0, 1)


def _resampling(span: Tensor, pixels: int, size: int) -> Tensor:
    """Returns ``[..., size, pixels]`` weights of Pillow's antialiased bicubic filter."""
    start, end = (span * pixels)[..., None, None].unbind(-3)
    step = (end - start) / size
    centres = start + step * (torch.arange(size, device=span.device).unsqueeze(1) + 0.5)
    t = (torch.arange(pixels, device=span.device) + 0.5 - centres).abs_()
    t = t.div_(step.abs().clamp(min=1)).clamp_(max=2)
    weight = torch.where(t < 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
    return weight / weight.sum(dim=-1, keepdim=True)
