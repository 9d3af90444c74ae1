"""The penalty and the layers."""

from collections.abc import Iterator
from functools import partial

import graphlearning
import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from scipy.sparse.linalg import spsolve
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import LabelPropagation
from torch_geometric.utils import grid, remove_self_loops, to_scipy_sparse_matrix, to_undirected

from benchmarks.common import draw
from benchmarks.speed.timing import Race
from pyg_augprop import (
    AugmentationGraph,
    HarmonicPropagation,
    PoissonPropagation,
    PseudoLabel,
    SpreadingPropagation,
    laplacian_penalty,
)


def _matrix(edge_index: Tensor, weight: Tensor | None = None) -> scipy.sparse.csr_matrix:
    return to_scipy_sparse_matrix(edge_index, weight).tocsr().astype(float)


def _penalty(data: Data, classes: int) -> Race:
    prob = torch.rand(data.num_nodes, classes, device=data.x.device, requires_grad=True)
    edge_index, weight = data.edge_index, data.edge_weight

    def gather() -> None:
        gaps = prob.index_select(0, edge_index[0]) - prob.index_select(0, edge_index[1])
        (weight @ gaps.square().sum(dim=1) / (2 * len(prob) ** 2)).backward()

    contestants = {
        "ours": lambda: laplacian_penalty(prob, edge_index, weight).backward(),
        "ours, first call on a graph": lambda: laplacian_penalty(
            prob, edge_index.view(2, -1), weight
        ).backward(),
        'ours, normalization="class"': lambda: laplacian_penalty(
            prob, edge_index, weight, normalization="class"
        ).backward(),
        "gather and scatter": gather,
    }
    return Race(f"penalty and gradient, {len(prob):,} nodes, {len(weight):,} edges", contestants)


def _propagation(data: Data, y: Tensor) -> Iterator[Race]:
    args, size = (y, data.edge_index, y >= 0, data.edge_weight), f"{len(y):,} nodes"
    matrix, given = _matrix(data.edge_index, data.edge_weight), y.cpu().numpy()

    def peer(name: str) -> np.ndarray:
        model = getattr(graphlearning.ssl, name)(matrix)
        return model.fit(np.flatnonzero(given >= 0), given[given >= 0])

    def error_against(layer: type):
        exact = layer(tol=1e-11)(*args[:3], data.edge_weight.double()).cpu()
        return lambda out: f"error {float((torch.as_tensor(out).cpu() - exact).abs().max()):.0e}"

    contestants = {
        "ours, tol=1e-6": partial(HarmonicPropagation(tol=1e-6), *args),
        "ours": partial(HarmonicPropagation(), *args),
        "GraphLearning": partial(peer, "laplace"),
    }
    yield Race(f"harmonic, {size}", contestants, error_against(HarmonicPropagation))
    contestants = {
        "ours": partial(PoissonPropagation(), *args),
        "GraphLearning": partial(peer, "poisson"),
    }
    yield Race(f"Poisson, {size}", contestants)
    contestants = {
        "ours": partial(SpreadingPropagation(), *args),
        "PyG LabelPropagation, 50 layers": partial(
            LabelPropagation(50, 0.9), y.clamp(min=0), *args[1:3]
        ),
    }
    yield Race(f"spreading, {size}", contestants)


def _thin(name: str, edge_index: Tensor) -> Race:
    matrix = _matrix(edge_index)
    y = torch.full((matrix.shape[0],), -1, device=edge_index.device)
    y[0], y[-1] = 0, 1

    def direct() -> np.ndarray:
        rows = (scipy.sparse.diags(matrix.sum(axis=1).A1) - matrix).tocsr()[1:-1]
        return spsolve(rows[:, 1:-1].tocsc(), -rows[:, [0, -1]].toarray())

    ours = partial(HarmonicPropagation(), y, edge_index)
    return Race(f"harmonic, {name}", {"ours": ours, "SciPy spsolve": direct})


def races(views: Tensor, y: Tensor) -> Iterator[Race]:
    x = F.normalize(views[0] - views[0].mean(dim=0))
    for size in (2000, len(x)):
        data = AugmentationGraph()(Data(x=x[:size]))
        yield _penalty(data, int(y.max()) + 1)
        yield from _propagation(data, draw(y[:size], size // 100, 0).to(x.device))

    for size in (4001, 200_001):
        steps = torch.arange(size, device=x.device).unfold(0, 2, 1).T
        yield _thin(f"path of {size:,}", to_undirected(steps))
    for side in (60, 300):
        edge_index = remove_self_loops(grid(side, side, device=x.device)[0])[0]
        yield _thin(f"{side} x {side} grid", edge_index)

    small, array = x[:10_000], x.cpu().numpy()
    contestants = {
        "ours": partial(AugmentationGraph(), Data(x=small)),
        "scikit-learn": partial(kneighbors_graph, array[:10_000], 10, mode="distance", n_jobs=-1),
    }
    yield Race("AugmentationGraph, 10,000 points", contestants)
    given = draw(y, 2000, 0)
    known = given.numpy() >= 0
    contestants = {
        "ours": partial(PseudoLabel().from_features, given.to(x.device), x),
        "scikit-learn": lambda: (
            KNeighborsClassifier().fit(array[known], given[known]).predict_proba(array[~known])
        ),
    }
    yield Race(f"pseudo-labels, {len(x):,} points, 2,000 labels", contestants)
