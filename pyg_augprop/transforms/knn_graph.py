from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pyg_augprop.functional import knn_graph
from pyg_augprop.transforms.base import Transform, replace_edges_


class KNNGraph(Transform):
    r"""Builds ``data.edge_index`` from ``data.pos``, as
    :class:`torch_geometric.transforms.KNNGraph` does, but without pyg-lib.

    The old edges' attributes are dropped.

    Args:
        k: The number of neighbours.
        loop: Counts each point as its own nearest neighbour.
        force_undirected: Adds each edge's reverse.
        flow: As in :func:`~pyg_augprop.knn_graph`.
        cosine: Ranks by cosine similarity and not by Euclidean distance.
        num_workers: Has no effect: the search uses torch's threads.

    Returns:
        Calling it returns a shallow copy of ``data`` with the new graph.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from pyg_augprop import KNNGraph
        >>> KNNGraph(k=1)(Data(pos=torch.tensor([[0.0], [1.0], [3.0]]))).edge_index.tolist()
        [[1, 0, 1], [0, 1, 2]]
    """

    def __init__(
        self,
        k: int = 6,
        loop: bool = False,
        force_undirected: bool = False,
        flow: str = "source_to_target",
        cosine: bool = False,
        num_workers: int = 1,
    ) -> None:
        self.k, self.loop, self.force_undirected = k, loop, force_undirected
        self.flow, self.cosine, self.num_workers = flow, cosine, num_workers

    def forward(self, data: Data) -> Data:
        if data.pos is None:
            raise ValueError("KNNGraph needs the points in data.pos")
        edge_index = knn_graph(data.pos, self.k, data.batch, self.loop, self.flow, self.cosine)
        if self.force_undirected:
            edge_index = to_undirected(edge_index, num_nodes=len(data.pos))
        return replace_edges_(data, edge_index)
