"""What the transforms share: their ``repr``, and reading and replacing a ``Data``'s edges."""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform
from torch_geometric.typing import Adj, OptTensor

_ADJACENCY_KEYS = ("edge_index", "adj", "adj_t")
_EDGE_KEYS = (*_ADJACENCY_KEYS, "edge_weight", "edge_attr", "edge_type", "edge_time", "num_edges")


class Transform(BaseTransform):
    """A transform whose ``repr`` shows every setting."""

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(shown)})"


def graph_of(data: Data, user: str) -> tuple[Adj, OptTensor]:
    """Returns the edges and their weights."""
    if "edge_index" in data:
        return data.edge_index, data.edge_weight
    if "adj_t" not in data:
        raise ValueError(f"{user} needs data.edge_index or data.adj_t")
    return data.adj_t, None  # ToSparseTensor leaves `edge_weight` behind, as a copy of its values.


def replace_edges_(data: Data, edge_index: Tensor, edge_weight: OptTensor = None) -> Data:
    """Sets edges that are listed graph by graph, and drops what described the old ones."""
    for key in [key for key in data.keys() if _describes_edges(data, key)]:  # noqa: SIM118
        del data[key]
    data.edge_index, data.edge_weight = edge_index, edge_weight
    if hasattr(data, "_slice_dict"):
        _record_edges_(data)
    return data


def _describes_edges(data: Data, key: str) -> bool:
    if key in _EDGE_KEYS:
        return True
    # PyG judges by length alone, but node ids and their labels (`edge_label`) stay true.
    if "index" in key or f"{key}_index" in data or key == "ptr":
        return False
    return any(graph in data for graph in _ADJACENCY_KEYS) and data.is_edge_attr(key)


def _record_edges_(batch: Data) -> None:
    """Tells a ``Batch`` where each graph's new edges lie, so that it can still be split."""
    slices = torch.searchsorted(batch.edge_index[0], batch.ptr).cpu()
    offsets = batch.ptr[:-1].cpu()
    described = batch._slice_dict | {"edge_index": slices, "edge_weight": slices}
    batch._slice_dict = {key: value for key, value in described.items() if key in batch}
    batch._inc_dict = batch._inc_dict | {"edge_index": offsets, "edge_weight": offsets * 0}
