"""Exact neighbour search in few dimensions, by SciPy's k-d tree."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

MAX_DIM = 8


def tree_search(x: Tensor, query: Tensor, k: int) -> Tensor:
    """Returns the ``[Q, k]`` nearest rows of ``x``, nearest first."""
    tree = KDTree(x.numpy(), leafsize=max(16, 4 * x.size(1)), balanced_tree=False)
    workers = torch.get_num_threads() if len(query) > 1000 else 1
    # Queries in the tree's own order visit the same leaves one after another.
    order = tree.indices if query is x else np.arange(len(query))
    found = np.empty((len(query), k), dtype=np.int64)
    found[order] = tree.query(query.numpy()[order], k, workers=workers)[1].reshape(-1, k)
    return torch.from_numpy(found)


def spacing(x: Tensor, query: Tensor) -> float:
    """Returns more than any distance among these points."""
    return 1 + 4 * x.size(1) * max(float(x.abs().max()), float(query.abs().max()))


def set_apart(x: Tensor, sizes: Tensor, spacing: float) -> Tensor:
    """Adds an axis on which graphs lie too far apart to be neighbours, so one tree serves all."""
    graph = torch.repeat_interleave(sizes).double().unsqueeze(1)
    return torch.cat([x.double(), graph * spacing], dim=1)
