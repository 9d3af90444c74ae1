"""Reads a graph's nodes as examples: a ``Data``, a ``HeteroData``, or a file's arrays."""

import logging
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import BaseStorage

from pyg_augprop.data.arrays import as_numpy, from_array, label_rows_, sparse_if_wide
from pyg_augprop.data.edges import Edges
from pyg_augprop.data.examples import Examples, row_numbers
from pyg_augprop.data.labels import by_row
from pyg_augprop.functional.adjacency import checked_weights
from pyg_augprop.functional.graph import to_edges

log = logging.getLogger(__name__)


def from_graph(data: Data | HeteroData, node_type: str | None = None) -> Examples:
    """Reads the nodes' features and edges, and no label."""
    if isinstance(data, HeteroData):
        node_type = _node_type(data, node_type)
        return _nodes(data[node_type].get("x"), _typed_edges(data, node_type))
    adjacency, weight = _adjacency(data)
    count = _count(data, "The graph", adjacency)
    if adjacency is None:
        adjacency, weight = torch.empty(2, 0, dtype=torch.long), None
    return _nodes(data.get("x"), Edges.of(adjacency, weight, count, count))


def read_graph(
    data: Data | HeteroData,
    node_type: str | None = None,
    unlabelled: Sequence[object] | None = None,
    with_labels: bool = True,
) -> Examples:
    """Also reads ``y``: as labels under ``train_mask``, and to score them under ``test_mask``."""
    examples, store = from_graph(data, node_type), data
    if isinstance(data, HeteroData):
        examples.node_type = _node_type(data, node_type)
        store = data[examples.node_type]
    if store.get("y") is None or not (with_labels or store.get("test_mask") is not None):
        return examples
    label_rows_(examples, np.asarray(as_numpy(store["y"])), "y", unlabelled)
    names, count = by_row(examples.labels), len(examples.ids)
    test = _mask(store, "test_mask", count, default=False)
    train = _mask(store, "train_mask", count, default=True) & with_labels
    if store.get("train_mask") is None:
        train &= ~test & ~_mask(store, "val_mask", count, default=False)
    examples.labels = [names.get(row) if train[row] else None for row in range(count)]
    examples.hidden = {row: name for row, name in names.items() if test[row] and not train[row]}
    return examples


def graph_of(arrays: Mapping[str, Any]) -> Data:
    """Returns the graph that a file's arrays hold."""
    sized = [arrays[key] for key in ("x", "y", "ids") if np.ndim(arrays.get(key, 0))]
    return Data(**arrays, **({"num_nodes": len(sized[0])} if sized else {}))


def _adjacency(store: Data | BaseStorage) -> tuple[Any, Tensor | None]:
    """Returns the edges and their weights. A ``Data`` may hold arrays or lists in their place."""

    def tensor(key: str) -> Any:
        values = store.get(key)
        if sparse.issparse(values):
            raise ValueError(
                f"{key} is a SciPy matrix. torch_geometric.utils.from_scipy_sparse_matrix turns it "
                "into edge_index and edge_weight."
            )
        if not isinstance(values, np.ndarray | list | tuple):
            return values
        if (kind := (values := np.asarray(values)).dtype.kind) not in "biuf":
            raise ValueError(f"{key} must be numbers (got {values.dtype})")
        return torch.from_numpy(values.astype(np.int64 if kind in "iu" else np.float64))

    return tensor("edge_index" if "edge_index" in store else "adj_t"), tensor("edge_weight")


def _nodes(x: Any, edges: Edges) -> Examples:
    count = edges.num_examples
    examples = None
    if x is not None and 0 not in np.shape(x)[1:]:
        examples = from_array(
            sparse_if_wide(np.reshape(as_numpy(x), (-1, 1)) if np.ndim(x) == 1 else x), "x"
        )
        if len(examples.ids) != count:
            raise ValueError(f"x has {len(examples.ids):,} rows, but there are {count:,} nodes")
    if examples is None or (len(edges) and _is_stand_in(examples)):
        if not len(edges):
            raise ValueError("The graph has neither features (x) nor edges (edge_index)")
        examples = Examples(row_numbers(count), [None] * count, index=pd.RangeIndex(count))
        examples.is_featureless = True
    examples.edges = edges
    return examples


def _is_stand_in(examples: Examples) -> bool:
    """Knows the ``x`` that a GNN gets for want of features: a constant, or the identity."""
    x = examples.sparse if examples.x is None else examples.x.numpy()
    if x.shape[0] == x.shape[1] == (x != 0).sum() == np.count_nonzero(x.diagonal()):
        return True
    return not (x[1:] != x[:-1]).sum()


def _count(store: Data | BaseStorage, name: str, adjacency: Any = None) -> int:
    """Returns the number of nodes. PyG's own guess overlooks ``y``, and so isolated nodes."""
    if "num_nodes" not in store and store.get("x") is None:
        sized = (store.get(key) for key in ("y", "train_mask"))
        if (values := next((each for each in sized if np.ndim(each)), None)) is not None:
            return len(values)
        if isinstance(adjacency, Tensor) and adjacency.layout == torch.strided:
            return int(adjacency.max()) + 1 if adjacency.numel() else 0
    if not store.num_nodes:
        raise ValueError(f"{name} has no nodes, or does not say how many. Set its num_nodes.")
    return int(store.num_nodes)


def _node_type(data: HeteroData, name: str | None) -> str:
    labelled = [kind for kind in data.node_types if "y" in data[kind]] or data.node_types
    if name is None and len(labelled) == 1:
        return labelled[0]
    if name not in data.node_types:
        raise ValueError(
            f"node_type must name the nodes to label, one of {data.node_types} (got {name!r})"
        )
    return str(name)


def _typed_edges(data: HeteroData, node_type: str) -> Edges:
    """Joins the edges of all types. The examples' nodes come first."""
    links = {kind: _links(store) for kind, store in data.edge_items() if len(store)}
    sizes = {node_type: _count(data[node_type], f"The node type {node_type!r}")}
    for (source, _, target), (edge_index, _) in links.items():
        for kind, ends in ((source, edge_index[0]), (target, edge_index[1])):
            least = int(ends.max()) + 1 if len(ends) else 0
            if len(ends) and (ends.min() < 0 or (kind == node_type and least > sizes[kind])):
                node = int(ends.min()) if ends.min() < 0 else least - 1
                raise ValueError(f"An edge_index names node {node} of {kind!r}, but there is none")
            sizes[kind] = max(least, sizes.get(kind, 0))
    *starts, total = accumulate(sizes.values(), initial=0)
    start = dict(zip(sizes, starts, strict=True))
    parts, weights = [torch.empty(2, 0, dtype=torch.long)], [torch.empty(0)]
    for (source, _, target), (edge_index, weight) in links.items():
        parts.append(edge_index + torch.tensor([[start[source]], [start[target]]]))
        weights.append(checked_weights(parts[-1], weight, total))
    return Edges.of(torch.cat(parts, dim=1), torch.cat(weights), total, sizes[node_type])


def _links(store: BaseStorage) -> tuple[Tensor, Tensor | None]:
    if "edge_index" not in store:
        raise ValueError("Each edge type of a HeteroData needs an edge_index")
    edge_index, weight = to_edges(*_adjacency(store), 0)
    return edge_index.cpu(), None if weight is None else weight.cpu()


def _mask(store: Data | BaseStorage, key: str, count: int, default: bool) -> np.ndarray:
    if store.get(key) is None:
        return np.full(count, default)
    mask = np.asarray(as_numpy(store[key]))
    if mask.ndim == 2 and len(mask) == count:
        if key == "train_mask" and mask.shape[1] > 1:
            log.warning(f"train_mask holds {mask.shape[1]} splits. The first is used.")
        mask = mask[:, 0]
    if mask.shape != (count,) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"{key} must have a boolean for each of the {count:,} nodes (got {mask.dtype} of shape "
            f"{list(mask.shape)}). torch_geometric.utils.index_to_mask makes one from node ids."
        )
    return mask.astype(bool)
