"""Turn unlabelled images and embeddings into accuracy, with PyTorch Geometric."""

from pyg_augprop.functional import (
    NotConvergedError,
    dirichlet_energy,
    gaussian_weights,
    knn_graph,
    laplacian_penalty,
    nearest_neighbors,
    normalize_class_mass,
)
from pyg_augprop.nn import (
    HarmonicPropagation,
    PoissonPropagation,
    PseudoLabel,
    PseudoLabels,
    Solution,
    SpreadingPropagation,
    UnanchoredComponentError,
)
from pyg_augprop.transforms import AugmentationGraph, LaplacianReg
