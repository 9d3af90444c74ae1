"""Splits the labels, and runs the probe, the search for unknown rows, and a method."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_augprop.machine import CPU
from pyg_augprop.methods import ledger
from pyg_augprop.methods.baselines import Probe
from pyg_augprop.methods.copies import join, label_twins
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.limits import check_job
from pyg_augprop.methods.method import Method
from pyg_augprop.methods.names import Names, with_names
from pyg_augprop.methods.novelty.find import Novelty, find_novelty
from pyg_augprop.methods.pool import Pool
from pyg_augprop.methods.probe import Fit, better_scaled, fit_probe
from pyg_augprop.methods.regions import SMALLEST_POOL


class Given(NamedTuple):
    """What is known of each of the pool's rows.

    Attributes:
        y: Its class id, or -1.
        none: Whether it is of no class.
        picked: Whether it was asked about for being hard.
        audited: Whether it was asked about at random.
        groups: An id that rows share if they belong together.
        spent: Whether an encoder was trained on its label, which then validates nothing.
    """

    y: Tensor
    none: Tensor
    picked: Tensor
    audited: Tensor
    groups: Tensor
    spent: Tensor


def fit_pool(
    pool: Pool, given: Given, method: Method, seed: int, names: Names | None = None
) -> tuple[Method, Pool, Folds, Fit, Fit, Novelty]:
    """Returns the method that ran, the scaled pool, the folds, its fit, the probe's and novelty.

    The names' stand-ins train the fit as labels do. They validate nothing, and the folds that
    are returned do not have them.
    """
    stands_in = torch.zeros_like(given.none)
    if names is not None:
        stands_in = names.stand_ins >= 0
        given = given._replace(y=given.y.maximum(names.stand_ins), spent=given.spent | stands_in)
    classes = int(given.y.max()) + 1
    shape = (len(pool.raw), len(pool), pool.raw[0].size(1))
    check_job(shape, classes, pool.settings.k, pool.device, pool.is_built)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(pool.device.type, enabled=False),
        torch.random.fork_rng(devices=[]),
        ledger.opened() as book,
    ):
        torch.default_generator.manual_seed(seed)  # For a user's method.
        y, none, picked, audited, groups, spent = (column.to(pool.device) for column in given)
        folds = Folds(y, seed, groups, spent)
        pool = better_scaled(pool, folds, method.loss, method.weight_decay)
        with ledger.opened():  # Judging a method is no part of its cost.
            tied = _with_twins(pool, classes, groups, folds)
            if len(tied[folds.rows].unique()) < len(groups[folds.rows].unique()):
                folds = Folds(y, seed, tied, spent)
            novelty = find_novelty(pool, folds, none, picked, audited, pool.copies(classes))
        probe = fit_probe(pool, folds, method.loss, method.weight_decay)
        known = (~novelty.unknown).nonzero().squeeze(1).to(pool.device)
        probe = replace(probe, known=known, audited=audited)
        probe = probe if names is None else with_names(probe, names)
        baseline = probe.as_fit().closed(book)
        if method.needs_graph and (obstacle := _obstacle(pool, folds)):
            ledger.note(f"{obstacle}, so this is the probe.")
            method = Probe()
        if not len(folds.held) and (given.y >= 0).sum() > stands_in.sum():
            ledger.note("No class has a second label to hold out: confidences are not calibrated.")
        fit = method.cross_fit(probe).closed(book)
    folds = folds.to(CPU)
    if stands_in.any():
        folds = folds.without(stands_in)
        # No label vouches for such a class, so its rows count as those of a missing one do.
        unchecked = (folds.counts == 0)[fit.prob.argmax(dim=1)]
        excess = max(novelty.excess, float(unchecked.float().mean()))
        novelty = replace(novelty, suspect=novelty.suspect | unchecked, excess=excess)
    return method, pool, folds, fit, baseline, novelty


def _with_twins(pool: Pool, classes: int, groups: Tensor, folds: Folds) -> Tensor:
    """Merges the user's groups with near-copies and with labels that come in bursts."""
    rows, copies = folds.rows, pool.copies(classes)
    groups = groups.unique(return_inverse=True)[1]
    one_of = torch.zeros_like(copies).index_put((copies[rows],), rows)
    return label_twins(pool.appearance, rows, join(groups, rows, one_of[copies[rows]])[groups])


def _obstacle(pool: Pool, folds: Folds) -> str | None:
    obstacles = {
        "There is only one class": len(folds.counts) == 1,
        "Every example has a label": not len(folds.unlabelled),
        "The pool is too small for a graph": len(pool) < SMALLEST_POOL,
        "The embeddings are all the same": not pool.normalizer.scale.any(),
    }
    return next((text for text, applies in obstacles.items() if applies), None)
