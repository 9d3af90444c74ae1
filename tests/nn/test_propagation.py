"""What every layer on the solver must do."""

import copy
import inspect
import pickle
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck
from torch_geometric.data import Batch, Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCNConv, LabelPropagation, Sequential

from pyg_augprop import (
    HarmonicPropagation,
    PoissonPropagation,
    SpreadingPropagation,
    UndirectedGraph,
    laplacian_penalty,
)
from tests.graphs import dense_laplacian, random_graph, undirected

LAYERS = {
    "harmonic": HarmonicPropagation,
    "class mass": partial(HarmonicPropagation, class_mass=True),
    "poisson": PoissonPropagation,
    "spreading": SpreadingPropagation,
}


@pytest.fixture(params=LAYERS)
def make_layer(request):
    return LAYERS[request.param]


def labelled_graph(size=12):
    edge_index, weight = random_graph(size)
    y = torch.where(torch.arange(size) < 4, torch.arange(size) % 3, -1)
    return y, edge_index, y >= 0, weight


@pytest.mark.parametrize("direct", [True, False])
def test_gradients(device, make_layer, direct):
    _, edge_index, mask, weight = labelled_graph(8)
    layer = make_layer(direct=direct, tol=1e-13)
    inputs = (
        (torch.rand(8, 2, dtype=torch.float64) / 2).requires_grad_(),
        weight.requires_grad_(),
    )
    assert gradcheck(lambda y, w: layer(y, edge_index, mask, w), inputs, nondet_tol=1e-10)


@pytest.mark.parametrize("layer", [HarmonicPropagation(), SpreadingPropagation()])
def test_gradients_of_a_refined_prediction(layer):
    y, edge_index, mask, weight = labelled_graph(8)
    inputs = (weight.requires_grad_(), torch.rand(8, 3, dtype=torch.float64).requires_grad_())
    assert gradcheck(partial(layer, y, edge_index, mask), inputs)


def test_adjacency_forms_agree_with_their_gradients(make_layer, as_adjacency):
    y, edge_index, mask, weight = labelled_graph()
    adjacency, edge_weight = as_adjacency(edge_index, weight.requires_grad_(), len(y))
    expected = make_layer()(y, edge_index, mask, weight)
    out = make_layer()(y, adjacency, mask, edge_weight)
    torch.testing.assert_close(out, expected)
    grads = [torch.autograd.grad(value.square().sum(), weight) for value in (out, expected)]
    torch.testing.assert_close(*grads)


def test_poisson_matches_the_dense_oracle(device):
    y, edge_index, mask, weight = labelled_graph(40)
    laplacian, labels = dense_laplacian(edge_index, weight, 40), F.one_hot(y[mask]).double()
    expected = torch.linalg.pinv(laplacian, rtol=1e-10)[:, mask] @ (labels - labels.mean(0))
    expected -= laplacian.diag() @ expected / laplacian.trace()
    torch.testing.assert_close(PoissonPropagation()(y, edge_index, mask, weight), expected)


def test_a_component_with_one_class_takes_it(make_layer):
    y = torch.tensor([0, 1, 2, -1, -1])
    out = make_layer("abstain")(y, undirected((0, 1), (2, 3)))
    assert out[2:4].argmax(dim=1).tolist() == [2, 2]
    assert not out[4].any()


def test_spreading_is_the_limit_of_label_propagation():
    y, edge_index, mask, _ = labelled_graph(30)
    edge_index = edge_index[:, edge_index[0] != edge_index[1]]
    peer = LabelPropagation(200, 0.8)(y.clamp(min=0), edge_index, mask, post_step=lambda x: x)
    out = SpreadingPropagation(alpha=0.8)(y, edge_index)
    torch.testing.assert_close(out, peer, atol=1e-5, rtol=0)


@pytest.mark.parametrize("size", [0, 3])
def test_no_labels(make_layer, size):
    out = make_layer("abstain", num_classes=2)(torch.full((size,), -1), torch.empty(2, 0).long())
    assert torch.equal(out, torch.zeros(size, 2))


def test_copies_and_hooks(make_layer):
    args, layer = labelled_graph(), make_layer(tol=1e-9)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        other.load_state_dict(layer.state_dict())
        calls = []
        other.register_propagate_forward_hook(lambda *_, calls=calls: calls.append(1))
        assert torch.equal(other(*args), layer(*args))
        assert calls
        assert "tol=1e-09" in repr(other)


def test_graphs_of_a_batch_are_independent(make_layer):
    graphs = [labelled_graph(size) for size in (8, 15)]
    batch = Batch.from_data_list(
        [Data(y=y, edge_index=e, edge_weight=w, num_nodes=len(y)) for y, e, _, w in graphs]
    )
    layer = make_layer()
    out = layer(batch.y, batch.edge_index, edge_weight=batch.edge_weight)
    torch.testing.assert_close(out, torch.cat([layer(*graph) for graph in graphs]))


def test_in_a_compiled_sequential_model():
    y, edge_index, mask, _ = labelled_graph()
    model = Sequential(
        "x, edge_index, y, mask, weight",
        [
            (GCNConv(4, 3), "x, edge_index -> x"),
            (torch.nn.Softmax(dim=1), "x -> x"),
            (HarmonicPropagation(), "y, edge_index, mask, weight, x -> x"),
        ],
    )

    def loss(x):
        return laplacian_penalty(model(x, edge_index, y, mask, None), edge_index)

    x = torch.randn(12, 4, requires_grad=True)
    (expected,) = torch.autograd.grad(loss(x), x)
    assert expected.any()
    compiled = torch.compile(loss, backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(x), x)[0], expected)


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without")
def test_on_neighbor_samples(make_layer):
    pytest.importorskip("torch_sparse")
    y, edge_index, _, _ = labelled_graph(30)
    data = Data(y=y, edge_index=edge_index.contiguous(), num_nodes=30)
    layer = make_layer("abstain", num_classes=3)
    whole = next(iter(NeighborLoader(data, [-1] * 6, batch_size=5, subgraph_type="bidirectional")))
    expected = layer(y, edge_index)[whole.n_id]
    torch.testing.assert_close(layer(whole.y, whole.edge_index), expected, atol=1e-3, rtol=0)
    directed = next(iter(NeighborLoader(data, [2], batch_size=5)))
    with pytest.raises(ValueError, match="bidirectional"):
        layer(directed.y, directed.edge_index)


def test_a_checked_graph_follows_learned_weights(make_layer):
    y, edge_index, mask, weight = labelled_graph()
    layer, graph = make_layer(), UndirectedGraph(edge_index, weight.requires_grad_(), len(y))
    with torch.no_grad():
        layer(y, graph)
    for step in (0, 1, 0):
        outs = [layer(y, graph), layer(y, edge_index, mask, weight)]
        torch.testing.assert_close(*outs)
        torch.testing.assert_close(*(torch.autograd.grad(o.square().sum(), weight) for o in outs))
        weight.data += step * torch.rand_like(weight)


NOT_PROBABILITIES = {
    "log-probabilities": (lambda p: p.log(), "exp to log-probabilities"),
    "logits": (lambda p: 3 * torch.randn_like(p), "softmax"),
    "positive logits": (lambda p: p + 2, "softmax"),
    "percentages": (lambda p: 100 * p, "probabilities"),
    "NaN": (lambda p: p.index_fill(0, torch.tensor(7), torch.nan), "prediction has a NaN.*row 7"),
    "sigmoid": (lambda p: p[:, :1], "sigmoid"),
    "flat sigmoid": (lambda p: p[:, 0], "sigmoid"),
}


@pytest.mark.parametrize("layer", [HarmonicPropagation(), SpreadingPropagation()])
@pytest.mark.parametrize("name", NOT_PROBABILITIES)
def test_a_prediction_must_hold_probabilities(layer, name):
    change, message = NOT_PROBABILITIES[name]
    with pytest.raises(ValueError, match=message):
        layer(*labelled_graph(), change(torch.randn(12, 3).softmax(dim=1)))


@pytest.mark.parametrize("layer", [HarmonicPropagation(), SpreadingPropagation()])
def test_a_prediction_may_be_any_block_of_columns(layer):
    edge_index, y, prob = labelled_graph()[1], torch.full((12,), -1), torch.rand(12, 7).double()
    blocks = [layer(y, edge_index, prediction=block) for block in prob.split(3, dim=1)]
    torch.testing.assert_close(torch.cat(blocks, dim=1), layer(y, edge_index, prediction=prob))


def test_a_prediction_must_have_num_classes_columns():
    with pytest.raises(ValueError, match=r"shape \[12, 4\]"):
        HarmonicPropagation(num_classes=4)(*labelled_graph(), torch.rand(12, 3))


def test_repr_shows_every_setting(make_layer):
    layer = make_layer()
    for base in (type(layer), PoissonPropagation):
        for name in inspect.signature(base).parameters.keys() - {"kwargs"}:
            assert f"{name}={getattr(layer, name)!r}" in repr(layer)
