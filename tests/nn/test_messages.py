"""Unfused message passing and explainers' edge masks."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.utils import add_remaining_self_loops

from pyg_augprop import (
    HarmonicPropagation,
    PoissonPropagation,
    PseudoLabel,
    SpreadingPropagation,
    UndirectedGraph,
)
from tests import graphs


def dense_votes(labels, edge_index, mask, weight):
    votes = torch.zeros_like(labels).index_add(
        0, edge_index[1], (labels * mask[:, None])[edge_index[0]] * weight[:, None]
    )
    return torch.where(mask, 1, votes.amax(dim=1) / votes.sum(dim=1).clamp(min=1e-9))


LAYERS = {
    "harmonic": (HarmonicPropagation, graphs.dense_harmonic),
    "iterated": (partial(HarmonicPropagation, direct=False), graphs.dense_harmonic),
    "class mass": (partial(HarmonicPropagation, class_mass=True), graphs.dense_class_mass),
    "poisson": (PoissonPropagation, graphs.dense_poisson),
    "spreading": (SpreadingPropagation, graphs.dense_spreading),
    "votes": (PseudoLabel, dense_votes),
}


@pytest.fixture(params=LAYERS)
def layer_and_oracle(request):
    make_layer, oracle = LAYERS[request.param]
    return make_layer(), oracle


def problem():
    edge_index, weight = graphs.random_graph(12)
    return torch.rand(12, 3, dtype=torch.float64) / 3, edge_index, torch.arange(12) % 3 == 0, weight


def scores(out):
    return getattr(out, "confidence", out)


@pytest.mark.parametrize("decomposed_layers", [1, 2])
def test_unfused_messages_give_the_fused_result(device, layer_and_oracle, decomposed_layers):
    (layer, oracle), args, calls = layer_and_oracle, problem(), []
    layer.fuse, layer.decomposed_layers = False, decomposed_layers
    layer.register_message_forward_hook(lambda *_: calls.append(1))
    assert_close(scores(layer(*args)), oracle(*args))
    assert calls


@pytest.mark.parametrize("form", ["weighted", "unweighted", "checked", "repeated edges"])
@pytest.mark.parametrize("apply_sigmoid", [True, False])
def test_a_mask_scales_the_weights_and_gets_their_gradient(layer_and_oracle, form, apply_sigmoid):
    (layer, oracle), (y, edge_index, mask, weight) = layer_and_oracle, problem()
    if form == "repeated edges":
        edge_index, weight = edge_index.repeat(1, 2), weight.repeat(2)
    args = (y, edge_index, mask, None if form == "unweighted" else weight)
    if form == "checked":
        args = (y, UndirectedGraph(edge_index, weight, 12), mask)
    edge_mask, unmasked = torch.nn.Parameter(torch.rand_like(weight)), scores(layer(*args))

    set_masks(layer, edge_mask, edge_index, apply_sigmoid)
    out = scores(layer(*args))
    clear_masks(layer)
    factor = edge_mask.sigmoid() if apply_sigmoid else edge_mask
    expected = oracle(y, edge_index, mask, factor if form == "unweighted" else factor * weight)
    assert_close(out, expected)
    assert_close(*(torch.autograd.grad(o.square().sum(), edge_mask) for o in (out, expected)))
    assert torch.equal(scores(layer(*args)), unmasked)


def test_a_mask_fits_added_loops_but_no_other_graph(layer_and_oracle):
    (layer, oracle), (y, edge_index, mask, weight) = layer_and_oracle, problem()
    set_masks(layer, weight, edge_index, apply_sigmoid=False)
    out = layer(y, add_remaining_self_loops(edge_index)[0], mask)
    assert_close(scores(out), oracle(y, edge_index, mask, weight))
    with pytest.raises(ValueError, match=r"layer\.explain = False"):
        layer(y, graphs.path(12), mask)


class Model(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, edge_index):
        return scores(self.layer(x, edge_index)).view(len(x), -1)[:, 0]


def test_gnn_explainer_finds_the_edge_that_raises_a_score(layer_and_oracle):
    x, edge_index = torch.tensor([[1.0, 0], [0, 0], [0, 0.9]]), graphs.path(3)
    config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    algorithm = GNNExplainer(epochs=20, lr=0.2, edge_size=0, edge_ent=0)
    explainer = Explainer(
        Model(layer_and_oracle[0]), algorithm, "phenomenon", config, None, "object"
    )
    edge_mask = explainer(x, edge_index, target=torch.full((3,), 2.0), index=1).edge_mask
    assert edge_mask[0] > edge_mask[3]  # The edges 0 -> 1 and 2 -> 1.
