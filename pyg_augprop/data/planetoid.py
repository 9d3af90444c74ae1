"""Reads the raw files of Planetoid's citation graphs (Yang et al., 2016).

They are pickles, which PyG's reader loads as such, and so runs whatever they name. Here nothing
that a file names is imported or called: arrays are rebuilt from their bytes.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch_geometric.data import Data
from torch_geometric.io.planetoid import edge_index_from_dict
from torch_geometric.utils import index_to_mask

_VALIDATION_NODES = 500  # They follow the training nodes.
_SOURCE = "https://github.com/kimiyoung/planetoid/tree/master/data"


class _Record(dict):
    """Stands in for every class and function that a file names, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Parser(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Record


def read_planetoid(root: Path, name: str) -> Data:
    """Returns the graph in ``root/name/raw`` with its public split, as PyG's ``Planetoid`` does."""
    folder = root / name / "raw"

    def path(part: str) -> Path:
        if not (file := folder / f"ind.{name.lower()}.{part}").is_file():
            raise FileNotFoundError(f"{file} does not exist. Copy the files from {_SOURCE}.")
        return file

    def parsed(part: str) -> Any:
        with path(part).open("rb") as file:
            return _Parser(file, encoding="latin1").load()

    try:
        test = np.loadtxt(path("test.index"), dtype=np.int64, ndmin=1)
        first, last = _matrix(parsed("allx")), _matrix(parsed("tx"))
        # Some of CiteSeer's nodes are in no file. They get no words and no class.
        rows, count = np.r_[: len(first), test], int(test.max()) + 1
        x, y = np.zeros((count, first.shape[1]), np.float32), np.full(count, -1)
        x[rows] = np.concatenate([first, last])
        y[rows] = np.concatenate([_array(parsed(part)) for part in ("ally", "ty")]).argmax(axis=1)
        edge_index, given = edge_index_from_dict(parsed("graph"), count), len(_array(parsed("y")))
    except FileNotFoundError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"{folder} does not hold Planetoid's files: {error!r}") from error
    nodes = torch.arange(count)
    return Data(
        torch.from_numpy(x),
        edge_index,
        y=torch.from_numpy(y),
        train_mask=nodes < given,
        val_mask=(nodes >= given) & (nodes < given + _VALIDATION_NODES),
        test_mask=index_to_mask(torch.from_numpy(test), count),
    )


def _array(record: _Record) -> np.ndarray:
    _, shape, kind, by_column, content = record.state
    content = content.encode("latin1") if isinstance(content, str) else content
    values = np.frombuffer(content, kind.state[1] + kind.arguments[0])  # It refuses objects.
    return values.reshape(shape, order="F" if by_column else "C")


def _matrix(record: _Record) -> np.ndarray:
    parts = tuple(_array(record.state[key]).copy() for key in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape=record.state["_shape"])
    matrix.check_format()
    return matrix.toarray()
