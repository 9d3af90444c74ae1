"""Layers for bags of words and fixed graphs, which are many times faster than dense ones."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import coalesce

from pyg_augprop.functional.adjacency import csr_product, to_csr


def _entries(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a matrix's columns and row starts, as ``embedding_bag`` takes them."""
    csr = matrix.to_sparse_csr()
    return csr.col_indices(), csr.crow_indices()[:-1]


def _product(entries: tuple[Tensor, Tensor], values: Tensor, dense: Tensor) -> Tensor:
    return F.embedding_bag(entries[0], dense, entries[1], mode="sum", per_sample_weights=values)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, layer: SparseInput, values: Tensor, weight: Tensor) -> Tensor:
        ctx.layer, ctx.values = layer, values
        return _product(layer.by_row, values, weight.detach())

    @staticmethod
    def backward(ctx, grad: Tensor):
        values = ctx.values.index_select(0, ctx.layer.column_order)
        return None, None, _product(ctx.layer.by_column, values, grad.contiguous())


class SparseInput(nn.Module):
    """Computes ``dropout(x) @ weight + bias`` for one fixed, sparse ``x``."""

    def __init__(self, x: Tensor, width: int, dropout: float, row_dropout: float = 0.0) -> None:
        super().__init__()
        self.row_dropout = row_dropout
        self.by_row, self.by_column, self.values = _entries(x), _entries(x.T), x[x != 0]
        self.column_order, self.dropout = self.by_row[0].argsort(stable=True), dropout
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(x.size(1), width)))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self) -> Tensor:
        values = drop(self.values, self.dropout * self.training)
        rows = _SparseProduct.apply(self, values, self.weight)
        if self.row_dropout and self.training:
            rows = rows * drop(rows.new_ones(len(rows), 1), self.row_dropout)
        return rows + self.bias


class _SymmetricMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        ctx.function = function
        return function(x.detach())

    @staticmethod
    def backward(ctx, grad: Tensor):
        return None, ctx.function(grad.contiguous())


class Hops:
    """APPNP's propagation over an undirected graph, by sparse products."""

    def __init__(self, edge_index: Tensor, edge_weight: Tensor | None, size: int, alpha: float):
        (row, col), weight = coalesce(*gcn_norm(edge_index, edge_weight, size))
        self.matrix, self.alpha = to_csr(row, col, weight, size), alpha

    def __call__(self, start: Tensor, hops: int) -> Tensor:
        return _SymmetricMap.apply(partial(self._walk, hops=hops), start) if hops else start

    def _walk(self, start: Tensor, hops: int) -> Tensor:
        x = start
        for _ in range(hops):
            x = csr_product(self.matrix, x).lerp_(start, self.alpha)
        return x


def drop(x: Tensor, share: float) -> Tensor:
    """Dropout, which is cheaper than torch's on a CPU."""
    return x * ((torch.rand_like(x) >= share) / (1 - share)) if share else x
