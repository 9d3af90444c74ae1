import pytest
import torch
from torch.testing import assert_close

from pyg_augprop import (
    HarmonicPropagation,
    PoissonPropagation,
    SpreadingPropagation,
    UnanchoredComponentError,
)
from tests.graphs import dense_by_entry, dense_harmonic, dense_laplacian, path, random_graph

ENDS = torch.tensor([True, False, True])


@pytest.mark.parametrize("shape", [(40,), (40, 1), (40, 3)])
def test_values_keep_their_shape_and_zero_is_a_value(device, shape):
    (edge_index, weight), mask = random_graph(40), torch.arange(40) % 5 == 0
    y = torch.randn(shape, dtype=torch.float64).index_fill(0, torch.tensor(0), 0)
    expected = dense_harmonic(y.view(40, -1), edge_index, mask, weight).view(shape)
    y[~mask] = torch.nan
    for given in (mask, mask.nonzero().squeeze(1), None):
        assert_close(HarmonicPropagation()(y, edge_index, given, weight), expected)


@pytest.mark.parametrize("width", [2, 5, 21])
@pytest.mark.parametrize(("dtype", "atol"), [(torch.float32, 1e-4), (torch.float64, 1e-8)])
def test_each_entry_may_be_missing(device, width, dtype, atol):
    edge_index, weight = random_graph(60, 0.1, dtype)
    y, mask = torch.randn(60, width, dtype=dtype), torch.rand(60, width) < 0.3
    mask[:, 1] = True
    expected = dense_by_entry(y, edge_index, mask, weight).to(dtype)
    for values, given in [(y, mask), (y.masked_fill(~mask, torch.nan), None)]:
        out = HarmonicPropagation()(values, edge_index, given, weight)
        assert_close(out, expected, atol=atol, rtol=0)
        assert torch.equal(out[mask], y[mask])


@pytest.mark.parametrize("dtype", [torch.bool, torch.long, torch.float32])
def test_multi_label_rows(dtype):
    y = torch.tensor([[1, 1, 0], [1, 0, 1], [0, 0, 0]]).to(dtype)
    assert_close(HarmonicPropagation()(y, path(3), ENDS)[1], torch.tensor([0.5, 0.5, 0]))


@pytest.mark.parametrize("by_entry", [False, True])
def test_a_large_offset_does_not_swamp_the_values(by_entry):
    (edge_index, weight), y = random_graph(200, 0.02), torch.randn(200, 2, dtype=torch.float64)
    mask = torch.rand(200, 2 if by_entry else 1).squeeze(1) < 0.1
    offset, layer = y.new_tensor([1e9, -1e9]), HarmonicPropagation(direct=False, tol=1e-5)
    expected = dense_by_entry(y, edge_index, mask.view(200, -1).expand(-1, 2), weight)
    assert_close(layer(y + offset, edge_index, mask, weight) - offset, expected, atol=1e-3, rtol=0)


def test_each_column_needs_its_own_anchor():
    y = torch.tensor([[4, 7], [torch.nan, 9], [5, torch.nan]])
    with pytest.raises(UnanchoredComponentError, match=r"\[2\].*column 1"):
        HarmonicPropagation()(y, path(2))
    solution = HarmonicPropagation("abstain").solve(y, path(2))
    assert solution.value.tolist() == [[4, 7], [4, 9], [5, 0]]
    assert solution.anchored.tolist() == [[True, True], [True, True], [True, False]]


def test_a_column_that_stops_short_is_reported():
    y = torch.arange(100.0).repeat(2, 1).T.clone()
    y[1:-1, 1] = torch.nan
    assert HarmonicPropagation(max_iter=3).solve(y, path(100)).status == "not-converged"
    assert_close(HarmonicPropagation()(y, path(100))[:, 1], y[:, 0], atol=0.02, rtol=0)


@pytest.mark.parametrize("shape", [(10,), (10, 3)])
def test_refines_a_regression(shape):
    (edge_index, weight), mask = random_graph(10), torch.rand(shape) < 0.4
    y, prediction = 50 + 10 * torch.randn(2, *shape, dtype=torch.float64)
    out = HarmonicPropagation(trust=0.5)(y, edge_index, mask, weight, prediction)
    laplacian = dense_laplacian(edge_index, weight, 10)
    pull = 0.5 * laplacian.diag().diag() @ (prediction - out)
    assert_close((laplacian @ out)[~mask], pull[~mask])
    assert torch.equal(out[mask], y[mask])


@pytest.mark.parametrize("settings", [{"class_mass": True}, {"class_prior": [1, 1]}])
@pytest.mark.parametrize(
    ("y", "mask"),
    [
        (torch.tensor([0.2, 0, 0.7]), ENDS),
        (torch.tensor([[3.0, 1], [0, 0], [2, 5]]), ENDS),
        (torch.tensor([[1, 1], [0, 0], [0, 1]]), ENDS),
        (torch.eye(3)[:, :2], torch.eye(3)[:, :2].bool()),
    ],
    ids=["vector", "matrix", "multi-label", "by entry"],
)
def test_class_mass_is_for_classes(settings, y, mask):
    with pytest.raises(ValueError, match="Leave them out for real values"):
        HarmonicPropagation(**settings)(y, path(3), mask)


def test_bad_input():
    layer, y, rows = HarmonicPropagation(), torch.tensor([0.0, -1, 2]), torch.eye(3)
    for call, message in [
        (lambda: layer(y, path(3)), r"needs a mask.*y\.long\(\)"),
        (lambda: layer(y.log(), path(3), ENDS), "inside the mask.*row 0"),
        (lambda: layer(2 * rows.long(), path(3), ENDS), r"y\.float\(\)"),
        (lambda: layer(rows, path(3), rows.long()), "mask must be boolean"),
        (lambda: layer(y, path(3), ENDS, prediction=rows), r"prediction must have shape \[3\]"),
        (lambda: layer(rows, path(3), ENDS, prediction=5 * rows), "softmax"),
        (lambda: HarmonicPropagation(num_classes=3)(y, path(3), ENDS), "num_classes is 3"),
        (lambda: PoissonPropagation()(y, path(3), ENDS), "use HarmonicPropagation"),
        (lambda: SpreadingPropagation()(rows, path(3), rows.bool()), "Only HarmonicPropagation"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
