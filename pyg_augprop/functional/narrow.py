"""Operations on many rows of few columns, which torch's CPU kernels leave unvectorised."""

from collections.abc import Callable

import torch
from torch import Tensor

_FOLD = 16  # Rows side by side, to fill a vector register.
_BLOCKS = 32  # Threads then split the rows, as in elementwise operations, and reuse their caches.


def reduce_rows(reduce: Callable[[Tensor, int], Tensor], x: Tensor) -> Tensor:
    """Returns ``reduce(x, 0)`` of a matrix, for ``torch.sum`` or ``torch.amax``."""
    if not x.is_cpu or len(x) < 8192 or x.size(1) % 64 == 0:
        return reduce(x, 0)
    whole = len(x) - len(x) % (_BLOCKS * _FOLD)
    folded = reduce(x[:whole].reshape(_BLOCKS, -1, _FOLD * x.size(1)), 1)
    return reduce(torch.cat([folded.view(-1, x.size(1)), x[whole:]]), 0)


def class_softmax(logits: Tensor) -> Tensor:
    """Returns the softmax over the last dimension, without a gradient."""
    logits = logits.detach()
    if not logits.is_cpu or logits.size(-1) >= 16:
        return logits.softmax(dim=-1)
    power = (logits - logits.amax(dim=-1, keepdim=True)).exp_()
    return power.div_(power.sum(dim=-1, keepdim=True))
