import operator

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.typing import OptTensor

from pyg_augprop.checks import check_choice, check_positive
from pyg_augprop.functional import gaussian_weights
from pyg_augprop.functional.adjacency import checked_weights, symmetrize
from pyg_augprop.functional.affinity import check_rho
from pyg_augprop.functional.graph import to_edges
from pyg_augprop.functional.knn_edges import checked_batch, table_edges
from pyg_augprop.functional.neighbors import BACKENDS, as_points, neighbor_table
from pyg_augprop.functional.transformable import transformable
from pyg_augprop.transforms.base import Transform, graph_of, replace_edges_


class AugmentationGraph(Transform):
    r"""Builds ``data.edge_index`` and ``data.edge_weight`` from the nodes' embeddings:

    .. math::
        A_{ij} = [j \in \mathrm{kNN}(i)] \exp(-\|x_i - x_j\|^2 / 2\rho^2),
        \qquad W = (A + A^\top) / 2.

    The graph has no gradient. The graphs of a ``Batch`` stay apart.
    The old edges' attributes are dropped, and so is ``data.adj_t``.

    Args:
        k: The number of neighbours.
        rho: A number, ``"auto"`` (one value from the data) or ``"local"`` (one for each node).
        cosine: Scales the embeddings to unit length first.
        view_weight: Added to the weight between nodes with equal ``data.example``: the views
            of one example.
        attr: The attribute that holds the embeddings. By default ``x``, or else ``pos``.
        keep_edges: Adds the graph that ``data`` has to :math:`A`, with its weights or ones.
        scale: Multiplies the kNN weights, to set them against kept edges.
        backend: As in :func:`~pyg_augprop.knn_graph`.
        distributed: As in :func:`~pyg_augprop.knn_graph`.

    Returns:
        Calling it returns a shallow copy of ``data`` with the new graph.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from pyg_augprop import AugmentationGraph
        >>> AugmentationGraph(k=1)(Data(x=torch.tensor([[0.0], [1.0], [3.0]])))
        Data(x=[3, 1], edge_index=[2, 4], edge_weight=[4])
    """

    def __init__(
        self,
        k: int = 10,
        rho: float | str = "auto",
        *,
        cosine: bool = False,
        view_weight: float = 0.0,
        attr: str | None = None,
        keep_edges: bool = False,
        scale: float = 1.0,
        backend: str = "auto",
        distributed: bool = False,
    ) -> None:
        check_positive(k=operator.index(k), scale=scale)
        check_rho(rho)
        check_choice("backend", backend, BACKENDS)
        if not view_weight >= 0:
            raise ValueError(f"view_weight must be non-negative (got {view_weight!r})")
        self.k, self.rho, self.cosine, self.view_weight = k, rho, cosine, view_weight
        self.attr, self.keep_edges, self.scale = attr, keep_edges, scale
        self.backend, self.distributed = backend, distributed

    @torch.compiler.disable
    def forward(self, data: Data) -> Data:
        attr = self.attr or ("pos" if "pos" in data and "x" not in data else "x")
        if attr not in data:
            raise ValueError(f"AugmentationGraph needs the embeddings in data.{attr}")
        if self.view_weight and "example" not in data:
            raise ValueError("view_weight needs data.example: each node's example, as an integer")
        x, example = data[attr].detach(), data.example if self.view_weight else None
        kept = to_edges(*graph_of(data, "keep_edges"), len(x)) if self.keep_edges else (None, None)
        edge_index, edge_weight = self._edges(x, data.batch, example, *kept)
        return replace_edges_(data, edge_index, edge_weight)

    @transformable
    def _edges(
        self,
        x: Tensor,
        batch: OptTensor,
        example: OptTensor,
        kept: OptTensor,
        kept_weight: OptTensor,
    ) -> tuple[Tensor, Tensor]:
        (points,) = as_points(x, cosine=self.cosine)
        batch = checked_batch("batch", batch, points)
        found = neighbor_table(points, self.k, batch, self.backend, self.distributed, ranked=False)
        edge_index = table_edges(found, query_first=False)
        weight = gaussian_weights(x, edge_index, self.rho, batch, cosine=self.cosine) * self.scale
        if example is not None:
            ties = _view_edges(example, batch)
            edge_index = torch.cat([edge_index, ties], dim=1)
            weight = torch.cat([weight, weight.new_full(ties.shape[1:], self.view_weight)])
        if kept is not None:
            edge_index = torch.cat([edge_index, kept], dim=1)
            weight = torch.cat([weight, checked_weights(kept, kept_weight, len(x))])
        edges = symmetrize(edge_index, weight, len(x))
        return torch.stack([edges.row, edges.col]), edges.weight


def _view_edges(example: Tensor, batch: Tensor | None) -> Tensor:
    """Returns both directions of every pair of nodes that show one example."""
    group = example.unique(return_inverse=True)[1]
    group, order = (group if batch is None else group + batch * len(group)).sort()
    pairs = [order.new_empty(2, 0)]
    for gap in range(1, len(group)):
        same = group[gap:] == group[:-gap]
        if not same.any():
            break
        pairs.append(torch.stack([order[gap:][same], order[:-gap][same]]))
    edges = torch.cat(pairs, dim=1)
    return torch.cat([edges, edges.flip(0)], dim=1)
