import pytest
import torch
import torch.nn.functional as F
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression

from pyg_augprop.evaluation.measures import accuracy, calibration_error
from pyg_augprop.methods.base import Pool
from pyg_augprop.methods.fit import fit_pool
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.limits import check_job
from pyg_augprop.methods.settings import METHODS, PARTS, GraphSettings, Settings


def blobs(sizes, per_class, dim=20, spread=0.8, views=0):
    y = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    x = spread * torch.randn(len(sizes), dim)[y] + torch.randn(len(y), dim)
    place = torch.cat([torch.arange(size) for size in sizes])
    noisy = x + 0.3 * torch.randn(views, *x.shape) if views else None
    return Pool(x, y.masked_fill(place >= per_class, -1), noisy), y


def fit(pool, graph=None, **settings):
    return fit_pool(pool, Settings(**settings), GraphSettings(**graph or {}), seed=0)


@pytest.mark.parametrize("views", [0, 2])
@pytest.mark.parametrize("name", METHODS)
def test_every_method_learns_clear_classes(device, name, views):
    pool, y = blobs([60] * 3, 4, spread=1.5, views=views)
    result, _ = fit(pool, name=name, steps=10)
    assert accuracy(result.pool_labels()[0], y) > 0.97
    assert accuracy(result.head.predict(pool.x)[0], y) > 0.97
    torch.testing.assert_close(result.prob.sum(dim=1), torch.ones(len(y)))


@pytest.mark.parametrize(
    ("settings", "graph"),
    [
        *(({"without": [part]}, {}) for part in PARTS),
        ({"name": "laplacian", "loss": "hinge", "tau": 0.5}, {"scope": "pool", "view_weight": 1.0}),
        ({"name": "laplacian", "loss": "squared"}, {"laplacian": "sym", "rho": 1.0, "k": 3}),
        ({"name": "pseudo_label", "max_rounds": 3}, {}),
        ({"class_prior": [1, 1, 1], "weight_decay": 1.0}, {"rho": "auto"}),
    ],
)
def test_settings_work(settings, graph):
    pool, y = blobs([40] * 3, 4, spread=1.5, views=2)
    assert accuracy(fit(pool, graph, steps=10, **settings)[0].pool_labels()[0], y) > 0.95


def test_the_probe_is_logistic_regression():
    pool, _ = blobs([60] * 3, 30, spread=0.3)
    _, probe = fit(pool, name="probe", weight_decay=0.5)
    x, rows = probe.mean_view, probe.folds.rows
    expected = LogisticRegression(C=2, tol=1e-8).fit(x[rows], pool.y[rows]).predict_proba(x)
    affine = probe.linear.affine[:, 0]
    found = (x @ affine[:-1] + affine[-1]).softmax(dim=1)
    torch.testing.assert_close(found, torch.tensor(expected).float(), atol=0.01, rtol=0)


def test_a_member_never_sees_its_held_out_labels():
    pool, _ = blobs([30, 30, 30], 7)
    pool.y[61:] = -1
    folds = Folds(pool.y, 3, seed=0)
    assert folds.held_labels.bincount().tolist() == [7, 7]
    assert not folds.held_out(folds.weights()).any()
    assert not folds.held_out_of_pool(folds.clamp(torch.zeros(90, folds.members, 3))).any()
    assert (folds.held_out_of_pool(folds.seen_labels(90).T) == -1).all()


@pytest.mark.parametrize("name", METHODS)
def test_held_out_accuracy_is_chance_on_random_labels(name):
    y = torch.where(torch.arange(400) < 200, torch.arange(400) % 4, -1)
    result, _ = fit(Pool(torch.randn(400, 100), y), name=name, steps=10)
    assert accuracy(result.held_out.argmax(dim=1), result.folds.held_labels) < 0.36
    assert result.prob[200:].amax(dim=1).mean() < 0.4


def test_harmonic_stays_calibrated_where_its_scores_are_flat():
    pool, y = blobs([1000] * 5, 4, spread=0.5)
    label, confidence = fit(pool, name="harmonic")[0].pool_labels()
    assert calibration_error(confidence, label, y) < 0.2


@pytest.mark.parametrize("per_class", [1, 3])
def test_unlabelled_points_add_accuracy(per_class):
    pool, y = blobs([300] * 5, per_class, dim=40, spread=0.55)
    result, probe = fit(pool)
    ours, theirs = (accuracy(f.head.predict(pool.x)[0], y) for f in (result, probe.fit()))
    assert ours > theirs + 0.05


def test_estimates_a_long_tail_from_equal_labels():
    sizes = [2000, 800, 300, 100]
    pool, y = blobs(sizes, 25, spread=0.45)
    result, probe = fit(pool)
    torch.testing.assert_close(result.prior, torch.tensor(sizes) / 3200, atol=0.1, rtol=0)
    label, confidence = result.pool_labels()
    assert accuracy(label, y) > accuracy(probe.fit().pool_labels()[0], y) + 0.03
    assert calibration_error(confidence, label, y) < 0.08


def test_the_mlp_learns_curved_classes():
    x, y = map(torch.tensor, make_moons(600, noise=0.06, random_state=0))
    result, _ = fit(Pool(x.float(), y.masked_fill(torch.arange(600) >= 30, -1)), head="mlp")
    assert accuracy(result.head.predict(x.float())[0], y) > 0.97


def test_a_hundred_classes():
    pool, y = blobs([12] * 100, 2, dim=32, spread=1.2)
    result, probe = fit(pool, rounds=2)
    assert accuracy(result.pool_labels()[0], y) >= accuracy(probe.fit().pool_labels()[0], y) > 0.8


def test_a_huge_penalty_does_not_collapse_the_head():
    pool, y = blobs([100] * 3, 3, spread=0.5)
    result, _ = fit(pool, name="laplacian", lam=1e4)
    assert F.one_hot(result.head.predict(pool.x)[0]).sum(dim=0).max() < 0.8 * len(y)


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
    result, probe = fit(Pool(x, torch.tensor(y)))
    assert reason in result.notes[0]
    torch.testing.assert_close(result.prob, probe.fit().prob)


def test_refuses_a_job_that_cannot_fit():
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GiB"):
        check_job(10**10, 384, 2, 10, Settings(), GraphSettings())
    with pytest.raises(ValueError, match="limit"):
        check_job(10, 10**5, 0, 2, Settings(), GraphSettings())
