"""What a run measures. ``docs/trainer.md`` defines each."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pyg_augprop.methods.base import Fit


@dataclass
class Truth:
    """Labels that no method may see: -1 where unknown, and ``C`` for a class never given."""

    hidden: Tensor
    x_test: Tensor | None = None
    y_test: Tensor | None = None


def accuracy(label: Tensor, truth: Tensor) -> float | None:
    known = truth >= 0
    return int((label == truth)[known].sum()) / int(known.sum()) if known.any() else None


def calibration_error(confidence: Tensor, label: Tensor, truth: Tensor) -> float | None:
    """Returns the expected calibration error over 15 equal bins of confidence."""
    known = truth >= 0
    if not known.any():
        return None
    excess = (confidence.double() - (label == truth).double())[known]
    bins = (confidence[known] * 15).long().clamp(max=14)
    return float(torch.bincount(bins, excess).abs().sum() / len(excess))


def cut_proxy(graph: tuple[Tensor, Tensor], label: Tensor) -> tuple[float | None, float]:
    """Returns the share of covered weight that joins different labels, and the share covered."""
    ends, weight = label.int()[graph[0]], graph[1].double()
    covered = weight * (ends >= 0).all(dim=0)
    if not covered.any():
        return None, 0.0
    cut = covered[ends[0] != ends[1]].sum() / covered.sum()
    return float(cut), float(covered.sum() / weight.sum())


def measure(
    fit: Fit, x: Tensor, truth: Truth, graph: tuple[Tensor, Tensor], gamma: float
) -> dict[str, Any]:
    """Returns one method's entry in ``metrics.json``."""
    label, confidence = fit.pool_labels()
    sure = (confidence > gamma).index_fill(0, fit.folds.rows, True)
    cut, coverage = cut_proxy(graph, label.masked_fill(~sure, -1))
    pool = accuracy(label, truth.hidden)
    pool_by_head = accuracy(fit.head.predict(x)[0], truth.hidden) if pool is not None else None
    test = test_error = residual = None
    if truth.x_test is not None and truth.y_test is not None:
        test_label, test_confidence = fit.head.predict(truth.x_test)
        test = accuracy(test_label, truth.y_test)
        test_error = calibration_error(test_confidence, test_label, truth.y_test)
    if pool is not None and cut is not None:
        residual = len(fit.folds.rows) * (1 - pool - cut)
    return {
        "test_accuracy": test,
        "transductive_accuracy": pool,
        "gap": None if pool is None or test is None else pool - test,
        "head_gap": None if pool_by_head is None or test is None else pool_by_head - test,
        "calibration_error": test_error,
        "transductive_calibration_error": calibration_error(confidence, label, truth.hidden),
        "cut_proxy": cut,
        "cut_coverage": coverage,
        "scaled_residual": residual,
        "labels": len(fit.folds.rows),
        "flops": fit.ledger.flops,
        "loss_curve": fit.ledger.curve(),
        "chosen": fit.chosen,
        "notes": fit.notes,
    }
