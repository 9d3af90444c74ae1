"""A metric learned without labels, from what views and neighbours have in common."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.energy import laplacian_product
from pyg_augprop.functional.sampling import sample
from pyg_augprop.methods.ledger import Ledger
from pyg_augprop.methods.pool_graph import build_graph
from pyg_augprop.methods.settings import GraphSettings

_SAMPLE = 20_000
_GRAPH_AXES = 128


@dataclass
class Metric:
    """Directions in feature space, the slowest first.

    Attributes:
        centre: The pool's mean, ``[D]``.
        axes: ``[D, R]`` directions, along which the pool is uncorrelated with variance 1.
        slowness: For each, the pool's variance over that between neighbours and views.
        prior_scale: For each, how large a weight a classifier is expected to give it.
    """

    centre: Tensor
    axes: Tensor
    slowness: Tensor
    prior_scale: Tensor

    def graph_space(self, x: Tensor, num_classes: int) -> Tensor:
        """Returns the coordinates in which to look for neighbours."""
        kept = slice(0, max(_GRAPH_AXES, 2 * num_classes))
        # Nearly white, but for axes on which neighbours differ as much as any two examples.
        axes = (self.axes * self.slowness**1.25 / (self.slowness + 0.3))[:, kept]
        z = torch.addmm(-self.centre @ axes, x, axes)
        # As in the normaliser, a constant column keeps some of a row's length in few dimensions.
        return F.normalize(F.pad(z, (0, 1), value=float(z.square().mean().sqrt() * 8**0.5)))

    def to_features(self, affine: Tensor) -> Tensor:
        """Turns ``[R + 1, ...]`` weights on the axes into ``[D + 1, ...]`` on the features."""
        weights = self.axes @ affine[:-1].flatten(1)
        bias = affine[-1:].flatten(1) - self.centre @ weights
        return torch.cat([weights, bias]).unflatten(1, affine.shape[1:])


def learn_metric(
    views: Tensor, graph: GraphSettings, ledger: Ledger, generator: torch.Generator, learn: bool
) -> Metric:
    """Solves ``total v = slowness · within v``, with ``within = XᵀLX`` plus the views' spread.

    A linear score's Laplacian penalty over its variance is ``1 / slowness``. Preferring slow
    axes is therefore that penalty in a form that a constant score does not satisfy.
    """
    views = views.index_select(1, sample(views.size(1), _SAMPLE, generator, views.device))
    x = views.mean(dim=0)
    centre = x.mean(dim=0)
    noise, x = views.sub_(x).flatten(0, 1), x - centre
    count, dim = x.shape
    within = identity = torch.eye(dim, dtype=torch.float64, device=x.device)
    total = (x.T @ x).double() / count + 1e-15 * identity  # The sample may be one point, repeated.
    if learn:
        neighbours = build_graph(x, replace(graph, rho="local"), ledger)
        within = (x.T @ laplacian_product(x, *neighbours) / neighbours[1].sum()).double()
        if len(views) > 1:
            within += (noise.T @ noise).double() / (count * (len(views) - 1))
        # The fewer rows there are for each column, the less the estimate is trusted.
        floor = within.trace().clamp(min=1e-4 * total.trace()) / dim
        within = (within + within.T) / 2 + (0.1 + dim / count) * floor * identity
    ledger.spend(2 * (len(views) + 2) * count * dim**2)

    whiten = torch.linalg.solve_triangular(torch.linalg.cholesky(within), identity, upper=False)
    slowness, rotation = torch.linalg.eigh(whiten @ total @ whiten.T)
    kept = (slowness > 1e-4 * slowness[-1]).nonzero().squeeze(1).flip(0)
    slowness = slowness[kept]
    axes = whiten.T @ rotation[:, kept] * slowness.rsqrt()
    scale = slowness.sqrt() * (slowness / (slowness + 3) if learn else 1)
    return Metric(centre, axes.float(), slowness.float(), (scale / scale.norm()).float())
