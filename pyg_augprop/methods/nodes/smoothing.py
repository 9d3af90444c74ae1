"""A node's features, pooled over its neighbourhood. No label is needed."""

from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from pyg_augprop.data.edges import Edges
from pyg_augprop.functional.axes import main_axes
from pyg_augprop.methods.head import Normalizer
from pyg_augprop.methods.pool import Pool

#: Fewer axes lose small classes, and more are noise to a few labels.
AXES = 96
#: The chance that a walk goes on, and its steps. Saved models depend on these.
_NEAR, _FAR = (0.4, 2), (0.85, 8)
#: A node alone, with its near neighbours, with its far ones, and its neighbours without it.
RANGES = ("own", "near", "far", "around")


class Smoothing(nn.Module):
    """Maps a graph's features to one embedding for each of ``RANGES``.

    Args:
        used: The ``[U]`` columns of the features that it reads.
        axes: Their ``[U, R]`` projection.
    """

    used: Tensor
    axes: Tensor

    def __init__(self, used: Tensor, axes: Tensor) -> None:
        super().__init__()
        self.register_buffer("used", used)
        self.register_buffer("axes", axes)
        self.normalizers = nn.ModuleList(Normalizer(axes.size(1)) for _ in RANGES)

    @classmethod
    def for_words(cls, matrix: sparse.csr_array) -> Self:
        """Takes the main axes of a sparse matrix whose rare columns count more, as in TF-IDF."""
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        used = np.flatnonzero(counts)
        rarity = np.log((2 + matrix.shape[0]) / (1 + counts[used])).astype(np.float32)
        axes = main_axes(normalize(matrix[:, used] @ sparse.diags_array(rarity)), AXES)
        return cls(torch.from_numpy(used), axes * torch.from_numpy(rarity).unsqueeze(1))

    @classmethod
    def for_embeddings(cls, pool: Pool) -> Self:
        axes = F.normalize(pool.metric(False).axes[:, :AXES], dim=0)
        axes = axes * pool.normalizer.scale.unsqueeze(1)
        return cls(torch.arange(len(axes)), axes.cpu())

    def forward(self, features: Any, edges: Edges, learn: bool = False) -> list[Tensor]:
        """Returns them on the device of ``edges``. ``learn`` sets the centres and scales first."""

        def scaled(place: int, x: Tensor) -> Tensor:
            if learn:
                self.normalizers[place] = Normalizer.fit(x, standardize=False)
            return self.normalizers[place](x)

        axes = self.axes.cpu()
        if isinstance(features, Tensor):
            x = features @ axes
        else:  # A text's length says little.
            x = features[:, self.used.numpy(force=True)] @ axes.numpy()
            x = F.normalize(torch.from_numpy(x))
        # Scaling by the roots of the degrees, as a GCN does, keeps hubs from drowning the rest.
        root = edges.degree.sqrt()
        own = scaled(0, x.to(root.device))
        x = own / root
        pooled = edges.smooth(x, *_NEAR), edges.smooth(x, *_FAR), edges.around(x)
        return [own, *(scaled(place, x.mul_(root)) for place, x in enumerate(pooled, start=1))]
