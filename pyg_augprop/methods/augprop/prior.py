"""Estimates the pool's class proportions, and holds scores to them."""

import torch
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional.labels import normalize_rows
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.methods import tuning
from pyg_augprop.methods.folds import Folds

_TINY = 1e-12


class ClassMass:
    """How much of the pool each class takes, as ``[members, C]`` factors scale its probabilities.

    Args:
        logits: ``[N, members, C]`` scores of a sample of the pool.
    """

    def __init__(self, logits: Tensor) -> None:
        self.prob = class_softmax(logits).add_(_TINY).transpose(0, 1)

    def __call__(self, factor: Tensor) -> Tensor:
        """Factors may also be ``[K, members, C]``, which is hardly more work."""
        each = factor.view(-1, *factor.shape[-2:]).transpose(0, 1)
        mass = (each @ self.prob.mT).reciprocal_() @ self.prob
        return factor * mass.transpose(0, 1).reshape_as(factor) / self.prob.size(1)

    def likeliest(self) -> Tensor:
        """Returns the proportions by the EM of Saerens et al., "Adjusting the Outputs of a
        Classifier to New a Priori Probabilities: A Simple Procedure" (2002)."""
        prior = equal = torch.full_like(self.prob[:, 0], 1 / self.prob.size(2))
        for _ in range(tuning.EM_STEPS):
            prior = self(prior).lerp(equal, tuning.EM_SMOOTHING)
        return prior

    def offsets_to(self, prior: Tensor, steps: int = tuning.MATCHING_STEPS) -> Tensor:
        """Returns what to add to the logits to move the classes to these proportions (Sinkhorn)."""
        factor = prior.new_ones(torch.broadcast_shapes(prior.shape, self.prob[:, 0].shape))
        for _ in range(steps):
            factor = normalize_rows(factor * prior / self(factor))
        return factor.log()


@progress.stage("class proportions")
def estimate_prior(
    mass: ClassMass, held_out: Tensor, folds: Folds, audited: Tensor, clustered: float
) -> Tensor:
    """Returns each member's ``[members, C]`` proportions, from logits that assume equal classes.

    With few labels the likeliest proportions are mostly noise. So the result lies between them
    and a guess, and as near to them as held-out labels and audit answers ask.

    Args:
        mass: The logits of the pool.
        held_out: Those of the held-out labels.
        folds: The labels.
        audited: Marks the labels that were drawn at random, whose classes count too.
        clustered: How far the classes seem to be clusters, from 0 to 1.
    """
    estimate = mass.likeliest()
    guess = _guess(estimate, folds.counts, error=1 - mass.prob[0].amax(dim=1).mean())

    def distance(prior: Tensor) -> Tensor:
        return (prior[0] * (prior[0] / guess).log()).sum().clamp(min=_TINY)

    def between(share: Tensor) -> Tensor:
        return torch.lerp(guess.log(), estimate.log(), share).softmax(dim=-1)

    def evidence(priors: Tensor) -> Tensor:
        # p(class | row) / p(class) is the row's likelihood in its class. Unlike p(class | row),
        # it does not depend on how many labels the user chose to give each class.
        offsets, member = mass.offsets_to(priors), folds.member[folds.held]
        posterior = (held_out + offsets[:, member]).log_softmax(dim=2)
        ratio = posterior - mass(offsets.exp())[:, member].log() * ~audited[folds.held, None]
        return (ratio * folds.one_hot[folds.held]).sum(dim=(1, 2))

    # Holding classes to a guess only pays if they are clusters. Others keep the model's own mass.
    # So do two classes: every row that a wrong guess moves across their one border is an error.
    clustered *= len(folds.counts) > 2
    own = (distance(mass(guess.expand_as(estimate))) / distance(estimate)).sqrt().clamp(max=1)
    expected = (own * (1 - clustered)).clamp(min=tuning.USUAL_SKEW)
    if not len(folds.held):
        return between(expected.maximum(1 - (tuning.CHANCE_SKEW / distance(estimate)) ** 2))
    shares = torch.linspace(0, tuning.MOST_SKEW, tuning.SKEW_STEPS, device=estimate.device)
    belief = evidence(between(shares.view(-1, 1, 1)))
    doubt = tuning.SKEW_DOUBT + tuning.SKEW_DOUBT_A_LABEL * len(folds.held)
    return between((belief - doubt * (shares - expected).abs()).softmax(dim=0) @ shares)


def with_shares(prior: Tensor, shares: Tensor) -> Tensor:
    """Gives the classes with a positive share that much. The others divide the rest."""
    others = normalize_rows(prior * (shares == 0))
    return normalize_rows(shares + others * (1 - shares.sum()).clamp(min=_TINY))


def _guess(estimate: Tensor, counts: Tensor, error: Tensor) -> Tensor:
    """Returns the power of the labels' proportions that fits the estimate best.

    A power of 0 gives equal classes, and 1 suits labels that were drawn in proportion.
    """
    roots = estimate[0].sqrt()  # Roots make the classes' noise comparable.
    noise = error * ((estimate[0] / counts).sum() + tuning.PRIOR_BIAS) + _TINY
    # Counts that differ no more than a draw from equal classes would are no sign of anything.
    chance = tuning.COUNT_NOISE * counts.float().mean() / counts.float().var().clamp(min=_TINY)
    powers = torch.linspace(0, 1, tuning.PRIOR_GUESSES, device=counts.device).unsqueeze(1)
    powers *= (1 - chance).clamp(min=0)
    guesses = (powers * counts.log()).softmax(dim=1)
    fit = -(guesses.sqrt() - roots).square().sum(dim=1) * len(counts) / (2 * noise)
    return fit.softmax(dim=0) @ guesses
