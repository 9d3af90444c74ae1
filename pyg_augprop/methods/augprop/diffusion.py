"""Propagation of ``[N, members, C]`` scores."""

import math
from dataclasses import dataclass

from torch import Tensor

from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.functional.walk import walk
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.folds import Folds


@dataclass
class Diffusion:
    """Spreads each member's labels, and smooths its probabilities, over one graph."""

    graph: UndirectedGraph
    folds: Folds

    def spread_labels(self) -> Tensor:
        """Returns the log scores of Zhou et al.'s spreading, with the same mass for every class."""
        graph, folds = self.graph, self.folds
        mass = folds.clamp_(
            folds.one_hot.new_zeros(graph.num_nodes, folds.members, len(folds.counts))
        )
        steps = math.ceil(tuning.SPREADING_STEPS * (len(folds.counts) / len(folds.rows)) ** 0.5)
        root = graph.degree.sqrt().float()  # Turns the walk's steps into symmetric ones.
        mass = self._walk(mass.div_(root.unsqueeze(2)), tuning.SPREADING_ALPHA, steps)
        mass *= root.unsqueeze(2)
        return mass.div_(mass.mean(dim=0)).add_(tuning.SPREADING_FLOOR).log_()

    def smooth(self, logits: Tensor, share: float) -> Tensor:
        """Returns log probabilities in which each node's neighbours have this share."""
        prob = self.folds.clamp_(class_softmax(logits))
        if share:
            prob = self._walk(prob, share, tuning.SMOOTHING_STEPS)
        return prob.add_(tuning.SMOOTHING_FLOOR / logits.size(2)).log_()

    def _walk(self, scores: Tensor, go_on: float, steps: int) -> Tensor:
        ledger.spend(2 * steps * len(self.graph.row) * scores[0].numel())
        return walk(self.graph, scores.flatten(1), go_on, steps).view_as(scores)
