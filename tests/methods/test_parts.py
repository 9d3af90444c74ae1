"""Known answers for the parts of the default method."""

from functools import partial

import numpy as np
import pytest
import scipy.linalg
import torch
from torch_geometric.utils import to_dense_adj

from pyg_augprop import (
    AugmentationGraph,
    HarmonicPropagation,
    UndirectedGraph,
    fit,
)
from pyg_augprop.functional.walk import walk
from pyg_augprop.methods import GraphSettings, Pool, baselines, tuning
from pyg_augprop.methods import metric as metric_module
from pyg_augprop.methods.augprop import diffusion
from pyg_augprop.methods.augprop.prior import ClassMass, estimate_prior
from pyg_augprop.methods.augprop.teacher import with_spreading
from pyg_augprop.methods.calibration import Judge, factor_for
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.metric import learn_metric
from tests.clusters import blobs


def graph_of(views):
    data = GraphSettings().build(views.mean(dim=0))
    return UndirectedGraph(data.edge_index, data.edge_weight, data.num_nodes)


def test_the_metric_solves_its_eigenproblem():
    views = torch.randn(200, 5) * torch.arange(1, 6) + 0.3 * torch.randn(3, 200, 5)
    x = (views.mean(dim=0) - views.mean(dim=(0, 1))).double()
    graph = graph_of(views)
    weight = to_dense_adj(graph.edge_index, edge_attr=graph.edge_weight)[0].double()
    noise = (views - views.mean(dim=0)).flatten(0, 1).double()
    within = x.T @ (weight.sum(dim=1).diag() - weight) @ x / weight.sum() + noise.T @ noise / 400
    within += (tuning.METRIC_RIDGE + 5 / 200) * within.trace() / 5 * torch.eye(5)
    slowness, axes = scipy.linalg.eigh(x.T @ x / 200, within)

    metric = learn_metric(views, graph_of(views))
    np.testing.assert_allclose(metric.slowness, slowness[::-1], rtol=1e-3)
    np.testing.assert_allclose(metric.axes.abs(), abs(axes / slowness**0.5)[:, ::-1], atol=2e-3)


@pytest.mark.parametrize("rows", [20, 100])
def test_the_metric_of_wide_rows_is_the_full_one_if_their_rank_is_low(rows, monkeypatch):
    views = (torch.randn(rows, 6) * torch.arange(1, 7) @ torch.randn(6, 40)).unsqueeze(0)
    monkeypatch.setattr(tuning, "MOST_AXES", 30)
    reduced = learn_metric(views, graph_of(views))
    monkeypatch.setattr(metric_module, "_basis", lambda x: None)
    full = learn_metric(views, graph_of(views))
    np.testing.assert_allclose(reduced.slowness[:6], full.slowness[:6], rtol=1e-2)
    np.testing.assert_allclose(reduced.axes[:, :6].abs(), full.axes[:, :6].abs(), atol=2e-3)


def test_the_metric_prefers_a_quiet_column_on_which_views_agree():
    views = 5 * torch.randn(3, 500, 4)
    views[..., 2] = 2 * torch.randn(500)
    slowest = learn_metric(views, graph_of(views)).axes[:, 0]
    assert slowest.abs().argmax() == 2


def mixture(share, count, gap=3.0):
    """Two normal classes with ``count`` labels each: their true logits for every member."""
    y = (torch.arange(10_000) >= 10_000 * share).long()
    x = gap * y + torch.randn(10_000)
    given = torch.full_like(y, -1)
    given[:count], given[-count:] = 0, 1
    folds = Folds(given, 0)
    logits = -((x[:, None, None] - torch.tensor([0.0, gap])) ** 2) / 2
    return logits.expand(-1, folds.members, -1), folds


def prior_of(logits, folds):
    audited = torch.zeros(len(folds.rows), dtype=torch.bool)
    return estimate_prior(ClassMass(logits), folds.held_out_of_pool(logits), folds, audited, 1.0)


def test_em_finds_the_proportions_of_a_known_mixture():
    logits, folds = mixture(0.8, 200)
    assert ClassMass(logits).likeliest()[0].tolist() == pytest.approx([0.8, 0.2], abs=0.015)
    assert prior_of(logits, folds)[0, 0] == pytest.approx(0.8, abs=0.04)


def test_offsets_give_the_classes_the_wanted_mass():
    logits, prior = torch.randn(300, 2, 4), torch.rand(2, 4).add(0.2).softmax(dim=1)
    mass = (logits + ClassMass(logits).offsets_to(prior)).softmax(dim=2).mean(dim=0)
    torch.testing.assert_close(mass, prior, atol=1e-4, rtol=0)


def test_held_out_labels_reject_a_skew_that_is_only_the_models_bias():
    logits, folds = mixture(0.5, 200, gap=1.0)
    biased = logits + torch.tensor([0.3, 0.0])
    assert ClassMass(biased).likeliest()[0, 0] > 0.75
    assert prior_of(biased, folds)[0, 0] < 0.6


@pytest.mark.parametrize(("sizes", "low", "high"), [([4, 3, 3], 0.33, 0.35), ([38, 1, 1], 0.8, 1)])
def test_one_label_a_class_shows_only_a_gross_skew(sizes, low, high):
    y = torch.arange(3).repeat_interleave(100 * torch.tensor(sizes))
    logits = (3 * (3 * torch.eye(3)[y] + torch.randn(len(y), 3))).unsqueeze(1)
    given = y.masked_fill(y == y.roll(1), -1)
    assert low < prior_of(logits, Folds(given, 0))[0, 0] < high


def test_two_classes_are_not_held_to_equal_sizes():
    assert prior_of(*mixture(0.65, 1))[0, 0] == pytest.approx(0.63, abs=0.03)


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_a_factor_gives_the_wanted_confidence(scale):
    logits = scale * torch.randn(400, 3, 7)
    confidence = (logits * factor_for(logits, 0.8)).softmax(dim=2).amax(dim=2).mean(dim=0)
    assert confidence.tolist() == pytest.approx([0.8] * 3, abs=0.01)


def test_spreading_is_not_trusted_where_it_disagrees_with_the_probe():
    x, given, y = blobs([200] * 2, 1)
    spreading = diffusion.Diffusion(Pool([x]).graph, Folds(given, 0))
    agreeing = torch.eye(2)[y].unsqueeze(1)
    assert with_spreading(agreeing, spreading).clustered == 1
    noise = diffusion.Diffusion(Pool([torch.randn(400, 20)]).graph, Folds(given, 0))
    assert with_spreading(agreeing, noise).graph_share < 0.15


def test_mixing_recovers_the_true_logits_from_two_halves():
    first, second = torch.randn(2, 20_000, 3)
    labels = torch.multinomial((1.5 * first + 0.5 * second).softmax(dim=1), 1).squeeze(1)
    mix = Judge(labels).mix(10 * first, second, expected=0.9)
    assert (10 * mix.first, mix.second) == pytest.approx((1.5, 0.5), abs=0.12)


def test_mixing_without_evidence_stays_near_the_expected_share():
    nothing = torch.empty(0, 3)
    assert Judge(torch.empty(0, dtype=torch.long)).mix(
        nothing, nothing, 0.5
    ).share == pytest.approx(0.5)


def test_a_walk_approaches_the_harmonic_solution(device):
    graph, prob = Pool([torch.randn(50, 3)], device=torch.device(device)).graph, torch.rand(50, 70)
    solved = HarmonicPropagation(trust=1.0)(torch.full((50,), -1), graph, prediction=prob)
    for steps in (4, 20):
        assert (walk(graph, prob, 0.5, steps) - solved).abs().max() < 0.5**steps + 1e-5


def test_steps_leave_their_inputs_alone():
    x, given, _ = blobs([20] * 3, 3)
    folds, pool = Folds(given, 0), Pool([x])
    scores = torch.randn(60, folds.members, 3)
    before = [tensor.clone() for tensor in (x, scores, pool.views)]
    diffusion.Diffusion(pool.graph, folds).smooth(scores, 0.5)
    ClassMass(scores).likeliest()
    pool.space(3)
    fit(x, given)
    assert all(map(torch.equal, before, (x, scores, pool.views), strict=True))


def test_a_solve_that_stops_short_is_noted(monkeypatch):
    monkeypatch.setattr(
        baselines, "HarmonicPropagation", partial(HarmonicPropagation, tol=1e-9, max_iter=1)
    )
    notes = fit(*blobs([30] * 3, 3)[:2], method="harmonic").notes
    assert "ended as not-converged" in " ".join(notes)


def test_what_needs_no_label_is_built_once(monkeypatch):
    x, given, y = blobs([30] * 3, 3)
    first = fit(x, given)
    harmonic = first.update(method="harmonic")
    monkeypatch.setattr(AugmentationGraph, "forward", lambda *_: pytest.fail("A second search"))
    assert len(first.update({20: int(y[20])}, seed=1).folds.rows) == 10
    # A fit is charged for the parts that it uses, whoever built them.
    assert harmonic.update(method="augprop").fitted.flops == first.fitted.flops
    assert first.update(method="harmonic").fitted.flops == harmonic.fitted.flops
