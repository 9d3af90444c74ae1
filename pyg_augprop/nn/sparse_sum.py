from typing import Any

from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import Adj, OptTensor

from pyg_augprop.functional.adjacency import csr_product
from pyg_augprop.functional.graph import UndirectedGraph, to_edges


class SparseSum(MessagePassing):
    """The message passing that our layers share: a weighted sum over each node's neighbours."""

    def __init__(self) -> None:
        super().__init__(aggr="sum")

    def neighbor_sum(self, adj_t: Tensor, x: Tensor, weight: OptTensor = None) -> Tensor:
        """Returns ``adj_t @ x`` for a CSR matrix, through ``propagate`` so that hooks see it.

        ``weight`` is the matrix's values with a gradient, which only unfused messages pass on.
        """
        # propagate_type: (x: Tensor, weight: Tensor)
        return self.propagate(adj_t, x=x, weight=adj_t.values() if weight is None else weight)

    def message_and_aggregate(self, adj_t: Tensor, x: Tensor) -> Tensor:
        return csr_product(adj_t, x)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight.unsqueeze(1) * x_j

    def explain_message(self, inputs: Tensor, dim_size: int) -> Tensor:
        return inputs  # `_masked_edges` has put the mask into the weights.

    def _masked_edges(
        self, graph: Adj | UndirectedGraph, edge_weight: OptTensor, num_nodes: int
    ) -> tuple[Tensor, OptTensor]:
        """Returns the edges, with their weights times an explainer's mask.

        Messages follow merged and sorted edges, which the mask does not fit. Masking them would
        also leave the degrees as they were.
        """
        edge_index, edge_weight = to_edges(graph, edge_weight, num_nodes)
        if not self.explain:
            return edge_index, edge_weight
        ones = edge_index.new_ones(edge_index.size(1), 1)
        try:
            mask = super().explain_message(ones, num_nodes).squeeze(1)
        except AssertionError:
            raise ValueError(
                f"The explainer's mask has {len(self._edge_mask)} entries, but this layer's graph "
                f"has {len(ones)} edges. For a layer on another graph, set layer.explain = False."
            ) from None
        return edge_index, mask if edge_weight is None else mask * edge_weight

    def _settings(self) -> dict[str, Any]:
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self._settings().items())
        return f"{type(self).__name__}({', '.join(shown)})"
