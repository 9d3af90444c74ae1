"""Gaussian weights for the edges of a kNN graph."""

import torch
from torch import Tensor
from torch_geometric.typing import Adj
from torch_geometric.utils import scatter

from pyg_augprop.checks import check_choice, check_positive
from pyg_augprop.functional.checks import working_dtype
from pyg_augprop.functional.graph import UndirectedGraph, to_edges
from pyg_augprop.functional.neighbors import as_points
from pyg_augprop.functional.pairs import pair_distances
from pyg_augprop.functional.transformable import transformable

# A bandwidth that we chose must not cut an outlier off, or leave it too weak to solve for.
_SMALLEST_WEIGHT = 1e-8


def check_rho(rho: float | str) -> None:
    if isinstance(rho, str):
        check_choice("rho, unless a number,", rho, ("auto", "local"))
    else:
        check_positive(rho=rho)


@transformable
def gaussian_weights(
    x: Tensor,
    edge_index: Adj | UndirectedGraph,
    rho: float | str = "auto",
    batch: Tensor | None = None,
    *,
    cosine: bool = False,
) -> Tensor:
    r"""Computes :math:`\exp(-\|x_i - x_j\|^2 / 2\rho^2)` for each edge, without a gradient.

    Args:
        x: Points, of shape ``[N, D]``.
        edge_index: Neighbours in row 0 and queries in row 1.
        rho: A number; ``"auto"`` for each graph's mean edge length; or ``"local"`` for each
            query's longest edge over :math:`\sqrt{8}`.
        batch: The graph that each point belongs to.
        cosine: Scales the points to unit length first.

    Returns:
        ``[E]`` weights. A bandwidth from the data leaves none below 1e-8.

    Example:
        >>> import torch
        >>> from pyg_augprop import gaussian_weights
        >>> gaussian_weights(torch.tensor([0.0, 1.0]), torch.tensor([[0], [1]]), rho=1.0)
        tensor([0.6065])
    """
    check_rho(rho)
    dtype = working_dtype(x)
    (x,) = as_points(x, cosine=cosine, rescale=isinstance(rho, str))
    neighbour, query = to_edges(edge_index, None, len(x))[0]
    distance = pair_distances(x, neighbour, x, query)
    if not isinstance(rho, str):
        weight = (distance.double() / rho).square().mul(-0.5).exp().to(dtype)
        if len(weight) and weight.max() < torch.finfo(dtype).tiny:
            raise ValueError(
                f"rho={rho} is so small that every weight underflows to 0: the typical distance "
                f"to a neighbour is {float(distance.median()):.3g}. Use a rho near it, or 'auto'."
            )
        return weight

    if rho == "local":
        bandwidth = scatter(distance, query, reduce="max")[query] / 8**0.5
    elif batch is None:
        bandwidth = distance.mean()
    else:
        bandwidth = scatter(distance, batch[query], reduce="mean")[batch[query]]
    ratio = distance / bandwidth.masked_fill(bandwidth == 0, 1)
    return ratio.square().mul(-0.5).exp().clamp(min=_SMALLEST_WEIGHT).to(dtype)
