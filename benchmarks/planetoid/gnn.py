"""A GNN with all of our parts: the penalty, pseudo-labels, a feature graph and a last solve."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.planetoid.graphs import Citations
from benchmarks.planetoid.propagation import joined_scores
from benchmarks.planetoid.sparse import Hops, SparseInput, drop
from pyg_augprop import HarmonicPropagation, PseudoLabel, laplacian_penalty

EPOCHS, HIDDEN = 400, 32


class NoisyNetwork(nn.Module):
    """Propagates dropped-out words, as GRAND does, and then logits, as APPNP does."""

    def __init__(self, graph: Citations, propagate: Hops, hops: int) -> None:
        super().__init__()
        self.propagate, self.hops = propagate, hops
        self.first = SparseInput(graph.words, HIDDEN, dropout=0.75)
        self.last = nn.Linear(HIDDEN, graph.classes)

    def forward(self, views: int) -> Tensor:
        """Returns ``[views, C, N]`` log-probabilities, in which order a softmax is fastest."""
        hidden = (self.propagate(self.first(), self.hops).relu() for _ in range(views))
        logits = torch.cat([self.last(drop(x, 0.5 * self.training)) for x in hidden], dim=1)
        return self.propagate(logits, self.hops + 2).T.unflatten(0, (views, -1)).log_softmax(dim=1)


def gnn(
    graph: Citations,
    y: Tensor,
    valid: Tensor | None,
    hops: int,
    alpha: float,
    decay: float,
    similar: float,
    penalty: float,
    pseudo: float,
    refine: bool = True,
) -> Tensor:
    """Trains on two noisy views, and averages the later epochs. No label picks an epoch.

    Args:
        similar: The mean degree of the feature graph that joins the citations.
        penalty: The coefficient of the class-normalised penalty.
        pseudo: That of the loss on pseudo-labels, which come from propagation at first, and
            then from the two views' mean.
        refine: Ends with harmonic propagation over the citations and a feature graph.
    """
    edges = graph.joined(0, 10, similar) if similar else (graph.edge_index, None)
    model = NoisyNetwork(graph, Hops(*edges, graph.size, alpha), hops)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay, fused=True)
    labeller, later = PseudoLabel(threshold=0.8), []
    spread = joined_scores(graph, y, hops=4, weight=4.0, alpha=0.9) if pseudo else None
    for epoch in range(1, EPOCHS + 1):
        ramp = min(1, 2 * epoch / EPOCHS)
        log_prob = model.train()(views=2)
        prob, extra = log_prob.exp().mean(dim=0).T.contiguous(), 0.0
        if penalty:
            extra += ramp * penalty * laplacian_penalty(prob, *edges, normalization="class")
        if pseudo:
            # Propagation teaches first: an untrained network would confirm its own mistakes.
            belief = F.normalize(spread**4, p=1).lerp(F.normalize(prob.detach() ** 2, p=1), ramp)
            label = labeller.from_probabilities(belief).label
            extra += pseudo * _summed_loss(log_prob, label) / graph.size
        optimizer.zero_grad()
        (_summed_loss(log_prob, y) / (y >= 0).sum() + extra).backward()
        optimizer.step()
        if 2 * epoch > EPOCHS and epoch % 10 == 0:
            later.append(model.eval()(views=1)[0].T.detach().exp())

    prob = torch.stack(later).mean(dim=0)
    if refine:
        edge_index, edge_weight = graph.joined(0, 10, 2.0)
        prob = HarmonicPropagation(trust=1.0)(y, edge_index, None, edge_weight, prob)
    return prob.argmax(dim=1)


def _summed_loss(log_prob: Tensor, label: Tensor) -> Tensor:
    return F.nll_loss(log_prob.mean(dim=0).T, label, ignore_index=-1, reduction="sum")
