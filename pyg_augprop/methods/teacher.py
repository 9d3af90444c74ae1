"""First soft labels for the pool, from the given labels alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.methods.diffusion import Diffusion
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.ledger import Ledger
from pyg_augprop.methods.linear import LinearProblem
from pyg_augprop.methods.metric import Metric
from pyg_augprop.methods.probe import Probe
from pyg_augprop.methods.settings import Settings


@dataclass
class Teacher:
    """A linear model in the learned metric, mixed with label spreading.

    Attributes:
        logits: Calibrated ``[N, members, C]`` logits that assume equal classes.
        affine: The linear model alone, as ``[R + 1, members, C]`` weights on the metric's axes.
        graph_share: The share of label spreading in the logits.
    """

    logits: Tensor
    affine: Tensor
    graph_share: float


def fit_teacher(probe: Probe, metric: Metric, diffusion: Diffusion, settings: Settings) -> Teacher:
    folds, ledger = probe.folds, Ledger()  # Its own: the teacher's loss is not the head's.
    judge = folds.judge(torch.ones_like(folds.counts))
    labelled = (probe.views[:, folds.rows] - metric.centre) @ (metric.axes * metric.prior_scale)
    linear = LinearProblem(labelled, folds, settings.loss, ledger, True).fit(settings.weight_decay)
    diffusion.ledger.spend(ledger.flops)
    affine = linear.affine * judge.sharpness(linear.held_out)
    affine[:-1] *= metric.prior_scale.view(-1, 1, 1)
    logits = affine_scores(probe.mean_view, metric.to_features(affine))
    if not settings.uses("spreading"):
        return Teacher(logits, affine, 0.0)

    spread = diffusion.spread_labels()
    # Few labels cannot tell which model is the better. The cut can: spreading deserves trust
    # where the classes that it finds are clusters of the graph.
    cut = _cut_over_chance(diffusion.graph, spread[:, 0].argmax(dim=1))
    expected = 1 / (1 + (cut / (0.1 * (1 - 1 / len(folds.counts)))) ** 2)
    mix = judge.mix(folds.held_out_of_pool(logits), folds.held_out_of_pool(spread), expected)
    return Teacher(mix(logits, spread), affine, mix.share)


def _cut_over_chance(graph: UndirectedGraph, label: Tensor) -> float:
    weight = graph.adjacency.values()
    cut = weight[label[graph.row] != label[graph.col]].sum() / weight.sum()
    chance = 1 - (torch.bincount(label) / len(label)).square().sum()
    return float(cut / chance) if chance > 0 else 1.0
