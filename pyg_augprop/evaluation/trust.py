"""How far a fit can be believed, from the answers that can judge it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pyg_augprop.data.labels import AUDIT, NONE, PICKED, SKIP, Labels
from pyg_augprop.evaluation.acceptance import Certificate, certify
from pyg_augprop.evaluation.estimate import LEAST_ANSWERS, Estimate, Interval, accuracy_of, gain_of
from pyg_augprop.evaluation.evidence import Evidence, gather_evidence
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.novelty.find import Novelty
from pyg_augprop.methods.novelty.limits import NOTICED
from pyg_augprop.methods.probe import Fit
from pyg_augprop.methods.tuning import NUM_FOLDS

#: Beside more picked labels than this for each of the user's own, those no longer show the pool.
_MOST_PICKED = 0.25
#: The share of near-copies that may yet be of another class than their labelled twin.
_COPY_ERRORS = 0.1
#: With all labels, a model may make only this share of the errors of one that lacks a fold.
_FEWER_ERRORS = 0.85
#: The same after review rounds, when there are more labels: it may be this much more accurate.
_AUDIT_GAIN = 0.02
_WORTH_SAYING = 0.005
#: The held-out labels above a threshold that it takes to believe it. Classes that cut across the
#: graph need more, since a few labels can then agree on a direction that the pool does not share.
_LEAST_CHECKS, _CHECKS_FOR_A_CUT = 10, 45


@dataclass(eq=False, repr=False)
class Trust:
    """Judges a fit and its probe.

    Attributes:
        copies: Ids that are equal for near-copies.
    """

    labels: Labels
    folds: Folds
    fitted: Fit
    probe: Fit
    novelty: Novelty
    copies: Tensor

    @property
    def unknown(self) -> Tensor:
        return self.novelty.unknown

    @cached_property
    def foreign(self) -> float:
        """The most that classes without a label may plausibly hold of the pool."""
        seen = max(self.novelty.excess, float(self.unknown.float().mean()))
        return min(1.0, seen / NOTICED)

    @cached_property
    def evidence(self) -> Evidence:
        return gather_evidence(self.folds, self.fitted, self.labels.answered(NONE))

    @cached_property
    def audit(self) -> Evidence:
        return self.evidence.among(self.labels.asked_as(AUDIT))

    @cached_property
    def inferred(self) -> Tensor:
        """Marks the rows whose label is the model's word."""
        return ~self.labels.answered(NONE).index_fill(0, self.folds.rows, True)

    def sample(self) -> Evidence:
        """Returns the answers that stand for the pool: the audit, else the user's own, or none."""
        if len(self.audit) >= LEAST_ANSWERS:
            return self.audit
        picked = self.labels.asked_as(PICKED)
        own = self.evidence.among(~picked)
        held = int((self.folds.member > 0)[~picked[self.folds.rows]].sum())
        sound = held >= LEAST_ANSWERS and picked.sum() <= _MOST_PICKED * len(own)
        return own if sound else own.among(torch.zeros_like(picked))

    def weights(self, sample: Evidence) -> list[Tensor]:
        """Returns the ways to count a sample.

        A user's labels may be a random draw from the pool, or from each class.
        """
        equal, prior = torch.ones(len(sample)), self.fitted.prior
        if sample is self.audit or prior is None:
            return [equal]
        held = torch.isin(sample.rows, self.folds.rows[self.folds.held])
        counts = sample.truth[held].bincount(minlength=len(prior)).clamp(min=1)
        return [(prior / counts)[sample.truth * held] * held, equal]

    def estimate(self) -> Estimate | None:
        if not len(sample := self.sample()):
            return None
        chosen = torch.zeros_like(self.unknown).index_fill(0, sample.rows, True)
        theirs = gather_evidence(self.folds, self.probe, self.labels.answered(NONE)).among(chosen)
        weights, audited = self.weights(sample), sample is self.audit
        assumption = "your labels are a random sample of each class, and cover all classes"
        if self.foreign >= _WORTH_SAYING:
            assumption += f" but for at most {self.foreign:.0%} of the rows"
        return Estimate(
            self._accuracy(self.fitted, sample, weights, audited),
            self._accuracy(self.probe, theirs, weights, audited),
            gain_of(sample, theirs, weights[0]),
            len(sample),
            audited,
            "" if audited else assumption,
        )

    def _accuracy(
        self, fit: Fit, sample: Evidence, weights: list[Tensor], audited: bool
    ) -> Interval:
        confidence, label = fit.prob.max(dim=1)
        # No held-out label has its own copy to lean on, so the labels' copies are counted apart.
        twins = torch.full_like(label, -1)
        twins = twins.index_put((self.copies[self.folds.rows],), self.folds.labels)[self.copies]
        copied, rest = self.inferred & (twins >= 0), self.inferred & (twins < 0)
        confidence, unknown = confidence[rest], self.unknown[rest]
        if not rest.any():
            confidence, unknown = sample.confidence, torch.zeros(len(sample), dtype=torch.bool)

        intervals = [accuracy_of(sample, weight, confidence, audited) for weight in weights]
        low, high = min(i.low for i in intervals), max(i.high for i in intervals)
        value = min(interval.value for interval in intervals)
        if audited:  # A skipped row may be right or wrong.
            skips = int((self.labels.answered(SKIP) & self.labels.asked_as(AUDIT)).sum())
            share = skips / (skips + len(self.audit) * NUM_FOLDS / self.folds.run)
            interval = Interval(value, low, high).blended(Interval(value, 0, 1), share)
        else:
            high = 1 - (1 - high) * _FEWER_ERRORS
            lost = float((confidence * unknown).mean())
            interval = Interval(
                max(0, value - lost), max(0, min(value - lost, low * (1 - self.foreign))), high
            )
        if copied.any():
            right = float((label == twins)[copied].float().mean())
            copies = Interval(right, min(right, max(interval.low, right - _COPY_ERRORS)), right)
            interval = interval.blended(copies, float(copied.sum() / self.inferred.sum()))
        return interval._replace(high=min(1.0, interval.high + _AUDIT_GAIN * audited))

    def threshold(self, gamma: float, cut: float) -> float:
        """Returns the least confidence from ``gamma`` up whose claim the answers bear out, or 1.

        Args:
            gamma: The share of confident rows that must be right.
            cut: The share of the graph that joins different predictions, over chance's share.
        """
        sure, order = self.evidence.confidence.sort(descending=True, stable=True)
        checks = torch.arange(1, len(sure) + 1)
        worth = self.evidence.size(torch.ones(len(sure))) / len(sure) if len(sure) else 0
        enough = (worth * checks >= _LEAST_CHECKS + _CHECKS_FOR_A_CUT * cut) & (sure > gamma)
        # The calibrated claim at gamma stands unless it is about a standard error off, of which
        # few checks get none. Higher thresholds are tried many times over, and so get no slack.
        slack = ((checks * gamma * (1 - gamma)).sqrt() - 1).relu() * (
            checks == (sure > gamma).sum()
        )
        passed = enough & (self.evidence.right[order].cumsum(0) >= gamma * checks - slack)
        if len(self.folds.counts) == 1 or not passed.any():
            return 1.0
        last = int(passed.nonzero()[-1])
        return gamma if last + 1 == (sure > gamma).sum() else float(sure[last])

    def certificate(self, precision: float) -> Certificate:
        confidence = self.fitted.prob.amax(dim=1)
        doubted = self.labels.answered(NONE, SKIP)  # A skip may be an error.
        audit = gather_evidence(self.folds, self.fitted, doubted).among(self.labels.asked_as(AUDIT))
        return certify(audit, confidence[self.inferred & ~self.unknown], precision)

    def accepted(self, precision: float) -> Tensor:
        sure = self.fitted.prob.amax(dim=1) >= self.certificate(precision).threshold
        return sure & self.inferred & ~self.unknown
