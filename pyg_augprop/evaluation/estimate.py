"""Accuracy without a test set. ``docs/trust.md`` explains the estimate."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy.special import bdtrc
from torch import Tensor

from pyg_augprop.evaluation.evidence import Evidence

_Z = 1.96
#: From fewer answers, an interval would span most of what is possible.
LEAST_ANSWERS = 10
#: Confidences never count for more than doubling the answers, and few answers overrate them.
_MOST_GAIN, _GAIN_DOUBT = 2.0, 20
#: Audit answers train the models that judge each other. They count half if they are this few.
_SWAY = 15
#: What a user's own label counts. Each is also what the others are predicted from, and it set the
#: temperature, so their mean varies up to twice as much as that of independent checks.
_OWN_WORTH = 0.5
#: Labels are called out if they neither beat chance at this significance, nor get this share of
#: the way from chance to perfect.
_CHANCE_SIGNIFICANCE, _CHANCE_LEAD = 0.01, 1 / 3


class Interval(NamedTuple):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "{:.0%} (95% interval {:.0%} to {:.0%})".format(*self)

    def blended(self, other: Interval, share: float) -> Interval:
        return Interval(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Estimate:
    """The share of the inferred labels that are right.

    Attributes:
        gain: The method's lead over the probe.
        held_out: The number of answers behind it.
        audited: Whether they are audit answers, and so a random sample.
        assumption: What it rests on otherwise.
    """

    method: Interval
    probe: Interval
    gain: Interval
    held_out: int
    audited: bool = False
    assumption: str = ""

    @property
    def verdict(self) -> str:
        gain = "{:+.1f} points over the probe (95% interval {:+.1f} to {:+.1f})".format(
            *(100 * value for value in self.gain)
        )
        if self.gain.low > 0:
            return f"The graph helped: {gain}."
        if self.gain.high < 0:
            return f"The graph did not help: {gain}. Use method=probe."
        return f"{self.held_out:,} held-out labels cannot tell whether the graph helped: {gain}."


def accuracy_of(sample: Evidence, weight: Tensor, confidence: Tensor, audited: bool) -> Interval:
    """Returns the rows' mean confidence, corrected by how far the sample bears its own out.

    The correction makes it unbiased whatever the confidences are worth, and good ones narrow
    the interval: prediction-powered inference.
    """
    weight = weight.double() / weight.sum()
    size = sample.size(weight)
    surprise = sample.right - sample.confidence
    bias, plain = float(weight @ surprise), float(weight @ sample.right)
    spread, binomial = float(weight @ (surprise - bias).square()), plain * (1 - plain)
    # Imagined answers of no gain keep a lucky sample from narrowing the interval.
    imagined = _GAIN_DOUBT / size * max(binomial, 1 / size)
    gain = min(_MOST_GAIN, (binomial + imagined) / (spread + imagined))
    value = min(1.0, max(0.0, float(confidence.mean()) + bias))
    return _wilson(value, size * (gain * size / (size + _SWAY) if audited else _OWN_WORTH))


def gain_of(ours: Evidence, theirs: Evidence, weight: Tensor) -> Interval:
    """Returns Agresti and Min's interval for paired shares: half a count is added to each cell."""
    weight = weight.double() / weight.sum()
    size, lead = ours.size(weight), ours.right - theirs.right
    centre = (gain := float(weight @ lead)) * size / (size + 2)
    discordant = (float(weight @ lead.abs()) * size + 1) / (size + 2)
    half = _Z * math.sqrt((discordant - centre**2) / (size + 2))
    return Interval(gain, max(-1, min(gain, centre - half)), min(1, max(gain, centre + half)))


def chance_warning(truth: Tensor, predicted: Tensor) -> str | None:
    """Calls out held-out labels that seem to belong to other rows."""
    if (count := len(truth)) < LEAST_ANSWERS or len(truth.unique()) == 1:
        return None
    classes = int(torch.cat([truth, predicted]).max()) + 1
    given, found = (y.bincount(minlength=classes) / count for y in (truth, predicted))
    right, chance = int((predicted == truth).sum()), min(1.0, float(given @ found))
    significant = bdtrc(right - 1, count, chance) < _CHANCE_SIGNIFICANCE
    if significant or right / count - chance >= _CHANCE_LEAD * (1 - chance):
        return None
    return (
        f"The labels fit the examples no better than chance: {right} of {count} held-out ones are "
        "predicted. Check that each is on the right row; row numbers count from 0."
    )


def _wilson(share: float, size: float) -> Interval:
    centre = (share * size + _Z**2 / 2) / (size + _Z**2)
    half = _Z * math.sqrt(share * (1 - share) * size + _Z**2 / 4) / (size + _Z**2)
    return Interval(share, max(0, min(share, centre - half)), min(1, max(share, centre + half)))
