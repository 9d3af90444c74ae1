"""The one linear solver behind every propagation layer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pyg_augprop.functional.adjacency import with_values
from pyg_augprop.functional.cg import block_conjugate_gradients, conjugate_gradients
from pyg_augprop.functional.checks import full_precision
from pyg_augprop.functional.energy import laplacian_product
from pyg_augprop.functional.factorization import bandwidth, factorize
from pyg_augprop.functional.graph import UndirectedGraph
from pyg_augprop.functional.narrow import reduce_rows
from pyg_augprop.functional.pairs import edge_products
from pyg_augprop.functional.transformable import transformable

_FIRST_PASS_STEPS = 300
_PASSES = 5
_FEW_ROWS = 1024
#: Shared steps save about a fifth of the time, until their dense products outweigh the sparse ones.
_BLOCK_NODES, _BLOCK_WIDTH = 1000, 32
_LAST_RESORT_BANDWIDTH = 3000


class NotConvergedError(RuntimeError):
    """A solve stopped short of its tolerance."""


@dataclass
class SolveStats:
    converged: bool = True
    residual: float = 0.0
    iterations: int = 0

    def raise_unless_converged(self, what: str) -> None:
        if not self.converged:
            raise NotConvergedError(
                f"not-converged: {what} stopped after {self.iterations} iterations at residual "
                f"{self.residual:.1e}. Raise max_iter or tol; or, if some nodes hang on weights "
                "below 1e-12 of their others, raise those weights or drop those edges."
            )


class LaplacianSystem:
    """Solves ``(L + diag(shift)) u = source`` on the free nodes, with the others held fixed.

    Conjugate gradients run on the Jacobi-scaled system, first in float32 where the tolerance
    allows, and are refined against a float64 residual. Thin graphs are factorised instead.

    A small residual does not prove a small error: a cluster that hangs on weak edges has almost
    none at any constant value. So one more column is solved, whose answer is known to be 1.
    Where each column has free nodes of its own, each has such a check, and none is factorised.

    Args:
        graph: The graph. Each component with a free node needs a fixed node or a shift.
        free: Which nodes are unknown, ``[N]``, or which entries, ``[N, C]``.
        shift: A differentiable ``[N, 1]`` addition to the diagonal.
        multiply: Computes ``matrix @ x`` for a CSR matrix.
        tol: The largest residual of a node, over its degree and its column's largest value.
        max_iter: The cap on iterations. By default it grows with the graph.
        direct: Allows a factorisation.
    """

    def __init__(
        self,
        graph: UndirectedGraph,
        free: Tensor,
        shift: Tensor | None,
        multiply: Callable[[Tensor, Tensor], Tensor],
        tol: float,
        max_iter: int | None,
        direct: bool,
    ) -> None:
        free = free.unsqueeze(1) if free.dim() == 1 else free
        by_entry = free.size(1) > 1 and bool((free != free[:, :1]).any())
        self.graph, self.free, self.shift = graph, free if by_entry else free[:, :1], shift
        self.multiply, self.tol, self.direct = multiply, tol, direct and not by_entry
        self._open = self.free.any(dim=1, keepdim=True)
        self._entries = free.repeat(1, 2) if by_entry else None  # The columns, then their checks.
        self.max_iter = 1000 + 10 * graph.num_nodes if max_iter is None else max_iter

    def solve(self, boundary: Tensor | None, source: Tensor | None) -> tuple[Tensor, SolveStats]:
        """Returns ``u``, differentiable by one more solve. ``None`` stands for zeros.

        ``boundary`` is zero on free nodes.
        """
        return _ImplicitSolve.apply(self, boundary, source, self.graph.edge_weight, self.shift)

    def neighbour_sum(self, x: Tensor) -> Tensor:
        return self.multiply(self.graph.adjacency, x)

    @cached_property
    def _sums(self) -> tuple[Tensor, Tensor]:
        """The diagonal, and the part of it that ties a node to something known."""
        sums = self.neighbour_sum(torch.cat([self.free[:, :1], ~self.free], dim=1).double())
        tie = sums[:, 1:] if self.shift is None else sums[:, 1:] + self.shift.detach()
        return torch.where(self._open, sums[:, :1] + tie[:, :1], 1), tie

    @cached_property
    def _scale(self) -> Tensor:
        return self._sums[0].rsqrt() * self._open

    @cached_property
    def _matrix(self) -> Tensor:
        graph, scale = self.graph, self._scale.squeeze(1)
        values = scale.index_select(0, graph.row).mul_(graph.adjacency.values())
        return with_values(graph.adjacency, values.mul_(scale.index_select(0, graph.col)))

    def _restrict_(self, x: Tensor) -> Tensor:
        """Zeroes the fixed entries of nodes that are free in another column."""
        if self._entries is not None:
            x[:, : self._entries.size(1)].mul_(self._entries)
        return x

    @cached_property
    def _bandwidth(self) -> int:
        return bandwidth(self._matrix)

    @cached_property
    def _factors(self) -> Callable[[Tensor], Tensor] | None:
        return factorize(self._matrix)

    def _should_factorize(self, attempt: int, iterations: int) -> bool:
        nodes = self.graph.num_nodes
        # Measuring the bandwidth costs about 30 iterations: on denser graphs, try those first.
        if not self.direct or (iterations < _FIRST_PASS_STEPS and attempt < 2 and self._is_dense()):
            return False
        thin = self._bandwidth**2 <= 16 * nodes
        return thin or (attempt >= 2 and self._bandwidth <= _LAST_RESORT_BANDWIDTH)

    def _is_dense(self) -> bool:
        return len(self.graph.row) > 9 * self.graph.num_nodes

    def _suits_block(self, b: Tensor) -> bool:
        """Says whether columns should share their steps, which blurs each one's exact zeros.

        A shift makes values fade far below the tolerance, and a component may lack a class.
        """
        if self.shift is not None or self._entries is not None or not b.is_cpu:
            return False
        fits = len(b) >= _BLOCK_NODES and b.size(1) <= _BLOCK_WIDTH
        return fits and not self.graph.component.any()

    def solve_free(self, rhs: Tensor) -> tuple[Tensor, SolveStats]:
        """Solves for the free nodes with the others at zero, in float64 and without a gradient."""
        stats = SolveStats()
        if not self.free.any():
            return torch.zeros_like(rhs), stats
        diagonal, tie = self._sums
        # Scaled so that the largest entry is 1, whatever the scale of the weights.
        root = (diagonal / diagonal[self._open].max()).sqrt() * self._open
        inverse_root = torch.where(self._open, 1 / root, 0)
        average = self._restrict_(torch.cat([rhs, tie], dim=1).mul_(self._open / diagonal))
        width, known = rhs.size(1), root * self.free
        scratch = torch.empty_like(average)

        def peak(values: Tensor) -> Tensor:
            return reduce_rows(torch.amax, torch.mul(values, inverse_root, out=scratch).abs_())

        size = reduce_rows(torch.amax, torch.abs(average, out=scratch))
        size = size.masked_fill(size == 0, 1)
        size[width:] = 1
        b = average.mul_(root).div_(size)

        x, residual = torch.zeros_like(b), b
        for attempt in range(_PASSES):
            budget = self.max_iter - stats.iterations
            if self._should_factorize(attempt, stats.iterations) and self._factors is not None:
                step, used = self._factors(residual), 1
            else:
                single = attempt == 0 and self.tol >= 1e-6
                budget = min(budget, _FIRST_PASS_STEPS) if attempt == 0 else budget
                step, used = self._iterate(
                    residual, known - x[:, width:], inverse_root, single, budget
                )
            x += scratch.copy_(step)
            residual = self._restrict_(self.multiply(self._matrix, x)).sub_(x).add_(b)
            stats.iterations += used
            stats.residual = float((peak(residual) / peak(x).clamp(min=1)).max())
            error = float(((known - x[:, width:]) * inverse_root).abs().max())
            # Rounding limits the error on ill-conditioned graphs: aim high, but accept less.
            stats.converged = stats.residual <= self.tol and error <= self.tol**0.5 / 3
            if stats.iterations >= self.max_iter or (stats.converged and error <= 10 * self.tol):
                break
        return (x[:, :width] * inverse_root).mul_(size[:width]), stats

    def _iterate(
        self, b: Tensor, known: Tensor, inverse_root: Tensor, single: bool, max_iter: int
    ) -> tuple[Tensor, int]:
        matrix = self._matrix
        if single:
            matrix = with_values(matrix, matrix.values().float())
            b, known, inverse_root = b.float(), known.float(), inverse_root.float()

        def is_done(solution: Callable[[], Tensor], residual: Tensor) -> bool:
            # Most checks fail, which a few rows show.
            for rows in (slice(_FEW_ROWS), slice(None)):
                largest = float((residual[rows] * inverse_root[rows]).abs_().max())
                if largest > self.tol / 2:
                    return False
            if largest < self.tol * 1e-3:
                return True
            error = (known - solution()[:, -known.size(1) :]) * inverse_root
            return bool(error.abs_().max() <= 5 * self.tol)

        def multiply(x: Tensor) -> Tensor:
            return self._restrict_(self.multiply(matrix, x))

        shared = single and self._suits_block(b)
        iterate = block_conjugate_gradients if shared else conjugate_gradients
        x, steps = iterate(multiply, b, is_done, max_iter)
        return x.nan_to_num_(0, 0, 0), steps


class _ImplicitSolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        system: LaplacianSystem,
        boundary: Tensor | None,
        source: Tensor | None,
        edge_weight: Tensor,
        shift: Tensor | None,
    ) -> tuple[Tensor, SolveStats]:
        if boundary is not None and (source is None or boundary.any()):
            rhs = system.neighbour_sum(boundary)
            source = rhs if source is None else rhs.add_(source)
        assert source is not None
        value, stats = system.solve_free(source)
        ctx.system = system
        ctx.save_for_backward(
            value if boundary is None else value.add_(boundary), edge_weight, shift
        )
        return value, stats

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor | None, ...]:
        system, needs = ctx.system, ctx.needs_input_grad
        value, edge_weight, shift = ctx.saved_tensors
        with full_precision(grad):
            adjoint, pushed = _adjoint(system, grad, edge_weight, shift, needs[1])
            return (
                None,
                None if pushed is None else (grad + pushed) * ~system.free,
                adjoint if needs[2] else None,
                edge_products(adjoint, value, system.graph.edge_index) / -2 if needs[3] else None,
                -(adjoint * value).sum(dim=1, keepdim=True) if needs[4] else None,
            )


@transformable
def _adjoint(
    system: LaplacianSystem, grad: Tensor, edge_weight: Tensor, shift: Tensor | None, push: bool
) -> tuple[Tensor, Tensor | None]:
    """Solves for a gradient, and with ``push`` sums the solution onto the fixed nodes.

    Both steps are differentiable, which gives the solve its higher derivatives.
    """
    adjoint, stats = _ImplicitSolve.apply(system, None, grad, edge_weight, shift)
    if grad.isfinite().all():  # A gradient scaler expects its overflows back.
        stats.raise_unless_converged("the backward solve")
    else:
        adjoint = adjoint * torch.nan
    if push and torch.is_grad_enabled():  # The adjoint is zero on fixed nodes, so there W = -L.
        return adjoint, -laplacian_product(adjoint, system.graph.edge_index, edge_weight.double())
    return adjoint, system.neighbour_sum(adjoint) if push else None
