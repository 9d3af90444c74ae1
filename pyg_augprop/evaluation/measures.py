"""What a run measures. ``docs/trainer.md`` defines each."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pyg_augprop.data.labels import by_row
from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.methods.probe import Fit

if TYPE_CHECKING:
    from pyg_augprop.result import Result

_BINS = 15


def accuracy(label: Tensor, truth: Tensor) -> float | None:
    known = truth >= 0
    return int((label == truth)[known].sum()) / int(known.sum()) if known.any() else None


def calibration_error(confidence: Tensor, label: Tensor, truth: Tensor) -> float | None:
    """Returns the expected calibration error over equal bins of confidence."""
    known = truth >= 0
    if not known.any():
        return None
    excess = (confidence.double() - (label == truth).double())[known]
    bins = (confidence[known] * _BINS).long().clamp(max=_BINS - 1)
    return float(torch.bincount(bins, excess).abs().sum() / len(excess))


def cut_proxy(graph: tuple[Tensor, Tensor], label: Tensor) -> tuple[float | None, float]:
    """Returns the share of covered weight that joins different labels, and the share covered."""
    ends, weight = label.int()[graph[0]], graph[1].double()
    covered = weight * (ends >= 0).all(dim=0)
    if not covered.any():
        return None, 0.0
    cut = covered[ends[0] != ends[1]].sum() / covered.sum()
    return float(cut), float(covered.sum() / weight.sum())


def hidden_labels(result: Result) -> Tensor:
    """Returns the class ids that the data holds and the fit was not given, and else -1."""
    truth = result.labels.class_ids(result.examples.hidden | by_row(result.examples.labels))
    return truth.index_fill(0, result.folds.rows, -1)


def test_set(result: Result) -> tuple[Tensor, Tensor] | None:
    """Returns the test set's embeddings and class ids, if there is one."""
    test = result.examples.test
    if test is None or not test.readable_rows():
        return None
    return test.embeddings()[0], result.labels.class_ids(by_row(test.labels), test)


def of_result(result: Result, graph: UndirectedGraph) -> dict[str, dict[str, Any]]:
    """Returns ``metrics.json``."""
    edges, estimate = (graph.edge_index.cpu(), graph.edge_weight.cpu()), result.estimate
    rows, views, backbone = len(result.pool), len(result.pool.raw) - 1, result.model.backbone
    metrics = {}
    for name, fit in ({result.name: result.fitted} | {"probe": result.probe}).items():
        # The probe's head needs views of the labelled examples alone.
        passes = rows + views * (len(result.folds.rows) if name == "probe" else rows)
        interval = estimate and (estimate.probe if name == "probe" else estimate.method)
        metrics[name] = _measure(result, fit, edges) | {
            "encoder_passes": passes,
            "encoder_flops": backbone and passes * backbone.flops,
            "estimated_accuracy": interval and interval._asdict(),
        }
        if estimate and name != "probe":
            metrics[name]["estimated_gain"] = estimate.gain._asdict()
    return metrics


def _measure(result: Result, fit: Fit, graph: tuple[Tensor, Tensor]) -> dict[str, Any]:
    prob, hidden = result.judged(fit)[0], hidden_labels(result)
    confidence, label = prob.max(dim=1)
    sure = (confidence > result.method.gamma).index_fill(0, result.folds.rows, True)
    cut, coverage = cut_proxy(graph, label.where(sure, -1))
    pool, count = accuracy(label, hidden), len(result.folds.rows)
    test = test_error = head_gap = copies = without_copies = None
    if held_back := test_set(result):
        test_confidence, test_label = fit.head.probabilities(held_back[0]).max(dim=1)
        test = accuracy(test_label, held_back[1])
        test_error = calibration_error(test_confidence, test_label, held_back[1])
        copied = result.test_copies
        copies = int(copied.sum())
        without_copies = accuracy(test_label[~copied], held_back[1][~copied])
    if pool is not None and test is not None:
        by_head = accuracy(fit.head.probabilities(result.pool.raw[0]).argmax(dim=1), hidden)
        head_gap = (by_head or 0) - test
    return {
        "test_accuracy": test,
        "test_copies": copies,
        "test_accuracy_without_copies": without_copies,
        "transductive_accuracy": pool,
        "gap": None if pool is None or test is None else pool - test,
        "head_gap": head_gap,
        "calibration_error": test_error,
        "transductive_calibration_error": calibration_error(confidence, label, hidden),
        "cut_proxy": cut,
        "cut_coverage": coverage,
        "scaled_residual": None if pool is None or cut is None else count * (1 - pool - cut),
        "labels": count,
        **{name: getattr(fit, name) for name in ("flops", "loss_curve", "chosen", "notes")},
    }
