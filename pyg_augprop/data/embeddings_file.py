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

from pyg_augprop.data.arrays import as_views, from_array
from pyg_augprop.data.class_names import label_names, name_of, values_by_name
from pyg_augprop.data.examples import Examples
from pyg_augprop.data.file_kinds import EMBEDDINGS
from pyg_augprop.machine import require_memory

_KEYS = ("x", "y", "views", "x_test", "y_test", "ids")


def read_embeddings(
    path: Path, unlabelled: Sequence[object] | None = None, rows_only: bool = False
) -> Examples:
    """Reads ``x`` and, where present, ``ids``, ``y``, ``views``, ``x_test`` and ``y_test``."""
    arrays = _load(path)
    if len(arrays) == 1:
        arrays = {"x": next(iter(arrays.values()))}
    if "x" not in arrays:
        raise ValueError(f"{path} has no array named 'x'. It has: {', '.join(arrays)}")
    pool = from_array(arrays.pop("x"), f"x in {path}")
    if pool.x is None:  # A sparse matrix's file holds nothing else.
        return pool
    if "ids" in arrays:
        _name_rows(pool, arrays["ids"])
    if rows_only:
        return pool
    _label_rows(pool, arrays.get("y"), "y", unlabelled)
    pool.views = as_views(arrays.pop("views", ()), pool.x, f" in {path}")
    if ("x_test" in arrays) != ("y_test" in arrays):
        raise ValueError(f"{path} must have both x_test and y_test, or neither")
    if len(arrays.get("x_test", ())):
        pool.test = from_array(arrays["x_test"], f"x_test in {path}", pool.x.size(1))
        _label_rows(pool.test, arrays["y_test"], "y_test", unlabelled)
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
            names = names if "x" in map(str.lower, names) else list(arrays)
            return {name.lower(): arrays[name] for name in names}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError) as e:
        cause = str(e)
        if "pickle" in cause:
            cause = "it holds Python objects. Save numbers or strings, with '' or -1 for no label"
        raise ValueError(f"Cannot read {path}: {cause}") from e


def _label_rows(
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


def _name_rows(examples: Examples, ids: np.ndarray) -> None:
    if ids.shape != (len(examples.ids),):
        raise ValueError(f"ids must have shape [{len(examples.ids)}] (got {list(ids.shape)})")
    examples.ids = [name_of(value) or "" for value in ids.tolist()]
    examples.index = pd.Index(ids) if ids.dtype.kind in "iu" else None
    name, times = Counter(examples.ids).most_common(1)[0]
    if times > 1:
        raise ValueError(f"ids must be distinct, but {name!r} is there {times} times")
