"""Builds a method's graph from its settings."""

import logging

from torch import Tensor
from torch_geometric.data import Data

from pyg_augprop.functional.search.approximate import has_faiss
from pyg_augprop.methods.ledger import Ledger
from pyg_augprop.methods.settings import GraphSettings
from pyg_augprop.transforms import AugmentationGraph

log = logging.getLogger(__name__)

APPROXIMATE_ABOVE = 300_000


def build_graph(
    x: Tensor, settings: GraphSettings, ledger: Ledger, example: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Returns the ``edge_index`` and weights of the kNN graph on the rows of ``x``."""
    backend = settings.backend
    if backend == "auto" and x.is_cpu and len(x) > APPROXIMATE_ABOVE:
        if has_faiss():
            backend = "faiss"
        else:
            log.warning(f"Searching {len(x):,} points exactly. `pip install faiss-cpu` is faster.")
    transform = AugmentationGraph(
        settings.k,
        settings.rho,
        view_weight=0.0 if example is None else settings.view_weight,
        backend=backend,
        distributed=settings.distributed,
    )
    data = transform(Data(x=x, example=example))
    ledger.spend_on_search(*x.shape)
    return data.edge_index, data.edge_weight
