"""The probe, and the methods that label the pool with one layer."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.checks import check_positive, check_share
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.method import Answer, BatchedMethod, Method, combine
from pyg_augprop.methods.pool import Pool
from pyg_augprop.methods.probe import Fit, FittedProbe
from pyg_augprop.nn import HarmonicPropagation, PseudoLabel
from pyg_augprop.settings import HarmonicFields, PseudoLabellingFields


@dataclass
class Probe(BatchedMethod):
    """Logistic regression on the labelled examples' views."""

    def cross_fit(self, probe: FittedProbe) -> Fit:
        return probe.as_fit()


@dataclass
class Harmonic(HarmonicFields, Method):
    """:class:`~pyg_augprop.HarmonicPropagation` over the pool's graph.

    Args:
        class_mass: Rescales the classes to the labels' proportions.
    """

    needs_graph = True

    def fit(self, pool: Pool, y: Tensor, counts: Tensor | None = None) -> Answer:
        prior = counts if self.class_mass else None
        layer = HarmonicPropagation("abstain", class_mass=self.class_mass, class_prior=prior)
        solution = layer.solve(y, pool.graph, batch=torch.zeros_like(y))
        ledger.spend(2 * solution.iterations * len(pool.graph.row) * solution.value.size(1))
        if solution.status != "converged":
            ledger.note(f"A harmonic solve ended as {solution.status}.")
        return solution.value, None

    def cross_fit(self, probe: FittedProbe) -> Fit:
        # One prior for all members, or each would lean against the very classes that it holds out.
        pool, folds = probe.pool, probe.folds
        return combine(probe, [self.fit(pool, y, folds.counts) for y in folds.seen_labels()])


@dataclass
class PseudoLabelling(PseudoLabellingFields, Method):
    """:class:`~pyg_augprop.PseudoLabel` by votes among the nearest labelled points.

    Args:
        voters: How many of them vote.
        threshold: The least share of the vote that assigns a label.
        pseudo_weight: What a pseudo-label's vote counts.
        max_rounds: The cap on rounds.
    """

    needs_graph = True

    def check(self) -> None:
        super().check()
        check_positive(**{"method.voters": self.voters})
        check_share("method.threshold", self.threshold)
        self._layer()

    def fit(self, pool: Pool, y: Tensor) -> Answer:
        out, classes = self._layer().from_features(y, pool.x, k=self.voters), int(y.max()) + 1
        for number in range(min(int(out.round.max()) + 1, self.max_rounds)):
            voters = int(((out.round >= 0) & (out.round <= number)).sum())
            ledger.spend(2 * voters * (len(y) - voters) * pool.x.size(1))
        winner = F.one_hot(out.label.clamp(min=0), classes)
        share = out.confidence.unsqueeze(1) * tuning.VOTE_TRUST
        return (winner * share + (1 - share) / classes) * (out.label >= 0).unsqueeze(1), None

    def _layer(self) -> PseudoLabel:
        return PseudoLabel(self.threshold, self.pseudo_weight, self.max_rounds)
