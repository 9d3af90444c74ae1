"""The parts of a fit on a graph, against dense oracles."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse
from torch_geometric.utils import to_dense_adj

from pyg_augprop import fit
from pyg_augprop.data.edges import Edges
from pyg_augprop.functional.axes import main_axes
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.nodes.sources import propagated, self_trained
from pyg_augprop.methods.nodes.weighing import Guess, likeness, weigh
from tests.communities import communities


def edges_of(data):
    return Edges.of(data.edge_index, data.edge_weight, len(data.y), len(data.y))


def test_smoothing_is_a_walk_on_the_averaged_edges():
    data = communities(size=30)
    data.edge_weight = torch.rand(120, generator=torch.Generator().manual_seed(0))
    weights = to_dense_adj(data.edge_index, edge_attr=data.edge_weight)[0].fill_diagonal_(0)
    step, edges = F.normalize(weights + weights.T, p=1), edges_of(data)
    torch.testing.assert_close(edges.around(data.x), step @ data.x)
    limit = torch.linalg.solve(torch.eye(30) - 0.6 * step, 0.4 * data.x)
    torch.testing.assert_close(edges.smooth(data.x, 0.6, 60), limit)


def test_the_main_axes_are_the_svds():
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((80, 60), density=0.2, rng=rng) * 0.8 ** np.arange(60)
    axes = main_axes(sparse.csr_array(matrix, dtype=np.float32), 5)
    cosines = np.linalg.svd(matrix.toarray()).Vh[:5] @ axes.numpy()
    np.testing.assert_allclose(np.abs(cosines), np.eye(5), atol=1e-3)


def test_the_axes_of_sparse_rows_are_never_standardised():
    """With as many axes as rows, that would put all rows equally far apart."""
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    chance = 0.03 + 0.4 * (np.arange(900) // 60 == y[:, None])
    result = fit(sparse.csr_array(rng.random((150, 900)) < chance), {0: 0, 1: 1, 2: 2})
    assert not result.scaled.standardize
    assert (result.predictions.label == y).mean() > 0.95


@pytest.mark.parametrize(("alike", "expected"), [(1, 1), (0, 0)])
def test_likeness_is_a_correlation(alike, expected):
    data = communities(alike=alike)
    found = likeness(edges_of(data), F.one_hot(data.y).float())
    assert found == pytest.approx(expected, abs=0.07)


def test_no_source_sees_a_label_that_it_holds_out():
    """Neither features nor edges know these classes, so only a leak could beat chance."""
    data = communities(signal=0, alike=0, labels=50)
    folds = Folds(data.y.where(data.train_mask, -1), seed=0)
    x = F.normalize(torch.randn(450, 96, generator=torch.Generator().manual_seed(0)))
    for scores in (propagated(edges_of(data), folds), self_trained(x, folds, torch.arange(450))):
        assert (scores.pool[:150].argmax(dim=1) == data.y[:150]).float().mean() > 0.7
        assert (scores.held_out.argmax(dim=1) == folds.held_labels).float().mean() < 0.45


def test_shares_follow_only_the_labels_that_a_member_sees():
    folds, guess = Folds(torch.arange(300) % 3, seed=0), [Guess(torch.tensor([0.5, 0.5]), 1)]
    logits = torch.randn(2, 300, 3, generator=torch.Generator().manual_seed(0))
    logits[0] += 1.5 * folds.one_hot
    shares = weigh(logits, folds, guess, torch.ones(300))
    assert (shares[:, 0] > 0.75).all()
    logits[1] += 9 * folds.one_hot * (folds.member == 1).unsqueeze(1)
    changed = weigh(logits, folds, guess, torch.ones(300))
    torch.testing.assert_close(changed[1], shares[1])
    assert changed[0, 0] < shares[0, 0] - 0.05
