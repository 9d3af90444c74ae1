"""Accuracy without a test set, by cross-validation on the given labels."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pyg_augprop.methods.base import Fit

_Z = 1.96


class Interval(NamedTuple):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """Held-out accuracy of the pool's labels, weighted to the pool's class proportions."""

    method: Interval
    probe: Interval
    gain: Interval
    held_out: int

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


def estimate_accuracy(fit: Fit, probe: Fit) -> Estimate | None:
    """Compares two fits on the same folds. Returns ``None`` if no label could be held out."""
    folds = fit.folds
    if not len(folds.held):
        return None
    weight = folds.judge(folds.counts if fit.prior is None else fit.prior).weight
    assert weight is not None
    weight = weight.double() / weight.double().sum()
    size = float(1 / weight.square().sum())  # As many equal weights would be as informative.
    ours, theirs = ((f.held_out.argmax(dim=1) == folds.held_labels).double() for f in (fit, probe))

    # Agresti and Min's interval for paired proportions: half a count is added to each cell.
    gain = float(weight @ (ours - theirs))
    centre = gain * size / (size + 2)
    discordant = (float(weight @ (ours - theirs).abs()) * size + 1) / (size + 2)
    half = _Z * math.sqrt((discordant - centre**2) / (size + 2))
    return Estimate(
        _wilson(float(weight @ ours), size),
        _wilson(float(weight @ theirs), size),
        Interval(gain, max(-1, centre - half), min(1, centre + half)),
        len(folds.held),
    )


def _wilson(share: float, size: float) -> Interval:
    share = min(share, 1.0)
    centre = (share * size + _Z**2 / 2) / (size + _Z**2)
    half = _Z * math.sqrt(share * (1 - share) * size + _Z**2 / 4) / (size + _Z**2)
    return Interval(share, max(0, min(share, centre - half)), min(1, max(share, centre + half)))
