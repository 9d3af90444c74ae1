"""Connected components."""

import torch
from scipy.sparse import csgraph
from torch import Tensor

from pyg_augprop.functional.adjacency import to_scipy


def connected_components(adjacency: Tensor) -> Tensor:
    """Numbers the components of a symmetric CSR matrix that stores no zero."""
    matrix = to_scipy(adjacency)
    if len(adjacency) == 0:
        return torch.zeros(0, dtype=torch.long, device=adjacency.device)
    # Both searches are directed, which spares SciPy a transpose. The first is the common case.
    if len(csgraph.breadth_first_order(matrix, 0, return_predecessors=False)) == len(adjacency):
        return torch.zeros(len(adjacency), dtype=torch.long, device=adjacency.device)
    component = csgraph.connected_components(matrix, connection="strong")[1]
    return torch.from_numpy(component).to(adjacency.device, torch.long)
