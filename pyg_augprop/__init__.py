"""Turn unlabelled images, texts and tables into accuracy, with PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyg_augprop.estimator import AugPropClassifier as AugPropClassifier
    from pyg_augprop.fitting import fit as fit
    from pyg_augprop.functional import *  # noqa: F403
    from pyg_augprop.methods import Method as Method
    from pyg_augprop.model import Classifier as Classifier
    from pyg_augprop.model import load_model as load_model
    from pyg_augprop.nn import *  # noqa: F403
    from pyg_augprop.result import Result as Result
    from pyg_augprop.transforms import *  # noqa: F403

# Loaded on first use, so that the layers wait for no pandas, and the commands for no torch.
_NAMES = {
    "estimator": "AugPropClassifier",
    "fitting": "fit",
    "functional": "NotConvergedError UndirectedGraph dirichlet_energy gaussian_weights knn "
    "knn_graph laplacian_penalty nearest_neighbors normalize_class_mass",
    "methods": "Method",
    "model": "Classifier load_model",
    "nn": "HarmonicPropagation PoissonPropagation PseudoLabel PseudoLabels Solution "
    "SpreadingPropagation UnanchoredComponentError",
    "result": "Result",
    "transforms": "AugmentationGraph KNNGraph LaplacianReg",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _NAMES:
        return import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
