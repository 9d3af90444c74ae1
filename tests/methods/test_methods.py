from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression

from pyg_augprop import fit
from pyg_augprop.evaluation.measures import accuracy, calibration_error
from pyg_augprop.methods import (
    METHODS,
    AugProp,
    GraphSettings,
    Harmonic,
    Laplacian,
    Method,
    Pool,
    Probe,
    PseudoLabelling,
    parameters,
)
from pyg_augprop.methods.augprop.method import PARTS
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.probe import fit_probe
from tests.clusters import blobs


def quick(name, **settings):
    return METHODS[name](**({"steps": 10} if name == "laplacian" else {}) | settings)


def by_head(fitted, x):
    return fitted.head.probabilities(x).argmax(dim=1)


@pytest.mark.parametrize("views", [0, 2])
@pytest.mark.parametrize("name", METHODS)
def test_every_method_learns_clear_classes(device, name, views):
    with torch.device("cpu"):
        x, given, y = blobs([60] * 3, 4, spread=1.5)
        noisy = x + 0.3 * torch.randn(views, *x.shape)
        fitted = fit(x.to(device), given, method=quick(name), views=noisy, device=device).fitted
        assert accuracy(fitted.prob.argmax(dim=1), y) > 0.97
        assert accuracy(by_head(fitted, x), y) > 0.97
        torch.testing.assert_close(fitted.prob.sum(dim=1), torch.ones(len(y)))


CHANGES = [
    *(("augprop", {"without": [part]}) for part in PARTS),
    *(("augprop", s) for s in ({"head": "mlp"}, {"rounds": 2}, {"class_prior": [5, 1, 1]})),
    *((name, {"loss": loss}) for name in ("probe", "laplacian") for loss in ("hinge", "squared")),
    *((name, {"weight_decay": 0.01}) for name in ("probe", "augprop")),
    ("augprop", {"gamma": 0.5}),
    *(("laplacian", s) for s in ({"lam": 0.5}, {"tau": 0.5}, {"steps": 5}, {"scope": "pool"})),
    *(("laplacian", s) for s in ({"batch_size": 20}, {"view_weight": 1.0}, {"laplacian": "sym"})),
    ("laplacian", {"normalization": "weight"}),
    ("harmonic", {"class_mass": False}),
    *(("pseudo_label", s) for s in ({"voters": 3}, {"threshold": 0.5}, {"max_rounds": 1})),
    ("pseudo_label", {"pseudo_weight": 0.1}),
]


@pytest.mark.parametrize(("name", "change"), CHANGES, ids=str)
def test_each_setting_changes_the_fit(name, change):
    x, given, y = blobs([80, 40, 40], 6, spread=0.55)
    given[6:9] = 0
    usual = {"laplacian": {"lam": 6.0, "batch_size": 60}, "pseudo_label": {"max_rounds": 3}}.get(
        name, {}
    )
    before = fit(x, given, views=x + 0.3 * torch.randn(2, *x.shape), method=quick(name, **usual))
    after = before.update(method=quick(name, **usual | change))
    old, new = (torch.cat([r.fitted.prob, r.model.head.probabilities(x)]) for r in (before, after))
    assert (old - new).abs().max() > 1e-4
    assert accuracy(after.fitted.prob.argmax(dim=1), y) > 0.6


def test_no_setting_goes_untested():
    changed = {key for _, change in CHANGES for key in change}
    assert changed == {key for kind in METHODS.values() for key in parameters(kind)}


@pytest.mark.parametrize("graph", [GraphSettings(k=3), GraphSettings(rho="auto")])
def test_the_graph_follows_its_settings(graph):
    x, given, _ = blobs([40] * 3, 4, spread=0.5)
    usual, other = (fit(x, given, method="harmonic", graph=g).fitted.prob for g in (None, graph))
    assert (usual - other).abs().max() > 0.01


def test_the_probe_is_logistic_regression():
    x, given, _ = blobs([60] * 3, 30, spread=0.3)
    probe = fit_probe(Pool([x]), Folds(given, 0), "cross_entropy", 0.5)
    x, rows = probe.pool.x, probe.folds.rows
    expected = LogisticRegression(alpha=0.5, tol=1e-8).fit(x[rows], given[rows]).predict_proba(x)
    affine = probe.linear.affine[:, 0]
    found = (x @ affine[:-1] + affine[-1]).softmax(dim=1)
    torch.testing.assert_close(found, torch.tensor(expected).float(), atol=0.01, rtol=0)


def test_a_member_never_sees_its_held_out_labels():
    _, given, _ = blobs([30, 30, 30], 7)
    given[61:] = -1
    folds = Folds(given, seed=0)
    assert folds.held_labels.bincount().tolist() == [7, 7]
    assert not folds.held_out(folds.weights()).any()
    assert not folds.held_out_of_pool(folds.clamp_(torch.zeros(90, folds.members, 3))).any()
    assert (folds.held_out_of_pool(folds.seen_labels().T) == -1).all()


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_in_one_fold_and_every_member_sees_every_class(seed):
    torch.manual_seed(seed)
    y = torch.cat([torch.arange(6), torch.randint(-1, 6, (3 * seed,))])
    groups = torch.randint(1 + 2 * seed, y.shape)
    folds = Folds(y, seed, groups)
    same = groups[folds.rows, None] == groups[folds.rows]
    assert (folds.member[:, None] == folds.member)[same].all()
    assert (folds.one_hot.T @ folds.sees.float()).min() >= 1
    assert len(folds.held) > 0 or seed < 3


@pytest.mark.parametrize("name", METHODS)
def test_held_out_accuracy_is_chance_on_random_labels(name):
    y = torch.where(torch.arange(400) < 200, torch.arange(400) % 4, -1)
    result = fit(torch.randn(400, 100), y, method=quick(name))
    assert accuracy(result.fitted.held_out.argmax(dim=1), result.folds.held_labels) < 0.36
    assert result.fitted.prob[200:].amax(dim=1).mean() < 0.4
    assert "no better than chance" in result.notes[0]


def test_harmonic_stays_calibrated_where_its_scores_are_flat():
    x, given, y = blobs([1000] * 5, 4, spread=0.5)
    confidence, label = fit(x, given, method="harmonic").fitted.prob.max(dim=1)
    assert calibration_error(confidence, label, y) < 0.2


@pytest.mark.parametrize("per_class", [1, 3])
def test_unlabelled_points_add_accuracy(per_class):
    x, given, y = blobs([300] * 5, per_class, dim=40, spread=0.55)
    result = fit(x, given)
    ours, theirs = (accuracy(by_head(f, x), y) for f in (result.fitted, result.probe))
    assert ours > theirs + 0.05


def test_estimates_a_long_tail_from_equal_labels():
    sizes = [2000, 800, 300, 100]
    x, given, y = blobs(sizes, 25, spread=0.45)
    result = fit(x, given)
    torch.testing.assert_close(result.fitted.prior, torch.tensor(sizes) / 3200, atol=0.1, rtol=0)
    confidence, label = result.fitted.prob.max(dim=1)
    assert accuracy(label, y) > accuracy(result.probe.prob.argmax(dim=1), y) + 0.03
    assert calibration_error(confidence, label, y) < 0.08


def test_the_mlp_learns_curved_classes():
    x, y = map(torch.tensor, make_moons(600, noise=0.06, random_state=0))
    result = fit(x, y.masked_fill(torch.arange(600) >= 30, -1), method=AugProp(head="mlp"))
    assert accuracy(by_head(result.fitted, x), y) > 0.97


def test_the_default_head_has_a_hidden_layer_only_for_curved_classes():
    x, y = map(torch.tensor, make_moons(600, noise=0.06, random_state=0))
    assert fit(x, y.masked_fill(torch.arange(600) >= 30, -1)).model.head.hidden
    assert not fit(*blobs([100] * 3, 5, spread=2)[:2]).model.head.hidden


def test_a_hundred_classes():
    x, given, y = blobs([12] * 100, 2, dim=32, spread=1.2)
    result = fit(x, given, method=AugProp(rounds=2))
    ours, theirs = (accuracy(f.prob.argmax(dim=1), y) for f in (result.fitted, result.probe))
    assert ours >= theirs > 0.8


def test_a_huge_penalty_does_not_collapse_the_head():
    x, given, y = blobs([100] * 3, 3, spread=0.5)
    result = fit(x, given, method=Laplacian(lam=1e4))
    assert F.one_hot(by_head(result.fitted, x)).sum(dim=0).max() < 0.8 * len(y)


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        (torch.eye(4), [0, 1, -1, -1], "too small"),
        (torch.eye(40), [0, 0] + [-1] * 38, "one class"),
        (torch.ones(40, 3), [0, 1, 1] + [-1] * 37, "all the same"),
        (torch.eye(40), [0, 1] * 20, "Every example"),
    ],
)
def test_says_when_it_is_the_probe(x, y, reason):
    result = fit(x, y)
    assert reason in " ".join(result.notes)
    torch.testing.assert_close(result.fitted.prob, result.probe.prob)


@dataclass
class Borrowing(Method):
    """Hands on another method's answer, and keeps the labels that it saw."""

    inner: Method

    def fit(self, pool, y):
        self.inner.seen = [*getattr(self.inner, "seen", []), y]
        return self.inner.fit(pool, y)


@pytest.mark.parametrize("inner", [Probe, AugProp, Harmonic, PseudoLabelling])
def test_the_base_class_runs_the_folds_of_any_method(inner):
    x, given, y = blobs([40] * 3, 5, spread=1.5)
    result = fit(x, given, method=(method := Borrowing(inner())))
    assert [int((seen >= 0).sum()) for seen in method.inner.seen] == [15] + [12] * 5
    assert accuracy(by_head(result.fitted, x), y) > 0.97
    assert list(result.metrics) == ["Borrowing", "probe"]


def test_a_method_that_returns_logits_is_refused():
    class Logits(Method):
        def fit(self, pool, y):
            return pool.x[:, :3], None

    with pytest.raises(ValueError, match="not logits"):
        fit(*blobs([20] * 3, 2)[:2], method=Logits())
