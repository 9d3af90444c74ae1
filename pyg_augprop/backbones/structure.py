"""Places the nodes of a graph that has no features, by its edges."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.backbones.base import Backbone
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.data.edges import Edges
from pyg_augprop.data.examples import Examples
from pyg_augprop.functional.adjacency import csr_product, with_values
from pyg_augprop.functional.sampling import seeded

_AXES = 64
#: Subspace iteration: its rounds, and the products in each. Nearly converged axes do as well.
_ROUNDS, _STEPS = 6, 5
#: A node keeps this share of its value at each step, so that alternating patterns die out.
_LAZINESS = 0.25
#: A small graph has about one community for so many nodes. More axes would only name the nodes.
_NODES_AN_AXIS = 10
_SMOOTHING = 0.8, 5


class StructureBackbone(Backbone):
    """A spectral embedding. Its axes mean nothing in another graph, so it takes no new one."""

    kind, takes, format_version = "structure", "a graph without features", 5

    @classmethod
    def for_pool(cls, pool: Examples, settings: BackboneSettings | None) -> Self:
        return cls()

    def accepts(self, examples: Examples) -> bool:
        raise ValueError(
            "This model was fitted on a graph without features, so it knows only that graph's "
            "nodes. Fit the new graph, with some labels of its own."
        )

    def embed_examples(
        self, examples: Examples, views: ViewSettings, cache: Path | None
    ) -> Examples:
        assert examples.edges is not None
        return replace(examples, x=_communities(examples.edges))

    @property
    def width(self) -> int:
        return _AXES

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind}

    @classmethod
    def restore(
        cls, description: dict[str, Any], weights: dict[str, Tensor], format_version: int
    ) -> Self:
        return cls()


def _communities(edges: Edges) -> Tensor:
    """Returns the leading eigenvectors of the normalised adjacency, with rows of unit length.

    The mean is added to each degree, or small components and dangling trees would take the axes
    (Qin and Rohe, "Regularized Spectral Clustering under the Degree-Corrected Stochastic
    Blockmodel", 2013).
    """
    graph, count = edges.graph, edges.num_examples
    scale = (graph.degree + graph.degree.mean()).rsqrt()[:, 0]
    values = graph.adjacency.values() * scale[graph.row] * scale[graph.col]
    step = with_values(graph.adjacency, values.float())
    axes = min(_AXES, max(2, count // _NODES_AN_AXIS))
    x = torch.randn(graph.num_nodes, axes, generator=seeded(0), device="cpu")
    for _ in range(_ROUNDS):
        for _ in range(_STEPS):
            x = csr_product(step, x).lerp_(x, _LAZINESS)
        x = torch.linalg.qr(x).Q
    x[graph.row.bincount(minlength=len(x)) == 0] = 0  # Theirs is rounding noise.
    return edges.smooth(F.normalize(x[:count]), *_SMOOTHING)
