"""``fit`` on graphs."""

import pandas as pd
import pytest
import torch

from pyg_augprop import fit, load_model
from tests.communities import accuracy, communities


def test_edges_lift_weak_features():
    data = communities()
    result, alone = fit(data), fit(data.x, data.y.where(data.train_mask, -1))
    assert accuracy(result.predictions, data) > 0.93 > 0.65 > accuracy(alone.predictions, data)
    assert result.estimate.method.low < accuracy(result.predictions, data)
    assert "smoothed features" in result.summary()


def test_random_edges_do_no_harm():
    data = communities(signal=3, alike=0)
    result, alone = fit(data), fit(data.x, data.y.where(data.train_mask, -1))
    assert accuracy(result.predictions, data) > accuracy(alone.predictions, data) - 0.02


@pytest.mark.parametrize("x", [None, torch.ones(450, 1)])
def test_a_graph_without_features(x):
    data = communities()
    data.x = x
    result = fit(data)
    assert accuracy(result.predictions, data) > 0.93
    assert "no features" in result.summary()
    with pytest.raises(ValueError, match="knows only that graph"):
        result.predict(communities(seed=1))


def test_only_the_training_labels_are_read():
    data, other = communities(), communities()
    other.y = other.y.where(other.train_mask, torch.randint(5, (450,)))
    other.test_mask = ~other.train_mask
    pd.testing.assert_frame_equal(fit(data).predictions, fit(other).predictions)


def test_a_new_graph_is_predicted_with_its_edges(tmp_path):
    result, new = fit(communities()), communities(size=300, seed=1)
    result.save(tmp_path)
    found = load_model(tmp_path).predict(new)
    pd.testing.assert_frame_equal(found, result.predict(new))
    assert accuracy(found, new) > 0.85 > 0.7 > accuracy(result.predict(new.x), new)
