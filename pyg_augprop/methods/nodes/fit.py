"""Mixes a method's labels, which rest on the features, with what the edges say."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods import ledger
from pyg_augprop.methods.calibration import factor_for
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.nodes.head import NodeHead
from pyg_augprop.methods.nodes.pool import NodePool
from pyg_augprop.methods.nodes.sources import Scores, log_of, propagated, self_trained
from pyg_augprop.methods.nodes.weighing import Guess, likeness, weigh
from pyg_augprop.methods.probe import Fit

#: These many nodes show a linear model of a hundred columns all that the pool would.
_SAMPLE = 8000
#: Every source gets this mean confidence, so that shares mean the same for each.
_CONFIDENCE = 0.6
#: For each source: what the user is told that it is, and its share before any label is held out:
#: where neighbours seem unrelated, where they seem alike, and where features are poor or missing.
_SOURCES = {
    "probe": ("features", 0.1, 0.02, 0.07),
    "method": ("feature graph", 0.7, 0.04, 0.05),
    "own": ("features", 0.15, 0.02, 0.01),
    "near": ("smoothed features", 0.02, 0.15, 0.02),
    "far": ("smoothed features", 0.01, 0.67, 0.2),
    "around": ("smoothed features", 0.01, 0.02, 0.01),
    "labels": ("edges", 0.01, 0.08, 0.64),
}
#: The odds that the features say little, which makes any neighbours seem unrelated.
_WEAK_FEATURES = 0.1
#: The likeness of neighbours up to which they seem unrelated, and from which they seem alike.
_LIKENESS = 0.1, 0.4


@progress.stage("edges")
def with_edges(pool: NodePool, folds: Folds, fit: Fit, probe: Fit) -> tuple[Fit, NodeHead | None]:
    """Returns the fit with the edges' say, and a head for new graphs if there are features."""
    with torch.no_grad(), torch.autocast(pool.device.type, enabled=False), ledger.opened() as book:
        folds, rows = folds.to(pool.device), sample(len(pool), _SAMPLE, seeded(0), pool.device)
        sources = _sources(pool, folds, fit, probe, rows)
        alike = likeness(pool.edges, fit.prob.to(pool.device))
        logits, held_out, shares = _mix(sources, folds, _guesses(pool, alike), fit.prior)
        head = None
        if pool.has_features:
            smoothing, smoothed = pool.smoothed
            own = fit.head.probabilities(pool.raw[0][rows.cpu()]).to(logits)
            parts = [x[rows] for x in smoothed.values()]
            head = NodeHead.taught(smoothing, parts, own, logits[rows])

    trust = dict.fromkeys((told for told, *_ in _SOURCES.values()), 0.0)
    for name, share in zip(sources, shares.tolist(), strict=True):
        trust[_SOURCES[name][0] if pool.has_features else "edges"] += share
    prob = logits.softmax(dim=1).cpu()
    return replace(
        fit,
        prob=prob,
        held_out=held_out.softmax(dim=1).cpu(),
        prior=prob.mean(dim=0),
        chosen=fit.chosen | {"trust": trust, "neighbour_likeness": alike},
        flops=fit.flops + book.flops,
        notes=[note for note in fit.notes if "probe" not in note],  # It is but one source now.
    ), head


def _sources(pool: NodePool, folds: Folds, fit: Fit, probe: Fit, rows: Tensor) -> dict[str, Scores]:
    sources = {
        name: Scores(log_of(each.prob.to(pool.device)), log_of(each.held_out.to(pool.device)))
        for name, each in (("probe", probe), ("method", fit))
    }
    sources |= {name: self_trained(x, folds, rows) for name, x in pool.smoothed[1].items()}
    sources["labels"] = propagated(pool.edges, folds)
    return {name: sources[name] for name in _SOURCES}


def _guesses(pool: NodePool, alike: float) -> list[Guess]:
    table = torch.tensor([shares for _, *shares in _SOURCES.values()], device=pool.device)
    unrelated, related, weak = table.T
    if not pool.has_features:
        return [Guess(weak, 1)]
    usual = unrelated.lerp(related, float(np.interp(alike, _LIKENESS, (0, 1))))
    return [Guess(usual, 1), Guess(weak, _WEAK_FEATURES)]


def _mix(
    sources: dict[str, Scores], folds: Folds, guesses: list[Guess], prior: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns calibrated logits for the pool and the held-out labels, and the sources' shares."""
    factors = [factor_for(each.pool.unsqueeze(1), _CONFIDENCE) for each in sources.values()]
    held_out = torch.stack([s.held_out * f for s, f in zip(sources.values(), factors, strict=True)])
    judge = folds.judge(None if prior is None else prior.to(held_out.device))
    weight = held_out.new_ones(len(folds.held)) if judge.weight is None else judge.weight
    shares = weigh(held_out, folds, guesses, weight)
    held_out = torch.einsum("shc,hs->hc", held_out, shares[folds.member[folds.held]])
    logits = torch.zeros_like(sources["method"].pool)
    for scores, factor, share in zip(sources.values(), factors, shares[0], strict=True):
        logits.addcmul_(scores.pool, factor * share)
    sharpness = judge.sharpness(held_out)
    return logits.mul_(sharpness), held_out * sharpness, shares[0]
