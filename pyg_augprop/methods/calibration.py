"""Temperatures and mixing shares, from held-out scores."""

import math
from dataclasses import dataclass

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from pyg_augprop.methods import tuning

_FLAT = 1e-12  # Logits that spread less say nothing.
_ROWS = 500  # Enough for a mean confidence to a point or two.
_NEWTON_STEPS = 6


def factor_for(logits: Tensor, confidence: float, rows: Tensor | None = None) -> Tensor:
    """Returns the ``[members, 1]`` factors that give ``[N, members, C]`` logits this confidence.

    The confidence is the mean of the rows' largest probabilities, over ``rows`` or all.
    """
    logits = logits[:: 1 + len(logits) // _ROWS] if rows is None else logits[rows[:_ROWS]]
    logits = logits - logits.amax(dim=2, keepdim=True)
    confidence = max(confidence, tuning.LEAST_LEAD + (1 - tuning.LEAST_LEAD) / logits.size(2))
    factor = logits.std(dim=2).mean(dim=0).clamp(min=_FLAT).reciprocal().unsqueeze(1) * 2
    for _ in range(_NEWTON_STEPS):  # On the factor's logarithm, by steps of 1 at most.
        power = (scaled := logits * factor).exp()
        top = power.sum(dim=2).reciprocal()
        slope = -(top.square() * (power * scaled).sum(dim=2)).mean(dim=0)
        step = (confidence - top.mean(dim=0)) / slope.clamp(min=_FLAT)
        factor = factor * step.clamp(-1, 1).exp().unsqueeze(1)
    return factor


@dataclass
class Judge:
    """Scores held-out logits ``[h, C]`` against their labels.

    Attributes:
        labels: The held-out labels.
        weight: What each counts, with mean 1, where the pool's proportions are not the labels'.
    """

    labels: Tensor
    weight: Tensor | None = None

    def loss(self, logits: Tensor) -> float:
        """The summed log loss. Targets are smoothed by one label's worth, as in Platt scaling."""
        log_prob, doubt = logits.log_softmax(dim=1), 1 / (len(self.labels) + 2)
        right = log_prob.gather(1, self.labels.unsqueeze(1)).squeeze(1)
        losses = -torch.lerp(right, log_prob.mean(dim=1), doubt)
        return float(losses.sum() if self.weight is None else losses @ self.weight)

    def sharpness(self, logits: Tensor) -> float:
        """Returns the factor that calibrates the logits, or 1 with nothing to go by."""
        spread = float(logits.std(dim=1, correction=0).mean()) if len(logits) else 0.0
        if spread < _FLAT:
            return 1.0
        best = minimize_scalar(
            lambda log_factor: self.loss(logits * (math.exp(log_factor) / spread)),
            bounds=tuning.LOG_SPREAD_RANGE,
            method="bounded",
            options={"xatol": 0.01},  # The factor, to a percent.
        )
        return math.exp(best.x) / spread

    def calibrated_loss(self, logits: Tensor) -> float:
        return self.loss(logits * self.sharpness(logits))

    def mix(self, first: Tensor, second: Tensor, expected: float) -> Mix:
        """Finds calibrated factors for two models' logits.

        The second's share is a posterior mean, which few labels leave near ``expected``.
        """
        a, b = self.sharpness(first), self.sharpness(second)
        shares = torch.linspace(0, 1, tuning.MIX_STEPS)
        losses = [self.calibrated_loss((first * a).lerp(second * b, s)) for s in shares.tolist()]
        belief = -torch.tensor(losses) - (shares - expected).abs() / tuning.MIX_DOUBT
        share = float(belief.softmax(dim=0) @ shares)
        factor = self.sharpness((first * a).lerp(second * b, share))
        return Mix(a * (1 - share) * factor, b * share * factor, share)


@dataclass
class Mix:
    """Factors for two models' logits, and the second's share of the two."""

    first: float
    second: float
    share: float

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        return (first * self.first).add_(second, alpha=self.second)
