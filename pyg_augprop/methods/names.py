"""Class names as evidence. They see no label, so every given label can test them."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.labels import normalize_class_mass
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.calibration import Judge, factor_for
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.pool import Pool
from pyg_augprop.methods.probe import FittedProbe
from pyg_augprop.methods.regions import directions_of, members_of, regions_of

#: Sinkhorn steps that take the classes' sizes out of the probabilities.
_BALANCING_STEPS = 10
#: The names must explain the labels better than chance does, by this many nats for each label,
#: or by the second number in all. Meaningless names seldom do, and then have no say at all.
_EVIDENCE_A_LABEL, _EVIDENCE = 0.05, 3.0
#: While a class has no label, names count until so many nats speak against them: three misses.
_REFUTATION = 2.0
#: The names' say beside the probe's, unless held-out labels ask for another.
_USUAL_SHARE = 0.35
#: Stand-ins bring a class to this many labels. More would outvote the given ones, so the second
#: number is for when there are none.
_STAND_INS, _STAND_INS_ALONE = 4, 12
#: They are spread over this share of its rows. The very likeliest would not show its extent.
_LIKELIEST = 0.7
#: The rows of a class that has no label hold less than this share of the usual answers.
_FEW_ANSWERS = 0.6
#: As the share of classes with a label grows, so does the doubt that the others occur: from
#: forgiving their rows one answer, to counting a part of one against them.
_DOUBT = (0.25, 0.75), (-1.0, 0.3)
_TINY = 1e-12


@dataclass
class Names:
    """What the classes' names say of a pool.

    Attributes:
        directions: ``[C, D]``, from the other names to each class's.
        prob: ``[N, C]`` probabilities by the names and the graph, for equal classes.
        stand_ins: ``[N]`` class ids for the rows that make up for missing labels, and else -1.
        shares: ``[C]``, how much of the pool each class with no label holds, and 0 for the others.
    """

    directions: Tensor
    prob: Tensor
    stand_ins: Tensor
    shares: Tensor

    def of_classes(self, ids: Tensor) -> Names:
        """Keeps these sorted classes, which include every stand-in's, and numbers them anew."""
        stand_ins = torch.searchsorted(ids, self.stand_ins).masked_fill(self.stand_ins < 0, -1)
        return Names(self.directions[ids], self.prob[:, ids], stand_ins, self.shares[ids])


def read_names(pool: Pool, embeddings: Tensor, y: Tensor, none: Tensor) -> Names | None:
    """Returns what the names say, on the CPU, or ``None`` if the labels do not bear it out.

    Args:
        pool: The examples.
        embeddings: ``[C, D]``, of the names.
        y: ``[N]`` class ids, with -1 for no label. A class may have no label.
        none: Marks the rows that are of no class.
    """
    with torch.inference_mode(False), torch.autocast(pool.device.type, enabled=False):
        prob, labels = regions_of(pool, embeddings.to(pool.device)).cpu(), y[y >= 0]
    labelled, answered = labels.bincount(minlength=len(embeddings)) > 0, (y >= 0) | none
    shares = _shares(members_of(prob), answered, labelled)
    # Labels may have been drawn in proportion, or so many for each class.
    even = normalize_class_mass(prob, torch.ones_like(shares), _BALANCING_STEPS)
    refuted = all(_refuted(each[y >= 0], labels) for each in (prob, even))
    if _confirmed(even[y >= 0], labels) or (shares.any() and not refuted):
        return Names(directions_of(embeddings), even, _stand_ins(prob, y, answered, shares), shares)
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


def _shares(member: Tensor, answered: Tensor, labelled: Tensor) -> Tensor:
    """Returns the size of each class that has no label and seems to occur, and 0 for the others.

    A name that the pool lacks takes rows of other classes, and with them their answers. So a class
    occurs if its rows have far fewer answers than those of the labelled classes have.
    """
    size, found = member.mean(dim=0), member[answered].sum(dim=0)
    usual = (found[labelled].sum() / (size[labelled].sum() + _TINY)).clamp(min=found.sum())
    doubt = float(np.interp(float(labelled.float().mean()), *_DOUBT))
    return size * (~labelled & (found + doubt < _FEW_ANSWERS * usual * size))


def _stand_ins(prob: Tensor, y: Tensor, answered: Tensor, shares: Tensor) -> Tensor:
    """If a class goes by name, fills up each class with rows that have it for their likeliest."""
    stand_ins, counts = torch.full_like(y, -1), y[y >= 0].bincount(minlength=prob.size(1))
    if not shares.any():
        return stand_ins
    best = prob.argmax(dim=1).masked_fill(answered, -1)
    wanted = _STAND_INS if counts.any() else _STAND_INS_ALONE
    for label in ((counts < wanted) & (counts + shares > 0)).nonzero()[:, 0].tolist():
        rows = (best == label).nonzero()[:, 0]
        rows = rows[prob[rows, label].argsort(descending=True, stable=True)]
        rows = rows[: math.ceil(_LIKELIEST * len(rows))]
        count = min(wanted - int(counts[label]), math.ceil(len(rows) / 2))
        stand_ins[rows[torch.arange(count) * len(rows) // max(1, count)]] = label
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
    return replace(probe, linear=mixed, shares=names.shares.to(x))
