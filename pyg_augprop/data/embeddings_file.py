"""Reads embeddings from ``.npz``, ``.npy`` and safetensors files. Nothing is unpickled."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import scipy.sparse

from pyg_augprop.data.arrays import as_views, from_array, label_rows_
from pyg_augprop.data.class_names import name_of
from pyg_augprop.data.examples import Examples
from pyg_augprop.data.file_kinds import EMBEDDINGS
from pyg_augprop.data.graphs import from_graph, graph_of, read_graph
from pyg_augprop.machine import require_memory

_OF_A_GRAPH = ("x", "y", "ids", "edge_index", "edge_weight", "train_mask", "val_mask", "test_mask")
_KEYS = (*_OF_A_GRAPH, "views", "x_test", "y_test")


def read_embeddings(
    path: Path, unlabelled: Sequence[object] | None = None, rows_only: bool = False
) -> Examples:
    """Reads ``x`` or a graph, and the other arrays that ``docs/files.md`` lists."""
    arrays = _load(path)
    if "edge_index" in arrays:
        graph = graph_of({key: arrays[key] for key in _OF_A_GRAPH if key in arrays})
        pool = from_graph(graph) if rows_only else read_graph(graph, unlabelled=unlabelled)
        if pool.x is None and not rows_only and arrays.keys() & {"views", "x_test"}:
            raise ValueError(f"{path} can have views or x_test only beside a dense x")
    else:
        arrays = {"x": next(iter(arrays.values()))} if len(arrays) == 1 else arrays
        if "x" not in arrays:
            raise ValueError(f"{path} has no array named 'x'. It has: {', '.join(arrays)}")
        pool = from_array(arrays.pop("x"), f"x in {path}")
        label_rows_(pool, None if rows_only else arrays.get("y"), "y", unlabelled)
    if "ids" in arrays:
        _name_rows(pool, arrays["ids"])
    if rows_only or pool.x is None:
        return pool
    pool.views = as_views(arrays.pop("views", ()), pool.x, f" in {path}")
    if ("x_test" in arrays) != ("y_test" in arrays):
        raise ValueError(f"{path} must have both x_test and y_test, or neither")
    if len(arrays.get("x_test", ())):
        pool.test = from_array(arrays["x_test"], f"x_test in {path}", pool.x.size(1))
        label_rows_(pool.test, arrays["y_test"], "y_test", unlabelled)
    return pool


def is_sparse_file(path: Path) -> bool:
    """Knows what ``scipy.sparse.save_npz`` writes."""
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"format.npy", "shape.npy"} <= set(archive.namelist())


def _load(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise FileNotFoundError(f"The embeddings file {path} does not exist")
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix not in EMBEDDINGS:
        raise ValueError(f"{path} is not an embeddings file ({', '.join(EMBEDDINGS)})")
    try:
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        require_memory(size, f"Reading {path}", "Use fewer rows or columns.")
        if is_sparse_file(path):
            return {"x": scipy.sparse.load_npz(path)}
        if suffix == ".npy":
            return {"x": np.load(path)}
        if suffix == ".safetensors":
            tensors = safetensors.torch.load_file(path).items()
            return {
                k.lower(): (t.float() if t.is_floating_point() else t).numpy() for k, t in tensors
            }
        with np.load(path) as arrays:
            names = [name for name in arrays if name.lower() in _KEYS]
            names = names if {"x", "edge_index"} & set(map(str.lower, names)) else list(arrays)
            return {name.lower(): arrays[name] for name in names}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError) as e:
        cause = str(e)
        if "pickle" in cause:
            cause = "it holds Python objects. Save numbers or strings, with '' or -1 for no label"
        raise ValueError(f"Cannot read {path}: {cause}") from e


def _name_rows(examples: Examples, ids: np.ndarray) -> None:
    if ids.shape != (len(examples.ids),):
        raise ValueError(f"ids must have shape [{len(examples.ids)}] (got {list(ids.shape)})")
    examples.ids = [name_of(value) or "" for value in ids.tolist()]
    examples.index = pd.Index(ids) if ids.dtype.kind in "iu" else None
    name, times = Counter(examples.ids).most_common(1)[0]
    if times > 1:
        raise ValueError(f"ids must be distinct, but {name!r} is there {times} times")
