"""Class names as evidence. They see no label, so every given label can test them."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.labels import normalize_rows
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
#: The names' say beside the probe's, unless held-out labels ask for another.
_USUAL_SHARE = 0.35
#: The rows that stand in for a class with no label. More would be less often right.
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
        stand_ins: ``[N]`` class ids for the rows that best fit a class with no label, and else -1.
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
    chance = len(labels) * math.log(len(embeddings))
    evidence = chance - Judge(labels).calibrated_loss((prob[y >= 0] + _TINY).log())
    if evidence < min(_EVIDENCE, _EVIDENCE_A_LABEL * len(labels)):
        return None
    return Names(directions, prob, _stand_ins(prob, y, none))


def _by_names(pool: Pool, directions: Tensor) -> Tensor:
    logits = pool.x @ directions.T
    prob = (logits * (_SPREAD / logits.std().clamp(min=_TINY))).softmax(dim=1)
    if len(pool) < SMALLEST_POOL:
        return prob
    prob = walk(pool.joint_graph(len(directions)), prob, *_REGION)
    for _ in range(_BALANCING_STEPS):
        prob = normalize_rows(prob / prob.sum(dim=0).clamp(min=_TINY))
    return prob


def _stand_ins(prob: Tensor, y: Tensor, none: Tensor) -> Tensor:
    """A stand-in has the class for its likeliest, and fits it better than any answered row."""
    (confidence, best), answered = prob.max(dim=1), (y >= 0) | none
    stand_ins = torch.full_like(y, -1)
    if answered.any():
        confidence = confidence * (confidence > prob[answered].amax(dim=0)[best])
    for label in set(best.tolist()) - set(y.tolist()):
        rows = ((best == label) & (confidence > 0)).nonzero().squeeze(1)
        stand_ins[rows[confidence[rows].argsort(descending=True, stable=True)[:_STAND_INS]]] = label
    return stand_ins


def with_names(probe: FittedProbe, names: Names) -> FittedProbe:
    """Mixes the probe with a linear model of the names. Every method starts from the result."""
    x, folds, linear = probe.pool.x, probe.folds, probe.linear
    # Each name is moved halfway to the mean of its rows, which are worded as the pool is.
    weights = names.directions.to(x) + F.normalize(names.prob.to(x).T @ x)
    by_name = F.pad(weights.T, (0, 0, 0, 1)).unsqueeze(1)
    by_label, judge = linear.affine, folds.judge()
    if len(folds.held):
        by_name = by_name * judge.sharpness(affine_scores(x[folds.rows[folds.held]], by_name)[:, 0])
    else:
        by_label, by_name = (
            affine * factor_for(affine_scores(x, affine), tuning.BLIND_CONFIDENCE)
            for affine in (by_label, by_name)
        )
    by_name[-1] += folds.counts.log()  # Like the probe, it then expects the labels' proportions.
    held_out = affine_scores(x[folds.rows[folds.held]], by_name)[:, 0]
    mix = judge.mix(linear.held_out, held_out, _USUAL_SHARE)
    if (given := names.stand_ins.to(x.device)[folds.rows] < 0).any():
        right = names.prob[folds.rows[given].cpu()].argmax(dim=1) == folds.labels[given].cpu()
        ledger.note(
            f"The class names alone get {int(right.sum()):,} of {len(right):,} labels right, "
            f"and have a share of {mix.share:.0%} in the probe."
        )
    mixed = replace(linear, affine=mix(by_label, by_name), held_out=mix(linear.held_out, held_out))
    return replace(probe, linear=mixed)
