"""The linear probe: the baseline, and every other method's starting point."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.methods.base import Fit, Pool
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.head import Head, Normalizer, affine_scores
from pyg_augprop.methods.ledger import Ledger
from pyg_augprop.methods.linear import LinearFit, LinearProblem
from pyg_augprop.methods.settings import Settings


@dataclass
class Probe:
    """A fitted probe, with the normalised pool that it chose.

    Attributes:
        views: The plain and the augmented views, normalised, ``[V + 1, N, D]``.
        mean_view: Their mean, ``[N, D]``.
    """

    normalizer: Normalizer
    views: Tensor
    mean_view: Tensor
    folds: Folds
    linear: LinearFit
    ledger: Ledger

    def fit(self) -> Fit:
        return self.fit_of(self.linear.affine, self.ledger, weight_decay=self.linear.decay)

    def adapted_to(self, prior: Tensor) -> Tensor:
        """Returns calibrated ``[D + 1, members, C]`` weights for a pool with these proportions."""
        affine = self.linear.affine * self.folds.judge().sharpness(self.linear.held_out)
        affine[-1] += (prior / self.folds.counts).log()
        return affine

    def supervised_loss(self, affine: Tensor) -> Tensor:
        """Returns the first member's cross-entropy on the labelled rows' views."""
        scores = affine_scores(self.views[:, self.folds.rows].flatten(0, 1), affine[:, 0])
        return F.cross_entropy(scores, self.folds.labels.repeat(len(self.views)))

    def fit_of(self, affine: Tensor, ledger: Ledger, **chosen: float) -> Fit:
        """Calibrates ``[D + 1, members, C]`` weights. The pool is labelled by its mean view."""
        folds, judge = self.folds, self.folds.judge()
        plain = folds.held_out_linear(self.views[0], affine)
        mean = folds.held_out_linear(self.mean_view, affine)
        head = Head.of(self.normalizer, affine[:, 0] * judge.sharpness(plain))
        factor = judge.sharpness(mean)
        prob = affine_scores(self.mean_view, affine[:, 0] * factor).softmax(dim=1)
        return Fit(head, prob, folds, (mean * factor).softmax(dim=1), ledger, chosen=chosen)


def fit_probe(pool: Pool, settings: Settings, seed: int) -> Probe:
    """Fits a linear model on the labelled rows' views, choosing its decay by cross-validation."""
    folds, ledger = Folds(pool.y, pool.num_classes, seed, pool.spent), Ledger()
    raw = [pool.x, *([] if pool.views is None else pool.views)]

    def attempt(standardize: bool) -> tuple[Normalizer, LinearFit]:
        normalizer = Normalizer.fit(pool.x, standardize)
        labelled = normalizer(torch.stack([view[folds.rows] for view in raw]))
        problem = LinearProblem(labelled, folds, settings.loss, ledger)
        return normalizer, problem.fit(settings.weight_decay)

    normalizer, linear = attempt(standardize=False)
    if _columns_differ_in_scale(pool.x):
        other = attempt(standardize=True)
        # Such columns usually have different units, so a draw goes to standardising.
        if other[1].loss <= linear.loss + 1:
            normalizer, linear = other

    views = pool.x.new_empty(len(raw), *pool.x.shape)
    for view, out in zip(raw, views, strict=True):
        for rows, part in zip(view.split(1024), out.split(1024), strict=True):
            part.copy_(normalizer(rows))
    mean_view = views[0] if len(views) == 1 else views.mean(dim=0)
    return Probe(normalizer, views, mean_view, folds, linear, ledger)


def _columns_differ_in_scale(x: Tensor) -> bool:
    spread = x[:: max(1, len(x) // 5000)].std(dim=0, correction=0)
    spread = spread[spread > 0]
    return len(spread) > 1 and bool(spread.max() > 4 * spread.median())
