"""A first layer for bags of words, which is many times faster than a dense one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _entries(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a matrix's columns and row starts, as ``embedding_bag`` takes them."""
    csr = matrix.to_sparse_csr()
    return csr.col_indices(), csr.crow_indices()[:-1]


def _product(entries: tuple[Tensor, Tensor], values: Tensor, dense: Tensor) -> Tensor:
    return F.embedding_bag(entries[0], dense, entries[1], mode="sum", per_sample_weights=values)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, layer: "SparseInput", values: Tensor, weight: Tensor) -> Tensor:
        ctx.layer, ctx.values = layer, values
        return _product(layer.by_row, values, weight.detach())

    @staticmethod
    def backward(ctx, grad: Tensor):
        values = ctx.values.index_select(0, ctx.layer.column_order)
        return None, None, _product(ctx.layer.by_column, values, grad.contiguous())


class SparseInput(nn.Module):
    """Computes ``dropout(x) @ weight + bias`` for one fixed, sparse ``x``."""

    def __init__(self, x: Tensor, width: int, dropout: float) -> None:
        super().__init__()
        self.by_row, self.by_column, self.values = _entries(x), _entries(x.T), x[x != 0]
        self.column_order, self.dropout = self.by_row[0].argsort(stable=True), dropout
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(x.size(1), width)))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self) -> Tensor:
        values = self.values
        if self.training:
            values = values * (torch.rand_like(values) >= self.dropout) / (1 - self.dropout)
        return _SparseProduct.apply(self, values, self.weight) + self.bias
