"""Which labels to check, and which examples to ask about."""

import torch
from torch import Tensor

from pyg_augprop.functional import UndirectedGraph, nearest_neighbors
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.probe import Fit

#: Picks are made among this many rows, whose distances then fit in 150 MB.
CANDIDATES = 6000
_CLEAR_LEAD = 3  # The winner must be this many times as probable as the given label.
_WIDTH = 0.7  # Of the kernel, as a share of the mean squared distance: a pick speaks for many.
_LEAST_DOUBT = 0.001  # So that sure regions are still covered, once the others are.
_LEAST_CLUSTER = 3  # Fewer unknown rows are outliers, and no class.
_ROWS_AT_ONCE = 256


def disputed_labels(folds: Folds, fit: Fit) -> tuple[Tensor, Tensor, Tensor]:
    """Returns rows whose given label clearly lost while held out, the winner, and its probability.

    The least probable given labels come first.
    """
    confidence, winner = fit.held_out.max(dim=1)
    given = fit.held_out.gather(1, folds.held_labels.unsqueeze(1)).squeeze(1)
    order = given.argsort(stable=True)
    order = order[(confidence > _CLEAR_LEAD * given)[order]]
    return folds.rows[folds.held[order]], winner[order], confidence[order]


def unknown_clusters(unknown: Tensor, points: Tensor, graph: UndirectedGraph) -> list[Tensor]:
    """Returns the connected sets of unknown rows: the largest first, each with its centre first."""
    edges = graph.edge_index.cpu()
    component = UndirectedGraph(edges[:, unknown[edges].all(dim=0)], None, len(unknown)).component
    rows = unknown.nonzero().squeeze(1)
    ids, order = component[rows].sort(stable=True)
    clusters = rows[order].split(ids.unique_consecutive(return_counts=True)[1].tolist())
    large = sorted((c for c in clusters if len(c) >= _LEAST_CLUSTER), key=len, reverse=True)
    return [c[(points[c] - points[c].mean(dim=0)).norm(dim=1).argsort(stable=True)] for c in large]


def cover(points: Tensor, doubt: Tensor, answered: Tensor, count: int) -> list[int]:
    """Picks points that stand for many doubtful ones far from any answered point.

    Each pick is the point that brings the most doubt closer to an answer than it was, so the
    picks are typical of their regions, and differ from each other.
    """
    if not (count and len(points)):
        return []
    distance = torch.cdist(points, points)
    width = _WIDTH * distance[:_ROWS_AT_ONCE].square().mean().clamp(min=torch.finfo().eps)
    closeness, doubt = distance.square_().div_(-width).exp_(), doubt + _LEAST_DOUBT
    covered = torch.zeros(len(points), 1)
    if len(answered):
        nearest = answered[nearest_neighbors(answered, points, 1)[:, 0]]
        covered = ((points - nearest).square().sum(dim=1, keepdim=True) / -width).exp()

    gain = torch.zeros_like(doubt)
    for part in torch.arange(len(points)).split(_ROWS_AT_ONCE):
        gain += doubt[part] @ (closeness[part] - covered[part]).relu_()
    picks = []
    for _ in range(min(count, len(points))):
        picks.append(pick := int(gain.argmax()))
        closer = (closeness[pick] > covered[:, 0]).nonzero().squeeze(1)
        before, after = covered[closer], closeness[pick, closer].unsqueeze(1)
        gain -= doubt[closer] @ (closeness[closer].clamp_(before, after) - before)
        covered[closer], gain[pick] = after, -torch.inf
    return picks
