"""Examples and labels that are already in memory: arrays, tensors and sparse matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from pyg_augprop.data.class_names import label_names, name_of, values_by_name
from pyg_augprop.data.examples import Examples, row_numbers
from pyg_augprop.functional.checks import check_finite

_WIDEST_DENSE = 512  # Up to here, a fit on all columns costs little more than one on a projection.
_DENSEST_SPARSE = 0.25  # Bags of words have fewer entries, and embeddings after a ReLU more.


def as_numpy(values: Any) -> Any:
    """Turns a tensor of any type and device into an array, and leaves the rest."""
    if not isinstance(values, Tensor):
        return values
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def as_features(values: Any, name: str, dim: int | None = None) -> Tensor:
    """Returns finite ``[N, D]`` float32 rows on the CPU, sharing memory where it can."""
    if isinstance(values, Data):
        raise ValueError(
            f"{name} must be numbers of shape [N, D]. Pass a graph to pyg_augprop.fit."
        )
    array = np.asarray(as_numpy(values))
    shaped = array.ndim == 2 and array.size > 0 and dim in (None, array.shape[1])
    if array.dtype.kind not in "biuf" or not shaped:
        raise ValueError(
            f"{name} must be numbers of shape [N, {dim or 'D'}] "
            f"(got {type(values).__name__} of {array.dtype} and shape {list(array.shape)})"
        )
    x = torch.from_numpy(np.require(array, np.float32, ["C", "W"]))
    check_finite(x, name)
    return x


def as_views(views: Any, x: Tensor, where: str = "") -> list[Tensor]:
    """Checks ``[V, N, D]`` embeddings of augmented views of ``x``."""
    if any(np.shape(view) != x.shape for view in views):
        raise ValueError(
            f"views must have shape [V, {len(x)}, {x.size(1)}] "
            f"(got {[len(views), *np.shape(views[0])]})"
        )
    return [as_features(view, f"views[{number}]{where}") for number, view in enumerate(views)]


def as_entries(values: Any, name: str) -> Sequence[Any]:
    """Returns a flat list of Python values."""
    # As objects, or NumPy would turn the NaN in a list of names into the name "nan".
    array = np.asarray(as_numpy(values), dtype=object)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must have one entry a row (got shape {list(array.shape)})")
    entries = array.ravel().tolist()
    if isinstance(values, list | tuple):
        return [e.item() if isinstance(e, np.generic | Tensor) else e for e in entries]
    return entries


def is_sparse(values: Any) -> bool:
    return sparse.issparse(values) or (
        isinstance(values, Tensor) and values.layout != torch.strided
    )


def as_sparse(values: Any, name: str) -> sparse.csr_array:
    """Returns finite ``[N, D]`` float32 rows, from any matrix of SciPy, NumPy or torch."""
    if isinstance(values, Tensor):
        entries = values.detach().cpu().to_sparse_coo().coalesce()
        parts = as_numpy(entries.values()), tuple(entries.indices().numpy())
        values = sparse.coo_array(parts, shape=tuple(values.shape))
    if values.ndim != 2 or 0 in values.shape or values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be numbers of shape [N, D] (got {list(values.shape)})")
    matrix = sparse.csr_array(values, dtype=np.float32)
    matrix.check_format()
    check_finite(torch.from_numpy(matrix.sum(axis=1)), name)
    return matrix


def sparse_if_wide(values: Any) -> Any:
    """Makes a wide matrix sparse if it is mostly zeros, as PyG's bags of words are."""
    if is_sparse(values) or np.ndim(values) != 2 or np.shape(values)[1] <= _WIDEST_DENSE:
        return values
    x = as_features(values, "x")
    if x.count_nonzero() > _DENSEST_SPARSE * x.numel():
        return x
    place = np.flatnonzero(x.numpy() != 0)  # Several times as fast as either library's own.
    starts = np.searchsorted(place, np.arange(len(x) + 1) * x.size(1))
    return sparse.csr_array((x.numpy().ravel()[place], place % x.size(1), starts), tuple(x.shape))


def from_array(values: Any, name: str = "The data", dim: int | None = None) -> Examples:
    """Reads a matrix. A wide sparse one is left to a backbone."""
    matrix = as_sparse(values, name) if is_sparse(values) else None
    if matrix is not None and matrix.shape[1] > _WIDEST_DENSE:
        x, count = None, matrix.shape[0]
    else:
        x = as_features(values if matrix is None else matrix.toarray(), name, dim)
        count = len(x)
    ids, index = row_numbers(count), pd.RangeIndex(count)
    return Examples(ids, [None] * count, x=x, index=index, sparse=matrix if x is None else None)


def label_rows_(
    examples: Examples, y: np.ndarray | None, key: str, unlabelled: Sequence[object] | None
) -> None:
    if y is None:
        return
    if y.shape not in ((count := len(examples.ids),), (count, 1)):
        raise ValueError(f"{key} must have shape [{count}] (got {list(y.shape)})")
    if y.dtype.kind in "if":
        y = np.where((y < 0) & (np.floor(y) == y), -1, y)
    examples.labels = label_names(entries := y.ravel().tolist(), unlabelled, key)
    examples.values = values_by_name(examples.labels, entries)


def name_rows_by_index_(examples: Examples, index: pd.Index) -> None:
    """Takes the ids from the index of a data frame or a series, if it is distinct."""
    if index.is_unique and index.nlevels == 1:
        examples.ids, examples.index = [name_of(key) or "" for key in index], index
