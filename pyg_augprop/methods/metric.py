"""A metric learned without labels, from what views and neighbours have in common."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.energy import laplacian_product
from pyg_augprop.functional.sampling import seeded
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.head import length_column

_TINY_VARIANCE = 1e-15  # The sample may be one point, repeated.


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

    def graph_space(self, x: Tensor, num_axes: int) -> Tensor:
        """Returns the coordinates in which to look for neighbours."""
        scale = self.slowness**tuning.GRAPH_POWER / (self.slowness + tuning.GRAPH_KNEE)
        axes = (self.axes * scale)[:, :num_axes]
        z = torch.addmm(-self.centre @ axes, x, axes)
        return F.normalize(F.pad(z, (0, 1), value=length_column(z)))

    def to_features(self, affine: Tensor) -> Tensor:
        """Turns ``[R + 1, ...]`` weights on the axes into ``[D + 1, ...]`` on the features."""
        weights = self.axes @ affine[:-1].flatten(1)
        bias = affine[-1:].flatten(1) - self.centre @ weights
        return torch.cat([weights, bias]).unflatten(1, affine.shape[1:])


@progress.stage("the metric")
def learn_metric(views: Tensor, graph: UndirectedGraph | None) -> Metric:
    """Solves ``total v = slowness · within v``, with ``within = XᵀLX`` plus the views' spread.

    A linear score's Laplacian penalty over its variance is ``1 / slowness``. Preferring slow
    axes is therefore that penalty in a form that a constant score does not satisfy. This is slow
    feature analysis on a graph (Sprekeler, "On the Relation of Slow Feature Analysis and
    Laplacian Eigenmaps", 2011). Without a graph, the axes are the principal ones.
    """
    x = views.mean(dim=0)
    centre = x.mean(dim=0)
    noise, x = (views - x).flatten(0, 1), x - centre
    count, dim = x.shape
    basis = _basis(x) if dim > min(count, tuning.MOST_AXES) else None
    if basis is not None:
        noise, x = noise @ basis, x @ basis
    within = identity = torch.eye(x.size(1), dtype=torch.float64, device=x.device)
    total = (x.T @ x).double() / count + _TINY_VARIANCE * identity
    if graph is not None:
        product = laplacian_product(x, graph.edge_index, graph.edge_weight)
        within = (x.T @ product / graph.edge_weight.sum().clamp(min=1)).double()
        if len(views) > 1:
            within += (noise.T @ noise).double() / (count * (len(views) - 1))
        # The fewer rows there are for each column, the less the estimate is trusted.
        mean = within.trace().clamp(min=tuning.LEAST_SLOWNESS * total.trace()) / dim
        within = (within + within.T) / 2 + (tuning.METRIC_RIDGE + dim / count) * mean * identity
    ledger.spend(2 * (len(views) + 2) * count * dim * x.size(1))

    whiten = torch.linalg.solve_triangular(torch.linalg.cholesky(within), identity, upper=False)
    slowness, rotation = torch.linalg.eigh(whiten @ total @ whiten.T)
    kept = (slowness > tuning.LEAST_SLOWNESS * slowness[-1]).nonzero().squeeze(1).flip(0)
    slowness = slowness[kept]
    axes = (whiten.T @ rotation[:, kept] * slowness.rsqrt()).float()
    axes = axes if basis is None else basis @ axes
    scale = slowness.sqrt() * (1 if graph is None else slowness / (slowness + tuning.WEIGHT_KNEE))
    return Metric(centre, axes, slowness.float(), (scale / scale.norm()).float())


def _basis(x: Tensor) -> Tensor:
    """Returns orthonormal columns that span the rows, or about their ``MOST_AXES`` main axes."""
    if len(x) > tuning.MOST_AXES:  # Halko et al.'s randomised range finder.
        mixture = torch.randn(tuning.MOST_AXES, len(x), generator=seeded(0), device="cpu")
        x = mixture.to(x) @ x
    return torch.linalg.qr(x.T).Q
