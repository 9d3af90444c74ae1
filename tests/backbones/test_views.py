import hashlib

import pytest
import torch
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional as vision

from pyg_augprop.backbones.settings import ViewSettings
from pyg_augprop.backbones.views import cut_views, draw_boxes
from pyg_augprop.data.images import Decoded, Preprocessing


def boxes(aspect, version=2):
    image = Decoded(torch.empty(0), aspect)
    return torch.tensor(draw_boxes(image, b"", ViewSettings(count=64), Preprocessing(version)))


@pytest.mark.parametrize("size", [7, 50])
def test_resizing_is_torchvisions_bicubic(device, size):
    pixels = torch.randint(256, (3, 20, 30), dtype=torch.uint8)
    boxes = torch.tensor([[[0.0, 1, 0, 1], [0, 1, 1, 0]]])
    plain, flipped = cut_views([Decoded(pixels, 1.5)], boxes, size)[0]
    expected = vision.resize(pixels / 255, [size] * 2, vision.InterpolationMode.BICUBIC).clamp(0, 1)
    torch.testing.assert_close(plain, expected)
    torch.testing.assert_close(flipped, expected.flip(-1))


@pytest.mark.parametrize("aspect", [1, 3 / 4, 3 / 2, 16 / 9, 9 / 16])
def test_photos_show_their_central_square_in_both_versions(aspect):
    top, bottom, left, right = boxes(aspect)[0].tolist()
    assert (bottom - top, top + bottom, left + right) == pytest.approx((min(1, aspect), 1, 1))
    assert (right - left) * aspect == pytest.approx(bottom - top)
    assert torch.equal(boxes(aspect), boxes(aspect, version=1))


@pytest.mark.parametrize("aspect", [2, 4, 1 / 4, 3000])
def test_every_view_of_a_long_image_shows_both_ends(aspect):
    drawn = boxes(aspect)
    assert drawn[0].tolist() == [0, 1, 0, 1]
    assert len(drawn.unique(dim=0)) > 60
    along = drawn[:, 2:] if aspect > 1 else drawn[:, :2]
    lost = (1 - along.diff().abs()) * max(aspect, 1 / aspect)  # In short sides.
    assert lost.max() < 1 / 3
    assert 0 <= drawn.min() <= drawn.max() <= 1


@pytest.mark.parametrize(("aspect", "min_area"), [(1, 0.6), (1, 1), (1.5, 0.1), (0.625, 0.9)])
def test_crops_are_torchvisions(aspect, min_area):
    """Embeddings in users' caches were cut by these."""
    settings, share = ViewSettings(count=12, min_area=min_area), min(aspect, 1 / aspect)
    height, width = round(1000 / min(1, aspect)), round(1000 * max(1, aspect))
    frame, scale = torch.empty(0, height, width), (min_area * share, share)
    torch.manual_seed(int.from_bytes(hashlib.sha256(b"key0").digest()[:7]))
    for box in draw_boxes(Decoded(frame, aspect), b"key", settings, Preprocessing())[1:]:
        top, left, rows, columns = RandomResizedCrop.get_params(frame, scale, (3 / 4, 4 / 3))
        sides = sorted([left / width, (left + columns) / width], reverse=bool(torch.rand(()) < 0.5))
        assert box == [top / height, (top + rows) / height, *sides]
