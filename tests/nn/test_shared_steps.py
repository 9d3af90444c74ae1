"""Large, connected graphs are solved by block conjugate gradients."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.data import Data

from pyg_augprop import AugmentationGraph, HarmonicPropagation, PoissonPropagation
from pyg_augprop.functional import solver
from tests.graphs import dense_harmonic, dense_poisson

SIZE = 1000


@pytest.fixture
def graph():
    data = AugmentationGraph()(Data(x=torch.rand(SIZE, 3)))
    return data.edge_index, torch.arange(SIZE) < 30, data.edge_weight


@pytest.mark.parametrize("classes", [2, 15, 20])
@pytest.mark.parametrize(
    ("layer", "oracle"),
    [(HarmonicPropagation, dense_harmonic), (PoissonPropagation, dense_poisson)],
)
def test_fewer_products_give_the_dense_solution(graph, layer, oracle, classes, monkeypatch):
    y, state = torch.arange(SIZE) % classes, torch.get_rng_state()
    shared = layer(direct=False).solve(y, *graph)
    expected = oracle(F.one_hot(y).double(), *graph)
    assert_close(shared.value.double(), expected, atol=1e-4, rtol=0)
    assert torch.get_rng_state().equal(state)
    monkeypatch.setattr(solver, "_BLOCK_NODES", SIZE + 1)
    assert shared.iterations < 0.8 * layer(direct=False).solve(y, *graph).iterations


def test_equal_empty_and_tiny_columns(graph):
    y = torch.randn(SIZE, 1) * torch.tensor([1, 1, 0, 1e-20])
    value = HarmonicPropagation(direct=False)(y, *graph)
    assert not value[:, 2].any()
    expected = dense_harmonic(y[:, :1], *graph).float().expand(-1, 3)
    assert_close(value[:, [0, 1, 3]] / torch.tensor([1, 1, 1e-20]), expected, atol=1e-4, rtol=0)


def test_a_component_has_none_of_a_class_that_it_lacks(graph):
    edge_index, mask, weight = graph
    y = torch.cat([torch.arange(SIZE) % 3, torch.arange(SIZE) % 2])
    edge_index = torch.cat([edge_index, edge_index + SIZE], dim=1)
    value = HarmonicPropagation(direct=False)(y, edge_index, mask.repeat(2), weight.repeat(2))
    assert not value[SIZE:, 2].any()
