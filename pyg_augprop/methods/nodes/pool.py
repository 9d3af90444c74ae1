"""A pool whose examples are the nodes of a graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pyg_augprop.data.edges import Edges
from pyg_augprop.methods.nodes.smoothing import RANGES, Smoothing
from pyg_augprop.methods.pool import Pool


@dataclass(eq=False, repr=False, kw_only=True)
class NodePool(Pool):
    """Its ``x`` and ``graph`` are of the features alone, as in any pool.

    Args:
        given_edges: On the CPU.
        words: The features as a sparse matrix, if ``raw`` was reduced from one.
        has_features: False if ``raw`` was made from the edges.
    """

    given_edges: Edges
    words: Any = None
    has_features: bool = True

    @cached_property
    def edges(self) -> Edges:
        return self.given_edges.to(self.device)

    @cached_property
    def smoothed(self) -> tuple[Smoothing, dict[str, Tensor]]:
        """What smooths a graph's features, on the CPU, and this graph's by their range."""
        if self.words is None:
            smoothing, features = Smoothing.for_embeddings(self), self.raw[0]
        else:
            smoothing, features = Smoothing.for_words(self.words), self.words
        embeddings = smoothing(features, self.edges, learn=True)
        return smoothing.cpu(), dict(zip(RANGES, embeddings, strict=True))

    @cached_property
    def appearance(self) -> Tensor:
        """Nodes with the same features are no copies if their neighbours differ."""
        return torch.cat([self.views[0], self.smoothed[1]["around"]], dim=1)
