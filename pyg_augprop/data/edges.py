"""The edges that came with the examples, and walks along them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.typing import Adj

from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.adjacency import checked_weights, symmetrize
from pyg_augprop.functional.graph import to_edges
from pyg_augprop.functional.walk import walk


@dataclass(eq=False, repr=False)
class Edges:
    """An undirected graph whose first nodes are the examples.

    Any others are of other node types. They have no values, and only pass on those of examples.
    """

    edge_index: Tensor
    edge_weight: Tensor
    num_nodes: int
    num_examples: int

    @classmethod
    def of(cls, adjacency: Adj, weight: Tensor | None, num_nodes: int, num_examples: int) -> Self:
        """Checks a graph in any of PyG's forms. Each edge is averaged with its reverse."""
        edge_index, weight = to_edges(adjacency, weight, num_nodes)
        weight = checked_weights(edge_index, weight, num_nodes)
        row, col, weight, _ = symmetrize(edge_index.cpu(), weight.detach().cpu(), num_nodes)
        edge_index, weight = torch.stack([row, col])[:, weight > 0], weight[weight > 0]
        weight = weight / weight.max() if len(weight) else weight  # Only their ratios matter.
        return cls(edge_index, weight.float(), num_nodes, num_examples)

    def __len__(self) -> int:
        return len(self.edge_weight) // 2

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "graph"}

    def to(self, device: torch.device) -> Self:
        edge_index, edge_weight = self.edge_index.to(device), self.edge_weight.to(device)
        return type(self)(edge_index, edge_weight, self.num_nodes, self.num_examples)

    @cached_property
    def graph(self) -> UndirectedGraph:
        return UndirectedGraph(self.edge_index, self.edge_weight, self.num_nodes)

    @property
    def degree(self) -> Tensor:
        """The examples' ``[N, 1]`` degrees, with 1 for isolated ones."""
        return self.graph.degree[: self.num_examples].float()

    @property
    def is_typed(self) -> bool:
        return self.num_nodes > self.num_examples

    def smooth(self, x: Tensor, go_on: float, steps: int) -> Tensor:
        """Returns the mean of ``[N, D]`` values over walks that go on with this chance."""
        stride = 1 + self.is_typed  # The next example is usually two edges away.
        return self._walk(x, go_on ** (1 / stride), steps * stride)

    def around(self, x: Tensor) -> Tensor:
        """Returns the mean of each example's neighbours, also of those across another type."""
        near = self._walk(x, 1, 1)
        return near + self._walk(x, 1, 2) if self.is_typed else near

    def _walk(self, x: Tensor, go_on: float, steps: int) -> Tensor:
        padded = F.pad(x, (0, 0, 0, self.num_nodes - len(x))) if self.is_typed else x
        return walk(self.graph, padded, go_on, steps)[: len(x)]
