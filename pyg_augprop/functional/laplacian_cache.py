"""Keeps a graph's Laplacian, since a training loop passes one graph many times."""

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


# An entry dies with its `edge_index`.
_known = WeakIdKeyDictionary()


def laplacian_of(edge_index: Tensor, edge_weight: Tensor, num_nodes: int) -> Laplacian:
    """Returns the Laplacian of ``(W + Wᵀ) / 2``, and checks the graph if it is new."""
    content = [_content(edge_index), _content(edge_weight)]
    form = (num_nodes, edge_weight.dtype)
    known_form, known_content, laplacian = _known.get(edge_index, (None, (), None))
    if form != known_form or not all(map(torch.equal, content, known_content)):
        weight = checked_weights(edge_index, edge_weight, num_nodes)
        edges = symmetrize(edge_index, weight, num_nodes)
        matrix = to_csr(edges.row, edges.col, -edges.weight, num_nodes)
        laplacian = Laplacian(matrix, csr_product(matrix, weight.new_full((num_nodes, 1), -1)))
        _known[edge_index] = (form, [part.clone() for part in content], laplacian)
    return laplacian


def _content(x: Tensor) -> Tensor:
    """Stands for the values, since a version counter misses edits through NumPy or ``.data``."""
    if not x.is_cpu:
        return x.detach()
    # Hashing is four times as fast as comparing with a copy.
    digest = xxhash.xxh3_128_digest(x.detach().contiguous().numpy().data)
    return torch.frombuffer(bytearray(digest), dtype=torch.long)
