"""The answers that can judge a fit: each with the prediction of a model that did not see it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_augprop.functional.labels import normalize_rows
from pyg_augprop.methods import tuning
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.probe import Fit


@dataclass
class Evidence:
    """One entry for each judged answer.

    Attributes:
        rows: Its row in the pool.
        truth: Its class id, or ``C`` for ``(none)``.
        predicted: What a model without it says.
        confidence: How sure that model is.
        group: Equal for answers that lean on each other, such as copies.
    """

    rows: Tensor
    truth: Tensor
    predicted: Tensor
    confidence: Tensor
    group: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def right(self) -> Tensor:
        return (self.truth == self.predicted).double()

    def size(self, weight: Tensor) -> float:
        """Returns how many independent answers of equal weight would be as informative."""
        totals = self.group.bincount(weight.double())
        return float(totals.sum().square() / totals.square().sum())

    def among(self, rows: Tensor) -> Evidence:
        """Keeps the entries of the pool's rows that a mask marks."""
        return Evidence(*(column[rows[self.rows]] for column in vars(self).values()))


def gather_evidence(folds: Folds, fit: Fit, none: Tensor) -> Evidence:
    """Returns the held-out labels, and the answers that no model could have predicted.

    Those are ``(none)`` and a class's only label. They count as errors, and so stand for the
    rows of classes that still have no label.
    """
    classes, lone = len(folds.counts), folds.lone.nonzero().squeeze(1)
    rivals = fit.prob[folds.rows[lone]] * (1 - folds.one_hot[lone])
    outside = none.nonzero().squeeze(1)
    outside = outside[
        torch.arange(len(outside)) % tuning.NUM_FOLDS < folds.run
    ]  # As large a share.
    prob = torch.cat([fit.held_out, normalize_rows(rivals), fit.prob[outside]])
    confidence, predicted = prob.max(dim=1)
    truth = torch.cat([folds.held_labels, folds.labels[lone], torch.full_like(outside, classes)])
    rows = torch.cat([folds.rows[folds.held], folds.rows[lone], outside])
    group = torch.cat([folds.group[folds.held], folds.group[lone], len(folds.rows) + outside])
    predicted = predicted.masked_fill(confidence == 0, -1)
    return Evidence(rows, truth, predicted, confidence.double(), group)
