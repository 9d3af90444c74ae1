"""The Dirichlet energy and the Laplacian penalty."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import Adj

from pyg_augprop.checks import check_choice
from pyg_augprop.functional.adjacency import csr_product, degree
from pyg_augprop.functional.checks import check_probabilities, full_precision, working_dtype
from pyg_augprop.functional.class_walk import LEAST_SHARE, class_penalty_and_gradient, inverse
from pyg_augprop.functional.graph import UndirectedGraph, to_edges
from pyg_augprop.functional.laplacian_cache import laplacian_of
from pyg_augprop.functional.pairs import edge_products, pair_distances
from pyg_augprop.functional.transformable import transformable

NORMALIZATIONS = ("m2", "weight", "class", "none")
LAPLACIANS = ("combinatorial", "sym")
_Form = tuple[Tensor, Tensor, Tensor]


def dirichlet_energy(
    f: Tensor, edge_index: Adj | UndirectedGraph, edge_weight: Tensor | None = None
) -> Tensor:
    r"""Computes :math:`\frac{1}{2} \mathrm{tr}(F^\top L F)`, with :math:`L` the Laplacian of
    :math:`(W + W^\top) / 2`.

    Args:
        f: Node values, of shape ``[N]`` or ``[N, C]``.
        edge_index: Any directed graph.
        edge_weight: Non-negative weights, of shape ``[E]``.

    Returns:
        A differentiable scalar.

    Example:
        >>> import torch
        >>> from pyg_augprop import dirichlet_energy
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> dirichlet_energy(torch.tensor([0.0, 0.5, 1.0]), edge_index)
        tensor(0.2500)
    """
    return laplacian_penalty(f, edge_index, edge_weight, normalization="none") / 2


def laplacian_penalty(
    prob: Tensor,
    edge_index: Adj | UndirectedGraph,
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

    A constant prediction minimises that. ``normalization="class"`` instead averages over the
    classes how often a step from a class's node leaves the class, against a step to any node:

    .. math::
        \frac{1}{C} \sum_c \frac{p_c^\top (1 - D^{-1} W p_c)}{p_c^\top (1 - \bar{p}_c)}.

    That is 0 for certain classes that no edge joins, and 1 for any constant prediction.
    Isolated nodes take no part. ``examples/gcn.py`` trains with it.

    Args:
        prob: One row for each of the ``m`` nodes.
        edge_index: Any directed graph.
        edge_weight: Non-negative weights, of shape ``[E]``.
        normalization: :math:`Z` is :math:`m^2` (``"m2"``), :math:`\sum_{ij} W_{ij}`
            (``"weight"``, which lets a coefficient carry across graph sizes) or 1 (``"none"``).
            ``"class"`` is the form above, and needs probabilities.
        laplacian: ``"sym"`` takes :math:`I - D^{-1/2} W D^{-1/2}` for :math:`L`, or with
            ``"class"``, :math:`D^{-1/2} W D^{-1/2}` for :math:`D^{-1} W`.

    Returns:
        A scalar.

    Example:
        >>> import torch
        >>> from pyg_augprop import laplacian_penalty
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> prob = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
        >>> laplacian_penalty(prob, edge_index, normalization="weight")
        tensor(0.5000)
        >>> laplacian_penalty(prob[[0, 0, 0]], edge_index, normalization="class")
        tensor(1.)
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

    if normalization == "class":
        return _class_penalty(f, edge_index, weight, laplacian)
    if laplacian == "sym":
        f = f * inverse(degree(edge_index, weight, num_nodes).unsqueeze(1)).sqrt()
    trace = _laplacian_form(f, edge_index, weight)[0]
    if normalization == "weight":
        total = weight.sum()
        return trace / total.masked_fill(total == 0, 1)
    return trace / max(num_nodes, 1) ** 2 if normalization == "m2" else trace


@transformable
def _class_penalty(prob: Tensor, edge_index: Tensor, weight: Tensor, laplacian: str) -> Tensor:
    if not torch.compiler.is_compiling():  # The check would break the graph.
        check_probabilities(prob, "With normalization='class', prob")
    if weight.requires_grad:
        return _class_formula(prob, edge_index, weight, laplacian)
    return class_penalty_and_gradient(prob, edge_index, weight, laplacian)[0]


def _class_formula(prob: Tensor, edge_index: Tensor, weight: Tensor, laplacian: str) -> Tensor:
    """The class form by autograd, for the weights' gradient and for higher derivatives."""
    _, product, degrees = _laplacian_form(prob, edge_index, weight)
    if laplacian == "sym":
        root = inverse(degrees).sqrt()
        gap = laplacian_product(prob * root, edge_index, weight) * root
    else:
        gap = product * inverse(degrees)  # A node's probabilities, less its neighbours' mean.
    linked = (degrees > 0).to(prob.dtype)
    share, rest = linked / linked.sum().clamp(min=1), 1 - prob
    with full_precision(prob):
        inside, outside, leaving = (share.T @ part for part in (prob, rest, prob * (rest + gap)))
    return ((leaving.relu() + LEAST_SHARE) / (inside * outside + LEAST_SHARE)).mean()


def _save_class(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*inputs[:3], output[1])
    ctx.laplacian = inputs[3]


def _class_backward(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    prob, edge_index, weight, gradient = ctx.saved_tensors
    if torch.is_grad_enabled():  # The gradient will itself be differentiated.
        penalty = _class_formula(prob, edge_index, weight, ctx.laplacian)
        (gradient,) = torch.autograd.grad(penalty, prob, create_graph=True)
    return None if grad is None else grad * gradient, None, None, None


class_penalty_and_gradient.register_autograd(_class_backward, setup_context=_save_class)


def laplacian_product(f: Tensor, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
    """Returns ``LF`` for ``[N, C]`` values."""
    return _laplacian_form(f, edge_index, edge_weight)[1]


@transformable  # Forward-mode AD would take a custom operator for a constant.
def _laplacian_form(f: Tensor, edge_index: Tensor, edge_weight: Tensor) -> _Form:
    """Returns ``tr(FᵀLF)``; ``LF``, which the backward pass reuses; and ``[N, 1]`` degrees."""
    return _operator(f, edge_index, edge_weight)


# A custom operator, since `torch.compile` cannot trace sparse tensors.
@torch.library.custom_op("pyg_augprop::laplacian_form", mutates_args=())
def _operator(f: Tensor, edge_index: Tensor, edge_weight: Tensor) -> _Form:
    with full_precision(f):
        laplacian = laplacian_of(edge_index, edge_weight, len(f))
        centred = f.contiguous() - f[:1]
        product = csr_product(laplacian.off_diagonal, centred)
        subtracted = -(centred.view(-1) @ product.view(-1))
        product.addcmul_(laplacian.diagonal, centred)
        trace = centred.mul_(product).sum()
        if trace < 1e-3 * subtracted:  # So smooth that the subtraction cancelled.
            gaps = pair_distances(f, edge_index[0], f, edge_index[1])
            trace = (edge_weight * gaps.square()).sum() / 2
    return trace, product, laplacian.diagonal.clone()


@_operator.register_fake
def _(f: Tensor, edge_index: Tensor, edge_weight: Tensor) -> _Form:
    return f.new_empty(()), f.new_empty(f.shape), f.new_empty(f.size(0), 1)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: _Form) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs, output[1])


def _backward(
    ctx: Any, grad_trace: Tensor | None, grad_product: Tensor | None, grad_degrees: Tensor | None
) -> tuple[Tensor | None, None, Tensor | None]:
    f, edge_index, edge_weight, product = ctx.saved_tensors
    grad_f = None if grad_trace is None else 2 * grad_trace * product
    if grad_product is not None:
        second = laplacian_product(grad_product, edge_index, edge_weight)
        grad_f = second if grad_f is None else grad_f + second
    if not ctx.needs_input_grad[2]:
        return grad_f, None, None
    direction = torch.zeros_like(f) if grad_trace is None else grad_trace * f
    if grad_product is not None:
        direction = direction + grad_product
    grad_weight = edge_products(direction, f, edge_index)
    if grad_degrees is not None:
        ends = grad_degrees.squeeze(1)[edge_index].sum(dim=0)
        grad_weight = grad_weight + ends * (edge_index[0] != edge_index[1])
    return grad_f, None, grad_weight / 2


_operator.register_autograd(_backward, setup_context=_save)
