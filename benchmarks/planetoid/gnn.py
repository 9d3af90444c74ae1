"""A GNN with all of our parts: the penalty, pseudo-labels, a feature graph and a last solve."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.planetoid.graphs import Citations
from benchmarks.planetoid.propagation import joined_scores
from benchmarks.planetoid.sparse import Hops, SparseInput, drop
from pyg_augprop import HarmonicPropagation, PseudoLabel, laplacian_penalty

HIDDEN, VIEWS = 32, 2


@dataclass
class Recipe:
    """The defaults serve where there are no validation labels."""

    epochs: int = 400
    warm_up: float = 0.5  # The share of them over which the unlabelled nodes' losses rise.
    rate: float = 0.01
    decay: float = 2e-3
    tf_idf: bool = False
    length: float = 1.0  # Of a bag of words. Short ones keep the network unsure for longer.
    word_dropout: float = 0.75
    node_dropout: float = 0.0
    hidden_dropout: float = 0.5
    word_hops: int = 1
    logit_hops: int = 3
    alpha: float = 0.2
    consistency: float = 0.0  # The coefficient of GRAND's loss (Feng et al., 2020).
    sharpness: float = 2.0  # The power of the views' mean that it draws each view to.

    similar: float = 2.0  # The mean degree of the feature graph that joins the citations.
    penalty: float = 1.0  # The coefficient of the class-normalised penalty.
    pseudo: float = 1.0  # That of the loss on pseudo-labels.
    refine: bool = True  # Ends with harmonic propagation over the citations and a feature graph.


class NoisyNetwork(nn.Module):
    """Propagates dropped-out words and nodes, as GRAND does, and then logits, as APPNP does."""

    def __init__(self, graph: Citations, propagate: Hops, recipe: Recipe) -> None:
        super().__init__()
        self.propagate, self.recipe = propagate, recipe
        words = recipe.length * (graph.tf_idf if recipe.tf_idf else graph.words)
        self.first = SparseInput(words, HIDDEN, recipe.word_dropout, recipe.node_dropout)
        self.last = nn.Linear(HIDDEN, graph.classes)

    def forward(self, views: int) -> Tensor:
        """Returns ``[views, C, N]`` log-probabilities, in which order a softmax is fastest."""
        recipe, dropout = self.recipe, self.recipe.hidden_dropout * self.training
        hidden = (self.propagate(self.first(), recipe.word_hops).relu() for _ in range(views))
        logits = torch.cat([self.last(drop(x, dropout)) for x in hidden], dim=1)
        logits = self.propagate(logits, recipe.logit_hops)
        return logits.T.unflatten(0, (views, -1)).log_softmax(dim=1)


def gnn(graph: Citations, y: Tensor, valid: Tensor | None, **settings) -> Tensor:
    """Follows the ``Recipe`` with these settings. No label picks an epoch."""
    recipe = Recipe(**settings)
    prob = _train(graph, y, recipe)
    if recipe.refine:
        edge_index, edge_weight = graph.joined(0, 10, 2.0)
        prob = HarmonicPropagation(trust=1.0)(y, edge_index, None, edge_weight, prob)
    return prob.argmax(dim=1)


def _train(graph: Citations, y: Tensor, recipe: Recipe) -> Tensor:
    """Trains on noisy views, and returns the mean probabilities of the later epochs."""
    edges = graph.joined(0, 10, recipe.similar) if recipe.similar else (graph.edge_index, None)
    model = NoisyNetwork(graph, Hops(*edges, graph.size, recipe.alpha), recipe)
    optimizer = torch.optim.Adam(
        model.parameters(), recipe.rate, weight_decay=recipe.decay, fused=True
    )
    labeller, later = PseudoLabel(threshold=0.8), []
    spread = joined_scores(graph, y, hops=4, weight=4.0, alpha=0.9) if recipe.pseudo else None
    for epoch in range(1, recipe.epochs + 1):
        ramp = min(1, epoch / (recipe.warm_up * recipe.epochs))
        log_prob = model.train()(VIEWS)
        views = log_prob.exp()
        prob, extra = views.mean(dim=0).T.contiguous(), 0.0
        if recipe.penalty:
            extra += ramp * recipe.penalty * laplacian_penalty(prob, *edges, normalization="class")
        if recipe.pseudo:
            # Propagation teaches first: an untrained network would confirm its own mistakes.
            belief = F.normalize(spread**4, p=1).lerp(F.normalize(prob.detach() ** 2, p=1), ramp)
            label = labeller.from_probabilities(belief).label
            extra += recipe.pseudo * _summed_loss(log_prob, label) / graph.size
        if recipe.consistency:
            extra += ramp * recipe.consistency * _disagreement(views, recipe.sharpness)
        optimizer.zero_grad()
        (_summed_loss(log_prob, y) / (y >= 0).sum() + extra).backward()
        optimizer.step()
        if 2 * epoch > recipe.epochs and epoch % 10 == 0:
            later.append(model.eval()(views=1)[0].T.detach().exp())
    return torch.stack(later).mean(dim=0)


def _summed_loss(log_prob: Tensor, label: Tensor) -> Tensor:
    return F.nll_loss(log_prob.mean(dim=0).T, label, ignore_index=-1, reduction="sum")


def _disagreement(views: Tensor, sharpness: float) -> Tensor:
    """Returns the mean squared distance of ``[views, C, N]`` probabilities from a sharp mean."""
    target = (sharpness * views.detach().mean(dim=0).log()).softmax(dim=0)
    return (views - target).square().sum(dim=1).mean()
