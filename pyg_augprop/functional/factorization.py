"""Sparse factorisation, for the long and thin graphs on which conjugate gradients crawl."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu
from torch import Tensor

from pyg_augprop.functional.adjacency import to_scipy


def bandwidth(matrix: Tensor) -> int:
    """Bounds the size of the graph's separators. A factorisation costs about its cube."""
    graph = to_scipy(matrix)
    position = np.empty(len(matrix), dtype=np.int32)
    position[reverse_cuthill_mckee(graph, symmetric_mode=True)] = np.arange(len(matrix))
    spans = np.repeat(position, np.diff(graph.indptr)) - position[graph.indices]
    return int(spans.max(initial=0))


def factorize(matrix: Tensor) -> Callable[[Tensor], Tensor] | None:
    """Returns a solver for ``(I - matrix) x = b``, or ``None`` if rounding made that singular."""
    system = scipy.sparse.eye_array(len(matrix), format="csr") - to_scipy(matrix)
    try:
        # The system is positive definite: no pivoting, and a symmetric ordering.
        factors = splu(system.T, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except RuntimeError:
        return None
    return lambda b: torch.from_numpy(factors.solve(b.cpu().numpy())).to(b.device).contiguous()
