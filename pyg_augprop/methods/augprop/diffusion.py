"""Propagation of ``[N, members, C]`` scores."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.functional.walk import walk
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.folds import Folds
from pyg_augprop.nn import SpreadingPropagation

_SOLVED_AT_ONCE = 2**20  # The solver's float64 temporaries then stay in a CPU's cache.
_LEAST_COLUMNS = 10  # Fewer would leave the sparse product waiting for memory.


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
        layer = SpreadingPropagation(alpha=tuning.SPREADING_ALPHA, tol=tuning.SPREADING_TOLERANCE)
        # Members see different labels, so theirs enter as predictions and none is held fixed.
        unlabelled = torch.full((len(mass),), -1, device=mass.device)
        for columns in mass.flatten(1).split(
            max(_LEAST_COLUMNS, _SOLVED_AT_ONCE // len(mass)), dim=1
        ):
            solution = layer.solve(unlabelled, graph, prediction=columns)
            columns.copy_(solution.value).clamp_(min=0)
            ledger.spend(2 * solution.iterations * len(graph.row) * columns.size(1))
            if solution.status != "converged":
                ledger.note(f"Spreading the labels ended as {solution.status}.")
        return mass.div_(mass.mean(dim=0)).add_(tuning.SPREADING_TOLERANCE).log_()

    def smooth(self, logits: Tensor, share: float) -> Tensor:
        """Returns log probabilities in which each node's neighbours have this share."""
        prob = self.folds.clamp_(class_softmax(logits)).flatten(1)
        prob = walk(self.graph, prob, share, tuning.SMOOTHING_STEPS)
        ledger.spend(2 * tuning.SMOOTHING_STEPS * len(self.graph.row) * prob.size(1))
        return prob.add_(tuning.SMOOTHING_FLOOR / logits.size(2)).log_().view(logits.shape)
