from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from pyg_augprop import UndirectedGraph, dirichlet_energy, gaussian_weights, laplacian_penalty
from tests.graphs import dense_laplacian, dense_weights, path, random_graph, undirected


def test_self_loops_cost_nothing():
    edge_index = torch.tensor([[0, 1, 0], [1, 0, 0]])
    assert laplacian_penalty(torch.eye(2), edge_index, torch.tensor([2.0, 2, 7])) == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_matches_the_dense_oracle_on_a_directed_graph(device, as_adjacency, dtype):
    edge_index = (torch.rand(20, 20) < 0.3).nonzero().T
    weight, prob = torch.rand(edge_index.size(1), dtype=dtype), torch.rand(20, 3, dtype=dtype)
    laplacian = dense_laplacian(edge_index, weight, 20).to(dtype)
    trace = (prob.T @ laplacian @ prob).trace()
    scaled = prob / laplacian.diag().sqrt()[:, None]
    normalised = (scaled.T @ laplacian @ scaled).trace()
    args = (prob, *as_adjacency(edge_index, weight, 20))
    with torch.autocast(device):
        torch.testing.assert_close(laplacian_penalty(*args), trace / 400)
        torch.testing.assert_close(dirichlet_energy(*args), trace / 2)
        by_weight = laplacian_penalty(*args, normalization="weight")
        torch.testing.assert_close(by_weight, trace / weight.sum())
        torch.testing.assert_close(laplacian_penalty(*args, laplacian="sym"), normalised / 400)


@pytest.mark.parametrize("laplacian", ["combinatorial", "sym"])
@pytest.mark.parametrize("normalization", ["weight", "class"])
def test_first_and_second_derivatives(device, normalization, laplacian):
    edge_index = torch.randint(6, (2, 20))
    inputs = [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in [(6, 2), 20]]

    def penalty(prob, weight):
        return laplacian_penalty(
            prob, edge_index, weight, normalization=normalization, laplacian=laplacian
        )

    assert gradcheck(penalty, inputs, nondet_tol=1e-12)
    assert gradgradcheck(penalty, inputs, nondet_tol=1e-12)


def test_smooth_values_do_not_cancel():
    edge_index, weight = random_graph(50, dtype=torch.float32)
    assert laplacian_penalty(torch.full((50, 3), 1 / 3), edge_index, weight) == 0
    energy = dirichlet_energy(torch.linspace(0, 1, 50_001), path(50_001))
    assert float(energy) == pytest.approx(1e-5, rel=1e-3)


def test_sees_a_graph_that_was_edited_in_place():
    edge_index, weight, f = path(3), torch.ones(4), torch.tensor([0.0, 1, 3])
    assert dirichlet_energy(f, edge_index, weight) == 2.5
    weight.numpy()[:] = 2
    assert dirichlet_energy(f, edge_index, weight) == 5
    edge_index.numpy()[edge_index.numpy() == 1] = 0
    assert dirichlet_energy(f, edge_index, weight) == 9


@pytest.mark.parametrize("size", [0, 3])
def test_no_edges(size):
    empty = torch.empty(2, 0, dtype=torch.long)
    assert laplacian_penalty(torch.rand(size, 2), empty, normalization="weight") == 0


@pytest.mark.parametrize("learned", [True, False])
@pytest.mark.parametrize("normalization", ["weight", "class"])
def test_compiles_without_a_graph_break(normalization, learned):
    edge_index, weight = random_graph(12)
    logits = torch.randn(12, 3, dtype=torch.float64, requires_grad=True)

    def loss(logits, weight):
        return laplacian_penalty(logits.softmax(1), edge_index, weight, normalization=normalization)

    inputs = (logits, weight.requires_grad_(learned))
    varied = inputs[: 1 + learned]
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    expected = torch.autograd.grad(loss(*inputs), varied)
    torch.testing.assert_close(torch.autograd.grad(compiled(*inputs), varied), expected)


@pytest.mark.parametrize(
    ("edge_index", "weight", "message"),
    [
        (path(2), torch.tensor([1.0, -1]), "non-negative"),
        (path(2), torch.tensor([1.0, torch.nan]), "edge 1"),
        (path(2), torch.ones(3), "one value for each edge"),
        (path(3), None, "node 2"),
        (torch.ones(2, 2).to_sparse(), torch.ones(4), "beside a sparse matrix"),
    ],
)
def test_bad_graphs(edge_index, weight, message):
    with pytest.raises(ValueError, match=message):
        laplacian_penalty(torch.eye(2), edge_index, weight)


def test_takes_a_checked_graph(device):
    (edge_index, weight), f = random_graph(9), torch.rand(9, 2, dtype=torch.float64)
    graph = UndirectedGraph(edge_index, weight.requires_grad_(), 9)
    for function in (dirichlet_energy, partial(laplacian_penalty, normalization="weight")):
        outs = [function(f, graph), function(f, edge_index, weight)]
        torch.testing.assert_close(*outs)
        torch.testing.assert_close(*(torch.autograd.grad(out, weight) for out in outs))
    assert torch.equal(gaussian_weights(f, graph), gaussian_weights(f, edge_index))
    for args in [(f, graph, weight), (f[1:], graph)]:
        with pytest.raises(ValueError, match="its own weights, and needs 9 rows"):
            laplacian_penalty(*args)


by_class = partial(laplacian_penalty, normalization="class")


def dense_by_class(prob, edge_index, weight, laplacian="combinatorial"):
    matrix = dense_weights(edge_index, weight, len(prob))
    degree = matrix.sum(dim=1, keepdim=True)
    step = matrix / ((degree * degree.T).sqrt() if laplacian == "sym" else degree)
    return ((prob * (1 - step @ prob)).sum(0) / (prob * (1 - prob.mean(0))).sum(0)).mean()


@pytest.mark.parametrize("laplacian", ["combinatorial", "sym"])
@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_the_class_form_matches_its_oracle_and_skips_isolated_nodes(device, laplacian, scale):
    (edge_index, weight), prob = random_graph(20), torch.randn(23, 4).softmax(dim=1)
    with torch.autocast(device):
        found = by_class(prob, edge_index, weight.float() * scale, laplacian=laplacian)
    expected = dense_by_class(prob[:20].double(), edge_index, weight, laplacian)
    torch.testing.assert_close(found, expected.float())


@pytest.mark.parametrize("laplacian", ["combinatorial", "sym"])
@pytest.mark.parametrize("lead", [0.0, 4.0])
def test_the_class_form_s_derivatives_with_fixed_weights(device, laplacian, lead):
    edge_index, weight = torch.randint(6, (2, 20)), torch.rand(20, dtype=torch.float64)
    logits = torch.randn(3, 8, dtype=torch.float64).T + torch.tensor([lead, 0, 0])
    penalty = partial(by_class, edge_index=edge_index, edge_weight=weight, laplacian=laplacian)
    prob = logits.softmax(dim=1).requires_grad_()
    assert gradcheck(penalty, prob, check_forward_ad=True, nondet_tol=1e-12)
    assert gradgradcheck(penalty, prob, nondet_tol=1e-12)
    learned = penalty(prob, edge_weight=weight.clone().requires_grad_())
    torch.testing.assert_close(penalty(prob), learned)


def test_the_class_form_stays_exact_when_one_class_holds_nearly_all():
    edge_index, weight = random_graph(200)
    prob = (torch.randn(200, 3) + torch.tensor([12.0, 0, 0])).softmax(dim=1).requires_grad_()
    found = by_class(prob, edge_index, weight.float())
    expected = by_class(prob.double(), edge_index, weight.requires_grad_())
    torch.testing.assert_close(found, expected.float())
    gradients = (torch.autograd.grad(out, prob)[0] for out in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("argnums", [0, (0, 2)])
def test_the_class_form_under_torch_func(argnums):
    (edge_index, weight), prob = random_graph(6), torch.rand(6, 2, dtype=torch.float64)
    found, expected = (
        torch.func.hessian(form, argnums=argnums)(prob, edge_index, weight)
        for form in (by_class, dense_by_class)
    )
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("logits", [[0.0, 0, 0], [3, 1, 0], [20, 0, 0], [200, 0, 0]])
def test_no_constant_prediction_beats_chance(logits):
    prob = torch.tensor([logits] * 30).float().softmax(dim=1).requires_grad_()
    penalty = by_class(prob, *random_graph(30, dtype=torch.float32))
    assert penalty.item() == pytest.approx(1, abs=1e-4)
    assert torch.autograd.grad(penalty, prob)[0].isfinite().all()


def test_separate_classes_cost_nothing_at_any_sizes():
    edge_index = torch.cat([path(98), undirected((98, 99))], dim=1)
    assert by_class(torch.eye(2)[(torch.arange(100) >= 98).long()], edge_index) < 1e-5
    assert by_class(torch.eye(2), path(1)) == by_class(torch.ones(0, 2), path(1)) == 1


def test_the_class_form_sees_a_graph_that_was_edited_in_place():
    (edge_index, weight), prob = random_graph(9), torch.rand(9, 2, dtype=torch.float64)
    for laplacian in ("combinatorial", "combinatorial", "sym"):
        weight[0] += 1
        found = by_class(prob, edge_index, weight, laplacian=laplacian)
        torch.testing.assert_close(found, dense_by_class(prob, edge_index, weight, laplacian))


def test_the_class_form_refuses_logits():
    with pytest.raises(ValueError, match="Apply a softmax"):
        by_class(torch.randn(5, 3), path(5))
