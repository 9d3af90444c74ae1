"""A linear head trained with ``L_sup + lambda · R_graph``."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods.base import Fit
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.ledger import Ledger
from pyg_augprop.methods.linear import LOSSES
from pyg_augprop.methods.pool_graph import build_graph
from pyg_augprop.methods.probe import Probe
from pyg_augprop.methods.settings import GraphSettings, Settings
from pyg_augprop.transforms import LaplacianReg

_LAMBDAS = (0.1, 0.3, 1.0)


def fit_laplacian(probe: Probe, settings: Settings, graph: GraphSettings, seed: int) -> Fit:
    """Trains on from the probe with each ``lambda`` side by side, and keeps the best held out."""
    folds, ledger = probe.folds, probe.ledger.copy()
    lambdas = _LAMBDAS if settings.lam is None else (settings.lam,)
    trained, curve = _train(probe, lambdas, settings, graph, seed, ledger)

    def held_out_loss(affine: Tensor) -> float:
        scores = folds.held_out_linear(probe.mean_view, affine)
        return folds.judge().calibrated_loss(scores)

    def largest_class(affine: Tensor) -> float:
        predicted = affine_scores(probe.mean_view, affine[:, 0]).argmax(dim=1)
        return float(predicted.bincount().max() / len(predicted))

    # A constant prediction has no penalty, so a head that is halfway to one is passed over.
    limit = (1 + largest_class(probe.linear.affine)) / 2
    options = {lam: w for lam, w in zip(lambdas, trained, strict=True) if largest_class(w) <= limit}
    collapsed = not options
    if settings.lam is None or collapsed:
        options[0.0] = probe.linear.affine
    lam = min(options, key=lambda lam: held_out_loss(options[lam]))
    if lam in lambdas:
        ledger.record_curve([(flops, loss[lambdas.index(lam)]) for flops, loss in curve])
    fit = probe.fit_of(options[lam], ledger, weight_decay=probe.linear.decay, lam=lam)
    if collapsed:
        fit.notes.append("The penalty pulled the head towards one class, so this is the probe.")
    return fit


def _train(
    probe: Probe,
    lambdas: tuple[float, ...],
    settings: Settings,
    graph: GraphSettings,
    seed: int,
    ledger: Ledger,
) -> tuple[Tensor, list[tuple[float, Tensor]]]:
    """Returns ``[lambdas, D + 1, members, C]`` weights, and their losses against FLOPs."""
    folds, start = probe.folds, probe.linear.affine
    generator = seeded(seed)
    nodes = probe.views[1:] if len(probe.views) > 1 else probe.views
    unlabelled = folds.unlabelled

    def graph_of(views: Tensor) -> Data:
        example = torch.arange(views.size(1), device=nodes.device).repeat(len(views))
        edge_index, edge_weight = build_graph(views.flatten(0, 1), graph, ledger, example)
        return Data(x=views.flatten(0, 1), edge_index=edge_index, edge_weight=edge_weight)

    affine = torch.stack([start] * len(lambdas), dim=1).requires_grad_()
    optimizer = torch.optim.Adam([affine], lr=0.05 * float(start[:-1].std()) + 1e-8)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, settings.steps)
    # The penalty sums squares over columns, so these roots give each head its own lambda.
    roots = start.new_tensor(lambdas).sqrt().view(-1, 1, 1)
    pool_data = graph_of(nodes) if graph.scope == "pool" else None
    weights, curve = folds.weights(), []
    for _ in range(settings.steps):
        labels = sample(len(folds.rows), graph.batch_size, generator, nodes.device)
        rows = folds.rows[labels]
        data = pool_data
        if data is None:
            others = unlabelled[sample(len(unlabelled), graph.batch_size, generator, nodes.device)]
            data = graph_of(nodes[:, torch.cat([rows[: graph.batch_size // 8 + 1], others])])
        prob = (affine_scores(data.x, affine) / settings.tau).softmax(dim=-1)
        data.prob = (prob * roots).flatten(1)
        penalty = LaplacianReg("weight", graph.laplacian)(data).laplacian_reg

        labelled = probe.views[:, rows].flatten(0, 1)
        scores = affine_scores(labelled, affine).permute(1, 3, 2, 0)
        target = folds.one_hot[labels].T.repeat(1, len(probe.views)).unsqueeze(1)
        losses = LOSSES[settings.loss](scores, target)
        supervised = (losses * weights[labels].T.repeat(1, len(probe.views))).mean(dim=2)
        decay = probe.linear.decay / len(folds.rows) * affine[:-1].square().sum() / 2
        optimizer.zero_grad()
        (supervised.sum() + decay + penalty).backward()
        optimizer.step()
        schedule.step()
        ledger.spend(4 * (len(data.x) + len(labelled)) * affine.numel())
        curve.append((ledger.flops, supervised[:, 0].detach()))
    return affine.detach().transpose(0, 1).contiguous(), curve
