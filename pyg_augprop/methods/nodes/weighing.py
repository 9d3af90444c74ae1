"""How far to trust each source of labels."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_augprop.data.edges import Edges
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods.folds import Folds

#: The random mixtures, and how evenly they are drawn: most lean on two or three sources.
_MIXTURES, _EVENNESS = 80, 0.5
#: Each guess is tried so far along the way to each of them, and to each source alone.
_STRIDES = (0.4, 0.8)
#: The factors on a mixture's logits that are tried with it.
_FACTORS = (0.25, 0.5, 0.8, 1.2, 1.8, 2.7)
#: Moving this much of the trust away from a guess takes one nat of held-out evidence.
_DOUBT = 0.05
#: More held-out labels would not move the shares.
_MOST_LABELS = 2000
_SCORES_AT_ONCE = 2**20
_TINY = 1e-12


class Guess(NamedTuple):
    """Likely ``[S]`` shares of the sources, and their odds against other guesses."""

    shares: Tensor
    odds: float


def likeness(edges: Edges, prob: Tensor) -> float:
    """Returns the correlation of ``[N, C]`` probabilities with the neighbours' mean of them.

    That of shuffled rows is taken off, since a walk across another node type can return.
    """
    own = prob - prob.mean(dim=0)

    def correlation(x: Tensor) -> float:
        around = edges.around(x)
        return float((x * around).sum() / (x.norm() * around.norm()).clamp(min=_TINY))

    shuffled = own[sample(len(own), len(own), seeded(0), own.device)]
    return correlation(own) - (correlation(shuffled) if edges.is_typed else 0)


def weigh(held_out: Tensor, folds: Folds, guesses: list[Guess], weight: Tensor) -> Tensor:
    """Returns each member's ``[members, S]`` shares of ``S`` sources, as a posterior mean.

    A member's shares rest on the labels that it sees, so its own fold still judges it fairly.

    Args:
        held_out: The sources' ``[S, h, C]`` logits, all equally confident.
        folds: The labels.
        guesses: Where no label is held out, the first holds.
        weight: What each held-out label counts.
    """
    if not len(folds.held):
        return guesses[0].shares.expand(folds.members, -1)
    mixtures, prior = map(torch.cat, zip(*(_around(*guess) for guess in guesses), strict=True))
    kept = sample(len(folds.held), _MOST_LABELS, seeded(0), held_out.device)
    logits, labels = held_out[:, kept].mT.contiguous(), folds.held_labels[kept]
    counts = folds.sees[folds.held[kept]] * weight[kept].unsqueeze(1)

    def evidence(shares: Tensor) -> Tensor:
        mixed = torch.tensordot(shares, logits, dims=1)
        mixed -= mixed.amax(dim=1, keepdim=True)
        right = mixed.gather(1, labels.expand(len(shares), 1, -1)).squeeze(1)
        fits = [right * f - (mixed * f).exp_().sum(dim=1).log_() for f in _FACTORS]
        return (torch.stack(fits) @ counts).logsumexp(dim=0)

    parts = mixtures.split(max(1, _SCORES_AT_ONCE // logits[0].numel()))
    belief = torch.cat([evidence(part) for part in parts]) + prior
    return belief.softmax(dim=0).T @ mixtures


def _around(guess: Tensor, odds: float) -> tuple[Tensor, Tensor]:
    """Returns ``[M, S]`` mixtures around a guess, and their ``[M, 1]`` log odds."""
    drawn = np.random.default_rng(0).dirichlet([_EVENNESS] * len(guess), _MIXTURES)
    ends = guess.new_tensor(np.concatenate([drawn, np.eye(len(guess))]))
    mixtures = torch.cat([guess.unsqueeze(0), *(guess.lerp(ends, s) for s in _STRIDES)])
    moved = (mixtures - guess).abs().sum(dim=1, keepdim=True) / 2
    return mixtures, (-moved / _DOUBT).log_softmax(dim=0) + math.log(odds)
