"""Exact t-SNE (van der Maaten and Hinton, 2008), for the thousand points of a report's map.

At that size whole matrices are several times faster than scikit-learn's tree, whose import alone
takes longer than this map.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.sampling import seeded

_PERPLEXITY = 30
_HALVINGS = 24  # Of the range of each point's log bandwidth.
# Steps, the factor on attraction, and momentum. Clusters form in the first phase, and then spread.
_PHASES = ((40, 12.0, 0.5), (110, 1.0, 0.8))
_SMALLEST_MAP = 1e-4


def tsne(x: Tensor) -> Tensor:
    """Returns ``[N, 2]`` places for at least five points on the CPU, not all of them equal."""
    target = affinities(x, min(_PERPLEXITY, len(x) / 4))
    places = torch.empty_like(target[:, :2]).normal_(std=_SMALLEST_MAP, generator=seeded(0))
    memory = target.new_empty(2, *target.shape)
    for steps, exaggeration, momentum in _PHASES:
        velocity, gain = torch.zeros_like(places), torch.ones_like(places)
        for _ in range(steps):
            slope = gradient(places, target, exaggeration, memory)
            gain = torch.where(slope * velocity < 0, gain + 0.2, gain * 0.8).clamp_(min=0.01)
            # The longest step that keeps the attraction stable.
            velocity.mul_(momentum).addcmul_(gain, slope, value=-len(x) / (4 * exaggeration))
            places += velocity
            # Points without clusters shrink in the first phase, until rounding would merge them.
            places -= places.mean(dim=0)
            places *= (_SMALLEST_MAP / places.std()).clamp(min=1)
    return places


def affinities(x: Tensor, perplexity: float) -> Tensor:
    """Returns the symmetric ``[N, N]`` float32 probabilities of pairs, which sum to 1."""
    x = x.double() - x.double().mean(dim=0)
    distance = torch.cdist(x, x).fill_diagonal_(torch.inf)
    # Beyond three times the perplexity, a neighbour's share is next to nothing.
    near, index = distance.topk(min(len(x) - 1, int(3 * perplexity)), largest=False)
    excess = near.square() - near[:, :1].square()
    excess = F.normalize(excess, p=1, eps=1e-300).float()
    log_sharpness = excess.new_zeros(len(x), 1)
    for halving in range(_HALVINGS):
        log_share = (excess * -log_sharpness.exp()).clamp_(min=-50).log_softmax(dim=1)
        share = log_share.exp()
        entropy = -(share * log_share).sum(dim=1, keepdim=True)
        log_sharpness += (entropy - math.log(perplexity)).sign() * 16 / 2**halving
    directed = share.new_zeros(len(x), len(x)).scatter_(1, index, share)
    return (directed + directed.T) / (2 * len(x))


def gradient(places: Tensor, target: Tensor, exaggeration: float, memory: Tensor) -> Tensor:
    """Returns the gradient of the map's divergence from ``target``. It overwrites ``memory``."""
    kernel, force = memory
    norm = places.square().sum(dim=1, keepdim=True)
    ones = torch.ones_like(norm)
    left, right = torch.cat([places, ones, norm], 1), torch.cat([-2 * places, norm + 1, ones], 1)
    torch.mm(left, right.T, out=kernel).reciprocal_().fill_diagonal_(0)  # 1 / (1 + distance²)
    torch.add(target, kernel, alpha=-1 / (exaggeration * float(kernel.sum())), out=force)
    sums = (left.T @ force.mul_(kernel)).T  # The forces are symmetric, and this way is faster.
    return (sums[:, 2:3] * places - sums[:, :2]) * (4 * exaggeration)
