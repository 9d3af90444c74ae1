"""Fully labelled graphs."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from benchmarks.planetoid.sparse import Hops
from benchmarks.sets import LabelledSet, equal_labels
from pyg_augprop import Result, fit
from pyg_augprop.data.planetoid import read_planetoid


class LabelledGraph(LabelledSet):
    """An ``.npz`` file or a Planetoid folder, with what the Planetoid benchmark's peers read."""

    @cached_property
    def data(self) -> Data:
        if self.path.is_dir():
            data = read_planetoid(self.path.parent, self.name)
            return Data(data.x, data.edge_index, y=data.y)
        with np.load(self.path) as arrays:
            x = torch.from_numpy(self.array("x")) if "x" in arrays else None
        edge_index, y = (torch.from_numpy(self.array(key)) for key in ("edge_index", "y"))
        return Data(x, edge_index, y=y, num_nodes=len(y))

    @property
    def y(self) -> np.ndarray:
        return self.data.y.numpy()

    @property
    def size(self) -> int:
        return len(self.y)

    @property
    def edge_index(self) -> Tensor:
        return self.data.edge_index

    @cached_property
    def start(self) -> Result:
        return fit(Data(self.data.x, self.edge_index, num_nodes=self.size))

    @cached_property
    def start_without_edges(self) -> Result:
        return fit(Data(self.data.x))

    @cached_property
    def words(self) -> Tensor:
        return F.normalize(self.data.x)

    @cached_property
    def smoothed(self) -> list[Tensor]:
        """SGC's input, after one step and after two."""
        hops = Hops(self.edge_index, None, self.size, alpha=0.0)
        return [once := hops(self.words, 1), hops(once, 1)]

    def draw(self, count: int, seed: int) -> Tensor:
        """Keeps ``count`` labels of each class, or all of a smaller one."""
        return torch.from_numpy(equal_labels(self.y, count, np.random.default_rng(seed)))

    def accuracy(self, predicted: Tensor | np.ndarray, given: Tensor) -> float:
        """Scores every node that has a class and was not given it."""
        return float((np.asarray(predicted) == self.y)[(given.numpy() < 0) & (self.y >= 0)].mean())


def find_graphs(root: Path, cache: Path, names: list[str] | None) -> list[LabelledGraph]:
    folders = [raw.parent for raw in sorted(root.glob("planetoid/*/raw"))]
    paths = [*folders, *sorted(root.glob("graphs/*.npz")), *sorted(root.glob("planetoid/*.npz"))]
    return [LabelledGraph(path, cache) for path in paths if not names or path.stem in names]
