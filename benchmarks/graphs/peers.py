"""The peers. Each yields its predictions from some labels, once for each of its settings."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch_geometric.nn import CorrectAndSmooth

from benchmarks.graphs.sets import LabelledGraph
from benchmarks.planetoid import propagation
from benchmarks.planetoid.networks import EPOCHS, Network
from benchmarks.planetoid.sparse import Hops

COUNTS, DECAYS = (2, 5, 20), (5e-4, 5e-3)


def train(model: nn.Module, forward: Callable[[], Tensor], y: Tensor, decay: float) -> Tensor:
    """Returns the labels after the last epoch: there are no validation labels to pick one."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay, fused=True)
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        F.cross_entropy(forward(), y, ignore_index=-1).backward()
        optimizer.step()
    model.eval()
    return forward().argmax(dim=1)


def network(graph: LabelledGraph, y: Tensor, kind: str, decays=DECAYS) -> Iterator[Tensor]:
    alpha, count = (0.0, 1) if kind == "gcn" else (0.1, 10)
    hops = Hops(graph.edge_index, None, graph.size, alpha)
    for decay in decays:
        model = Network(graph, kind)
        del model.hop  # The same steps as PyG's APPNP, up to seven times as fast.
        model.hop = lambda x, _: hops(x, count)
        yield train(model, model, y, decay)


def _linear(x: Tensor, y: Tensor, strength: float) -> Tensor:
    model = LogisticRegression(alpha=1 / strength, max_iter=300).fit(
        sparse.csr_array(x[y >= 0]), y[y >= 0]
    )
    weight, bias = (torch.tensor(part).float() for part in (model.coef_, model.intercept_))
    return F.linear(x, weight, bias).softmax(dim=1)


def logistic(graph: LabelledGraph, y: Tensor) -> Iterator[Tensor]:
    for x in (graph.data.x, graph.words):
        yield from (_linear(x, y, strength).argmax(dim=1) for strength in (1, 100))


def sgc(graph: LabelledGraph, y: Tensor) -> Iterator[Tensor]:
    for x in graph.smoothed:
        yield from (_linear(x, y, strength).argmax(dim=1) for strength in (1, 100))


def correct_and_smooth(graph: LabelledGraph, y: Tensor) -> Iterator[Tensor]:
    prob, given = _linear(graph.words, y, 100), y >= 0
    for correction, smoothing in ((0.5, 0.3), (0.5, 0.8), (0.9, 0.95)):
        layer = CorrectAndSmooth(20, correction, 20, smoothing)
        corrected = layer.correct(prob, y[given], given, graph.edge_index)
        yield layer.smooth(corrected, y[given], given, graph.edge_index).argmax(dim=1)


def label_propagation(graph: LabelledGraph, y: Tensor) -> Iterator[Tensor]:
    for layers, alpha in ((3, 0.9), (10, 0.5), (10, 0.9), (50, 0.9)):
        yield propagation.pyg_label_propagation(graph, y, layers, alpha)


def poisson(graph: LabelledGraph, y: Tensor) -> Iterator[Tensor]:
    yield propagation.poisson(graph, y)
    yield propagation.graph_learning(graph, y, "poisson")


WITH_FEATURES = {
    "logistic": logistic,
    "SGC": sgc,
    "GCN": partial(network, kind="gcn"),
    "APPNP": partial(network, kind="appnp"),
    "C&S": correct_and_smooth,
    "LP": label_propagation,
}
WITHOUT_FEATURES = {"LP": label_propagation, "Poisson": poisson}


def accuracies(graph: LabelledGraph, name: str, count: int, seed: int) -> list[float]:
    """Returns a peer's accuracy with each of its settings. A network has the best on draw 0."""

    def cell(count: int, seed: int, **settings: list[float]) -> list[float]:
        def run() -> list[float]:
            torch.manual_seed(seed)
            given, peer = graph.draw(count, seed), (WITH_FEATURES | WITHOUT_FEATURES)[name]
            return [graph.accuracy(labels, given) for labels in peer(graph, given, **settings)]

        return graph.cell("peers", (name, count, seed), run)

    if name not in ("GCN", "APPNP"):
        return cell(count, seed)
    best = int(np.mean([cell(each, 0) for each in COUNTS], axis=0).argmax())
    return cell(count, seed, decays=[DECAYS[best]]) if seed else [cell(count, 0)[best]]
