"""The fast stand-ins for torch's operations give torch's results."""

import pytest
import torch
from torch.testing import assert_close

from pyg_augprop.functional.narrow import class_softmax, reduce_rows
from pyg_augprop.functional.pairs import pair_distances
from pyg_augprop.functional.sorting import smallest_in_rows, sort_rows, sort_with_order


@pytest.mark.parametrize("reduce", [torch.sum, torch.amax])
@pytest.mark.parametrize("shape", [(5, 3), (8192, 1), (8203, 11), (8203, 64)])
def test_reduce_rows(device, reduce, shape):
    x = torch.randn(shape, dtype=torch.float64)
    x[-1, 0] = 100  # In the rows that do not fill a fold.
    for layout in (x, x.T.contiguous().T):
        assert_close(reduce_rows(reduce, layout), reduce(x, 0))


@pytest.mark.parametrize("classes", [2, 15, 16])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_class_softmax(device, classes, scale):
    logits = scale * torch.randn(7, 3, classes)
    logits[0, 0, 0] = -torch.inf
    before = logits.clone()
    assert_close(class_softmax(logits), logits.softmax(dim=-1))
    assert logits.equal(before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("pairs", "width"), [(0, 3), (40, 1), (1500, 700)])
def test_pair_distances_far_from_the_origin(device, dtype, pairs, width):
    x = 1e4 + torch.randn(width, 30, dtype=dtype).T
    left, right = torch.randint(30, (2, pairs))
    expected = (x.double()[left] - x.double()[right]).norm(dim=1).to(dtype)
    for other in (x, x.clone()):
        assert_close(pair_distances(x, left, other, right), expected)


@pytest.mark.parametrize("count", [1, 16, 50])
def test_row_sorts(device, count):
    x = torch.randint(-20, 20, (9, 50), dtype=torch.int32)
    expected = x.sort().values
    assert sort_rows(x).equal(expected)
    assert smallest_in_rows(x, count).equal(expected[:, :count])


@pytest.mark.parametrize("size", [0, 100, 2**15 - 1, 2**15])
@pytest.mark.parametrize(
    ("limit", "dtype"), [(2**31 - 1, torch.int32), (2**48 - 1, torch.long), (2**62, torch.long)]
)
def test_sort_with_order_is_stable_and_does_not_overflow(device, size, limit, dtype):
    x = torch.randint(limit, (20,), dtype=dtype)[torch.randint(20, (size,))]
    assert_close(sort_with_order(x, limit), tuple(x.sort(stable=True)))
