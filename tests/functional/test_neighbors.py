import resource
import sys
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

from pyg_augprop import knn_graph, nearest_neighbors
from pyg_augprop.functional import neighbors
from pyg_augprop.functional.search import cluster, exact, shortlist


def neighbours(edge_index, node):
    return sorted(edge_index[0, edge_index[1] == node].tolist())


def true_distances(a, b):
    return torch.cdist(a.double(), b.double(), compute_mode="donot_use_mm_for_euclid_dist")


def assert_exact(x, k, edge_index, batch=None):
    distance = true_distances(x, x).fill_diagonal_(torch.inf)
    if batch is not None:
        distance[batch != batch[:, None]] = torch.inf
    expected = distance.topk(k, largest=False).values
    found = torch.full_like(distance, torch.inf)
    found[edge_index[1], edge_index[0]] = distance[edge_index[1], edge_index[0]]
    assert edge_index.size(1) == expected.isfinite().sum()
    torch.testing.assert_close(found.topk(k, largest=False).values, expected, rtol=1e-5, atol=0)
    lengths, next_query = distance[edge_index[1], edge_index[0]], edge_index[1].diff() > 0
    assert (next_query | (lengths[1:] >= lengths[:-1] * (1 - 1e-5))).all()


@pytest.fixture(params=[0, 12], ids=["narrow", "wide"])
def points(request, device):
    """Pads points with zero columns, to reach the tree and the product with one case."""
    return lambda x: F.pad(torch.as_tensor(x).reshape(len(x), -1), (0, request.param))


def test_large_k(points):
    assert neighbours(knn_graph(points(torch.arange(150.0)), 120), 0) == list(range(1, 121))


def test_duplicates(points, backend):
    edge_index = knn_graph(points([0.0, 0, 0, 0, 5]), 2, backend=backend)
    assert edge_index.size(1) == 10
    assert (edge_index[0] != edge_index[1]).all()


def test_cosine(points, backend):
    x = points([[1.0, 0], [100, 1], [1, 1]])
    assert neighbours(knn_graph(x, 1, cosine=True, backend=backend), 0) == [1]


def test_a_zero_vector_has_no_cosine_similarity():
    x = torch.tensor([[1.0, 0], [0, 0], [1, 3]])
    assert neighbours(knn_graph(x, 1, cosine=True), 0) == [2]
    assert nearest_neighbors(x[1:], x[:1], 1, cosine=True).item() == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.long])
def test_other_dtypes(points, backend, dtype):
    assert knn_graph(points([0, 300, 700]).to(dtype), 1, backend=backend)[0].tolist() == [1, 0, 1]


def test_large_offset(points, backend):
    x = points(1e6 + torch.arange(30.0) ** 2)
    assert knn_graph(x, 1, backend=backend)[0].tolist() == [1, *range(29)]


def test_unsorted_batch(points, backend):
    edge_index = knn_graph(points([0, 0.1, 5, 5.1]), 1, torch.tensor([0, 1, 0, 1]), backend=backend)
    assert edge_index.tolist() == [[2, 3, 0, 1], [0, 1, 2, 3]]


@pytest.mark.parametrize(("size", "edges"), [(4, 12), (1, 0), (0, 0)])
def test_few_nodes(backend, size, edges):
    for batch in (None, torch.zeros(size, dtype=torch.long)):
        assert knn_graph(torch.randn(size, 20), 9, batch, backend=backend).shape == (2, edges)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_names_the_bad_row(value):
    x = torch.randn(9, 3)
    x[7, 1] = value
    with pytest.raises(ValueError, match="row 7"):
        knn_graph(x, 2)


def test_missing_back_end_says_how_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_cluster", None)
    with pytest.raises(ImportError, match="pip install"):
        knn_graph(torch.randn(5, 2), 2, backend="torch_cluster")


HARD_DATA = {
    "gaussian": lambda x: x,
    "float64": lambda x: x.double(),
    "offset": lambda x: x + 1e4,
    "one huge column": lambda x: x * torch.tensor([1e5] + [1.0] * 23),
    "distant clusters": lambda x: x * 1e-2 + 1e3 * torch.randn(3, 24)[torch.arange(len(x)) % 3],
    "beyond float64 products": lambda x: x.double() + 1e9 * (torch.arange(len(x)) % 2)[:, None],
    "outlier": lambda x: torch.cat([x[1:], x[:1] * 1e30]),
    "mixed norms": lambda x: x * torch.logspace(-4, 4, len(x))[:, None],
    "tiny": lambda x: x * 1e-30,
    "duplicates": lambda x: x[torch.arange(len(x)) % 5],
    "ties": lambda x: (x > 1.5).float(),
    "line": lambda x: torch.arange(len(x))[:, None] * x[:1],
}


@pytest.mark.parametrize("first", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", HARD_DATA)
def test_exact_on_hard_data(device, monkeypatch, name, first):
    for module in (shortlist, exact):
        monkeypatch.setattr(module, "tile_size", lambda _: 256)
    monkeypatch.setattr(exact, "precisions", lambda _: [first, torch.float64])
    monkeypatch.setattr(exact, "MAX_POINTS", 0)
    x = HARD_DATA[name](torch.randn(700, 24))
    assert_exact(x, 7, knn_graph(x, 7, backend="exact"))


@pytest.mark.parametrize("size", [300, 1024])
@pytest.mark.parametrize("name", HARD_DATA)
def test_exact_on_few_hard_points(device, name, size):
    x = HARD_DATA[name](torch.randn(size, 24))
    assert_exact(x, 7, knn_graph(x, 7, backend="exact"))


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_the_dense_oracle(device, backend, seed):
    torch.manual_seed(seed)
    size, dim, k = (int(torch.randint(1, top, ())) for top in (900, 40, 60))
    x = torch.randn(size + k, dim)
    batch = torch.randint(seed**2, (len(x),)) if seed % 2 else None
    with torch.autocast(device):
        edge_index = knn_graph(x, k, batch, backend=backend)
    assert_exact(x, k, edge_index, batch)


@pytest.mark.parametrize(
    ("size", "dim", "k"), [(2500, 16, 5), (1000, 16, 5), (300, 3, 4), (40, 200, 39), (40, 200, 50)]
)
def test_separate_queries(device, size, dim, k):
    x, query = torch.randn(size, dim), torch.randn(300, dim)
    expected = true_distances(query, x).topk(min(k, size), largest=False).indices
    assert torch.equal(nearest_neighbors(x, query, k).sort().values, expected.sort().values)


def test_a_batch_of_large_and_small_graphs(points):
    batch = torch.repeat_interleave(torch.tensor([300, 1, 4, 200, 50]))[torch.randperm(555)]
    x = points(torch.randn(555, 3))
    assert_exact(x, 6, knn_graph(x, 6, batch), batch)


@pytest.mark.parametrize("name", HARD_DATA)
def test_graphs_padded_to_one_size(device, monkeypatch, name):
    monkeypatch.setattr(neighbors, "_suits_padding", lambda x: x.dtype == torch.float32)
    batch = torch.repeat_interleave(torch.tensor([300, 1, 7, 8, 9, 260, 50]))[torch.randperm(635)]
    x = HARD_DATA[name](torch.randn(635, 24))
    assert_exact(x, 7, knn_graph(x, 7, batch, backend="exact"), batch)


def test_padded_graphs_with_separate_queries(device, monkeypatch):
    monkeypatch.setattr(neighbors, "_suits_padding", lambda x: True)
    x, query = torch.randn(400, 12), torch.randn(90, 12)
    batch_x, batch_y = torch.randint(5, (400,)), torch.randint(1, 5, (90,))
    distance = true_distances(query, x).masked_fill(batch_y[:, None] != batch_x, torch.inf)
    found = neighbors.query_table(x, query, 4, batch_x, batch_y)
    assert torch.equal(found, distance.topk(4, largest=False).indices)


@pytest.mark.parametrize(("size", "k"), [(700, 1), (700, 90), (700, 300), (257, 256)])
def test_lists_may_be_longer_than_a_tile(device, monkeypatch, size, k):
    for module in (shortlist, exact):
        monkeypatch.setattr(module, "tile_size", lambda _: 256)
    monkeypatch.setattr(exact, "MAX_POINTS", 0)
    x = torch.randn(size, 24)
    assert_exact(x, k, knn_graph(x, k, backend="exact"))


def test_a_share_of_the_queries_gives_the_same_rows():
    x, own = torch.randn(2500, 16).round()[torch.arange(3000) % 2500], torch.arange(700, 1500)
    whole = knn_graph(x, 5)[0].view(-1, 5)[own]
    assert torch.equal(exact.exact_search(x, x[own], 5, own).sort().values, whole.sort().values)


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has other units")
def test_memory_stays_far_below_n_squared():
    x = torch.randn(100_000, 9)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    edge_index = knn_graph(x, 1)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 2**20  # KiB
    assert edge_index[0, 0] == true_distances(x[:1], x[1:]).argmin() + 1


def test_approximate_recall(caplog):
    pytest.importorskip("faiss")
    x = torch.randn(6000, 6) @ torch.randn(6, 32)
    with caplog.at_level("INFO"):
        found = knn_graph(x, 10, backend="faiss")[0].view(-1, 10, 1)
    assert (found == knn_graph(x, 10)[0].view(-1, 1, 10)).any(dim=2).float().mean() >= 0.95
    assert "approximately" in caplog.text


@pytest.mark.parametrize("name", ["duplicates", "ties", "distant clusters", "line"])
def test_tied_points_are_kept_in_bounded_pieces(device, monkeypatch, name):
    for module in (shortlist, exact):
        monkeypatch.setattr(module, "tile_size", lambda _: 512)
    monkeypatch.setattr(exact, "MAX_POINTS", 0)
    monkeypatch.setattr(shortlist, "_MAX_GATHERED", 2**13)
    prune, held = shortlist._Shortlist._prune, []

    def counted(lists):
        held.append(sum(len(row) for row, _, _ in lists._entries))
        return prune(lists)

    monkeypatch.setattr(shortlist._Shortlist, "_prune", counted)
    x = HARD_DATA[name](torch.randn(700, 24))
    assert_exact(x, 7, knn_graph(x, 7, backend="exact"))
    assert max(held) <= 2 * 700 * (6 * 7 + 36) + 2**13  # Twice the full lists, and one piece.


@pytest.mark.parametrize(
    ("build", "suits"),
    [(12040, True), (-1, False), (OSError("undefined symbol"), False), (RuntimeError(), False)],
    ids=["CUDA", "CPU only", "another torch", "another CUDA"],
)
def test_torch_cluster_is_chosen_only_with_cuda_kernels(monkeypatch, tmp_path, build, suits):
    fails = isinstance(build, Exception)
    (tmp_path / "torch_cluster.py").write_text(f"raise {build!r}" if fails else "")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cluster, "_has_cuda_kernels", cluster._has_cuda_kernels.__wrapped__)
    monkeypatch.setattr(torch.ops.torch_cluster, "cuda_version", lambda: build, raising=False)
    with mock.patch.dict(sys.modules):
        sys.modules.pop("torch_cluster", None)
        assert cluster.suits_torch_cluster(mock.MagicMock(is_cuda=True), 10) == suits


def test_float32_is_not_trusted_at_reduced_precision():
    assert torch.float32 in exact.precisions(torch.device("cpu"))
    torch.set_float32_matmul_precision("medium")
    try:
        assert torch.float32 not in exact.precisions(torch.device("cpu"))
    finally:
        torch.set_float32_matmul_precision("highest")
