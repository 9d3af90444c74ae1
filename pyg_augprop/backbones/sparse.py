"""Wide sparse matrices, such as TF-IDF."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pyg_augprop.backbones.base import Backbone, fields
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.data.arrays import as_sparse
from pyg_augprop.data.examples import Examples
from pyg_augprop.functional.axes import main_axes
from pyg_augprop.machine import require_memory

_AXES = 256
_COPIES = 4  # Of the rows and the columns on those axes, at the peak of the SVD.


class SparseBackbone(Backbone):
    """Projects a ``[B, dim]`` matrix on the axes of the pool's truncated SVD. It stays sparse.

    Args:
        dim: The number of the input's columns.
        used: The ``[U]`` columns that are not all zero in the pool, which are few after hashing.
        axes: The ``[U, D]`` projection.
    """

    kind, takes = "sparse", "a sparse matrix"
    used: Tensor
    axes: Tensor

    def __init__(self, dim: int, used: Tensor, axes: Tensor) -> None:
        super().__init__()
        self.dim = dim
        self.register_buffer("used", used)
        self.register_buffer("axes", axes)

    @classmethod
    def for_pool(cls, pool: Examples, settings: BackboneSettings | None) -> Self:
        used = np.unique(pool.sparse.indices).astype(np.int64)
        if not len(used):
            raise ValueError("The sparse matrix holds nothing but zeros")
        matrix = pool.sparse[:, used]
        job = f"Reducing {matrix.shape[0]:,} sparse rows of {len(used):,} columns"
        require_memory(4 * _COPIES * _AXES * sum(matrix.shape), job, "Drop the rarest columns.")
        return cls(pool.sparse.shape[1], torch.from_numpy(used), main_axes(matrix, _AXES))

    def forward(self, matrix: Any) -> Tensor:
        matrix = as_sparse(matrix, "The data")
        if matrix.shape[1] != self.dim:
            raise ValueError(
                f"The model takes {self.dim:,} columns, but the input has {matrix.shape[1]:,}"
            )
        product = matrix[:, self.used.numpy(force=True)] @ self.axes.numpy(force=True)
        return torch.from_numpy(product).to(self.axes.device)

    def accepts(self, examples: Examples) -> bool:
        return examples.sparse is not None or examples.x is not None

    def embed_examples(
        self, examples: Examples, views: ViewSettings, cache: Path | None
    ) -> Examples:
        return replace(
            examples, x=self(examples.x if examples.sparse is None else examples.sparse).cpu()
        )

    @property
    def width(self) -> int:
        return self.axes.size(1)

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "dim": self.dim}

    @classmethod
    def restore(
        cls, description: dict[str, Any], weights: dict[str, Tensor], format_version: int
    ) -> Self:
        (dim,) = fields(description, dim=int)
        if weights.keys() != {"used", "axes"}:
            raise ValueError(f"The backbone's tensors must be used and axes (got {list(weights)})")
        return cls(dim, **weights)
