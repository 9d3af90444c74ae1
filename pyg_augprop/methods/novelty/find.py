"""Weighs the signs into a score, finds outliers, and builds the detector."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.head import length_column
from pyg_augprop.methods.novelty import signs
from pyg_augprop.methods.novelty.detector import Detector, bearings, distance_to, verdict
from pyg_augprop.methods.novelty.limits import HeldOut, find_limits
from pyg_augprop.methods.pool import Pool

#: The weights of remoteness and unlikeness, until the pool shows which it has more of than the
#: labels. They count as much as a lead of about one and a half standard errors.
_USUAL_WEIGHTS = (2.0, 0.6)
_RIDGE = 0.1  # On the covariance of standardised signs, which few labels give.
#: An outlier is this many robust standard deviations further from any label than the median row,
#: and at least this much. Photos stay below 4.5, and nearly all below 3.
_OUTLIER, _LEAST_OUTLIER = 3.5, 0.1
_MAD_TO_SD = 1.48
#: ``(none)`` answers claim a row where they bring this many times the mass of any class.
_NONE_LEAD = 3
#: A saved model keeps this many rows of the pool, and of the labelled ones: a few MB.
_ANCHORS, _LABELLED = 4096, 2048
_SAMPLE = 10_000  # These many rows of the pool give its shares to half a point.
_ROWS_AT_ONCE = 2048
_FLAT = 1e-6  # A sign that spreads less says nothing.


@dataclass
class Novelty:
    """Each row's novelty, the rows that fit no class, and a detector for new rows. On the CPU.

    Attributes:
        suspect: Marks the rows that may be of a missing class, and so are not confident.
        excess: The share of the pool that seems more novel than the labels explain.
    """

    score: Tensor
    unknown: Tensor
    suspect: Tensor
    excess: float
    detector: Detector


@progress.stage("unknown classes")
def find_novelty(
    pool: Pool, folds: Folds, none: Tensor, picked: Tensor, audited: Tensor, groups: Tensor
) -> Novelty:
    """Compares the pool with held-out labels, which show what rows of known classes look like.

    Args:
        pool: The examples.
        folds: The labels.
        none: Marks the rows that are of no class.
        picked: Marks the rows that were asked about for being unusual, and so show nothing.
        audited: Marks the rows that were asked about at random.
        groups: Ids that near-copies share.
    """
    graphs, directions = pool.graphs(len(folds.counts)), signs.class_directions(pool.x, folds)
    remote = torch.stack([signs.remoteness(each, folds, none) for each in graphs]).mean(dim=0)
    remote, none_lead = remote[:, :-1], remote[:, 0] - remote[:, -1] - math.log(_NONE_LEAD)
    unlike = torch.stack([signs.unlikeness(pool.x, member) for member in directions], dim=1)
    stray = signs.straying(pool.x, graphs[0])
    stray = stray.masked_fill(groups.bincount()[groups] > 1, stray.median())  # A twin is no help.
    both = torch.stack([remote, unlike + stray.unsqueeze(1)], dim=2)

    # The pool is seen as the held-out labels are: by members that lack a fold.
    drawn = sample(len(pool), _SAMPLE, seeded(0), pool.device)
    unlabelled = drawn[torch.isin(drawn, folds.unlabelled)]
    others = both[unlabelled if len(unlabelled) else drawn, -max(1, folds.members - 1) :]
    others = others.flatten(0, 1).cpu().double()
    fair = ~picked[rows := folds.rows[folds.held]]
    held, labels = folds.held_out_of_pool(both)[fair].cpu().double(), folds.held_labels[fair].cpu()
    weights, offset = _weigh(others, held)
    nearest = (pool.x[drawn] @ directions[0].T).argmax(dim=1).bincount(minlength=len(folds.counts))
    *bounds, excess = find_limits(
        others @ weights + offset,
        HeldOut(held @ weights + offset, held[:, 0], labels, audited[rows][fair].cpu()),
        lone=int((folds.lone & ~picked[folds.rows]).sum()),
        nearest=(nearest / len(drawn)).cpu().double(),
    )

    weights = weights.float().to(pool.device)
    score = both[:, 0] @ weights + offset
    labelled, distance, outlier, constant = _outliers(pool, folds)
    limits = score.new_tensor([*bounds, outlier, constant])
    novelty, unknown, suspect = verdict(score, none_lead.masked_fill(none, 1), distance, limits)

    # A new row has one view and no neighbours, so its unlikeness is put on the pool's scale.
    anchors, rows = drawn[:_ANCHORS], pool.views[0, drawn[:_ANCHORS]]
    gap = (both[anchors, 0, 1] - signs.unlikeness(rows, directions[0])).mean()
    detector = Detector(
        anchors=rows.half(),
        anchor_signs=torch.stack([remote[anchors, 0], none_lead[anchors]], dim=1),
        directions=directions[0].clone(),
        weights=torch.cat([weights, (offset + weights[1] * gap).view(1)]),
        labelled=labelled,
        limits=limits,
    )
    unknown[folds.rows] = False
    return Novelty(novelty.cpu(), unknown.cpu(), suspect.cpu(), excess, detector)


def _weigh(pool: Tensor, held: Tensor) -> tuple[Tensor, float]:
    """Returns weights and an offset that give held-out labels a mean of 0 and a spread of 1.

    Missing classes make the pool more remote than the labels, and stray rows more unlike.
    """
    spread = pool.std(dim=0, correction=0).clamp(min=_FLAT)
    weights, reference = pool.new_tensor(_USUAL_WEIGHTS), pool
    if len(held) > len(weights):
        covariance = (held / spread).T.cov() + _RIDGE * torch.eye(2, device=held.device)
        lead = torch.linalg.solve(covariance, (pool.mean(dim=0) - held.mean(dim=0)) / spread)
        weights, reference = weights + len(held) * lead.clamp(min=0).square(), held
    weights = weights / spread
    weights /= (reference @ weights).std(correction=0).clamp(min=_RIDGE * (weights @ spread))
    return weights, -float((reference @ weights).mean())


def _outliers(pool: Pool, folds: Folds) -> tuple[Tensor, Tensor, float, float]:
    """Returns some labels' bearings, each row's distance from them, its limit, and the constant."""
    order = sample(len(folds.rows), len(folds.rows), seeded(0), pool.device)
    turn = folds.one_hot[order].cumsum(dim=0).gather(1, folds.labels[order].unsqueeze(1))
    rows = folds.rows[order[turn.squeeze(1).argsort(stable=True)]]  # The classes take turns.
    x = pool.raw[0][rows[: max(_LABELLED, len(folds.counts))].cpu()].to(pool.device)
    constant = length_column(x * pool.normalizer.scale) + _FLAT
    labelled = bearings(x, pool.normalizer, constant).half()
    parts = (part.to(pool.device) for part in pool.raw[0].split(_ROWS_AT_ONCE))
    distance = torch.cat(
        [distance_to(labelled, bearings(x, pool.normalizer, constant)) for x in parts]
    )
    if len(folds.unlabelled) > len(pool) / 2:
        usual = distance[folds.unlabelled]
    else:  # Most rows are labelled, and so at no distance: those judge each other.
        usual = _distances_apart(labelled.float())
    spread = _MAD_TO_SD * float((usual - usual.median()).abs().median())
    limit = float(usual.median()) + max(_LEAST_OUTLIER, _OUTLIER * spread)
    return labelled, distance, limit, constant


def _distances_apart(labelled: Tensor) -> Tensor:
    return 1 - (labelled @ labelled.T).fill_diagonal_(-1).amax(dim=1)
