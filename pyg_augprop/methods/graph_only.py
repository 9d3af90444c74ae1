"""Methods that label the pool with one layer, and then teach a head those labels."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.sampling import seeded
from pyg_augprop.methods.base import Fit
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.ledger import Ledger
from pyg_augprop.methods.metric import learn_metric
from pyg_augprop.methods.pool_graph import build_graph
from pyg_augprop.methods.probe import Probe
from pyg_augprop.methods.settings import GraphSettings, Settings
from pyg_augprop.methods.student import Student
from pyg_augprop.nn import HarmonicPropagation, PseudoLabel


def fit_harmonic(probe: Probe, settings: Settings, graph: GraphSettings, seed: int) -> Fit:
    ledger, classes = probe.ledger.copy(), len(probe.folds.counts)
    edges = build_graph(probe.mean_view, graph, ledger)
    checked = UndirectedGraph(*edges, len(probe.mean_view))
    # One prior for all members, or each would lean against the very classes that it holds out.
    prior = probe.folds.counts if settings.class_mass else None
    layer = HarmonicPropagation("abstain", class_prior=prior, num_classes=classes)
    solutions = [layer.solve(y, checked) for y in probe.folds.seen_labels(checked.num_nodes)]
    ledger.spend(2 * sum(s.iterations for s in solutions) * len(checked.row) * classes)
    prob = torch.stack([solution.value for solution in solutions], dim=1)
    fit = _teach(probe, prob, graph, seed, ledger)
    if solutions[0].status != "converged":
        fit.notes.append(f"The harmonic solve ended as {solutions[0].status}.")
    return replace(fit, graph=edges)


def fit_pseudo_label(probe: Probe, settings: Settings, graph: GraphSettings, seed: int) -> Fit:
    ledger, x, classes = probe.ledger.copy(), probe.mean_view, len(probe.folds.counts)
    layer = PseudoLabel(settings.threshold, settings.pseudo_weight, settings.max_rounds)
    columns = []
    for y in probe.folds.seen_labels(len(x)):
        out = layer.from_features(y, x, k=settings.voters)
        for number in range(min(int(out.round.max()) + 1, settings.max_rounds)):
            voters = int(((out.round >= 0) & (out.round <= number)).sum())
            ledger.spend(2 * voters * (len(x) - voters) * x.size(1))
        winner = F.one_hot(out.label.clamp(min=0), classes)
        share = out.confidence.unsqueeze(1) * 0.99
        columns.append((winner * share + (1 - share) / classes) * (out.label >= 0).unsqueeze(1))
    return _teach(probe, torch.stack(columns, dim=1), graph, seed, ledger)


def _teach(probe: Probe, prob: Tensor, graph: GraphSettings, seed: int, ledger: Ledger) -> Fit:
    """Fits a head to ``[N, members, C]`` labels. The probe fills the rows that are zero."""
    folds, generator = probe.folds, seeded(seed)
    open_rows = ~prob.any(dim=2, keepdim=True)
    by_probe = affine_scores(probe.mean_view, probe.adapted_to(folds.counts)).softmax(dim=2)
    target = torch.where(open_rows, by_probe, F.one_hot(prob.argmax(dim=2), prob.size(2)))
    metric = learn_metric(probe.views, graph, ledger, generator, learn=False)
    start = prob.new_zeros(metric.axes.size(1) + 1, *prob.shape[1:])
    student = Student(probe.views, metric, generator, ledger)
    affine = metric.to_features(student.learn_linear(start, folds.clamp(target), steps=200))
    ledger.record(probe.supervised_loss(affine))

    logits = torch.where(open_rows, by_probe, prob).add_(1e-6).log_()
    prob = logits.mul_(folds.judge().sharpness(folds.held_out_of_pool(logits))).softmax(dim=2)
    fit = replace(
        probe.fit_of(affine, ledger), prob=prob[:, 0].clone(), held_out=folds.held_out_of_pool(prob)
    )
    if left := int(open_rows[:, 0].sum()):
        fit.notes.append(f"The layer left {left:,} examples open, and the probe labelled them.")
    return fit
