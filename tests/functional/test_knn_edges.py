import inspect
from itertools import product

import pytest
import torch
import torch.nn.functional as F
import torch_geometric
from torch_geometric.data import Batch, Data

from pyg_augprop import KNNGraph, knn, knn_graph
from tests.conftest import needs

FLOWS = ("source_to_target", "target_to_source")
# Sizes for each way of searching a batch. One graph is empty, and one has fewer points than k.
SIZES = [[400], [30, 0, 3, 30, 1, 150, 300, 300]]


def cloud(sizes, width):
    batch = torch.repeat_interleave(torch.tensor(sizes))
    return torch.randn(len(batch), width, dtype=torch.float64), batch


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (knn, torch_geometric.nn.knn),
        (knn_graph, torch_geometric.nn.knn_graph),
        (KNNGraph, torch_geometric.transforms.KNNGraph),
    ],
)
def test_takes_pygs_arguments(ours, theirs):
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(f).parameters.values()]
        for f in (ours, theirs)
    )
    assert ours[: len(theirs)] == theirs


@needs("torch_cluster")
@pytest.mark.parametrize(("sizes", "width", "k"), list(product(SIZES, [3, 20], [1, 5])))
def test_knn_graph_equals_torch_clusters(sizes, width, k):
    import torch_cluster

    x, batch = cloud(sizes, width)
    batches = [(None, None), (batch, None), (batch, len(sizes) + 2)]
    for (batch, size), loop, flow, cosine in product(batches, [False, True], FLOWS, [False, True]):
        points = F.normalize(x) if cosine else x  # It has no cosine on the CPU.
        expected = torch_cluster.knn_graph(points, k, batch, loop, flow, False, 1, size)
        for workers, backend in [(1, "auto"), (2, "torch_cluster")]:
            found = knn_graph(x, k, batch, loop, flow, cosine, workers, size, backend=backend)
            assert torch.equal(found, expected)


@needs("torch_cluster")
@pytest.mark.parametrize(("sizes", "width", "k"), list(product(SIZES, [3, 20], [1, 5])))
def test_knn_equals_torch_clusters(sizes, width, k):
    import torch_cluster

    (x, batch_x), (y, batch_y) = cloud(sizes, width), cloud([9, 4, 7, 9, 2, 0, 250, 250, 3], width)
    y *= 30
    batches = [(None, None, None), (batch_x * 0, None, None), (None, batch_y * 0, 1)]
    batches += [(batch_x, batch_y, None), (batch_x, batch_y, 12)]
    for (*pair, size), cosine, workers in product(batches, [False, True], [1, 2]):
        points = map(F.normalize, (x, y)) if cosine else (x, y)
        expected = torch_cluster.knn(*points, k, *pair, False, workers, size)
        assert torch.equal(knn(x, y, k, *pair, cosine, workers, size), expected)


@pytest.mark.parametrize("width", [3, 20])
def test_unsorted_batches_match_the_dense_oracle(device, width):
    x, y = torch.randn(900, width), torch.randn(800, width)
    batch_x, batch_y = torch.randint(3, (900,)) * 7, torch.randint(3, (800,)) * 7
    distance = (y[:, None] - x).norm(dim=2).masked_fill(batch_y[:, None] != batch_x, torch.inf)
    query, found = knn(x, y, 4, batch_x, batch_y)
    assert torch.equal(query, torch.arange(800).repeat_interleave(4))
    expected = distance.topk(4, largest=False).values
    torch.testing.assert_close(distance[query, found].view(800, 4), expected)


@pytest.mark.parametrize("batch", [None, torch.zeros(9, dtype=torch.long)])
def test_duplicates_keep_their_own_loops(batch):
    found = knn_graph(torch.zeros(9, 2), 3, batch, loop=True)[0].view(9, 3)
    assert torch.equal(found == torch.arange(9)[:, None], torch.tensor([[True, False, False]] * 9))


@pytest.mark.parametrize(("points", "queries"), [(0, 3), (3, 0), (0, 0)])
def test_nothing_to_search(points, queries):
    (x, batch_x), (y, batch_y) = cloud([points], 2), cloud([queries], 2)
    assert knn(x, y, 2).shape == knn(x, y, 2, batch_x, batch_y).shape == (2, 0)


def test_bad_arguments():
    x, batch = cloud([2, 2], 3)
    for call, message in [
        (lambda: knn_graph(x, 1, flow="up"), "flow must be one of"),
        (lambda: knn_graph(x, 1, batch, batch_size=1), "graph 1, but batch_size is 1"),
        (lambda: knn(x, x, 1, batch), "both batch_x and batch_y"),
        (lambda: knn(x, x[:3], 1, batch, batch), r"batch_y must have shape \[3\]"),
        (lambda: KNNGraph()(Data(x=x)), "data.pos"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    "settings", list(product([False, True], [False, True], FLOWS, [False, True]))
)
def test_the_transform_equals_pygs_and_a_batch_still_splits(settings, monkeypatch):
    monkeypatch.setattr("torch_geometric.nn.knn_graph", knn_graph)
    old = {"edge_index": torch.tensor([[0], [1]]), "edge_attr": torch.ones(1, 2)}
    graphs = [Data(pos=torch.randn(size, 3), **old) for size in (7, 12)]
    batch = KNNGraph(3, *settings)(Batch.from_data_list(graphs))
    for ours, graph in zip(batch.to_data_list(), graphs, strict=True):
        theirs = torch_geometric.transforms.KNNGraph(3, *settings)(graph)
        torch.testing.assert_close(ours.to_dict(), theirs.to_dict())
