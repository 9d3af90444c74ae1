"""Reads labels in the forms that the layers accept, and rescales soft labels."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_augprop.functional.checks import check_finite
from pyg_augprop.functional.transformable import transformable

_SOLVER_ERROR = 0.05  # The share of the largest score by which a loose solve may fall below zero.
_SHARE_ERROR = 0.01  # How far bfloat16 may leave a sum of probabilities from 1.


def labelled_mask(y: Tensor, mask: Tensor | None) -> Tensor:
    """Returns which nodes are labelled. Without a mask: ids from 0 up, or non-zero rows."""
    if mask is None:
        return (y != 0).any(dim=1) if y.dim() == 2 else y >= 0
    mask = torch.as_tensor(mask, device=y.device)
    if mask.dtype == torch.bool:
        if mask.shape != y.shape[:1]:
            raise ValueError(
                f"mask must have shape [{len(y)}] (got {list(mask.shape)}). Only "
                "HarmonicPropagation takes one for each entry, with the shape of a matrix y."
            )
        return mask
    if mask.numel() and (
        mask.is_floating_point() or mask.dim() > 1 or mask.max() >= len(y) or mask.min() < -len(y)
    ):
        raise ValueError(f"mask must be boolean, or hold integer node ids below {len(y)}")
    return torch.zeros(len(y), dtype=torch.bool, device=y.device).index_fill(0, mask.long(), True)


def label_matrix(
    y: Tensor, mask: Tensor | None, dtype: torch.dtype, num_classes: int | None = None
) -> tuple[Tensor, Tensor]:
    """Returns ``[N, C]`` labels that are zero outside the mask, and the mask as booleans."""
    if not y.is_floating_point() and y.shape[1:] == (1,):
        y = y.squeeze(1)
    if y.dim() != (2 if y.is_floating_point() else 1):
        raise ValueError(
            "y must be integer class ids of shape [N], or a float matrix of shape [N, C] "
            f"(got {y.dtype} of shape {list(y.shape)}). For other values, use HarmonicPropagation."
        )
    mask = labelled_mask(y, mask)
    if y.is_floating_point():
        matrix = torch.where(mask.unsqueeze(1), y.to(dtype), 0)
        check_finite(matrix, "y")
        return matrix, mask

    nodes = mask.nonzero().squeeze(1)
    ids = y[nodes].long()
    if (ids < 0).any():
        node = int(nodes[ids < 0][0])
        raise ValueError(f"Node {node} is in the mask, but its class id is {int(y[node])}")
    seen = int(ids.max()) + 1 if len(ids) else 0
    if num_classes is not None and seen > num_classes:
        raise ValueError(f"y has class id {seen - 1}, but there are {num_classes} classes")
    matrix = torch.zeros(len(y), num_classes or seen, dtype=dtype, device=y.device)
    matrix[nodes, ids] = 1
    return matrix, mask


def holds_values(y: Tensor) -> bool:
    """Tells real values and multi-label rows from class ids."""
    return y.is_floating_point() or (y.dim() == 2 and y.size(1) > 1)


def value_matrix(y: Tensor, mask: Tensor | None, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Returns ``[N, D]`` values that are zero where unknown, and an ``[N]`` or ``[N, D]`` mask.

    Without a mask, NaNs are unknown; in a matrix that has none, zero rows are.
    """
    if y.dim() not in (1, 2):
        raise ValueError(f"y must have shape [N] or [N, D] (got {list(y.shape)})")
    if mask is None and y.isnan().any():
        mask = ~y.isnan()
    elif mask is None and y.dim() == 1:
        raise ValueError(
            "A float y of shape [N] holds real values, and needs a mask or NaN for the unknown "
            "ones. For class ids, pass y.long()."
        )
    elif not (isinstance(mask, Tensor) and mask.dtype == torch.bool and mask.shape == y.shape):
        mask = labelled_mask(y, mask)
    mask = mask.to(y.device)
    matrix = torch.where(as_columns(mask), as_columns(y).to(dtype), 0)
    check_finite(matrix, "y, inside the mask,")
    if not y.is_floating_point() and not is_binary(matrix):
        raise ValueError(
            "An integer matrix y holds multi-label rows, of 0 and 1 inside the mask. "
            "For other values, pass y.float()."
        )
    return matrix, mask


def as_columns(x: Tensor) -> Tensor:
    return x.unsqueeze(1) if x.dim() == 1 else x


def is_binary(values: Tensor) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def are_class_shares(values: Tensor) -> bool:
    """Tells whether each row could be probabilities of classes that exclude each other."""
    return bool((values >= -_SHARE_ERROR).all() and (values.sum(dim=1) <= 1 + _SHARE_ERROR).all())


def normalize_rows(score: Tensor) -> Tensor:
    """Scales rows to sum to 1. Zero rows stay zero."""
    total = score.sum(dim=-1, keepdim=True)
    return score / total.masked_fill(total == 0, 1)


def normalize_class_mass(
    score: Tensor, prior: Tensor, steps: int = 1, batch: Tensor | None = None
) -> Tensor:
    """Scales columns to the prior's proportions and rows to 1, ``steps`` times in turn.

    One step is class-mass normalisation; more approach a Sinkhorn projection.

    Args:
        score: Non-negative scores, of shape ``[N, ..., C]``.
        prior: The classes' masses at any scale: ``[C]``, or a row for each graph of ``batch``.
        steps: How often columns and rows are scaled.
        batch: The graph that each row belongs to. By default, all rows are one graph.

    Returns:
        Scores of the same shape, whose rows sum to 1. Zero rows stay zero.

    Example:
        >>> import torch
        >>> from pyg_augprop import normalize_class_mass
        >>> score = torch.tensor([[0.9, 0.1], [0.6, 0.4]])
        >>> normalize_class_mass(score, prior=torch.ones(2)).argmax(dim=1)
        tensor([0, 1])
    """
    if not torch.compiler.is_compiling():  # The check would break the graph.
        check_non_negative(score, "Class-mass normalisation")
    for _ in range(steps):
        mass = score.sum(dim=0, keepdim=True) if batch is None else scatter(score, batch)
        scale = prior / mass.masked_fill(mass == 0, 1)
        score = normalize_rows(score * (scale if batch is None else scale[batch]))
    return score


@transformable
def check_non_negative(score: Tensor, user: str) -> None:
    """Refuses signed scores, of which no share can be taken."""
    lowest, highest = map(float, score.detach().aminmax()) if score.numel() else (0, 0)
    if lowest < -_SOLVER_ERROR * highest:
        raise ValueError(
            f"{user} needs non-negative scores, but one is {lowest:.3g}. "
            "Apply a softmax to logits, or exp to log-probabilities."
        )
