"""The propagation layers, applied to ``[N, members, C]`` scores."""

import torch
from torch import Tensor

from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.ledger import Ledger
from pyg_augprop.nn import HarmonicPropagation, SpreadingPropagation
from pyg_augprop.nn.propagation import Propagation

_SOLVED_AT_ONCE = 2**23  # Bounds the solver's float64 temporaries.


class Diffusion:
    """Spreads each member's labels, and smooths its probabilities, over one graph."""

    def __init__(self, graph: UndirectedGraph, folds: Folds, ledger: Ledger) -> None:
        self.graph, self.folds, self.ledger = graph, folds, ledger

    def spread_labels(self) -> Tensor:
        """Returns log scores that give every class the same mass."""
        folds = self.folds
        seeds = folds.one_hot.new_zeros(self.graph.num_nodes, folds.members, len(folds.counts))
        folds.clamp(seeds)
        mass = self._apply(SpreadingPropagation(alpha=0.99, tol=1e-3), seeds).clamp_(min=0)
        return mass.div_(mass.mean(dim=0)).add_(1e-3).log_()

    def smooth(self, prob: Tensor) -> Tensor:
        """Returns log probabilities that weigh each node's own against its neighbours' equally."""
        out = self._apply(HarmonicPropagation(trust=1.0, tol=3e-2), self.folds.clamp(prob))
        return out.add_(1e-4 / prob.size(2)).log_()

    def _apply(self, layer: Propagation, scores: Tensor) -> Tensor:
        # Members see different labels, so theirs enter as predictions and none is held fixed.
        unlabelled = torch.full((len(scores),), -1, device=scores.device)
        for columns in scores.flatten(1).split(max(10, _SOLVED_AT_ONCE // len(scores)), dim=1):
            solution = layer.solve(unlabelled, self.graph, prediction=columns)
            columns.copy_(solution.value)
            self.ledger.spend(2 * solution.iterations * len(self.graph.row) * columns.size(1))
        return scores
