from torch_geometric.data import Data

from pyg_augprop.checks import check_choice
from pyg_augprop.functional.energy import LAPLACIANS, NORMALIZATIONS, laplacian_penalty
from pyg_augprop.transforms.base import Transform, graph_of


class LaplacianReg(Transform):
    r"""Stores the differentiable :func:`~pyg_augprop.laplacian_penalty` of ``data.prob`` as the
    scalar ``data.laplacian_reg``.

    The graph is ``data.edge_index`` with ``data.edge_weight``, or else ``data.adj_t``. A
    ``Batch`` counts as one graph.

    Args:
        normalization: ``"m2"``, ``"weight"``, ``"none"``, or ``"class"``, which cannot collapse.
        laplacian: ``"combinatorial"`` or ``"sym"``.

    Returns:
        Calling it returns a shallow copy of ``data`` with ``laplacian_reg``.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from pyg_augprop import LaplacianReg
        >>> data = Data(prob=torch.eye(2), edge_index=torch.tensor([[0, 1], [1, 0]]))
        >>> LaplacianReg()(data).laplacian_reg
        tensor(0.5000)
    """

    def __init__(self, normalization: str = "m2", laplacian: str = "combinatorial") -> None:
        check_choice("normalization", normalization, NORMALIZATIONS)
        check_choice("laplacian", laplacian, LAPLACIANS)
        self.normalization, self.laplacian = normalization, laplacian

    def forward(self, data: Data) -> Data:
        if "prob" not in data:
            raise ValueError("LaplacianReg needs data.prob")
        graph = graph_of(data, "LaplacianReg")
        data.laplacian_reg = laplacian_penalty(
            data.prob, *graph, normalization=self.normalization, laplacian=self.laplacian
        )
        return data
