"""A truncated SVD of a sparse matrix."""

import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from pyg_augprop.functional.sampling import seeded

_PASSES = 3
_SPARE_AXES = 16  # The last axes of a sketch are the least exact.


def main_axes(matrix: sparse.csr_array, count: int) -> Tensor:
    """Returns up to ``count`` leading right singular vectors, ``[D, count]``, as Halko et al. do
    in "Finding Structure with Randomness" (2011)."""
    by_row, by_column = sparse.csr_array(matrix), sparse.csr_array(matrix.T)
    width = min(count + _SPARE_AXES, *matrix.shape)
    rows = torch.randn(matrix.shape[0], width, generator=seeded(0), device="cpu")
    for _ in range(_PASSES):
        axes = torch.linalg.qr(_product(by_column, rows)).Q
        rows = _product(by_row, axes)
    rotation = torch.linalg.eigh((rows.T @ rows).double()).eigenvectors
    return axes @ rotation.flip(1)[:, :count].float()


def _product(matrix: sparse.csr_array, x: Tensor) -> Tensor:
    columns, starts, values = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    return F.embedding_bag(
        columns,
        x.contiguous(),
        starts,
        mode="sum",
        per_sample_weights=values,
        include_last_offset=True,
    )
