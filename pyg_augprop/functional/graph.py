"""A checked, undirected graph for the solver."""

from functools import cached_property

import torch
from torch import Tensor
from torch_geometric.typing import Adj

from pyg_augprop.functional.adjacency import checked_weights, degree, symmetrize, to_csr, to_edges
from pyg_augprop.functional.components import connected_components


class UndirectedGraph:
    """Holds a graph as it was given, for gradients, and as a symmetric matrix, for products."""

    def __init__(self, adjacency: Adj, edge_weight: Tensor | None, num_nodes: int) -> None:
        self.num_nodes = num_nodes
        self.edge_index, edge_weight = to_edges(adjacency, edge_weight, num_nodes)
        self.edge_weight = checked_weights(self.edge_index, edge_weight, num_nodes)
        row, col, weight, one_way = symmetrize(self.edge_index, self.edge_weight, num_nodes)
        if len(weight) and weight.min() == 0:
            row, col, weight, one_way = (t[weight > 0] for t in (row, col, weight, one_way))
        if one_way.any():
            raise ValueError(
                "Propagation needs an undirected graph, with each edge in both directions, but "
                f"the edge between {int(row[one_way][0])} and {int(col[one_way][0])} is one-way. "
                "Use torch_geometric.utils.to_undirected, or subgraph_type='bidirectional' "
                "in a NeighborLoader."
            )
        self.row, self.col = row, col
        self.adjacency = to_csr(row, col, weight.double(), num_nodes)

    @classmethod
    def of(
        cls, graph: "Adj | UndirectedGraph", edge_weight: Tensor | None, num_nodes: int
    ) -> "UndirectedGraph":
        """Checks a graph, unless that has been done."""
        if not isinstance(graph, UndirectedGraph):
            return cls(graph, edge_weight, num_nodes)
        if edge_weight is not None or graph.num_nodes != num_nodes:
            raise ValueError(
                f"This UndirectedGraph has its own weights, and needs {graph.num_nodes} rows of y"
            )
        return graph

    @cached_property
    def component(self) -> Tensor:
        """Each node's component, over edges of positive weight."""
        return connected_components(self.adjacency)

    @cached_property
    def degree(self) -> Tensor:
        """Differentiable ``[N, 1]`` degrees in float64, with 1 for isolated nodes."""
        degrees = degree(self.edge_index, self.edge_weight.double(), self.num_nodes)
        return degrees.masked_fill(degrees == 0, 1).unsqueeze(1)

    def reached_from(self, mask: Tensor) -> Tensor:
        """Marks the nodes whose component holds a marked node."""
        return torch.zeros_like(mask).index_fill(0, self.component[mask], True)[self.component]
