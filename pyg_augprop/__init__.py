"""Turn unlabelled images and embeddings into accuracy, with PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyg_augprop.functional import (
    NotConvergedError,
    UndirectedGraph,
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

if TYPE_CHECKING:
    from pyg_augprop.estimator import AugPropClassifier
    from pyg_augprop.model import Classifier, load_model

__all__ = [
    "AugPropClassifier",
    "AugmentationGraph",
    "Classifier",
    "HarmonicPropagation",
    "LaplacianReg",
    "NotConvergedError",
    "PoissonPropagation",
    "PseudoLabel",
    "PseudoLabels",
    "Solution",
    "SpreadingPropagation",
    "UnanchoredComponentError",
    "UndirectedGraph",
    "dirichlet_energy",
    "gaussian_weights",
    "knn_graph",
    "laplacian_penalty",
    "load_model",
    "nearest_neighbors",
    "normalize_class_mass",
]

# Loaded on first use, so that the layers do not wait for scikit-learn and pandas.
_LAZY = {"AugPropClassifier": "estimator", "Classifier": "model", "load_model": "model"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
