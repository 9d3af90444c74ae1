"""Builds a method's kNN graph from its settings."""

import logging
from dataclasses import dataclass

from torch import Tensor
from torch_geometric.data import Data

from pyg_augprop.checks import check_choice, check_positive
from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.affinity import check_rho
from pyg_augprop.functional.neighbors import BACKENDS
from pyg_augprop.functional.search.approximate import has_faiss
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.settings import GraphFields
from pyg_augprop.transforms import AugmentationGraph

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GraphSettings(GraphFields):
    """The arguments of :class:`~pyg_augprop.AugmentationGraph` for the pool's graph."""

    def __post_init__(self) -> None:
        check_positive(**{"graph.k": self.k})
        check_rho(self.rho)
        check_choice("graph.backend", self.backend, BACKENDS)

    def build(self, x: Tensor, example: Tensor | None = None, view_weight: float = 0.0) -> Data:
        """Returns the rows of ``x`` with their ``edge_index`` and ``edge_weight``."""
        backend = self.backend
        if backend == "auto" and x.is_cpu and len(x) > tuning.APPROXIMATE_ABOVE:
            if has_faiss():
                backend = "faiss"
            else:
                log.warning(f"Searching {len(x):,} points exactly. `pip install faiss-cpu` helps.")
        ledger.spend(len(x) * x.numel())  # One triangle of the distance matrix.
        transform = AugmentationGraph(
            self.k, self.rho, view_weight=view_weight, backend=backend, distributed=self.distributed
        )
        return transform(Data(x=x, example=example))


def cut_over_chance(graph: UndirectedGraph, label: Tensor) -> float:
    """Returns the share of weight that joins different labels, over that of shuffled labels."""
    weight, label = graph.adjacency.values(), label.to(graph.row.device)
    cut = weight[label[graph.row] != label[graph.col]].sum() / weight.sum()
    chance = 1 - (label.bincount() / len(label)).square().sum()
    return float(cut / chance) if chance > 0 else 1.0
