"""Finds each query's candidates among few points, from whole rows of the distance matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.search.rounding import FAR, Candidates, ErrorBound, RoundedPoints
from pyg_augprop.functional.sorting import smallest_in_rows

MAX_POINTS = 1024  # A power of two: a point's number takes the place of a distance's last bits.
_SPARE = 6


def dense_candidates(
    points: RoundedPoints, queries: RoundedPoints, k: int, own: Tensor | None
) -> Candidates:
    """Lists the nearest of at most ``MAX_POINTS`` float32 points, of which there are over ``k``."""
    columns = torch.arange(points.count, dtype=torch.int32, device=points.rows.device)
    step = (2**18 if columns.is_cpu else 2**26) // points.count  # A CPU block stays in the cache.
    keys = columns.new_empty(queries.count, min(k + _SPARE, points.count))
    for start in range(0, queries.count, step):
        rows = slice(start, min(start + step, queries.count))
        squared = _product(queries.as_queries(rows), points.rows[: points.count])
        if own is not None:
            squared.scatter_(1, own[rows].unsqueeze(1), FAR)
        # Floats order as their bits do. A negative entry is a rounded zero, and stays negative.
        block = squared.view(torch.int32).bitwise_and_(-MAX_POINTS).add_(columns)
        keys[rows] = smallest_in_rows(block, keys.size(1))
    index = (keys & (MAX_POINTS - 1)).long()
    computed = keys.bitwise_and_(-MAX_POINTS).relu_().view(torch.float32)
    return Candidates(computed, index, ErrorBound(points, queries, lost=MAX_POINTS))


def padded_candidates(
    points: RoundedPoints, queries: RoundedPoints, k: int, sizes: Tensor, asking: Tensor
) -> Candidates:
    """Lists each query's nearest in its own graph. Graphs lie in order, and have these sizes."""
    rows, is_point = _padded(sizes, least=k + _SPARE)
    asked, is_query = _padded(asking, least=1)
    left = queries.as_queries(slice(None))
    step = max(1, (2**19 if left.is_cpu else 2**27) // (rows.size(1) * asked.size(1)))
    lists = []
    for start in range(0, len(sizes), step):
        part = slice(start, start + step)
        squared = left[asked[part]] @ points.rows[rows[part]].mT
        squared.masked_fill_(~is_point[part].unsqueeze(1), FAR)
        computed, slot = squared.topk(k + _SPARE, largest=False)
        lists.append((computed.relu_(), slot + rows[part, None, :1]))
    computed, index = (torch.cat(parts)[is_query] for parts in zip(*lists, strict=True))
    return Candidates(computed, index, ErrorBound(points, queries))


def _padded(sizes: Tensor, least: int) -> tuple[Tensor, Tensor]:
    """Returns the rows of each graph in a table, and which of its cells are real."""
    slots = torch.arange(max(least, int(sizes.max())), device=sizes.device)
    real = slots < sizes.unsqueeze(1)
    return (sizes.cumsum(0) - sizes).unsqueeze(1) + slots * real, real


def _product(left: Tensor, right: Tensor) -> Tensor:
    if left.is_cpu and torch.backends.mkldnn.is_available():
        # Twice as fast as `mm` on AMD, where MKL leaves the widest instructions unused.
        return F.linear(left.to_mkldnn(), right).to_dense()
    return left @ right.T
