"""First soft labels for the pool: the probe's, mixed with label spreading."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyg_augprop import progress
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
        curved: How far they seem to be clusters that no linear model can tell apart.
    """

    logits: Tensor
    graph_share: float = 0.0
    clustered: float = 1.0
    curved: float = 0.0


@progress.stage("spreading")
def with_spreading(linear: Tensor, diffusion: Diffusion) -> Teacher:
    """Mixes the probe's logits with spreading's, as far as the graph deserves trust."""
    folds, spread = diffusion.folds, diffusion.spread_labels()
    # Few labels cannot tell which model is the better. The pool can: classes are clusters if the
    # two models agree on them. If hardly an edge joins them, the graph knows best.
    chance, by_graph = 1 / len(folds.counts), spread[:, 0].argmax(dim=1)
    a_class = len(folds.rows) * chance
    agreement = float((by_graph == linear[:, 0].argmax(dim=1)).float().mean())
    anyway = np.interp(math.log2(a_class), *tuning.AGREEMENT_ANYWAY)
    lead = float((agreement - chance) / (1 - chance) - anyway) / tuning.CLEAR_AGREEMENT
    cut = cut_over_chance(diffusion.graph, by_graph) / (1 - chance)
    clustered, disagreeing = min(1, max(0, lead)), min(1, max(0, 2 - lead))
    curved = float(np.interp(cut, tuning.CLEAN_CUTS, (1, disagreeing, 0)))
    expected = max(curved, clustered * tuning.SPREADING_SHARE * a_class**-tuning.SPREADING_FADE)

    if not len(folds.held):
        spread *= factor_for(spread[:, :1], tuning.BLIND_CONFIDENCE).clamp(min=1)
    first, second = (folds.held_out_of_pool(scores) for scores in (linear, spread))
    mix = folds.judge(torch.ones_like(folds.counts)).mix(first, second, expected)
    return Teacher(mix(linear, spread), mix.share, max(clustered, 2 * mix.share - 1), curved)
