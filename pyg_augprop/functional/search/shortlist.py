"""Finds each query's candidates in tiles of a low-precision distance matrix."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional.search.rounding import FAR, GROUP, Candidates, ErrorBound, RoundedPoints
from pyg_augprop.functional.sorting import sort_rows

_SAME_SIZE_INTEGER = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_MAX_GATHERED = 2**23  # Entries read at once, at up to 100 bytes each if all points are tied.


def tile_size(device: torch.device) -> int:
    return 2048 if device.type == "cpu" else 16384


@contextmanager
def _float32_sums() -> Iterator[None]:
    """Stops cuBLAS from adding partial sums in bfloat16, which the error bound forbids."""
    matmul = torch.backends.cuda.matmul
    allowed = matmul.allow_bf16_reduced_precision_reduction
    matmul.allow_bf16_reduced_precision_reduction = False
    try:
        yield
    finally:
        matmul.allow_bf16_reduced_precision_reduction = allowed


def tiled_candidates(
    points: RoundedPoints, queries: RoundedPoints, k: int, own: Tensor | None
) -> Candidates:
    """Lists the points that may be among each query's ``k`` nearest, but for its ``own``.

    If the queries are the points, each tile serves twice, and a query's own point is itself.
    """
    lists = _Shortlist(points, queries, k)
    with _float32_sums() if points.rows.is_cuda else nullcontext():
        lists.scan(points, queries, own)
    return lists.candidates(queries.count)


class _Shortlist:
    """The entries that were below their query's limit when they were seen, in any order.

    The limits follow the least entries of groups of columns, and so need no sorted lists.
    """

    def __init__(self, points: RoundedPoints, queries: RoundedPoints, k: int) -> None:
        self.k, self.longest = k, 6 * k + 36
        self.bound = ErrorBound(points, queries)
        self._least = torch.full((len(queries.rows), k), FAR, device=points.rows.device).float()
        self._reach = torch.full_like(self._least[:, :1], FAR / 2)
        self._limit = self._reach.clone()  # Lower than the reach where a list is full.
        self._limit[queries.count :] = -torch.inf
        self._entries: list[tuple[Tensor, Tensor, Tensor]] = []  # Query, value and point.
        self._room = _MAX_GATHERED // 2  # For new entries, until they are pruned.

    def scan(self, points: RoundedPoints, queries: RoundedPoints, own: Tensor | None) -> None:
        size = tile_size(points.rows.device)
        symmetric = points is queries
        memory = points.rows.new_empty(min(size, len(queries.rows)) * min(size, len(points.rows)))
        for top in range(0, len(queries.rows), size):
            rows = slice(top, top + size)
            progress.reached((top / len(queries.rows)) ** (2 if symmetric else 1))
            left = queries.as_queries(rows)
            for start in range(0, top + 1 if symmetric else len(points.rows), size):
                columns = slice(start, start + size)
                right = points.rows[columns]
                tile = memory[: len(left) * len(right)].view(len(left), len(right))
                torch.mm(left, right.T, out=tile)
                if own is not None and symmetric:
                    if start == top:
                        tile.fill_diagonal_(FAR)
                elif own is not None:
                    column = own[rows] - start
                    inside = ((column >= 0) & (column < len(right))).nonzero().squeeze(1)
                    tile[inside, column[inside]] = FAR
                self._take(tile, rows, start)
                if symmetric and start != top:
                    self._take(tile.T, columns, top)

    def candidates(self, count: int) -> Candidates:
        row, value, point, place = self._prune()
        width = min(max(self.k, int(place.max()) + 1) + 1, self.longest)
        squared, index = value.new_full((count, width), torch.inf), point.new_zeros(count, width)
        squared[row, place], index[row, place] = value, point
        return Candidates(squared, index, self.bound)

    def _take(self, tile: Tensor, rows: slice, start: int) -> None:
        """Lowers the rows' limits by a tile, and keeps its entries that are below them."""
        group = GROUP
        while group > 1 and tile.size(1) < 4 * self.k * group:
            group //= 2
        stride = tile.size(1) // group
        grouped = tile.unflatten(1, (group, stride))
        # Floats order as their bits do, and integer minima are the faster. A negative entry
        # is a rounded zero, and stays negative.
        bits = grouped.view(_SAME_SIZE_INTEGER[tile.element_size()])
        least = bits.amin(1) if tile.stride(1) == 1 else bits.permute(1, 2, 0).amin(0).T
        least = least.view(tile.dtype).float()
        limit = self._lower_limits(least, rows)

        near = (part.split(_MAX_GATHERED // group) for part in _true_entries(least < limit))
        for row, column in zip(*near, strict=True):
            values = grouped[row, :, column].float()
            hit, member = _true_entries(values < limit.index_select(0, row))
            row = row.index_select(0, hit).add_(rows.start)
            column = column.index_select(0, hit).add_(member, alpha=stride).add_(start)
            self._entries.append((row, values[hit, member], column))
            self._room -= len(row)
            if self._room < 0:
                self._prune()

    def _lower_limits(self, least: Tensor, rows: slice) -> Tensor:
        """Any ``k`` entries bound the ``k``-th nearest, and the least of groups do so tightly."""
        while least.size(1) % 2 == 0 and least.size(1) >= 6 * self.k:
            least = torch.minimum(*least.chunk(2, dim=1))
        best = sort_rows(torch.cat([self._least[rows], least], dim=1))[:, : self.k]
        self._least[rows] = best
        reach = self._reach[rows].clamp_(max=self.bound.reach(best[:, -1:].relu(), rows))
        return self._limit[rows].clamp_(max=reach)

    def _prune(self) -> tuple[Tensor, ...]:
        """Sorts the entries within reach into lists. Returns them, with their places there."""
        row, value, point = map(torch.cat, zip(*self._entries, strict=True))
        self._entries.clear()
        kept = (value < self._reach.view(-1).index_select(0, row)).nonzero().squeeze(1)
        row, value, point = _rows(kept, row, value, point)
        # By query and then by value. Of tied points, the first that were seen stay.
        keys = value.relu_().abs_().view(torch.int32).add(row, alpha=1 << 31)
        row, value, point = _rows(keys.argsort(stable=True), row, value, point)
        counts = row.bincount()
        place = torch.arange(len(row), device=row.device) - (counts.cumsum(0) - counts)[row]
        if counts.max() >= self.longest:
            last = place == self.longest - 1
            limit = value[last].masked_fill(value[last] == 0, -torch.inf)
            self._limit.view(-1).scatter_reduce_(0, row[last], limit, "amin")
            kept = (place < self.longest).nonzero().squeeze(1)
            row, value, point, place = _rows(kept, row, value, point, place)
        self._entries.append((row, value, point))
        self._room = max(_MAX_GATHERED // 2, len(row))
        return row, value, point, place


def _rows(index: Tensor, *columns: Tensor) -> list[Tensor]:
    return [column.index_select(0, index) for column in columns]


def _true_entries(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the row and column of each true entry, in the order in which they are stored."""
    if not mask.is_contiguous() and mask.T.is_contiguous():
        return _true_entries(mask.T)[::-1]
    if not mask.is_cpu:
        return mask.nonzero().unbind(1)  # type: ignore[return-value]
    flat = np.flatnonzero(mask.numpy())  # Several times faster than torch's on sparse masks.
    row = flat // mask.size(1)
    return torch.from_numpy(row), torch.from_numpy(flat - row * mask.size(1))
