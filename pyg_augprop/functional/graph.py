"""The one place where a graph in any of PyG's forms becomes ours."""

from functools import cached_property

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.typing import Adj, SparseTensor

from pyg_augprop.functional.adjacency import checked_weights, degree, symmetrize, to_csr
from pyg_augprop.functional.components import connected_components
from pyg_augprop.functional.transformable import in_transform, transformable


class UndirectedGraph:
    """A graph that is checked once for many solves. Layers take it as ``edge_index``.

    It holds the edges as given, for gradients, and as a symmetric matrix, for products.

    Args:
        adjacency: A graph with each edge in both directions.
        edge_weight: Non-negative weights, of shape ``[E]``, or ``None`` for ones.
        num_nodes: The number of nodes.

    Example:
        >>> import torch
        >>> from pyg_augprop import HarmonicPropagation, UndirectedGraph
        >>> graph = UndirectedGraph(torch.tensor([[0, 1], [1, 0]]), None, num_nodes=2)
        >>> HarmonicPropagation()(torch.tensor([1, -1]), graph).argmax(dim=1)
        tensor([1, 1])
    """

    def __init__(
        self, adjacency: Adj | UndirectedGraph, edge_weight: Tensor | None, num_nodes: int
    ) -> None:
        if in_transform():
            raise ValueError(
                "torch.func cannot trace an UndirectedGraph as it is built. Build it outside the "
                "transform, or give the layer edge_index and edge_weight."
            )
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
        self._built_from = self.edge_weight.detach().clone()

    def with_weights(self, edge_weight: Tensor | None) -> UndirectedGraph:
        """Returns this graph, or a new one if the weights are others or were edited in place."""
        if edge_weight is self.edge_weight and torch.equal(self.edge_weight, self._built_from):
            return self
        return UndirectedGraph(self.edge_index, edge_weight, self.num_nodes)

    @cached_property
    def component(self) -> Tensor:
        """Each node's component, over edges of positive weight."""
        return connected_components(self.adjacency)

    @cached_property
    def part(self) -> Tensor:
        """Numbers the shortest runs of consecutive nodes that no edge leaves.

        A ``Batch`` has the parts of its graphs, and components whose nodes interleave share one.
        """
        nodes = torch.arange(self.num_nodes, device=self.row.device)
        reach = nodes.scatter_reduce(0, self.edge_index[0], self.edge_index[1], "amax")
        is_last = (reach.cummax(0).values == nodes).long()
        return is_last.cumsum(0) - is_last

    @property
    def degree(self) -> Tensor:
        """Differentiable ``[N, 1]`` degrees in float64, with 1 for isolated nodes."""
        # A kept result would keep its first call's autograd graph, or its lack of one.
        return self._degree() if self.edge_weight.requires_grad else self._constant_degree

    def _degree(self) -> Tensor:
        degrees = degree(self.edge_index, self.edge_weight.double(), self.num_nodes)
        return degrees.masked_fill(degrees == 0, 1).unsqueeze(1)

    @cached_property
    def _constant_degree(self) -> Tensor:
        return self._degree()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_nodes={self.num_nodes}, num_edges={len(self.row)})"

    def reached_from(self, mask: Tensor) -> Tensor:
        """Marks the nodes whose component holds a marked node, in each column of a matrix."""
        if mask.dim() == 2:
            marks = torch.zeros_like(mask, dtype=torch.int32)
            return (marks.index_add_(0, self.component, mask.int()) > 0)[self.component]
        return torch.zeros_like(mask).index_fill(0, self.component[mask], True)[self.component]


def to_edges(
    graph: Adj | UndirectedGraph, edge_weight: Tensor | None, num_nodes: int
) -> tuple[Tensor, Tensor | None]:
    """Returns a plain ``edge_index`` and its weights. Sparse matrices are transposed, as in PyG."""
    if isinstance(graph, UndirectedGraph):
        if edge_weight is not None or graph.num_nodes != num_nodes:
            raise ValueError(
                f"This UndirectedGraph has its own weights, and needs {graph.num_nodes} rows of "
                "node values"
            )
        return graph.edge_index, graph.edge_weight
    if isinstance(graph, SparseTensor) or graph.layout != torch.strided:
        if edge_weight is not None:
            raise ValueError(
                "edge_weight was passed beside a sparse matrix, which has weights of its own. "
                "Put the weights in the matrix, or pass an edge_index."
            )
        if (graph.size(0), graph.size(1)) != (num_nodes, num_nodes):
            raise ValueError(
                f"The adjacency matrix is {graph.size(0)} x {graph.size(1)}, "
                f"but there are {num_nodes} nodes"
            )
        if isinstance(graph, SparseTensor):
            target, source, edge_weight = graph.coo()
            return torch.stack([source, target]), edge_weight
        if graph.is_sparse or graph.requires_grad:
            return transformable(_sparse_edges)(graph)
        return transformable(lambda: _sparse_edges(graph))()  # torch.func takes no CSR argument.

    edge_index = graph.as_tensor() if isinstance(graph, EdgeIndex) else graph
    if edge_index.dim() != 2 or edge_index.size(0) != 2 or edge_index.is_floating_point():
        raise ValueError(
            "edge_index must be an integer tensor of shape [2, num_edges] "
            f"(got {edge_index.dtype} of shape {list(edge_index.shape)})"
        )
    if edge_weight is not None and edge_weight.shape != edge_index.shape[1:]:
        raise ValueError(
            f"edge_weight must have shape [{edge_index.size(1)}], one value for each edge "
            f"(got {list(edge_weight.shape)})"
        )
    return edge_index.long(), edge_weight


def _sparse_edges(adj_t: Tensor) -> tuple[Tensor, Tensor]:
    matrix = adj_t.to_sparse_coo().coalesce()
    return matrix.indices().flip(0), matrix.values()
