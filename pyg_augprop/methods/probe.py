"""The linear probe: the baseline, and every other method's starting point."""

from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.methods import tuning
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.head import Head, affine_scores
from pyg_augprop.methods.ledger import Ledger
from pyg_augprop.methods.linear import LinearFit, LinearProblem
from pyg_augprop.methods.pool import Pool


@dataclass
class Fit:
    """A fitted method.

    Attributes:
        head: Predicts new embeddings.
        prob: ``[N, C]`` calibrated probabilities for the pool, which may use the graph.
        held_out: ``[h, C]`` probabilities for ``folds.held``, by members that did not see them.
        prior: The pool's class proportions, if the method estimated them.
        chosen: What was estimated or tuned.
    """

    head: Head
    prob: Tensor
    held_out: Tensor
    prior: Tensor | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    flops: float = 0.0
    loss_curve: list[tuple[float, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def closed(self, ledger: Ledger) -> Fit:
        """Returns the fit on the CPU, with what the ledger holds by now."""
        head, prob, held_out = self.head.cpu(), self.prob.cpu(), self.held_out.cpu()
        prior = None if self.prior is None else self.prior.cpu()
        entries = (ledger.flops, ledger.curve(), list(ledger.notes))
        return Fit(head, prob, held_out, prior, self.chosen, *entries)


@dataclass
class FittedProbe:
    """A linear model for each member, and the pool in the scaling that it preferred.

    Attributes:
        known: The rows to learn from: all but those that fit no known class.
        audited: Marks the rows that were asked about at random.
        shares: The pool's proportions as far as class names give them, and 0 for other classes.
    """

    pool: Pool
    folds: Folds
    linear: LinearFit
    known: Tensor
    audited: Tensor
    shares: Tensor | None = None

    def as_fit(self) -> Fit:
        return self.fit_of(self.linear.affine, weight_decay=self.linear.decay)

    def adapted_to(self, prior: Tensor) -> Tensor:
        """Returns calibrated ``[D + 1, members, C]`` weights for a pool with these proportions."""
        affine = self.linear.affine * self.folds.judge().sharpness(self.linear.held_out)
        affine[-1] += (prior / self.folds.counts).log()
        return affine

    def supervised_loss(self, affine: Tensor) -> Tensor:
        """Returns the first member's cross-entropy on the labelled rows' views."""
        labelled = self.pool.views[:, self.folds.rows]
        scores = affine_scores(labelled.flatten(0, 1), affine[:, 0])
        return F.cross_entropy(scores, self.folds.labels.repeat(len(labelled)))

    def fit_of(self, affine: Tensor, **chosen: float) -> Fit:
        """Calibrates ``[D + 1, members, C]`` weights. The pool is labelled by its mean view."""
        pool, folds, judge = self.pool, self.folds, self.folds.judge()
        plain = folds.held_out_linear(pool.views[0], affine)
        mean = folds.held_out_linear(pool.x, affine)
        head = Head.of(pool.normalizer, affine[:, 0] * judge.sharpness(plain))
        factor = judge.sharpness(mean)
        prob = affine_scores(pool.x, affine[:, 0] * factor).softmax(dim=1)
        return Fit(head, prob, (mean * factor).softmax(dim=1), chosen=chosen)


def better_scaled(pool: Pool, folds: Folds, loss: str, decay: float | None) -> Pool:
    """Returns the pool with standardised columns if they differ much, and the labels agree."""
    if (other := pool.standardized) is None:
        return pool
    plain, rival = (fit_probe(each, folds, loss, decay).linear.loss for each in (pool, other))
    return other if rival <= plain + tuning.STANDARDIZING_BONUS else pool


@progress.stage("the probe")
def fit_probe(pool: Pool, folds: Folds, loss: str, decay: float | None) -> FittedProbe:
    """Fits the labelled rows' views. Cross-validation picks a missing decay."""
    linear = LinearProblem(pool.views_of(folds.rows), folds, loss).fit(decay)
    rows = torch.arange(len(pool), device=pool.device)
    return FittedProbe(pool, folds, linear, rows, torch.zeros_like(rows, dtype=torch.bool))
