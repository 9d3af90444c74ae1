from torch import Tensor
from torch_geometric.nn import MessagePassing

from pyg_augprop.functional.adjacency import csr_product


class SparseSum(MessagePassing):
    """The message passing that our layers share: a weighted sum over each node's neighbours."""

    def __init__(self) -> None:
        super().__init__(aggr="sum")

    def neighbor_sum(self, adj_t: Tensor, x: Tensor) -> Tensor:
        """Returns ``adj_t @ x`` for a CSR matrix, through ``propagate`` so that hooks see it."""
        # propagate_type: (x: Tensor)
        return self.propagate(adj_t, x=x)

    def message_and_aggregate(self, adj_t: Tensor, x: Tensor) -> Tensor:
        return csr_product(adj_t, x)
