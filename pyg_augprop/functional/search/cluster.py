"""Neighbour search by torch-cluster."""

from functools import cache

import torch
from torch import Tensor

_MAX_CUDA_K = 100  # torch-cluster keeps its candidates in arrays of this size.
_MINIBATCH_NODES = 8192


def suits_torch_cluster(x: Tensor, k: int) -> bool:
    """Tells whether this is a minibatch graph on CUDA that torch-cluster can build."""
    fits = x.is_cuda and len(x) <= _MINIBATCH_NODES and k < _MAX_CUDA_K
    return fits and _has_cuda_kernels()


@cache
def _has_cuda_kernels() -> bool:
    try:
        import torch_cluster  # noqa: F401  It registers its operators.
    except ImportError, OSError, RuntimeError:  # Absent, or built for another torch or CUDA.
        return False
    return torch.ops.torch_cluster.cuda_version() != -1


def cluster_search(x: Tensor, k: int) -> Tensor:
    """Returns ``[..., N, k]`` nearest rows, own row included, for sets of ``N`` points."""
    try:
        import torch_cluster
    except ImportError as error:
        raise ImportError(
            "backend='torch_cluster' needs torch-cluster, which compiles against your torch: "
            "pip install setuptools wheel && pip install --no-build-isolation torch-cluster"
        ) from error
    if x.is_cuda and not _has_cuda_kernels():
        return cluster_search(x.cpu(), k).to(x.device)
    if x.is_cuda and k > _MAX_CUDA_K:
        raise ValueError(
            f"torch-cluster finds at most {_MAX_CUDA_K - 1} neighbours on CUDA. "
            "Use backend='exact'."
        )
    size = x.size(-2)
    points = x.reshape(-1, x.size(-1))
    if x.is_cuda:  # Its kernel takes a squared distance of 1e10 for infinity.
        points = torch.ldexp(points, -points.abs().max().frexp().exponent)
    batch = torch.arange(len(points), device=x.device) // size
    neighbour, query = torch_cluster.knn_graph(points, k, batch, loop=True)
    return (neighbour[query.argsort(stable=True)] % size).view(*x.shape[:-1], k)
