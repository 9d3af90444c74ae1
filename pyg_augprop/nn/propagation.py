from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptTensor

from pyg_augprop.checks import check_choice, check_positive
from pyg_augprop.functional.checks import (
    check_class_columns,
    check_probabilities,
    full_precision,
    working_dtype,
)
from pyg_augprop.functional.graph import UndirectedGraph
from pyg_augprop.functional.labels import as_columns, label_matrix, labelled_mask
from pyg_augprop.functional.solver import LaplacianSystem, SolveStats
from pyg_augprop.functional.transformable import transformable
from pyg_augprop.nn.sparse_sum import SparseSum


class UnanchoredComponentError(ValueError):
    """A component of the graph holds no labelled node."""


@dataclass(frozen=True)
class Solution:
    """What a propagation layer found.

    Attributes:
        value: ``[N, C]`` scores, or values in the shape of ``y``. What was not solved for is zero.
        status: ``"converged"``, ``"unanchored-component"`` or ``"not-converged"``.
        anchored: ``[N]`` booleans: whether a node's component holds a label. With a mask for
            each entry, they have its shape.
        residual: The largest relative residual, or infinity if no solve was formed.
        iterations: The number of solver steps.
    """

    value: Tensor
    status: str
    anchored: Tensor
    residual: float
    iterations: int


@dataclass(frozen=True)
class Problem:
    """A layer's checked input, in float64. ``prediction`` is zero where ``mask`` is set."""

    graph: UndirectedGraph
    labels: Tensor
    mask: Tensor
    anchored: Tensor
    prediction: OptTensor
    batch: OptTensor
    tol: float


class Propagation(SparseSum):
    r"""The base of the layers that solve a Laplacian system.

    Args:
        unanchored: If a component has no label, ``"raise"`` forms no solve, and ``"abstain"``
            solves the rest and leaves zero rows.
        num_classes: The number of columns for class ids. By default, the labelled ids decide.
        tol: The relative residual to reach: by default 1e-5 in float32 and 1e-10 in float64.
        max_iter: The cap on iterations: by default ``1000 + 10 N``.
        direct: Lets long, thin graphs be factorised.
    """

    def __init__(
        self,
        unanchored: str = "raise",
        *,
        num_classes: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        direct: bool = True,
    ) -> None:
        super().__init__()
        check_choice("unanchored", unanchored, ("raise", "abstain"))
        limits = {"num_classes": num_classes, "tol": tol, "max_iter": max_iter}
        check_positive(**{name: value for name, value in limits.items() if value is not None})
        self.unanchored, self.num_classes = unanchored, num_classes
        self.tol, self.max_iter, self.direct = tol, max_iter, direct

    @torch.compiler.disable
    def forward(
        self,
        y: Tensor,
        edge_index: Adj | UndirectedGraph,
        mask: OptTensor = None,
        edge_weight: OptTensor = None,
        prediction: OptTensor = None,
        batch: OptTensor = None,
    ) -> Tensor:
        """Returns the ``[N, C]`` scores of :meth:`solve`, and raises if there are none to trust."""
        graph, edge_weight = self._graph(edge_index, edge_weight, len(y))
        return self._scores(y, graph, mask, edge_weight, prediction, batch)

    @torch.compiler.disable
    def solve(
        self,
        y: Tensor,
        edge_index: Adj | UndirectedGraph,
        mask: OptTensor = None,
        edge_weight: OptTensor = None,
        prediction: OptTensor = None,
        batch: OptTensor = None,
    ) -> Solution:
        """Propagates labels, and reports how it went.

        Args:
            y: Class ids ``[N]``, or a float matrix ``[N, C]``. :class:`HarmonicPropagation`
                takes other values too.
            edge_index: A graph with each edge in both directions. An :class:`UndirectedGraph`
                spares repeated solves its checks.
            mask: The labelled nodes, as booleans or indices. Without it, ids below 0 and
                zero rows are unlabelled.
            edge_weight: Non-negative weights. An edge's two weights are averaged.
            prediction: A model's ``[N, C]`` probabilities, to refine. They anchor every node.
            batch: The graph that each node belongs to. Only ``class_mass`` reads it.

        Returns:
            A :class:`Solution`, whose ``status`` says whether to trust its ``value``.

        Example:
            >>> import torch
            >>> from pyg_augprop import HarmonicPropagation
            >>> edge_index = torch.tensor([[0, 1], [1, 0]])
            >>> HarmonicPropagation().solve(torch.tensor([0, -1, -1]), edge_index).status
            'unanchored-component'
        """
        graph, edge_weight = self._graph(edge_index, edge_weight, len(y))
        return Solution(*self._solve(y, graph, mask, edge_weight, prediction, batch))

    def _graph(
        self, graph: Adj | UndirectedGraph, edge_weight: OptTensor, num_nodes: int
    ) -> tuple[Tensor | UndirectedGraph, OptTensor]:
        """Sets the weights beside the graph, where transforms see them."""
        edge_index, edge_weight = self._masked_edges(graph, edge_weight, num_nodes)
        return graph if isinstance(graph, UndirectedGraph) else edge_index, edge_weight

    @transformable
    def _scores(self, *args: Any) -> Tensor:
        value, status, anchored, residual, iterations = self._solve(*args)
        if status == "unanchored-component":
            nodes = as_columns(~anchored).any(dim=1).nonzero().squeeze(1)
            column = "" if anchored.dim() == 1 else f" in column {int((~anchored).nonzero()[0, 1])}"
            raise UnanchoredComponentError(
                f"unanchored-component: {len(nodes)} nodes, such as {nodes[:5].tolist()}, are in "
                f"components with no labelled node{column}. Label one in each, add edges, or "
                "pass unanchored='abstain'."
            )
        SolveStats(status == "converged", residual, iterations).raise_unless_converged("the solve")
        return value

    @transformable
    def _solve(
        self,
        y: Tensor,
        edges: Tensor | UndirectedGraph,
        mask: OptTensor,
        edge_weight: OptTensor,
        prediction: OptTensor,
        batch: OptTensor,
    ) -> tuple[Tensor, str, Tensor, float, int]:
        """Returns the fields of a :class:`Solution`."""
        if batch is not None and batch.shape != y.shape[:1]:
            raise ValueError(f"batch must have shape [{len(y)}] (got {list(batch.shape)})")
        with full_precision(y):
            if isinstance(edges, UndirectedGraph):
                graph = edges.with_weights(edge_weight)
            else:
                graph = UndirectedGraph(edges, edge_weight, len(y))
            dtype = working_dtype(y, graph.edge_weight, prediction)
            labels, mask, prediction = self._read(y, mask, prediction)
            anchored = graph.reached_from(mask) if prediction is None else torch.ones_like(mask)
            shape = y.shape if y.is_floating_point() else labels.shape
            if self.unanchored == "raise" and not anchored.all():
                return labels.to(dtype).view(shape), "unanchored-component", anchored, torch.inf, 0

            tol = self.tol or (1e-10 if dtype == torch.float64 else 1e-5)
            value, stats = self._propagate_labels(
                Problem(graph, labels, mask, anchored, prediction, batch, tol)
            )
        status = "converged" if stats.converged else "not-converged"
        return value.to(dtype).view(shape), status, anchored, stats.residual, stats.iterations

    def _read(
        self, y: Tensor, mask: OptTensor, prediction: OptTensor
    ) -> tuple[Tensor, Tensor, OptTensor]:
        """Returns the labels, the mask and the checked prediction."""
        if prediction is None:
            return *label_matrix(y, mask, torch.float64, self.num_classes), None
        # One column is sound beside values or no labels, but class ids need one each.
        if prediction.dim() != 2 or (
            not y.is_floating_point() and labelled_mask(y.flatten(), mask).any()
        ):
            check_class_columns(prediction, "prediction")
        labels, mask = label_matrix(y, mask, torch.float64, self.num_classes or prediction.size(1))
        if prediction.shape != labels.shape:
            raise ValueError(
                f"prediction must have shape {list(labels.shape)} (got {list(prediction.shape)})"
            )
        prediction = torch.where(mask.unsqueeze(1), 0, prediction.double())
        check_probabilities(prediction, "prediction")
        return labels, mask, prediction

    def _propagate_labels(self, problem: Problem) -> tuple[Tensor, SolveStats]:
        raise NotImplementedError

    def _system(self, problem: Problem, free: Tensor, shift: OptTensor = None) -> LaplacianSystem:
        return LaplacianSystem(
            problem.graph, free, shift, self.neighbor_sum, problem.tol, self.max_iter, self.direct
        )

    def _settings(self) -> dict[str, Any]:
        names = ("unanchored", "num_classes", "tol", "max_iter", "direct")
        return {name: getattr(self, name) for name in names}
