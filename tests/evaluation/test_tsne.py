import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from pyg_augprop.evaluation.tsne import affinities, gradient, tsne


def test_the_map_keeps_neighbours_together():
    x = torch.from_numpy(load_digits().data[:300])
    places = tsne(x)
    assert trustworthiness(x, places, n_neighbors=10) > 0.98  # The first two axes give 0.85.
    assert torch.equal(places, tsne(x))


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_points_on_a_ring_have_the_perplexity_asked_for(scale):
    angle = torch.arange(100, dtype=torch.float64) * torch.pi / 50
    share = affinities(torch.stack([angle.cos(), angle.sin()], dim=1) * scale, 8) * 100
    torch.testing.assert_close(share.sum(dim=1), torch.ones(100))
    assert torch.special.entr(share).sum(dim=1).exp().tolist() == pytest.approx([8] * 100, 1e-3)


def test_the_gradient_is_that_of_the_divergence():
    target = affinities(torch.randn(30, 4), 5).double()
    places = torch.randn(30, 2, dtype=torch.float64, requires_grad=True)
    kernel = 1 / (1 + (places[:, None] - places).square().sum(dim=2))
    (-(target * (kernel / (kernel.sum() - 30)).log()).sum()).backward()
    found = gradient(places.detach(), target, 1, target.new_empty(2, 30, 30))
    torch.testing.assert_close(found, places.grad, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("copies", "others"), [(4, 1), (199, 1), (100, 100), (0, 200)])
def test_copies_and_noise_get_distinct_finite_places(copies, others):
    places = tsne(torch.cat([torch.zeros(copies, 50), torch.randn(others, 50)]))
    assert places.isfinite().all()
    assert len(places.unique(dim=0)) >= others + bool(copies)
