"""Estimates the pool's class proportions."""

import torch
from torch import Tensor

from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods.folds import NUM_FOLDS

_SAMPLE = 10_000


def estimate_prior(logits: Tensor, counts: Tensor) -> Tensor:
    """Returns the pool's proportions, from ``[N, members, C]`` logits that assume equal classes.

    With few labels the likeliest proportions are mostly noise. So they are moved towards a
    guess, as far as their noise explains their distance from it. The guess is the power of the
    labels' proportions, from 0 (equal classes) to 1 (labels in proportion), that fits them best.
    """
    prob = logits[sample(len(logits), _SAMPLE, seeded(0), logits.device)].softmax(dim=2)
    roots = _likeliest_proportions(prob).sqrt()  # Roots make the classes' noise comparable.
    estimate, others = roots[0], roots[1:]

    # The noise is taken from the label counts, and from a jackknife over the folds.
    error = 1 - prob[:, 0].amax(dim=1).mean()
    noise = error * (estimate.square() / counts).sum()
    if len(others):
        noise = (noise + (NUM_FOLDS - 1) * (others - estimate).square().sum(dim=1).mean()) / 2
    noise += 0.025 * error + 1e-9  # No number of labels removes the model's own bias.

    powers = torch.linspace(0, 1, 11, device=counts.device).unsqueeze(1)
    guesses = (powers * counts.log()).softmax(dim=1).sqrt()
    fit = -(guesses - estimate).square().sum(dim=1) * len(counts) / (2 * noise)
    guess = fit.softmax(dim=0) @ guesses
    trust = (1 - (1.3 * noise / (guess - estimate).square().sum()) ** 2).clamp(min=0)
    prior = guess.lerp(estimate, trust).square()
    return prior / prior.sum()


def _likeliest_proportions(prob: Tensor) -> Tensor:
    """Runs EM for each member. A little smoothing keeps every class alive."""
    likelihood = prob.transpose(0, 1).contiguous()
    members, count, classes = likelihood.shape
    prior = likelihood.new_full((members, classes, 1), 1 / classes)
    for _ in range(30):
        mass = prior * (likelihood.mT @ (likelihood @ prior).reciprocal()) / count
        prior = 0.98 * mass + 0.02 / classes
    return prior.squeeze(2)
