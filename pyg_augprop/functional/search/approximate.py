"""Approximate neighbour search by a FAISS inverted-file index."""

import logging
from importlib.util import find_spec

import torch
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.functional.search.exact import exact_search

log = logging.getLogger(__name__)

_TARGET_RECALL = 0.965  # Three standard errors of the sample above the promised 0.95.
_SAMPLE = 2000


def has_faiss() -> bool:
    return find_spec("faiss") is not None


def approximate_search(x: Tensor, query: Tensor, k: int) -> Tensor:
    """Returns ``[Q, k]`` near rows of ``x``, probing as many lists as the recall needs."""
    if not has_faiss():
        raise ImportError("backend='faiss' needs FAISS: pip install faiss-cpu")
    import faiss

    centre = x.mean(dim=0)
    points = (x - centre).float().cpu().contiguous()
    queries = points if query is x else (query - centre).float().cpu().contiguous()
    lists = max(1, min(int(2 * len(x) ** 0.5), len(x) // 40))
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(x.size(1)), x.size(1), lists)
    index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = 48, 1
    index.train(points.numpy())
    index.add(points.numpy())

    probes = points[sample(len(x), _SAMPLE, seeded(0), points.device)]
    truth = exact_search(points, probes, k, None)
    radius = (points[truth] - probes.unsqueeze(1)).square().sum(dim=2).amax(dim=1, keepdim=True)
    while True:
        # By distance, so that ties count. The first hit is the sampled point itself.
        distance = torch.from_numpy(index.search(probes.numpy(), k)[0])[:, min(1, k - 1) :]
        recall = float((distance <= radius * (1 + 1e-5)).float().mean())
        if recall >= _TARGET_RECALL or index.nprobe == lists:
            break
        index.nprobe = min(lists, int(index.nprobe * 1.25) + 1)
    log.info(
        f"Searching {len(x):,} points approximately: recall {recall:.3f} on a sample, "
        f"with {index.nprobe} of {lists} lists"
    )

    # Queries of one list probe the same lists, which then stay in the cache.
    home = torch.from_numpy(index.quantizer.search(queries.numpy(), 1)[1][:, 0])
    found = home.new_empty(len(queries), k)
    for part, rows in enumerate(parts := home.argsort().split(2**14)):
        progress.reached(part / len(parts))
        found[rows] = torch.from_numpy(index.search(queries[rows].numpy(), k)[1])
    if (short := found[:, -1] < 0).any():  # The probed lists held fewer than k points.
        found[short] = exact_search(points, queries[short], k, None)
    return found.to(x.device)
