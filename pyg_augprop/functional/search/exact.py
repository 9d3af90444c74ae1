"""Exact neighbour search in bounded memory, by the same routine on every device.

A low-precision product gives a shortlist. An error bound says which entries are surely among the
nearest; the doubtful ones are measured exactly. Rows with more doubtful entries than the list
holds are searched again at the next precision, and in the end by differences alone.
"""

import torch
from torch import Tensor

from pyg_augprop.functional.pairs import pair_distances
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.functional.search.dense import MAX_POINTS, dense_candidates, padded_candidates
from pyg_augprop.functional.search.rounding import Candidates, RoundedPoints, precisions
from pyg_augprop.functional.search.shortlist import tile_size, tiled_candidates
from pyg_augprop.functional.sorting import sort_rows

_DIRECT_WORK = 2**20  # Up to this many subtractions, setting up a product does not pay.


def exact_search(
    x: Tensor, query: Tensor, k: int, own: Tensor | None, ranked: bool = False
) -> Tensor:
    """Returns the ``[Q, k]`` nearest rows of ``x``, where query ``i`` skips row ``own[i]``.

    ``ranked`` puts the nearest first, which leaves more entries in doubt.
    """
    if x.numel() * len(query) <= _DIRECT_WORK:
        return direct_search(x, query, k, own)
    if len(x) <= tile_size(x.device):
        return _search_by_precision(x, query, k, own, ranked)

    # In a random order each tile is a fair sample, so the limits tighten at once.
    order = sample(len(x), len(x), seeded(0), x.device)
    position = torch.empty_like(order).scatter_(0, order, torch.arange(len(x), device=x.device))
    shuffled = x.index_select(0, order)
    if own is None:
        return order[_search_by_precision(shuffled, query, k, None, ranked)]
    if query is x:
        return order[_search_by_precision(shuffled, shuffled, k, own, ranked)][position]
    return order[_search_by_precision(shuffled, query, k, position[own], ranked)]


def padded_search(
    x: Tensor, query: Tensor, k: int, sizes: Tensor, asking: Tensor, ranked: bool
) -> tuple[Tensor, Tensor]:
    """Searches float32 graphs of over ``k`` points at once. Also marks the proven queries."""
    centres = x[sizes.cumsum(0) - sizes]  # Any of a graph's points keeps its norms small.
    points = queries = RoundedPoints(x, centres.repeat_interleave(sizes, 0), x.dtype)
    if query is not x:
        queries = RoundedPoints(query, centres.repeat_interleave(asking, 0), x.dtype)
    candidates = padded_candidates(points, queries, k, sizes, asking)
    nearest, proven, _ = _settle(candidates, k, x, query, ranked)
    return nearest, proven


def direct_search(x: Tensor, query: Tensor, k: int, own: Tensor | None) -> Tensor:
    """Searches by differences alone. Leading dimensions are independent sets of points."""
    step = max(1, 2**24 // x[..., 0].numel())
    found = []
    for start in range(0, query.size(-2), step):
        block = query[..., start : start + step, :]
        distance = torch.cdist(block, x, compute_mode="donot_use_mm_for_euclid_dist")
        if own is not None:
            rows = torch.arange(block.size(-2), device=x.device)
            distance[..., rows, own[start : start + step]] = torch.inf
        found.append(distance.topk(k, largest=False).indices)
    return torch.cat(found, dim=-2)


def _search_by_precision(
    x: Tensor, query: Tensor, k: int, own: Tensor | None, ranked: bool
) -> Tensor:
    attempts = [(tiled_candidates, dtype) for dtype in precisions(x.device)]
    if k < len(x) <= MAX_POINTS and (tiled_candidates, torch.float32) in attempts:
        # So small a product costs less in float32 than a coarser one's doubts do.
        attempts = [(dense_candidates, torch.float32), *attempts[-2:]]
    centre = x.mean(dim=0)
    found = torch.empty(len(query), k, dtype=torch.long, device=x.device)
    pending = torch.arange(len(query), device=x.device)
    for attempt, (search, dtype) in enumerate(attempts):
        points = RoundedPoints(x, centre, dtype)
        queries = points if query is x else RoundedPoints(query, centre, dtype)
        nearest, settled, tied = _settle(search(points, queries, k, own), k, x, query, ranked)
        found.index_copy_(0, pending, nearest)
        # Which of many tied points a first attempt keeps depends on the other queries.
        again = ~(settled | tied) if attempt else ~settled
        if not again.any():
            return found
        pending, query, own = pending[again], query[again], None if own is None else own[again]
    found[pending] = direct_search(x, query, k, own)
    return found


def _settle(
    candidates: Candidates, k: int, x: Tensor, query: Tensor, ranked: bool
) -> tuple[Tensor, ...]:
    """Returns the nearest candidates, the rows that are proven, and those right but for ties."""
    computed, index, bound = candidates
    reaches = bound.reach(computed[:, :k], slice(0, len(query)))
    kth, reach = computed[:, k - 1 : k], reaches[:, -1:]
    doubtful = computed <= reach
    settled = ~doubtful[:, -1]
    distance = torch.full_like(computed, torch.inf, dtype=x.dtype)
    if ranked:  # An entry that cannot swap with the next or the last keeps its rounded distance.
        swaps = reaches >= computed[:, 1 : k + 1]
        doubtful[:, :k] = swaps
        doubtful[:, 1:k] |= swaps[:, :-1]
        distance[:, :k] = computed[:, :k].sqrt()
    else:
        doubtful[:, :k] = reaches >= computed[:, k : k + 1]
        distance[:, :k] = 0
    row, slot = doubtful.nonzero().unbind(1)
    distance[row, slot] = pair_distances(query, row, x, index[row, slot])

    if x.dtype == torch.float32:  # Keys that sort by distance, and then by index.
        keys = sort_rows(index.add(distance.view(torch.int32), alpha=1 << 32))[:, :k]
        nearest, farthest = keys & 0xFFFFFFFF, keys[:, -1] >> 32
    else:  # A float64 does not fit in a key.
        index, by_index = index.sort(dim=1)
        distance, order = distance.gather(1, by_index).sort(dim=1, stable=True)
        nearest, farthest = index.gather(1, order[:, :k]), distance[:, k - 1]
    return nearest, settled, (farthest == 0) | (reach <= kth * (1 + 1e-5))[:, 0]
