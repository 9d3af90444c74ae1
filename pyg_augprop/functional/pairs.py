"""Sums over pairs of rows, without a pairs x columns temporary."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pair_distances(x: Tensor, x_row: Tensor, y: Tensor, y_row: Tensor) -> Tensor:
    """Returns ``|x[x_row] - y[y_row]|`` from the differences, so that nothing cancels."""
    if x is y and x.is_cpu and x.dtype == torch.float32:
        return _distances_within(x, torch.stack([x_row, y_row], dim=1))
    elements = 2**17 if x.is_cpu else 2**26  # A CPU chunk stays in the cache.
    step = max(1, min(len(x_row), elements // max(1, x.size(1))))
    out, memory = x.new_empty(len(x_row)), x.new_empty(2, step, x.size(1))
    for left, right, chunk in zip(*(t.split(step) for t in (x_row, y_row, out)), strict=True):
        first, second = memory[:, : len(chunk)]
        torch.index_select(x, 0, left, out=first).sub_(torch.index_select(y, 0, right, out=second))
        torch.linalg.vector_norm(first, dim=1, out=chunk)
    return out


def _distances_within(x: Tensor, pairs: Tensor) -> Tensor:
    """Gathers and subtracts in one pass, as a bag of two rows with weights 1 and -1."""
    x, out = x.contiguous(), x.new_empty(len(pairs))
    step = max(1, min(len(pairs), 2**18 // max(1, x.size(1))))
    signs = x.new_tensor([1, -1]).repeat(step, 1)
    for part, chunk in zip(pairs.split(step), out.split(step), strict=True):
        gaps = F.embedding_bag(part, x, mode="sum", per_sample_weights=signs[: len(part)])
        torch.linalg.vector_norm(gaps, dim=1, out=chunk)
    return out


def edge_products(a: Tensor, b: Tensor, edge_index: Tensor) -> Tensor:
    """Returns ``<a_i - a_j, b_i - b_j>`` for each edge: ``2 aᵀLb`` differentiated by its weight."""
    source, target = edge_index
    return ((a[source] - a[target]) * (b[source] - b[target])).sum(dim=1)
