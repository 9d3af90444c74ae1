"""Tables of nearest neighbours, each by the search that suits it."""

import math
import operator

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.checks import check_positive
from pyg_augprop.functional.checks import check_finite, full_precision, working_dtype
from pyg_augprop.functional.search import tree
from pyg_augprop.functional.search.approximate import approximate_search
from pyg_augprop.functional.search.cluster import cluster_search, suits_torch_cluster
from pyg_augprop.functional.search.exact import direct_search, exact_search, padded_search
from pyg_augprop.functional.search.rounding import precisions
from pyg_augprop.functional.transformable import transformable

BACKENDS = ("auto", "exact", "torch_cluster", "faiss")
_SMALL_TREE = 128  # A tree does not pay for graphs with fewer points.
_SMALL_GRAPH_WORK = 2**22  # Graphs below this many subtractions are searched side by side.
_LARGEST_PADDED = 4096  # A larger graph keeps a GPU busy by itself.


@torch.compiler.disable
@transformable
def nearest_neighbors(x: Tensor, query: Tensor, k: int, *, cosine: bool = False) -> Tensor:
    """Finds the exact nearest rows of ``x`` for separate queries.

    Args:
        x: Points, of shape ``[N, D]`` or ``[N]``.
        query: Queries, of shape ``[Q, D]`` or ``[Q]``.
        k: The number of neighbours.
        cosine: Ranks by cosine similarity and not by Euclidean distance.

    Returns:
        ``[Q, min(k, N)]`` row numbers, in any order within a query.

    Example:
        >>> import torch
        >>> from pyg_augprop import nearest_neighbors
        >>> nearest_neighbors(torch.tensor([0.0, 1.0, 3.0]), torch.tensor([2.5]), k=1)
        tensor([[2]])
    """
    check_positive(k=operator.index(k))
    x, query = as_points(x, query, cosine=cosine)
    with full_precision(x):
        return _search_queries(x, query, k, ranked=False)


def neighbor_table(
    x: Tensor, k: int, batch: Tensor | None, backend: str, distributed: bool, ranked: bool
) -> Tensor:
    """Returns each point's nearest others, padded with -1. ``ranked`` puts the nearest first."""
    if backend == "auto":
        backend = "torch_cluster" if suits_torch_cluster(x, k) else "exact"
    with full_precision(x):
        if batch is None or len(x) == 0:
            return _search_graph(x, k, backend, ranked, distributed)
        found = _search_batch(x, x, k + 1, batch, batch, backend, ranked)
    return _drop_own(found, torch.arange(len(x), device=x.device))


def query_table(
    x: Tensor, query: Tensor, k: int, batch_x: Tensor | None, batch_y: Tensor | None
) -> Tensor:
    """Returns each query's nearest rows of ``x``, nearest first and padded with -1."""
    with full_precision(x):
        if batch_x is None or batch_y is None or len(query) == 0:
            return _search_queries(x, query, k, ranked=True)
        return _search_batch(x, query, k, batch_x, batch_y, "exact", ranked=True)


def as_points(*tensors: Tensor, cosine: bool = False, rescale: bool = True) -> list[Tensor]:
    """Returns checked, detached matrices whose Euclidean distances are safe to square."""
    dtype = working_dtype(*(t if t.is_floating_point() else t.double() for t in tensors))
    points = []
    for x in tensors:
        if x.dim() not in (1, 2) or x.shape[1:] == (0,):
            raise ValueError(f"Points must have shape [N, D] or [N] (got {list(x.shape)})")
        points.append((x.unsqueeze(1) if x.dim() == 1 else x).detach().to(dtype).contiguous())
    if len(widths := {x.size(1) for x in points}) > 1:
        raise ValueError(f"Points and queries must have one width (got {sorted(widths)})")
    ends = [abs(float(end)) for x in points if x.numel() for end in x.aminmax()]
    if not all(map(math.isfinite, ends)):
        for x in points:
            check_finite(x, "x")
    if cosine:
        return _directions(points)
    largest = max(ends, default=0.0)
    if largest > 1e10 or 0 < largest < 1e-6:
        # Dividing by a power of two changes no ranking.
        scale = 2.0 ** -math.frexp(largest)[1] if rescale else 1
        return [x.double() * scale for x in points]
    return points


def _directions(points: list[Tensor]) -> list[Tensor]:
    """Scales rows to unit length. Zero rows get an axis of their own, at right angles to all."""
    largest = [x.abs().amax(dim=1, keepdim=True) for x in points]
    zero = [size == 0 for size in largest]
    points = [F.normalize(x / (size + z)) for x, size, z in zip(points, largest, zero, strict=True)]
    if not any(z.any() for z in zero):
        return points
    return [torch.cat([x, z], dim=1) for x, z in zip(points, zero, strict=True)]


def _suits_tree(x: Tensor) -> bool:
    return x.is_cpu and x.size(-1) <= tree.MAX_DIM


def _suits_padding(x: Tensor) -> bool:
    return not x.is_cpu and x.dtype == torch.float32 and x.dtype in precisions(x.device)


def _search_queries(x: Tensor, query: Tensor, k: int, ranked: bool) -> Tensor:
    k = min(k, len(x))
    if k == 0 or len(query) == 0:
        return torch.empty(len(query), k, dtype=torch.long, device=x.device)
    if _suits_tree(x):
        return tree.tree_search(x, query, k)
    return exact_search(x, query, k, None, ranked)


def _search_graph(
    x: Tensor, k: int, backend: str, ranked: bool, distributed: bool = False
) -> Tensor:
    k = min(k, len(x) - 1)
    own = torch.arange(len(x), device=x.device)
    if k <= 0:
        return own.new_empty(len(x), 0)
    if backend == "torch_cluster":
        return _drop_own(cluster_search(x, k + 1), own)

    ranks = dist.get_world_size() if distributed and dist.is_initialized() else 1
    query = x
    if ranks > 1:
        share = -(-len(x) // ranks)  # Equal shares: the last repeats its last row.
        own = (own[:share] + share * dist.get_rank()).clamp(max=len(x) - 1)
        query = x[own]
    if backend == "faiss":
        found = _drop_own(approximate_search(x, query, k + 1), own)
    elif _suits_tree(x):
        found = _drop_own(tree.tree_search(x, query, k + 1), own)
    else:
        found = exact_search(x, query, k, own, ranked)
    if ranks == 1:
        return found
    shares = [torch.empty_like(found) for _ in range(ranks)]
    dist.all_gather(shares, found.contiguous())
    return torch.cat(shares)[: len(x)]


def _search_batch(
    x: Tensor, query: Tensor, k: int, batch_x: Tensor, batch_y: Tensor, backend: str, ranked: bool
) -> Tensor:
    """Searches graphs of equal size together. A query that is a point finds itself too."""
    graph_x, order_x = batch_x.sort(stable=True)
    graph_y, order_y = (graph_x, order_x) if batch_y is batch_x else batch_y.sort(stable=True)
    graphs, asking = graph_y.unique_consecutive(return_counts=True)
    starts_x, starts_y = torch.searchsorted(graph_x, graphs), asking.cumsum(0) - asking
    sizes = torch.searchsorted(graph_x, graphs, right=True) - starts_x
    found = order_x.new_full((len(query), min(k, int(sizes.max()))), -1)
    same = query is x and batch_y is batch_x

    def rows_of(chosen: Tensor) -> tuple[Tensor, Tensor]:
        asked = order_y[chosen.repeat_interleave(asking)]
        return asked if same else order_x[torch.isin(graph_x, graphs[chosen])], asked

    done = (sizes >= max(k, _SMALL_TREE)) & (backend == "exact" and _suits_tree(x))
    if done.any():
        (rows, asked), spacing = rows_of(done), tree.spacing(x, query)
        points = tree.set_apart(x[rows], sizes[done], spacing)
        queries = points if same else tree.set_apart(query[asked], asking[done], spacing)
        found[asked] = rows[tree.tree_search(points, queries, k)]

    # A GPU is idle on one graph at a time. Graphs within a factor of two share a padded size.
    if backend == "exact" and _suits_padding(x):
        longer = sizes.maximum(asking)
        scales = longer.float().log2().ceil() * (sizes > k) * (longer <= _LARGEST_PADDED) * ~done
        for scale in scales[scales > 0].unique():
            rows, asked = rows_of(alike := scales == scale)
            points = x[rows]
            queries = points if same else query[asked]
            local, proven = padded_search(points, queries, k, sizes[alike], asking[alike], ranked)
            found[asked] = rows[local]
            done[alike] = ~torch.isin(graphs[alike], batch_y[asked[~proven]])

    shapes = (sizes * (len(query) + 1) + asking) * ((sizes > 0) & ~done)
    for shape in shapes[shapes > 0].unique().tolist():
        size, count = divmod(shape, len(query) + 1)
        rows = order_x[starts_x[shapes == shape, None] + torch.arange(size, device=x.device)]
        asked = order_y[starts_y[shapes == shape, None] + torch.arange(count, device=x.device)]
        points = x[rows]
        local = _search_alike(
            points, points if same else query[asked], min(k, size), backend, ranked
        )
        found[asked.flatten(), :size] = rows.gather(1, local.flatten(1)).view(asked.numel(), -1)
    return found


def _search_alike(x: Tensor, query: Tensor, k: int, backend: str, ranked: bool) -> Tensor:
    """Returns ``[G, Q, k]`` rows for ``G`` sets of points ``[G, N, D]`` and queries."""
    if backend == "torch_cluster":
        return cluster_search(x, k)
    if x.size(1) * query.size(1) * max(x.size(2), 64) <= _SMALL_GRAPH_WORK:
        return direct_search(x, query, k, None)
    if query is not x:
        return torch.stack(
            [_search_queries(*pair, k, ranked) for pair in zip(x, query, strict=True)]
        )
    own = torch.arange(x.size(1), device=x.device).unsqueeze(1)
    return torch.stack(
        [torch.cat([own, _search_graph(one, k - 1, backend, ranked)], 1) for one in x]
    )


def _drop_own(found: Tensor, own: Tensor) -> Tensor:
    """Drops each query's own row or, where duplicates crowded it out, its last neighbour."""
    is_own = found == own.unsqueeze(1)
    if is_own[..., 0].all():
        return found[..., 1:]
    return torch.where(is_own.cumsum(dim=-1)[..., :-1] > 0, found[..., 1:], found[..., :-1])
