import pytest
import torch

from pyg_augprop import fit
from pyg_augprop.methods import Laplacian


@pytest.mark.parametrize("sizes", [[150, 150, 150], [300, 100, 50]])
def test_the_penalty_beats_the_probe_on_clusters(sizes):
    y = torch.repeat_interleave(torch.tensor(sizes))
    x, given = torch.eye(32)[y] + 0.3 * torch.randn(len(y), 32), torch.full_like(y, -1)
    for label in range(3):
        given[(y == label).nonzero()[:2]] = label
    result = fit(x, given, method=Laplacian(steps=100))
    ours, probe = ((f.prob.argmax(1) == y).float().mean() for f in (result.fitted, result.probe))
    assert ours > probe + 0.05
