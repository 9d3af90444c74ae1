"""First soft labels for the pool: the probe's, mixed with label spreading."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_augprop.methods import tuning
from pyg_augprop.methods.augprop.diffusion import Diffusion
from pyg_augprop.methods.calibration import factor_for
from pyg_augprop.methods.graph import cut_over_chance


@dataclass
class Teacher:
    """Soft labels from the given labels alone.

    Attributes:
        logits: Calibrated ``[N, members, C]`` logits, at first for equal classes.
        graph_share: The share of label spreading in them.
        clustered: How far the classes seem to be clusters of the graph, from 0 to 1.
        separate: How far those clusters lie apart, from 0 to 1.
    """

    logits: Tensor
    graph_share: float = 0.0
    clustered: float = 1.0
    separate: float = 0.0


def with_spreading(linear: Tensor, diffusion: Diffusion) -> Teacher:
    """Mixes the probe's logits with spreading's, as far as the graph deserves trust."""
    folds, spread = diffusion.folds, diffusion.spread_labels()
    # Few labels cannot tell which model is the better. The pool can: classes are clusters if the
    # two models agree on them, or if hardly an edge joins them.
    chance, by_graph = 1 / len(folds.counts), spread[:, 0].argmax(dim=1)
    agreement = float((by_graph == linear[:, 0].argmax(dim=1)).float().mean())
    low, high = tuning.AGREEMENT_RANGE
    clustered = min(1, max(0, ((agreement - chance) / (1 - chance) - low) / (high - low)))
    cut = cut_over_chance(diffusion.graph, by_graph)
    separate = 1 / (1 + (cut / (tuning.CLEAN_CUT * (1 - chance))) ** 4)
    usual = tuning.SPREADING_SHARE * (len(folds.rows) * chance) ** -tuning.SPREADING_FADE
    expected = max(separate, clustered * usual)

    if not len(folds.held):
        spread *= factor_for(spread[:, :1], tuning.BLIND_CONFIDENCE)
    first, second = (folds.held_out_of_pool(scores) for scores in (linear, spread))
    mix = folds.judge(torch.ones_like(folds.counts)).mix(first, second, expected)
    return Teacher(mix(linear, spread), mix.share, max(clustered, mix.share), separate)
