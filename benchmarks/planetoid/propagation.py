"""Methods without training. Each maps a graph, training labels and settings to labels."""

import graphlearning
import torch
from torch import Tensor
from torch_geometric.nn import LabelPropagation
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks.planetoid.graphs import Citations, labels_of
from pyg_augprop import (
    HarmonicPropagation,
    PoissonPropagation,
    PseudoLabel,
    SpreadingPropagation,
    UndirectedGraph,
    normalize_class_mass,
)


def harmonic(graph: Citations, y: Tensor, class_mass: bool = False) -> Tensor:
    layer = HarmonicPropagation("abstain", class_mass=class_mass, tol=1e-8)
    return labels_of(layer(y, graph.edge_index))


def poisson(graph: Citations, y: Tensor) -> Tensor:
    return labels_of(PoissonPropagation("abstain")(y, graph.edge_index))


def pseudo_label(graph: Citations, y: Tensor, threshold: float, pseudo_weight: float) -> Tensor:
    return PseudoLabel(threshold, pseudo_weight, max_rounds=30)(y, graph.edge_index).label


def spreading(graph: Citations, y: Tensor, alpha: float) -> Tensor:
    return labels_of(_spread(graph, y, alpha, graph.edge_index))


def _spread(graph: Citations, y: Tensor, alpha: float, edge_index: Tensor, edge_weight=None):
    layer = SpreadingPropagation("abstain", alpha=alpha, tol=1e-6)
    mass = layer(y, edge_index, edge_weight=edge_weight).clamp(min=0)
    return normalize_class_mass(mass, torch.ones(graph.classes))


def joined_scores(graph: Citations, y: Tensor, hops: int, weight: float, alpha: float) -> Tensor:
    return _spread(graph, y, alpha, *graph.joined(hops, 100, weight))


def joined(graph: Citations, y: Tensor, **settings: float) -> Tensor:
    return labels_of(joined_scores(graph, y, **settings))


def pyg_label_propagation(graph: Citations, y: Tensor, layers: int, alpha: float) -> Tensor:
    return labels_of(LabelPropagation(layers, alpha)(y.clamp(min=0), graph.edge_index, y >= 0))


def graph_learning(graph: Citations, y: Tensor, model: str) -> Tensor:
    """Runs on each labelled component by itself: its solvers assume a connected graph."""
    component = UndirectedGraph(graph.edge_index, None, graph.size).component
    matrix = to_scipy_sparse_matrix(graph.edge_index, num_nodes=graph.size).tocsr().astype(float)
    label = y.clone()
    for number in component[y >= 0].unique():
        nodes = (component == number).nonzero().squeeze(1)
        rows = (y[nodes] >= 0).nonzero().squeeze(1)
        classes, codes = y[nodes][rows].unique(return_inverse=True)
        if len(classes) == 1:
            label[nodes] = classes
        elif len(rows) < len(nodes):
            learner = getattr(graphlearning.ssl, model)(matrix[nodes.numpy()][:, nodes.numpy()])
            label[nodes] = classes[learner.fit_predict(rows.numpy(), codes.numpy())]
    return label
