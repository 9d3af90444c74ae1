"""The class-normalised penalty and its gradient, from one sparse product.

With ``M`` the symmetric part of a step's matrix, the share of nodes that leave a class is
``mean(p) - pᵀMp / n``, and ``Mp`` gives its gradient too.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pyg_augprop.functional.adjacency import checked_weights, csr_product, symmetrize, to_csr
from pyg_augprop.functional.checks import full_precision
from pyg_augprop.functional.laplacian_cache import kept_with_graph

LEAST_SHARE = 1e-8  # A class with a smaller share of the nodes counts as absent.


class _Walk(NamedTuple):
    """One step from a node that is drawn evenly among the ``n`` that have an edge."""

    matrix: Tensor  # -2M / n, as CSR: the second derivative of the share that leaves.
    margins: Tensor  # [2, N]: each node's chance to be drawn, and the matrix's row sums.
    lost: Tensor  # 1 less the sum of M / n.


def inverse(degrees: Tensor) -> Tensor:
    """Returns ``1 / degrees``, and 1 for an isolated node."""
    return degrees.masked_fill(degrees <= 0, 1).reciprocal()


@kept_with_graph
def _walk_of(edge_index: Tensor, edge_weight: Tensor, num_nodes: int, laplacian: str) -> _Walk:
    weight = checked_weights(edge_index, edge_weight, num_nodes)
    row, col, weight, _ = symmetrize(edge_index, weight, num_nodes)
    ones = weight.new_ones(num_nodes, 1)
    matrix = to_csr(row, col, weight, num_nodes)
    degrees = csr_product(matrix, ones).squeeze(1)
    count = (degrees > 0).sum().clamp(min=1)
    factor = inverse(degrees).sqrt() if laplacian == "sym" else inverse(degrees) / 2
    first, second = factor.index_select(0, row), factor.index_select(0, col)
    matrix.values().mul_(first * second if laplacian == "sym" else first + second).mul_(-2).div_(
        count
    )
    sums = csr_product(matrix, ones).squeeze(1)
    # A random walk loses nothing, and a rounding error here would outweigh LEAST_SHARE.
    lost = (1 + sums.sum() / 2) * (laplacian == "sym")
    return _Walk(matrix, torch.stack([(degrees > 0).to(sums.dtype) / count, sums]), lost)


# A custom operator, since `torch.compile` cannot trace sparse tensors.
@torch.library.custom_op("pyg_augprop::class_penalty", mutates_args=())
def class_penalty_and_gradient(
    prob: Tensor, edge_index: Tensor, edge_weight: Tensor, laplacian: str
) -> tuple[Tensor, Tensor]:
    """Returns the penalty, and its gradient in ``prob``."""
    with full_precision(prob):
        matrix, margins, lost = _walk_of(edge_index, edge_weight, len(prob), laplacian)
        # A class that holds most nodes is measured from 1, or its sums would cancel.
        origin = (margins[0] @ prob).round_()
        centred = prob.contiguous() - origin
        product = csr_product(matrix, centred)
        mean, linear = (margins @ centred).unbind()
        quadratic = centred.mul_(product).sum(dim=0)
        leaving = mean.add(quadratic, alpha=0.5).addcmul_(origin, linear + lost).relu_()
        inside, outside = origin + mean, 1 - origin - mean
        spread = (inside * outside).add_(LEAST_SHARE)
        ratio = (leaving + LEAST_SHARE).div_(spread)

        scale = spread.mul_(prob.size(1)).reciprocal_()
        slope = scale * leaving.sign()
        by_margin = torch.stack([slope.addcmul(scale * ratio, inside - outside), slope * origin])
        return ratio.mean(), product.mul_(slope).addmm_(margins.T, by_margin)


@class_penalty_and_gradient.register_fake
def _(prob: Tensor, edge_index: Tensor, edge_weight: Tensor, laplacian: str) -> tuple[Tensor, ...]:
    return prob.new_empty(()), prob.new_empty(prob.shape)
