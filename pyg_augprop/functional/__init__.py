"""Tensors in, tensors out."""

from pyg_augprop.functional.affinity import gaussian_weights
from pyg_augprop.functional.energy import dirichlet_energy, laplacian_penalty
from pyg_augprop.functional.graph import UndirectedGraph
from pyg_augprop.functional.knn_edges import knn, knn_graph
from pyg_augprop.functional.labels import normalize_class_mass
from pyg_augprop.functional.neighbors import nearest_neighbors
from pyg_augprop.functional.solver import NotConvergedError

__all__ = [
    "NotConvergedError",
    "UndirectedGraph",
    "dirichlet_energy",
    "gaussian_weights",
    "knn",
    "knn_graph",
    "laplacian_penalty",
    "nearest_neighbors",
    "normalize_class_mass",
]
