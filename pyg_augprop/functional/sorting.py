"""Sorts. On a CPU, NumPy's vectorised ones are ten times faster than torch's on short rows."""

import numpy as np
import torch
from torch import Tensor

_RADIX_SIZE = 2**15  # From this length, torch sorts a vector of integers by radix, and is faster.


def sort_rows(x: Tensor) -> Tensor:
    return torch.from_numpy(np.sort(x.numpy())) if x.is_cpu else x.sort().values


def smallest_in_rows(x: Tensor, count: int) -> Tensor:
    """Returns each row's smallest values in order. It may shuffle the rows of ``x``."""
    if not x.is_cpu:
        return x.topk(count, largest=False).values
    x.numpy().partition(count - 1)
    return sort_rows(x[:, :count])


def sort_with_order(x: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Sorts integers in ``[0, limit)`` stably. Returns them, and where each came from."""
    if x.is_cpu and len(x) < _RADIX_SIZE and limit * _RADIX_SIZE < 2**63:
        packed = sort_rows(torch.arange(len(x), device=x.device).add_(x, alpha=_RADIX_SIZE))
        order = packed & (_RADIX_SIZE - 1)
        return x.index_select(0, order), order
    return x.sort(stable=True)
