"""Neighbour search. FAISS trails these peers, and importing it would slow scikit-learn."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import torch
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from benchmarks.speed.timing import Race
from pyg_augprop import knn_graph

K = 10


def blocked(x: Tensor) -> Tensor:
    rows = max(256, (2**22 if x.is_cpu else 2**28) // len(x))
    out = x.new_empty(len(x), K + 1, dtype=torch.long)
    for block, part in zip(x.split(rows), out.split(rows), strict=True):
        part.copy_(torch.cdist(block, x).topk(K + 1, largest=False).indices)
    return out


def _peers(x: Tensor, *names: str, batch: Tensor | None = None) -> dict:
    array = x.cpu().numpy()
    peers = {
        "cdist + topk": partial(blocked, x),
        "scikit-learn": lambda: NearestNeighbors(n_neighbors=K, n_jobs=-1).fit(array).kneighbors(),
        "SciPy KDTree": lambda: KDTree(array).query(array, K + 1, workers=-1),
        "cdist + topk, a graph at a time": lambda: [
            blocked(part) for part in x.split(batch.bincount().tolist())
        ],
    }
    if find_spec("torch_cluster"):
        import torch_cluster

        peers["torch-cluster"] = partial(torch_cluster.knn_graph, x, K, batch, num_workers=2)
    ours = {"ours": partial(knn_graph, x, K, batch, backend="exact")}
    return ours | {name: peers[name] for name in names if name in peers}


def races(views: Tensor) -> Iterator[Race]:
    points, dense = views.flatten(0, 1), ("cdist + topk", "scikit-learn")
    for size in (512, 4096):
        yield Race(
            f"kNN, {size:,} x {points.size(1)}", _peers(points[:size], *dense, "torch-cluster")
        )
    yield Race(f"kNN, 20,000 x {points.size(1)}", _peers(points[:20_000], *dense))
    yield Race("kNN, 20,000 x 512, Gaussian", _peers(torch.randn(20_000, 512).to(points), *dense))

    axes = torch.pca_lowrank(points[:5000], 64)[2]
    for size, dim in ((100_000, 2), (50_000, 8)):
        peers = _peers(
            points[:size] @ axes[:, :dim], "SciPy KDTree", "scikit-learn", "torch-cluster"
        )
        yield Race(f"kNN, {size:,} x {dim}", peers)
    for graphs, smallest, dim in ((1000, 20, 3), (1000, 20, 64), (32, 512, 3)):
        batch = torch.repeat_interleave(torch.randint(smallest, 3 * smallest, (graphs,))).to(
            points.device
        )
        x = points[: len(batch)] @ axes[:, :dim]
        peers = _peers(x, "torch-cluster", "cdist + topk, a graph at a time", batch=batch)
        yield Race(f"kNN, {graphs:,} graphs of about {2 * smallest:,} x {dim}", peers)


def large_races(views: Tensor) -> Iterator[Race]:
    x = views.flatten(0, 1)[:100_000]
    yield Race(f"kNN, {len(x):,} x {x.size(1)}", _peers(x, "cdist + topk", "scikit-learn"))
