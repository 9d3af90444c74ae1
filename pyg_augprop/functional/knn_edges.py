"""``knn_graph`` and ``knn``, with the arguments and results of PyG's."""

import operator

import torch
from torch import Tensor

from pyg_augprop.checks import check_choice, check_positive
from pyg_augprop.functional.neighbors import BACKENDS, as_points, neighbor_table, query_table
from pyg_augprop.functional.transformable import transformable


@torch.compiler.disable
@transformable
def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
    *,
    backend: str = "auto",
    distributed: bool = False,
) -> Tensor:
    r"""Joins each point to its ``k`` nearest, or to all where there are fewer. It stands in for
    :func:`torch_geometric.nn.pool.knn_graph`, as in ``examples/dgcnn.py``.

    Args:
        x: Points, of shape ``[N, D]`` or ``[N]``. No gradient flows to them.
        k: The number of neighbours.
        batch: The graph that each point belongs to, in any order.
        loop: Counts each point as its own nearest neighbour.
        flow: ``"source_to_target"`` puts neighbours in row 0 and queries in row 1, and
            ``"target_to_source"`` the reverse.
        cosine: Ranks by cosine similarity and not by Euclidean distance.
        num_workers: Has no effect: the search uses torch's threads.
        batch_size: The number of graphs, against which ``batch`` is checked.
        backend: ``"exact"``, ``"torch_cluster"``, or ``"faiss"`` (approximate). ``"auto"``
            takes torch-cluster for minibatch graphs on CUDA if it can, and else ``"exact"``.
        distributed: Shares the queries among the ranks of :mod:`torch.distributed`. Every rank
            must make the same call, and gets the whole graph.

    Returns:
        ``edge_index``, sorted by query and then by distance.

    Example:
        >>> import torch
        >>> from pyg_augprop import knn_graph
        >>> knn_graph(torch.tensor([[0.0], [1.0], [3.0]]), k=1).tolist()
        [[1, 0, 1], [0, 1, 2]]
    """
    check_choice("flow", flow, ("source_to_target", "target_to_source"))
    check_choice("backend", backend, BACKENDS)
    check_positive(k=operator.index(k))
    (x,) = as_points(x, cosine=cosine)
    batch = checked_batch("batch", batch, x, batch_size)
    found = neighbor_table(x, k - 1 if loop else k, batch, backend, distributed, ranked=True)
    if loop:
        found = torch.cat([torch.arange(len(x), device=x.device).unsqueeze(1), found], dim=1)
    return table_edges(found, query_first=flow == "target_to_source")


@torch.compiler.disable
@transformable
def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    r"""Finds for each row of ``y`` the ``k`` nearest rows of ``x``, or all where there are fewer.
    It stands in for :func:`torch_geometric.nn.pool.knn`.

    Args:
        x: Points, of shape ``[N, D]`` or ``[N]``.
        y: Queries, of shape ``[Q, D]`` or ``[Q]``.
        k: The number of neighbours.
        batch_x: The graph that each point belongs to, in any order.
        batch_y: The graph that each query belongs to, in any order.
        cosine: Ranks by cosine similarity and not by Euclidean distance.
        num_workers: Has no effect: the search uses torch's threads.
        batch_size: The number of graphs, against which the batches are checked.

    Returns:
        ``[2, E]`` rows of ``y`` above rows of ``x``, sorted by query and then by distance.

    Example:
        >>> import torch
        >>> from pyg_augprop import knn
        >>> knn(torch.tensor([0.0, 1.0, 3.0]), torch.tensor([2.5]), k=2).tolist()
        [[0, 0], [2, 1]]
    """
    check_positive(k=operator.index(k))
    x, y = as_points(x, y, cosine=cosine)
    batch_x = checked_batch("batch_x", batch_x, x, batch_size)
    batch_y = checked_batch("batch_y", batch_y, y, batch_size)
    given = [batch for batch in (batch_x, batch_y) if batch is not None]
    if len(given) == 1 and given[0].any():
        raise ValueError("For several graphs, knn needs both batch_x and batch_y")
    return table_edges(query_table(x, y, k, batch_x, batch_y), query_first=True)


def checked_batch(
    name: str, batch: Tensor | None, x: Tensor, batch_size: int | None = None
) -> Tensor | None:
    """Returns the points' graph numbers, on their device."""
    if batch is None:
        return None
    if batch.shape != x.shape[:1]:
        raise ValueError(f"{name} must have shape [{len(x)}] (got {list(batch.shape)})")
    if batch_size is not None and len(batch) and batch.max() >= batch_size:
        raise ValueError(f"{name} names graph {int(batch.max())}, but batch_size is {batch_size}")
    return batch.to(x.device)


def table_edges(found: Tensor, query_first: bool) -> Tensor:
    """Turns a table of neighbours, which is padded with -1, into ``[2, E]`` edges."""
    query = torch.arange(len(found), device=found.device).unsqueeze(1).expand_as(found)
    edges = torch.stack([query, found] if query_first else [found, query]).flatten(1)
    return edges if (found[:, -1:] >= 0).all() else edges[:, found.flatten() >= 0]
