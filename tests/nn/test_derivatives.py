"""Every way of differentiating or batching a layer agrees with its dense oracle."""

from functools import partial

import pytest
import torch
from torch import func
from torch.autograd import forward_ad, functional
from torch.testing import assert_close
from torch_geometric.data import Data

from pyg_augprop import (
    AugmentationGraph,
    HarmonicPropagation,
    LaplacianReg,
    NotConvergedError,
    PoissonPropagation,
    PseudoLabel,
    SpreadingPropagation,
    UndirectedGraph,
    gaussian_weights,
    knn_graph,
    laplacian_penalty,
)
from tests import graphs

SIZE = 6


def penalty(prob, edge_index, mask, weight, **settings):
    return laplacian_penalty(prob, edge_index, weight, normalization="none", **settings)


def dense_penalty(prob, edge_index, mask, weight, sym=False):
    laplacian = graphs.dense_laplacian(edge_index, weight, SIZE)
    prob = prob * laplacian.diagonal().rsqrt()[:, None] if sym else prob
    return (prob * (laplacian @ prob)).sum()


def refined(prob, edge_index, mask, weight):
    return HarmonicPropagation(trust=0.5)(prob.flip(0), edge_index, mask, weight, prob)


def dense_refined(prob, edge_index, mask, weight):
    laplacian, fixed = graphs.dense_laplacian(edge_index, weight, SIZE), mask[:, None]
    pull = 0.5 * laplacian * torch.eye(SIZE)
    system = torch.where(fixed, torch.eye(SIZE), laplacian + pull)
    return system.inverse() @ torch.where(fixed, prob.flip(0), pull @ prob)


def halved(layer):
    return lambda prob, *args: layer(prob / 2, *args)


def by_entry(layer):
    return lambda y, edges, mask, weight: layer(y, edges, torch.stack([mask, ~mask], 1), weight)


LAYERS = {
    "penalty": (penalty, dense_penalty),
    "sym penalty": (partial(penalty, laplacian="sym"), partial(dense_penalty, sym=True)),
    "harmonic": (HarmonicPropagation(), graphs.dense_harmonic),
    "class mass": (halved(HarmonicPropagation(class_mass=True)), halved(graphs.dense_class_mass)),
    "by entry": (by_entry(HarmonicPropagation()), by_entry(graphs.dense_by_entry)),
    "refined": (refined, dense_refined),
    "poisson": (PoissonPropagation(), graphs.dense_poisson),
    "spreading": (SpreadingPropagation(direct=False), graphs.dense_spreading),
}


def dual(f, x, v):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent


def grad(f, x, create_graph=False):
    x = x if x.requires_grad else x.clone().requires_grad_()
    return torch.autograd.grad(f(x), x, create_graph=create_graph)[0]


def jvp(f, v):
    return lambda x: func.jvp(f, (x,), (v,))[1]


def batched_cotangents(f, x, v):
    out = f(x := x.clone().requires_grad_())
    return func.vmap(lambda g: torch.autograd.grad(out, x, g, retain_graph=True)[0])(v[:3])


def third(f, x, v):
    return grad(lambda x: grad(lambda x: grad(f, x, True) @ v, x, True) @ v, x)


MODES = {
    "jvp": lambda f, x, v: jvp(f, v)(x),
    "dual": dual,
    "grad": lambda f, x, v: func.grad(f)(x),
    "vmap": lambda f, x, v: func.vmap(f, in_dims=1)(torch.stack([x, v], dim=1)),
    "vmap of grad": lambda f, x, v: func.vmap(func.grad(f))(torch.stack([x, v])),
    "backward through vmap": lambda f, x, v: grad(lambda x: func.vmap(f)(x[None]).sum(), x),
    "backward through jvp": lambda f, x, v: grad(jvp(f, v), x),
    "jvp of jvp": lambda f, x, v: jvp(jvp(f, v), v.flip(0))(x),
    "grad of grad": lambda f, x, v: func.grad(lambda x: func.grad(f)(x) @ v)(x),
    "hessian": lambda f, x, v: func.hessian(lambda t: f(x + t[0] * v + t[1] * x))(0 * x[:2]),
    "vhp": lambda f, x, v: functional.vhp(f, x, v)[1],
    "hvp": lambda f, x, v: functional.hvp(f, x, v)[1],
    "dual over backward": lambda f, x, v: dual(partial(grad, f), x, v),
    "dual cotangent": lambda f, x, v: dual(lambda t: grad(lambda x: t * f(x), x), x[0], v[0]),
    "batched cotangents": batched_cotangents,
    "third derivative": third,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", LAYERS)
def test_matches_the_dense_oracle(name, mode):
    edge_index, mask = graphs.random_graph(SIZE)[0], torch.arange(SIZE) % 2 == 0
    x, v = 0.1 + 0.8 * torch.rand(2, 2 * SIZE + edge_index.size(1), dtype=torch.float64)

    def loss(layer, x):
        return layer(x[: 2 * SIZE].view(SIZE, 2), edge_index, mask, x[2 * SIZE :]).sin().sum()

    out, expected = (MODES[mode](partial(loss, layer), x, v) for layer in LAYERS[name])
    assert expected.any()
    assert_close(out, expected)


def by_y(layer, *graph):
    y, mask = torch.linspace(0, 1, 2 * SIZE).double().view(SIZE, 2), torch.arange(SIZE) < 3
    return func.grad(lambda y: layer(y, graph[0], mask, graph[1]).square().sum())(y)


@pytest.mark.parametrize("name", ["penalty", "spreading"])
def test_transforms_take_any_graph(name, as_adjacency):
    edges, (layer, oracle) = graphs.random_graph(SIZE), LAYERS[name]
    assert_close(by_y(layer, *as_adjacency(*edges, SIZE)), by_y(oracle, *edges))


@pytest.mark.parametrize("name", ["penalty", "spreading"])
def test_gradients_pass_a_transform_to_a_checked_graph(name):
    (edge_index, weight), (layer, oracle) = graphs.random_graph(SIZE), LAYERS[name]
    graph = UndirectedGraph(edge_index, weight.requires_grad_(), SIZE)
    outs = [by_y(layer, graph, None), by_y(oracle, edge_index, weight)]
    assert_close(*(torch.autograd.grad(out.square().sum(), weight) for out in outs))


def test_graphs_and_pseudo_labels_are_constants_under_a_transform():
    def loss(x):
        data = AugmentationGraph(3)(Data(x=x, prob=x.softmax(dim=1)))
        pseudo = PseudoLabel(0.4).from_probabilities(data.prob)
        voted = PseudoLabel()(pseudo.label, data.edge_index, None, data.edge_weight)
        near = PseudoLabel().from_features(pseudo.label, x)
        constant = gaussian_weights(x, knn_graph(x, 2)).sum() + (voted.weight + near.weight).sum()
        return LaplacianReg()(data).laplacian_reg * constant

    x, v = torch.randn(2, 20, 3, dtype=torch.float64)
    assert_close(func.grad(loss)(x), grad(loss, x))
    assert_close(jvp(loss, v)(x), (grad(loss, x) * v).sum())


def test_errors_keep_their_cause_under_a_transform():
    y, edge_index, weights = torch.tensor([0] + [-1] * 18 + [1]), graphs.path(20), torch.ones(2, 38)
    with pytest.raises(ValueError, match="non-negative"):
        func.vmap(partial(laplacian_penalty, y.float(), edge_index))(-weights)
    with pytest.raises(NotConvergedError):
        func.vmap(partial(HarmonicPropagation(max_iter=1, direct=False), y, edge_index, None))(
            weights
        )
    with pytest.raises(ValueError, match="holds a status"):
        func.vmap(lambda w: HarmonicPropagation().solve(y, edge_index, None, w).value)(weights)
    with pytest.raises(ValueError, match="outside the transform"):
        func.grad(lambda w: UndirectedGraph(edge_index, w, 20).degree.sum())(weights[0])


def test_an_overflowed_gradient_comes_back():
    weight = torch.ones(4, requires_grad=True)
    out = HarmonicPropagation()(torch.tensor([0, -1, 1]), graphs.path(3), None, weight)
    assert torch.autograd.grad(out[1, 0] * torch.inf, weight)[0].isnan().all()
