"""Labels from the edges and from smoothed features, for every member."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.data.edges import Edges
from pyg_augprop.functional.labels import normalize_rows
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.methods import ledger
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.head import affine_scores

#: Self-training's rounds, and the spread of the logits from which it takes its targets.
_ROUNDS, _SPREAD = 6, 2.5
#: The ridge on the labels' summed loss, and on the pool's mean loss, for rows of unit length.
_LABEL_RIDGE, _POOL_RIDGE = 1.0, 0.03
#: The labels of one class count as much as this share of the pool each.
_LABEL_WEIGHT = 0.07
#: Targets are divided by this power of their class's size, or a large class would take all.
_BALANCE = 0.25
#: Labels walk far, so that a handful reach the whole graph. Then each round of voting walks near.
_REACH, _VOTE, _VOTES = (0.99, 20), (0.9, 4), 2
_LEAST_PROBABILITY = 1e-4
_TINY = 1e-20


class Scores(NamedTuple):
    """Logits for the pool, ``[N, C]``, and for the held-out labels, ``[h, C]``."""

    pool: Tensor
    held_out: Tensor


def self_trained(x: Tensor, folds: Folds, rows: Tensor) -> Scores:
    """Fits a linear model to the labels, and then to its own sharpened predictions for ``rows``.

    The loss is squared, so that a round is one product with a kept inverse.
    """
    x = F.pad(x, (0, 1), value=1)
    labelled, others, weight = x[folds.rows], x[rows], folds.weights(balanced=True)
    classes, weight = len(folds.counts), weight / weight.sum(dim=0)
    ridge = F.pad(x.new_ones(x.size(1) - 1), (0, 1)).diag()
    gram = torch.stack([labelled.T @ (labelled * each.unsqueeze(1)) for each in weight.T])
    target = weight.unsqueeze(2) * (folds.one_hot - 1 / classes).unsqueeze(1)

    def moments(rows: Tensor, values: Tensor) -> Tensor:
        return (rows.T @ values.flatten(1)).unflatten(1, (-1, classes)).transpose(0, 1)

    pull, say = moments(labelled, target), _LABEL_WEIGHT * len(labelled) / classes
    affine = torch.linalg.solve(gram + ridge * _LABEL_RIDGE / len(labelled), pull)
    inverse = (others.T @ others / len(others) + ridge * _POOL_RIDGE + say * gram).inverse()
    for _ in range(_ROUNDS):
        logits = affine_scores(others[:, :-1], affine.transpose(0, 1))
        spread = logits.square().mean(dim=(0, 2), keepdim=True).sqrt().clamp(min=_TINY)
        prob = class_softmax(logits.mul_(_SPREAD / spread))
        prob /= (classes * prob.mean(dim=0)).clamp(min=_TINY) ** _BALANCE
        affine = inverse @ (moments(others, prob - prob.mean(dim=0)) / len(others) + say * pull)
        affine -= affine.mean(dim=2, keepdim=True)
        ledger.spend(4 * prob.numel() * x.size(1))
    held_out = folds.held_out(affine_scores(labelled[:, :-1], affine.transpose(0, 1)))
    return Scores(x @ affine[0], held_out)


def propagated(edges: Edges, folds: Folds) -> Scores:
    """Spreads the labels along the edges, and then lets neighbours vote on the result."""
    shape = (edges.num_examples, folds.members, len(folds.counts))
    mass = folds.one_hot.new_zeros(shape)
    mass[folds.rows] = folds.weights(balanced=True).unsqueeze(2) * folds.one_hot.unsqueeze(1)
    mass = edges.smooth(mass.flatten(1).div_(edges.degree), *_REACH).view(shape)
    for _ in range(_VOTES):
        prob = folds.clamp_(normalize_rows(normalize_rows(mass).square_()))
        mass = edges.smooth(prob.flatten(1), *_VOTE).view(shape)
    ledger.spend(4 * len(edges) * mass[0].numel() * (_REACH[1] + _VOTES * _VOTE[1]))
    prob = normalize_rows(mass)  # A node that no label reaches keeps a row of zeros: no opinion.
    return Scores(log_of(prob[:, 0]), log_of(folds.held_out_of_pool(prob)))


def log_of(prob: Tensor) -> Tensor:
    """Returns centred logits, in which no source can veto a class."""
    logits = (prob + _LEAST_PROBABILITY).log_()
    return logits.sub_(logits.mean(dim=1, keepdim=True))
