import pytest
import torch
import torch.nn.functional as F

from pyg_augprop import HarmonicPropagation, NotConvergedError, UnanchoredComponentError
from tests.graphs import dense_harmonic, dense_laplacian, path, random_graph, undirected


def ends(size):
    return torch.tensor([0] + [-1] * (size - 2) + [1])


def test_hub():
    y = torch.tensor([-1] + [0] * 30 + [1] * 10)
    out = HarmonicPropagation()(y, undirected(*((0, leaf) for leaf in range(1, 41))))
    torch.testing.assert_close(out[0], torch.tensor([0.75, 0.25]))
    assert torch.equal(out[1:], F.one_hot(y[1:]).float())


@pytest.mark.parametrize("bridge", [False, True])
def test_unanchored(bridge):
    edge_index = path(4) if bridge else undirected((0, 1), (2, 3))
    weight = torch.tensor([1.0, 0, 1] * 2) if bridge else None
    args = (torch.tensor([0, -1, -1, -1]), edge_index, None, weight)
    with pytest.raises(UnanchoredComponentError, match=r"\[2, 3\]"):
        HarmonicPropagation()(*args)
    solution = HarmonicPropagation("abstain").solve(*args)
    assert solution.status == "converged"
    assert solution.anchored.tolist() == [True, True, False, False]
    assert solution.value.tolist() == [[1], [1], [0], [0]]


@pytest.mark.parametrize(("size", "direct"), [(1001, True), (1001, False), (200_001, True)])
@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_long_path_at_any_weight_scale(device, size, direct, scale):
    weight = torch.full((2 * size - 2,), scale)
    out = HarmonicPropagation(direct=direct)(ends(size), path(size), None, weight)
    atol = 1e-5 if direct else 5e-4
    torch.testing.assert_close(out[:, 1], torch.linspace(0, 1, size), atol=atol, rtol=0)


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize("bridge", [1e-4, 1e-9])
def test_a_weakly_attached_cluster_is_solved(direct, bridge):
    edge_index, weight = random_graph(300, dtype=torch.float32)
    weight[(edge_index[0] < 150) != (edge_index[1] < 150)] *= bridge
    labels, mask = torch.rand(300, 2), torch.arange(300) < 20
    out = HarmonicPropagation(direct=direct)(labels, edge_index, mask, weight)
    expected = dense_harmonic(labels, edge_index, mask, weight.double())
    torch.testing.assert_close(out.double(), expected, atol=1e-3, rtol=0)


def test_a_bridge_lost_to_rounding_is_reported():
    weight = torch.tensor([1, 1e-30, 1] * 2)
    solution = HarmonicPropagation().solve(torch.tensor([0, -1, -1, -1]), path(4), None, weight)
    assert solution.status == "not-converged"


def test_stopping_short():
    layer = HarmonicPropagation(max_iter=3, direct=False)
    solution = layer.solve(ends(100), path(100))
    assert (solution.status, solution.iterations) == ("not-converged", 3)
    with pytest.raises(NotConvergedError, match="max_iter"):
        layer(ends(100), path(100))


def test_a_class_without_a_label_is_a_zero_column():
    out = HarmonicPropagation(direct=False)(torch.tensor([0, -1, 2]), path(3))
    torch.testing.assert_close(out[1], torch.tensor([0.5, 0, 0.5]))


@pytest.mark.parametrize("hidden", [-1, 1, 999])
@pytest.mark.parametrize("mask", [[0, 2], [True, False, True]])
def test_hidden_labels_are_ignored(hidden, mask):
    out = HarmonicPropagation()(torch.tensor([0, hidden, 1]), path(3), torch.tensor(mask))
    assert out.tolist() == [[1, 0], [0.5, 0.5], [0, 1]]


def test_bad_graphs():
    with pytest.raises(ValueError, match="non-negative"):
        HarmonicPropagation()(ends(3), path(3), None, torch.tensor([1.0, -1, 1, 1]))
    with pytest.raises(ValueError, match=r"one-way.*to_undirected"):
        HarmonicPropagation()(ends(3), path(3)[:, :3])
    with pytest.raises(ValueError, match="beside a sparse matrix"):
        HarmonicPropagation()(ends(3), torch.ones(3, 3).to_sparse(), None, torch.ones(9))


def test_class_mass_recovers_unevenly_labelled_cliques():
    clique = torch.arange(100) // 50
    edge_index = (1 - torch.eye(100)).nonzero().T
    weight = torch.where(clique[edge_index[0]] == clique[edge_index[1]], 1.0, 0.2)
    args = (clique, edge_index, torch.tensor([*range(20), 50]), weight)
    assert not torch.equal(HarmonicPropagation()(*args).argmax(1), clique)
    assert torch.equal(HarmonicPropagation(class_prior=[0.5, 0.5])(*args).argmax(1), clique)


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize(("dtype", "atol"), [(torch.float32, 1e-4), (torch.float64, 1e-9)])
def test_matches_the_dense_oracle(device, as_adjacency, direct, dtype, atol):
    edge_index, weight = random_graph(60, 0.1, dtype)
    labels, mask = torch.randn(60, 3, dtype=dtype), torch.arange(60) % 9 == 0
    adjacency, edge_weight = as_adjacency(edge_index, weight, 60)
    with torch.autocast(device):
        out = HarmonicPropagation(direct=direct)(labels, adjacency, mask, edge_weight)
    expected = dense_harmonic(labels, edge_index, mask, weight).to(dtype)
    torch.testing.assert_close(out, expected, atol=atol, rtol=0)


def test_refines_a_prediction():
    edge_index, weight = random_graph(10)
    prediction = torch.rand(11, 2, dtype=torch.float64)  # The last node is isolated.
    y = torch.tensor([1] + [-1] * 10)
    out = HarmonicPropagation(trust=0.5)(y, edge_index, None, weight, prediction)
    laplacian = dense_laplacian(edge_index, weight, 11)
    pull = 0.5 * laplacian.diag()[:, None] * (prediction - out)
    torch.testing.assert_close((laplacian @ out)[1:], pull[1:])
    torch.testing.assert_close(out[10], prediction[10])
    assert out[0].tolist() == [0, 1]
