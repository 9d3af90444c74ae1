"""Class names as evidence. They see no label, so every given label can test them."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.labels import normalize_class_mass
from pyg_augprop.functional.walk import walk
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.calibration import Judge, factor_for
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.pool import Pool
from pyg_augprop.methods.probe import FittedProbe

#: The spread of the names' logits: a row then has two or three likely names.
_SPREAD = 3.0
#: The chance that a walk goes on, and its steps. A name fits a region better than it fits a row.
_REGION = 0.8, 10
#: Sinkhorn steps towards equal classes, since a vague name is somewhat near to every text.
_BALANCING_STEPS = 10
#: The names must explain the labels better than chance does, by this many nats for each label,
#: or by the second number in all. Meaningless names seldom do, and then have no say at all.
_EVIDENCE_A_LABEL, _EVIDENCE = 0.05, 3.0
#: While a class has no label, names count until so many nats speak against them: three misses.
_REFUTATION = 2.0
#: The names' say beside the probe's, unless held-out labels ask for another.
_USUAL_SHARE = 0.35
#: Stand-ins bring a class to this many labels, with half of its rows at most. More would be less
#: often right, and so are these once every class has a label, if the pool is skewed.
_STAND_INS = 4
#: A smaller pool has no graph to speak of.
SMALLEST_POOL = 30
_TINY = 1e-12


@dataclass
class Names:
    """What the classes' names say of a pool.

    Attributes:
        directions: ``[C, D]``, from the other names to each class's.
        prob: ``[N, C]`` probabilities by the names and the graph.
        stand_ins: ``[N]`` class ids for the rows that make up for missing labels, and else -1.
    """

    directions: Tensor
    prob: Tensor
    stand_ins: Tensor

    def of_classes(self, ids: Tensor) -> "Names":
        """Keeps these sorted classes, which include every stand-in's, and numbers them anew."""
        stand_ins = torch.searchsorted(ids, self.stand_ins).masked_fill(self.stand_ins < 0, -1)
        return Names(self.directions[ids], self.prob[:, ids], stand_ins)


def read_names(pool: Pool, embeddings: Tensor, y: Tensor, none: Tensor) -> Names | None:
    """Returns what the names say, on the CPU, or ``None`` if the labels do not bear it out.

    Args:
        pool: The examples.
        embeddings: ``[C, D]``, of the names.
        y: ``[N]`` class ids, with -1 for no label. A class may have no label.
        none: Marks the rows that are of no class.
    """
    with torch.inference_mode(False), torch.autocast(pool.device.type, enabled=False):
        directions = F.normalize(embeddings - embeddings.mean(dim=0))
        prob, labels = _by_names(pool, directions.to(pool.device)).cpu(), y[y >= 0]
    needed = len(labels.unique()) < len(embeddings)
    if _confirmed(prob[y >= 0], labels) or (needed and not _refuted(prob[y >= 0], labels)):
        return Names(directions, prob, _stand_ins(prob, y, none))
    return None


def _confirmed(prob: Tensor, labels: Tensor) -> bool:
    chance = len(labels) * math.log(prob.size(1))
    evidence = chance - Judge(labels).calibrated_loss((prob + _TINY).log())
    return evidence >= min(_EVIDENCE, _EVIDENCE_A_LABEL * len(labels))


def _refuted(prob: Tensor, labels: Tensor) -> bool:
    """Weighs chance against names that make half of its errors."""
    right = int((prob.argmax(dim=1) == labels).sum())
    evidence = (len(labels) - right) * math.log(2) - right * math.log((prob.size(1) + 1) / 2)
    return evidence > _REFUTATION


def _by_names(pool: Pool, directions: Tensor) -> Tensor:
    logits = pool.x @ directions.T
    prob = (logits * (_SPREAD / logits.std().clamp(min=_TINY))).softmax(dim=1)
    if len(pool) < SMALLEST_POOL:
        return prob
    prob = walk(pool.joint_graph(len(directions)), prob, *_REGION)
    return normalize_class_mass(prob, torch.ones_like(prob[0]), _BALANCING_STEPS)


def _stand_ins(prob: Tensor, y: Tensor, none: Tensor) -> Tensor:
    """While a class has no label, fills up each class with rows that have it for their likeliest.

    They must fit it better than any row with another answer does.
    """
    stand_ins, counts = torch.full_like(y, -1), y[y >= 0].bincount(minlength=prob.size(1))
    if counts.all():
        return stand_ins
    answered, best = (y >= 0) | none, prob.argmax(dim=1)
    for label in (counts < _STAND_INS).nonzero()[:, 0].tolist():
        fit = prob[:, label]
        rival = (fit * (answered & (y != label))).max()
        rows = (~answered & (best == label) & (fit > rival)).nonzero()[:, 0]
        count = min(_STAND_INS - int(counts[label]), math.ceil(len(rows) / 2))
        stand_ins[rows[fit[rows].argsort(descending=True, stable=True)[:count]]] = label
    return stand_ins


def with_names(probe: FittedProbe, names: Names) -> FittedProbe:
    """Mixes the probe with a linear model of the names. Every method starts from the result."""
    x, folds, linear = probe.pool.x, probe.folds, probe.linear
    # Each name is moved halfway to the mean of its rows, which are worded as the pool is.
    weights = names.directions.to(x) + F.normalize(names.prob.to(x).T @ x)
    by_name = F.pad(weights.T, (0, 0, 0, 1)).unsqueeze(1)
    equal = torch.ones_like(folds.counts)
    models = [probe.adapted_to(equal), by_name.expand_as(linear.affine)]
    if not len(folds.held):
        models = [m * factor_for(affine_scores(x, m), tuning.BLIND_CONFIDENCE) for m in models]
    first, second = (folds.held_out_linear(x, model) for model in models)
    mix = folds.judge(equal).mix(first, second, _USUAL_SHARE)
    affine = mix(*models)
    affine[-1] += folds.counts.log()  # A probe expects the labels' proportions.
    if (given := names.stand_ins.to(x.device)[folds.rows] < 0).any():
        right = names.prob[folds.rows[given].cpu()].argmax(dim=1) == folds.labels[given].cpu()
        ledger.note(
            f"The class names alone get {int(right.sum()):,} of {len(right):,} labels right, "
            f"and have a share of {mix.share:.0%} in the probe."
        )
    mixed = replace(linear, affine=affine, held_out=folds.held_out_linear(x, affine))
    return replace(probe, linear=mixed)
