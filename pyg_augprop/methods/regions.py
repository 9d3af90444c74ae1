"""Divides a pool among class names, with no label and no assumption of equal classes."""

import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.labels import normalize_rows
from pyg_augprop.functional.walk import walk
from pyg_augprop.methods.pool import Pool

#: A smaller pool has no graph to speak of.
SMALLEST_POOL = 30
#: The spread of the logits. By the names, a row has two or three likely classes; centres are surer.
_NAMES_SPREAD, _CENTRES_SPREAD = 3.0, 4.5
#: The chance that a walk goes on, and its steps. A name fits a region better than it fits a row.
_REGION = 0.8, 10
#: A class lies at the mean of its rows plus this much of its name, which keeps it from drifting.
_ANCHOR = 0.7
#: EM's rounds. A large class needs about so many to gather its rows.
_ROUNDS = 5
#: The share of an equal class that counts for every class, so that one can come back.
_LEAST_SIZE = 0.05
#: Vague names alone put equal classes up to this many nats from equal.
_CHANCE_SKEW = 0.3
_TINY = 1e-12


def regions_of(pool: Pool, names: Tensor) -> Tensor:
    """Returns the rows' ``[N, C]`` probabilities, from the names' ``[C, D]`` embeddings.

    It is EM for a mixture that starts at the names. The rows are not centred: what they all have in
    common tells which class is large.
    """
    x, names = F.normalize(pool.raw[0].to(pool.device)), F.normalize(names)
    prob = _logits(x, directions_of(names), _NAMES_SPREAD).softmax(dim=1)
    if len(pool) < SMALLEST_POOL:
        return prob
    graph = pool.joint_graph(len(names))
    for _ in range(_ROUNDS):
        member = members_of(walk(graph, prob, *_REGION))
        centres = F.normalize(F.normalize(member.T @ x) + _ANCHOR * names)
        logits = _logits(x, centres - centres.mean(dim=0), _CENTRES_SPREAD)
        prob = (logits + _sizes(member).log()).softmax(dim=1)
    return walk(graph, prob, *_REGION)


def members_of(prob: Tensor) -> Tensor:
    """Sharpens probabilities, so that a class is not counted for its slight share of every row."""
    return normalize_rows(prob.square())


def _sizes(member: Tensor) -> Tensor:
    """Returns the classes' proportions, drawn towards equal as far as vague names explain them."""
    classes = member.size(1)
    size = normalize_rows(member.mean(dim=0) + _LEAST_SIZE / classes)
    skew = (size * (size * classes).log()).sum().clamp(min=_CHANCE_SKEW)
    return normalize_rows(size ** (1 - (_CHANCE_SKEW / skew) ** 2))


def directions_of(names: Tensor) -> Tensor:
    """Returns the unit vector from the other names to each."""
    return F.normalize(names - names.mean(dim=0))


def _logits(x: Tensor, weights: Tensor, spread: float) -> Tensor:
    logits = x @ weights.T
    return logits * (spread / logits.std().clamp(min=_TINY))
