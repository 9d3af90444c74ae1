"""The citation graphs, their splits, and kNN graphs on their features."""

from functools import cache, cached_property
from pathlib import Path

import joblib
import numpy as np
import torch
import torch.nn.functional as F
from sklearn.decomposition import PCA
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import APPNP

from pyg_augprop import AugmentationGraph


class Citations:
    """One graph. ``NAME-graph.npz`` in the root stands in where the features cannot be had."""

    def __init__(self, root: Path, name: str) -> None:
        stand_in = root / f"{name.lower()}-graph.npz"
        if stand_in.exists() and not any((root / name).glob("raw/*")):
            self.data = Data(**{k: torch.from_numpy(v) for k, v in np.load(stand_in).items()})
        else:
            self.data = Planetoid(str(root), name)[0]
        self.x, self.edge_index = self.data.x, self.data.edge_index.long()
        self.classes, self.size = int(self.data.y.max()) + 1, len(self.data.y)
        self.joined = cache(self._joined)
        self.digest = joblib.hash({key: value.numpy() for key, value in self.data})

    def split(self, per_class: int | str, seed: int) -> tuple[Tensor, Tensor, Tensor]:
        """Returns training, validation and test labels, each -1 outside its part.

        A random split draws its training nodes outside the public validation and test sets.
        """
        data, y = self.data, self.data.y.long()
        train = data.train_mask
        if per_class != "public":
            order = torch.randperm(self.size, generator=torch.Generator().manual_seed(seed))
            order = order[~(data.val_mask | data.test_mask)[order]]
            rows = torch.cat([order[y[order] == c][:per_class] for c in range(self.classes)])
            train = torch.zeros_like(train).index_fill(0, rows, True)
        return tuple(y.masked_fill(~mask, -1) for mask in (train, data.val_mask, data.test_mask))

    @cached_property
    def words(self) -> Tensor:
        """The bags of words at unit length."""
        return F.normalize(self.x)

    @cached_property
    def tf_idf(self) -> Tensor:
        """The same, with more weight on rare words."""
        return F.normalize(self.x * (self.size / (1 + (self.x > 0).sum(dim=0))).log())

    @cached_property
    def topics(self) -> Tensor:
        """The words' main components, after one step over the citations has pooled them."""
        x = APPNP(1, alpha=0.3)(self.tf_idf, self.edge_index).numpy()
        return torch.from_numpy(PCA(32, random_state=0).fit_transform(x))

    def _joined(self, hops: int, k: int, weight: float) -> tuple[Tensor, Tensor]:
        """Joins the citations with a kNN graph of smoothed features, of mean degree ``weight``."""
        x = APPNP(hops, alpha=0.1)(F.normalize(self.topics), self.edge_index)
        similar = AugmentationGraph(k, cosine=True)(Data(x=x))
        scaled = similar.edge_weight * (weight * self.size / similar.edge_weight.sum())
        weights = torch.cat([torch.ones(self.edge_index.size(1)), scaled])
        return torch.cat([self.edge_index, similar.edge_index], dim=1), weights


def labels_of(score: Tensor) -> Tensor:
    """Returns each row's class, or -1 for a zero row."""
    return score.argmax(dim=1).masked_fill(~score.any(dim=1), -1)
