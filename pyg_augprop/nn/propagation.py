from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptTensor

from pyg_augprop.functional.checks import (
    check_choice,
    check_positive,
    full_precision,
    working_dtype,
)
from pyg_augprop.functional.graph import UndirectedGraph
from pyg_augprop.functional.labels import label_matrix
from pyg_augprop.functional.solver import LaplacianSystem, SolveStats
from pyg_augprop.nn.sparse_sum import SparseSum


class UnanchoredComponentError(ValueError):
    """A component of the graph holds no labelled node."""


@dataclass(frozen=True)
class Solution:
    """What a propagation layer found.

    Attributes:
        value: ``[N, C]`` scores. Rows that were not solved for are zero.
        status: ``"converged"``, ``"unanchored-component"`` or ``"not-converged"``.
        anchored: ``[N]`` booleans: whether a node's component holds a label.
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
    """A layer's checked input, in float64. ``prediction`` is zero on labelled nodes."""

    graph: UndirectedGraph
    labels: Tensor
    mask: Tensor
    anchored: Tensor
    prediction: OptTensor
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
    ) -> Tensor:
        """Returns the ``[N, C]`` scores of :meth:`solve`, and raises if there are none to trust."""
        solution = self.solve(y, edge_index, mask, edge_weight, prediction)
        if solution.status == "unanchored-component":
            nodes = (~solution.anchored).nonzero().squeeze(1)
            raise UnanchoredComponentError(
                f"unanchored-component: {len(nodes)} nodes, such as {nodes[:5].tolist()}, are in "
                "components with no labelled node. Label one in each, add edges, or pass "
                "unanchored='abstain'."
            )
        stats = SolveStats(solution.status == "converged", solution.residual, solution.iterations)
        stats.raise_unless_converged("the solve")
        return solution.value

    @torch.compiler.disable
    def solve(
        self,
        y: Tensor,
        edge_index: Adj | UndirectedGraph,
        mask: OptTensor = None,
        edge_weight: OptTensor = None,
        prediction: OptTensor = None,
    ) -> Solution:
        """Propagates labels, and reports how it went.

        Args:
            y: Class ids ``[N]``, or a float matrix ``[N, C]``.
            edge_index: A graph with each edge in both directions. An :class:`UndirectedGraph`
                spares repeated solves its checks.
            mask: The labelled nodes, as booleans or indices. Without it, ids below 0 and
                zero rows are unlabelled.
            edge_weight: Non-negative weights. An edge's two weights are averaged.
            prediction: A model's ``[N, C]`` probabilities, to refine. They anchor every node.
        """
        with full_precision(y):
            graph = UndirectedGraph.of(edge_index, edge_weight, len(y))
            dtype = working_dtype(y, graph.edge_weight, prediction)
            classes = self.num_classes if prediction is None else prediction.size(-1)
            labels, mask = label_matrix(y, mask, torch.float64, classes)
            if prediction is None:
                anchored = graph.reached_from(mask)
            elif prediction.shape == labels.shape:
                anchored = torch.ones_like(mask)
                prediction = label_matrix(prediction, ~mask, torch.float64)[0]
            else:
                raise ValueError(
                    f"prediction must have shape {list(labels.shape)} "
                    f"(got {list(prediction.shape)})"
                )
            if self.unanchored == "raise" and not anchored.all():
                return Solution(labels.to(dtype), "unanchored-component", anchored, torch.inf, 0)

            tol = self.tol or (1e-10 if dtype == torch.float64 else 1e-5)
            value, stats = self._propagate_labels(
                Problem(graph, labels, mask, anchored, prediction, tol)
            )
        status = "converged" if stats.converged else "not-converged"
        return Solution(value.to(dtype), status, anchored, stats.residual, stats.iterations)

    def _propagate_labels(self, problem: Problem) -> tuple[Tensor, SolveStats]:
        raise NotImplementedError

    def _system(self, problem: Problem, free: Tensor, shift: OptTensor = None) -> LaplacianSystem:
        return LaplacianSystem(
            problem.graph, free, shift, self.neighbor_sum, problem.tol, self.max_iter, self.direct
        )

    def _settings(self) -> dict[str, Any]:
        names = ("unanchored", "num_classes", "tol", "max_iter")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        shown = (
            f"{name}={value!r}" for name, value in self._settings().items() if value is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"
