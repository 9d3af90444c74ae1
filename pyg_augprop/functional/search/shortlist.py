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
_EMPTY = 0x7F800000 << 32  # An infinite distance.
_MAX_MERGED = 2**24  # Entries merged at once, at 100 bytes each. Only tied points come near it.


def pack(value: Tensor, index: Tensor) -> Tensor:
    """Returns keys that sort by a non-negative value, and then by index."""
    return index.add(value.float().view(torch.int32), alpha=1 << 32)


def packed_value(key: Tensor) -> Tensor:
    return (key >> 32).int().view(torch.float32)


def packed_index(key: Tensor) -> Tensor:
    return key & 0xFFFFFFFF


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

    If the queries are the points, each tile serves twice.
    """
    lists = _Shortlist(points, queries, k)
    with _float32_sums() if points.rows.is_cuda else nullcontext():
        lists.scan(points, queries, own)
    keys = lists.keys[: queries.count]
    keys = keys[:, : max(k, int((keys.amin(dim=0) < _EMPTY).sum())) + 1]
    return Candidates(packed_value(keys), packed_index(keys), lists.bound)


class _Shortlist:
    """Each query's best keys so far, in order, and the limit that a new one must be below."""

    def __init__(self, points: RoundedPoints, queries: RoundedPoints, k: int) -> None:
        self.k = k
        self.bound = ErrorBound(points, queries)
        device = points.rows.device
        self.keys = torch.full((len(queries.rows), 6 * k + 36), _EMPTY, device=device)
        self._limit = torch.full((len(self.keys), 1), FAR / 2, device=device)
        self._limit[queries.count :] = -torch.inf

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
                if own is not None:
                    column = own[rows] - start
                    inside = ((column >= 0) & (column < len(right))).nonzero().squeeze(1)
                    tile[inside, column[inside]] = FAR
                self._take(tile, rows, start)
                if symmetric and start != top:
                    self._take(tile.T, columns, top)

    def _take(self, tile: Tensor, rows: slice, start: int) -> None:
        """Merges a tile's entries below each row's limit into the lists, and lowers the limits."""
        keys, limit = self.keys[rows], self._limit[rows]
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
        if start == 0 and stride >= self.k:
            kth = sort_rows(least)[:, self.k - 1 : self.k].clamp(min=0)
            torch.minimum(limit, self.bound.reach(kth, rows), out=limit)

        near = least < limit
        if tile.numel() > _MAX_MERGED and len(tile) * group * near.sum(dim=1).max() > _MAX_MERGED:
            for top in range(0, len(tile), step := _MAX_MERGED // tile.size(1)):
                part = tile[top : top + step]
                self._take(part, slice(rows.start + top, rows.start + top + len(part)), start)
            return
        row, column = _true_entries(near)
        if len(row) == 0:
            return
        values = grouped[row, :, column].float()
        hit, member = _true_entries(values < limit.index_select(0, row))
        row = row.index_select(0, hit)
        column = column.index_select(0, hit).add_(member, alpha=stride).add_(start)
        found = pack(values[hit, member].relu_().abs_(), column)

        changed, slot, counts = row.unique_consecutive(return_inverse=True, return_counts=True)
        width = keys.size(1)
        merged = keys.new_full((len(changed), width + int(counts.max())), _EMPTY)
        merged[:, :width] = keys.index_select(0, changed)
        place = torch.arange(width, width + len(row), device=row.device)
        merged[slot, place - (counts.cumsum(0) - counts).index_select(0, slot)] = found
        merged = sort_rows(merged)[:, :width]
        keys.index_copy_(0, changed, merged)

        last = packed_value(merged[:, -1:])
        reach = self.bound.reach(packed_value(merged[:, self.k - 1 : self.k]), changed + rows.start)
        lowered = reach.minimum(last.masked_fill_(last == 0, -torch.inf)).clamp_(max=FAR / 2)
        limit.index_copy_(0, changed, lowered)


def _true_entries(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the row and column of each true entry, in row order."""
    if not mask.is_cpu:
        return mask.nonzero().unbind(1)  # type: ignore[return-value]
    # NumPy's is several times faster than torch's on sparse masks, if it reads them as stored.
    if mask.is_contiguous():
        flat = np.flatnonzero(mask.numpy())
    else:
        column, row = np.divmod(np.flatnonzero(mask.numpy().T), len(mask))
        flat = np.sort(row * mask.size(1) + column)
    row = flat // mask.size(1)
    return torch.from_numpy(row), torch.from_numpy(flat - row * mask.size(1))
