"""``Data`` in, ``Data`` out."""

from pyg_augprop.transforms.augmentation_graph import AugmentationGraph
from pyg_augprop.transforms.knn_graph import KNNGraph
from pyg_augprop.transforms.laplacian_reg import LaplacianReg

__all__ = ["AugmentationGraph", "KNNGraph", "LaplacianReg"]
