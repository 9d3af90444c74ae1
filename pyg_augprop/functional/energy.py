"""The Dirichlet energy and the Laplacian penalty."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric.typing import Adj

from pyg_augprop.functional.adjacency import (
    checked_weights,
    csr_product,
    degree,
    symmetrize,
    to_csr,
    to_edges,
)
from pyg_augprop.functional.checks import check_choice, full_precision, working_dtype
from pyg_augprop.functional.pairs import edge_products, pair_distances

NORMALIZATIONS = ("m2", "weight", "none")
LAPLACIANS = ("combinatorial", "sym")


def dirichlet_energy(f: Tensor, edge_index: Adj, edge_weight: Tensor | None = None) -> Tensor:
    r"""Computes :math:`\frac{1}{2} \mathrm{tr}(F^\top L F)`, with :math:`L` the Laplacian of
    :math:`(W + W^\top) / 2`.

    Args:
        f: Node values, of shape ``[N]`` or ``[N, C]``.
        edge_index: Any directed graph.
        edge_weight: Non-negative weights, of shape ``[E]``.
    """
    return laplacian_penalty(f, edge_index, edge_weight, normalization="none") / 2


def laplacian_penalty(
    prob: Tensor,
    edge_index: Adj,
    edge_weight: Tensor | None = None,
    *,
    normalization: str = "m2",
    laplacian: str = "combinatorial",
) -> Tensor:
    r"""Computes the penalty of `"Manifold Regularization"
    <https://jmlr.org/papers/v7/belkin06a.html>`_,

    .. math::
        \frac{\mathrm{tr}(P^\top L P)}{Z} = \frac{1}{2Z} \sum_{ij} W_{ij} \|p_i - p_j\|^2,

    which is never negative, and is differentiable in ``prob`` and ``edge_weight``.

    Args:
        prob: One row for each of the ``m`` nodes.
        edge_index: Any directed graph.
        edge_weight: Non-negative weights, of shape ``[E]``.
        normalization: :math:`Z` is :math:`m^2` (``"m2"``), :math:`\sum_{ij} W_{ij}`
            (``"weight"``, which lets a coefficient carry across graph sizes) or 1 (``"none"``).
        laplacian: ``"sym"`` takes :math:`I - D^{-1/2} W D^{-1/2}` for :math:`L`.
    """
    check_choice("normalization", normalization, NORMALIZATIONS)
    check_choice("laplacian", laplacian, LAPLACIANS)
    if prob.dim() not in (1, 2):
        raise ValueError(f"Node values must have shape [N] or [N, C] (got {list(prob.shape)})")
    num_nodes = prob.size(0)
    edge_index, edge_weight = to_edges(edge_index, edge_weight, num_nodes)
    dtype = working_dtype(prob, edge_weight)
    f = (prob.unsqueeze(1) if prob.dim() == 1 else prob).to(dtype)
    weight = f.new_ones(edge_index.size(1)) if edge_weight is None else edge_weight.to(dtype)

    if laplacian == "sym":
        degrees = degree(edge_index, weight, num_nodes)
        f = f * degrees.masked_fill(degrees <= 0, 1).rsqrt().unsqueeze(1)
    trace, _ = _laplacian_form(f, edge_index, weight)
    if normalization == "weight":
        total = weight.sum()
        return trace / total.masked_fill(total == 0, 1)
    return trace / max(num_nodes, 1) ** 2 if normalization == "m2" else trace


def laplacian_product(f: Tensor, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
    """Returns ``LF`` for ``[N, C]`` values."""
    return _laplacian_form(f, edge_index, edge_weight)[1]


class _Laplacian(NamedTuple):
    edge_index: Tensor
    edge_weight: Tensor
    adjacency: Tensor
    degree: Tensor


# A training loop passes one graph many times. An entry dies with its `edge_index`, and is
# compared by content, since a version counter misses edits made through NumPy or `.data`.
_laplacians = WeakIdKeyDictionary()


def _laplacian(edge_index: Tensor, edge_weight: Tensor, num_nodes: int) -> _Laplacian:
    known = _laplacians.get(edge_index)
    if (
        known is None
        or (len(known.degree), known.degree.dtype) != (num_nodes, edge_weight.dtype)
        or not torch.equal(known.edge_weight, edge_weight)
        or not torch.equal(known.edge_index, edge_index)
    ):
        edges = symmetrize(
            edge_index, checked_weights(edge_index, edge_weight, num_nodes), num_nodes
        )
        adjacency = to_csr(edges.row, edges.col, edges.weight, num_nodes)
        degrees = csr_product(adjacency, edge_weight.new_ones(num_nodes, 1))
        known = _Laplacian(edge_index.clone(), edge_weight.detach().clone(), adjacency, degrees)
        _laplacians[edge_index] = known
    return known


# A custom operator, since `torch.compile` cannot trace sparse tensors.
@torch.library.custom_op("pyg_augprop::laplacian_form", mutates_args=())
def _laplacian_form(f: Tensor, edge_index: Tensor, edge_weight: Tensor) -> tuple[Tensor, Tensor]:
    """Returns ``tr(FᵀLF)`` and ``LF``, which the backward pass reuses."""
    with full_precision(f):
        laplacian = _laplacian(edge_index, edge_weight, len(f))
        centred = f.contiguous() - f[:1]
        scaled = laplacian.degree * centred
        product = scaled - csr_product(laplacian.adjacency, centred)
        trace = (centred * product).sum()
        # So smooth that the subtraction cancelled.
        if trace < 1e-3 * scaled.view(-1) @ centred.view(-1):
            gaps = pair_distances(f, edge_index[0], f, edge_index[1])
            trace = (edge_weight * gaps.square()).sum() / 2
    return trace, product


@_laplacian_form.register_fake
def _(f: Tensor, edge_index: Tensor, edge_weight: Tensor) -> tuple[Tensor, Tensor]:
    return f.new_empty(()), f.new_empty(f.shape)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs, output[1])


def _backward(
    ctx: Any, grad_trace: Tensor | None, grad_product: Tensor | None
) -> tuple[Tensor | None, None, Tensor | None]:
    f, edge_index, edge_weight, product = ctx.saved_tensors
    grad_f = None if grad_trace is None else 2 * grad_trace * product
    if grad_product is not None:  # Only second derivatives come this way.
        second = laplacian_product(grad_product, edge_index, edge_weight)
        grad_f = second if grad_f is None else grad_f + second
    if not ctx.needs_input_grad[2]:
        return grad_f, None, None
    direction = torch.zeros_like(f) if grad_trace is None else grad_trace * f
    if grad_product is not None:
        direction = direction + grad_product
    return grad_f, None, edge_products(direction, f, edge_index) / 2


_laplacian_form.register_autograd(_backward, setup_context=_save)
