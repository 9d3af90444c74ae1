import inspect

import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import Compose, ToSparseTensor
from torch_geometric.utils import to_dense_adj

from pyg_augprop import (
    AugmentationGraph,
    KNNGraph,
    LaplacianReg,
    UndirectedGraph,
    laplacian_penalty,
)


def weights(data):
    return to_dense_adj(data.edge_index, edge_attr=data.edge_weight)[0]


def test_a_one_sided_edge_keeps_half_its_weight():
    data = AugmentationGraph(k=1, rho=1e9)(Data(x=torch.tensor([[0.0], [1], [3]])))
    assert weights(data).tolist() == [[0, 1, 0], [1, 0, 0.5], [0, 0.5, 0]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_matches_the_dense_oracle(device, backend, dtype):
    x = torch.randn(50, 12, dtype=dtype)
    distance, index = torch.cdist(x, x).fill_diagonal_(torch.inf).topk(4, largest=False)
    expected = x.new_zeros(50, 50).scatter(1, index, (-(distance**2) / 18).exp())
    with torch.autocast(device):
        data = AugmentationGraph(4, 3.0, backend=backend)(Data(x=x))
    torch.testing.assert_close(weights(data), (expected + expected.T) / 2)


@pytest.mark.parametrize("rho", ["auto", "local"])
def test_bandwidths_from_the_data(rho):
    transform, x = AugmentationGraph(2, rho), torch.randn(30, 3)
    for degenerate in ([0.0, 0, 0, 0, 5], [1.0] * 4, [*range(200), 1e6]):
        weight = transform(Data(x=torch.tensor(degenerate)[:, None])).edge_weight
        assert ((weight > 0) & (weight <= 1)).all()
    for scale in (1e-25, 1e25):
        torch.testing.assert_close(weights(transform(Data(x * scale))), weights(transform(Data(x))))


def test_underflow_names_rho_and_the_distance():
    with pytest.raises(ValueError, match=r"rho=0\.001.*typical distance.* 5"):
        AugmentationGraph(1, 0.001)(Data(x=torch.tensor([[0.0], [5]])))


def test_views_can_be_tied():
    data = Data(x=torch.tensor([[0.0], [1], [10], [11]]), example=torch.tensor([7, 3, 7, 3]))
    tied = weights(AugmentationGraph(1, 1e9, view_weight=2.0)(data))
    assert tied.tolist() == [[0, 1, 2, 0], [1, 0, 0, 2], [2, 0, 0, 1], [0, 2, 1, 0]]


def test_no_gradient_reaches_the_encoder_through_the_graph():
    encoder, logits = torch.nn.Linear(3, 5), torch.randn(20, 2, requires_grad=True)
    data = Data(x=encoder(torch.randn(20, 3)), prob=logits.softmax(dim=1))
    Compose([AugmentationGraph(3), LaplacianReg()])(data).laplacian_reg.backward()
    assert encoder.weight.grad is None
    assert logits.grad.any()
    assert "edge_index" not in data


def test_before_and_after_batching():
    graphs = [Data(x=torch.randn(n, 3) * n, prob=torch.rand(n, 2)) for n in (6, 9)]
    transform = AugmentationGraph(2)
    after = transform(next(iter(DataLoader(graphs, batch_size=2))))
    before = Batch.from_data_list([transform(graph) for graph in graphs])
    torch.testing.assert_close(weights(after), weights(before))
    torch.testing.assert_close(weights(after[1]), weights(before[1]))
    parts = sum(LaplacianReg("none")(graph).laplacian_reg for graph in before.to_data_list())
    torch.testing.assert_close(LaplacianReg()(after).laplacian_reg, parts / 15**2)


def test_penalty_reads_a_sparse_adjacency():
    data = AugmentationGraph(3)(Data(x=torch.randn(20, 3), prob=torch.rand(20, 2)))
    expected = laplacian_penalty(data.prob, data.edge_index, data.edge_weight)
    sparse = ToSparseTensor(layout=torch.sparse_csr)(data)
    torch.testing.assert_close(LaplacianReg()(sparse).laplacian_reg, expected)


def with_old_edges(size=6, edges=9):
    return Data(
        x=torch.randn(size, 3),
        y=torch.arange(size),
        edge_index=torch.randperm(size**2)[:edges] // torch.tensor([[size], [1]]) % size,
        edge_attr=torch.rand(edges, 2),
        edge_type=torch.arange(edges),
        edge_time=torch.arange(edges),
    )


NEW_KEYS = {"x", "y", "edge_index", "edge_weight"}


@pytest.mark.parametrize("edges", [0, 6, 9], ids=["no edges", "one for each node", "more"])
def test_no_edge_attribute_is_stale(edges):
    data = with_old_edges(edges=edges)
    assert set(AugmentationGraph(2)(data).keys()) == NEW_KEYS
    assert "edge_type" in data


@pytest.mark.parametrize("remove_edge_index", [True, False])
def test_no_sparse_adjacency_is_stale(remove_edge_index):
    data = with_old_edges()
    data.edge_attr, data.cost = None, torch.rand(9)
    data = ToSparseTensor(remove_edge_index=remove_edge_index, layout=torch.sparse_csr)(data)
    assert set(AugmentationGraph(2)(data).keys()) == NEW_KEYS


def test_a_batch_without_its_old_edge_attributes_still_splits():
    batch = AugmentationGraph(2)(Batch.from_data_list([with_old_edges(), with_old_edges(8)]))
    assert [set(graph.keys()) for graph in batch.to_data_list()] == [NEW_KEYS] * 2


def test_reads_pos_or_a_named_attribute():
    x, other = torch.randn(2, 20, 3)
    expected = weights(AugmentationGraph(3)(Data(x=x)))
    for attr, data in [
        (None, Data(pos=x)),
        (None, Data(x, pos=other)),
        ("pos", Data(other, pos=x)),
    ]:
        assert torch.equal(weights(AugmentationGraph(3, attr=attr)(data)), expected)
    with pytest.raises(ValueError, match=r"data\.h"):
        AugmentationGraph(attr="h")(Data(x=x))


@pytest.mark.parametrize("weighted", [False, True])
def test_adds_to_the_edges_that_there_are(device, weighted):
    data, transform = with_old_edges(), AugmentationGraph(2, keep_edges=True, scale=0.5)
    data.edge_attr, data.edge_weight = None, torch.rand(9) if weighted else None
    old = to_dense_adj(data.edge_index, None, data.edge_weight, 6)[0].fill_diagonal_(0)
    expected = (old + old.T + weights(AugmentationGraph(2)(data))) / 2
    assert set(transform(data).keys()) == NEW_KEYS
    torch.testing.assert_close(weights(transform(data)), expected)
    torch.testing.assert_close(weights(transform(Batch.from_data_list([data] * 2))[1]), expected)
    sparse = ToSparseTensor(layout=torch.sparse_coo)(data)
    torch.testing.assert_close(weights(transform(sparse)), expected)
    with pytest.raises(ValueError, match="keep_edges needs"):
        transform(Data(x=data.x))


def test_link_labels_outlive_the_old_edges():
    data = with_old_edges().update({"edge_label": torch.ones(9)})
    data.edge_label_index = data.edge_index
    assert set(AugmentationGraph(2)(data).keys()) == NEW_KEYS | {"edge_label", "edge_label_index"}


def test_penalty_reads_a_checked_graph():
    data = AugmentationGraph(3)(Data(x=torch.randn(20, 3), prob=torch.rand(20, 2)))
    checked = Data(
        prob=data.prob, edge_index=UndirectedGraph(data.edge_index, data.edge_weight, 20)
    )
    assert LaplacianReg()(checked).laplacian_reg == LaplacianReg()(data).laplacian_reg


@pytest.mark.parametrize("transform", [AugmentationGraph(), KNNGraph(), LaplacianReg()])
def test_repr_shows_every_setting(transform):
    for name in inspect.signature(type(transform)).parameters:
        assert f"{name}={getattr(transform, name)!r}" in repr(transform)
