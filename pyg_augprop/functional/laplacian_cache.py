"""Keeps a graph's Laplacian, since a training loop passes one graph many times."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import NamedTuple

import torch
import xxhash
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from pyg_augprop.functional.adjacency import checked_weights, csr_product, symmetrize, to_csr


class Laplacian(NamedTuple):
    """A Laplacian, as a CSR matrix off the diagonal and ``[N, 1]`` values on it."""

    off_diagonal: Tensor
    diagonal: Tensor


def kept_with_graph[Built](build: Callable[..., Built]) -> Callable[..., Built]:
    """Keeps ``build(edge_index, edge_weight, *settings)`` until any of those changes."""
    known = WeakIdKeyDictionary()  # An entry dies with its `edge_index`.

    @wraps(build)
    def kept(edge_index: Tensor, edge_weight: Tensor, *settings: Hashable) -> Built:
        content = [_content(edge_index), _content(edge_weight)]
        form = (edge_weight.dtype, *settings)
        known_form, known_content, built = known.get(edge_index, (None, (), None))
        if form != known_form or not all(map(torch.equal, content, known_content, strict=False)):
            built = build(edge_index, edge_weight, *settings)
            known[edge_index] = (form, [part.clone() for part in content], built)
        return built

    return kept


@kept_with_graph
def laplacian_of(edge_index: Tensor, edge_weight: Tensor, num_nodes: int) -> Laplacian:
    """Returns the Laplacian of ``(W + Wᵀ) / 2``, and checks the graph if it is new."""
    weight = checked_weights(edge_index, edge_weight, num_nodes)
    edges = symmetrize(edge_index, weight, num_nodes)
    matrix = to_csr(edges.row, edges.col, -edges.weight, num_nodes)
    return Laplacian(matrix, csr_product(matrix, weight.new_full((num_nodes, 1), -1)))


def _content(x: Tensor) -> Tensor:
    """Stands for the values, since a version counter misses edits through NumPy or ``.data``."""
    if not x.is_cpu:
        return x.detach()
    # Hashing is four times as fast as comparing with a copy.
    digest = xxhash.xxh3_128_digest(x.detach().contiguous().numpy().data)
    return torch.frombuffer(bytearray(digest), dtype=torch.long)
