"""``fit`` on a graph, beside the training of a GCN."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import to_undirected

from benchmarks.graphs.peers import train
from benchmarks.graphs.sets import find_graphs
from benchmarks.sets import equal_labels
from benchmarks.speed.timing import Race
from pyg_augprop import fit

_LABELS = 20  # Of each class.
_DROPOUTS = {"PyG's GCN, 200 epochs": 0.5, "GCN without input dropout, 200 epochs": 0.0}


def _gcn(data: Data, given: Tensor, input_dropout: float) -> Tensor:
    """Trains the network of PyG's ``examples/gcn.py``. Nodes without features learn some."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    inputs = torch.nn.Embedding(len(given), 64) if data.x is None else torch.nn.Identity()
    x = torch.arange(len(given)) if data.x is None else data.x
    gcn = GCN(data.num_features or 64, 16, 2, int(given.max()) + 1, dropout=0.5, cached=True)
    model = torch.nn.ModuleList([inputs, gcn]).to(device)
    x, edge_index = x.to(device), data.edge_index.to(device)

    def forward() -> Tensor:
        return gcn(F.dropout(inputs(x), input_dropout, model.training), edge_index)

    return train(model, forward, given.to(device), decay=5e-4).cpu()


def _race(graph: str, data: Data, peers: list[str]) -> Race:
    y = data.y.numpy()
    given = torch.from_numpy(equal_labels(y, _LABELS, np.random.default_rng(0)))
    scored = (y >= 0) & (given.numpy() < 0)
    contestants = {
        "ours": lambda: fit(data, given).predictions.label,
        **{name: partial(_gcn, data, given, _DROPOUTS[name]) for name in peers},
    }
    title = f"`fit(data)`, {graph}: {len(y):,} nodes, {data.num_edges // 2:,} edges"
    return Race(
        title, contestants, lambda found: f"{np.mean((np.asarray(found) == y)[scored]):.1%} right"
    )


def large_graph(nodes: int = 170_000, edges: int = 1_200_000, classes: int = 40) -> Data:
    """Draws a graph like ogbn-arxiv: its sizes, skewed classes, hubs and share of alike edges."""
    torch.manual_seed(0)
    y = (1 / torch.arange(2, classes + 2)).multinomial(nodes, replacement=True).sort().values
    sizes, source = y.bincount(), torch.randint(nodes, (edges,))
    kind = torch.where(torch.rand(edges) < 0.63, y[source], y[torch.randint(nodes, (edges,))])
    target = (sizes.cumsum(0) - sizes)[kind] + (torch.rand(edges) ** 3 * sizes[kind]).long()
    x = torch.randn(nodes, 128) + 0.2 * torch.randn(classes, 128)[y]
    order = torch.randperm(nodes)
    return Data(x[order], to_undirected(order.argsort()[torch.stack([source, target])]), y=y[order])


def races(folder: Path) -> Iterator[Race]:
    """``folder`` is that of the accuracy benchmark, with ``planetoid/`` and ``graphs/``."""
    for graph in find_graphs(folder, folder, None):
        yield _race(graph.name, graph.data, list(_DROPOUTS))
    yield _race("random, 40 classes", large_graph(), list(_DROPOUTS)[1:])  # The faster one.
