"""Which labels to check, and which examples to ask about."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional import UndirectedGraph, nearest_neighbors
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.novelty.find import Novelty
from pyg_augprop.methods.probe import Fit

#: Picks are made among this many rows, whose distances then fit in 150 MB.
CANDIDATES = 6000
_CLEAR_LEAD = 3  # The winner must be this many times as probable as the given label.
#: Of the kernel, as a share of the squared radius that holds one answer's share of the pool.
_WIDTH = 0.5
#: Even a sure row has this doubt, so that a large region where the model is wrong gets a pick.
_LEAST_DOUBT = 0.1
_LEAST_SHARE = 10  # Rows. The radius of fewer is that of copies.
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


def doubts(prob: Tensor, novelty: Novelty) -> Tensor:
    """Returns how much each row needs an answer: it has a close runner-up, or fits no class."""
    top = F.pad(prob, (0, 1)).topk(2).values
    return (1 - top[:, 0] + top[:, 1]).masked_fill(novelty.unknown | novelty.suspect, 1)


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
    distance = torch.cdist(points, points).square_()
    share = min(len(points), max(_LEAST_SHARE, len(points) // (len(answered) + count)))
    width = _WIDTH * distance[:_ROWS_AT_ONCE].kthvalue(share).values.mean() + torch.finfo().eps
    closeness, doubt = distance.div_(-width).exp_(), doubt + _LEAST_DOUBT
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
