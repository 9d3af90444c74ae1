"""Reads whatever a user passes as data."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
from torch_geometric.data import Data, Dataset, HeteroData
from torch_geometric.data.data import BaseData

from pyg_augprop.data.arrays import from_array
from pyg_augprop.data.embeddings_file import read_embeddings
from pyg_augprop.data.examples import Examples
from pyg_augprop.data.file_kinds import existing, is_embeddings_file, is_table_file
from pyg_augprop.data.folder import find_tables, list_images, read_folder
from pyg_augprop.data.graphs import from_graph
from pyg_augprop.data.labels_file import TableSettings, read_labels
from pyg_augprop.data.layout import split_of
from pyg_augprop.data.table import from_texts, read_new_table, read_table


def read_pool(data: Any, has_table: bool, settings: TableSettings) -> Examples:
    """Reads examples to learn from, with the labels and the test set that come with them."""
    if isinstance(data, pd.DataFrame):
        return read_table(data, settings, has_table)
    if not isinstance(data, str | PathLike):
        return read_new(data, settings, settings)
    root = existing(data).absolute()
    if is_table_file(root):
        return replace(read_table(root, settings, has_table), root=root)
    if not root.is_dir():
        return replace(read_embeddings(root, settings.unlabelled), root=root)
    tables = [(path, prefix) for path, prefix in find_tables(root) if _mentions_labels(path)]
    examples = read_folder(root, has_table or bool(tables))
    if not (tables or has_table or len(set(examples.labels) - {None}) > 1):
        tables = find_tables(root)  # Nothing else gives labels, whatever their column is called.
        examples = read_folder(root, has_table=True) if tables else examples
    for path, prefix in tables if len(tables) > 1 else ():
        if split_of(PurePosixPath(prefix)) == "test":
            examples = _with_test_table(examples, path, prefix, settings)
    in_pool = [path for path, prefix in tables if any(n.startswith(prefix) for n in examples.ids)]
    return replace(examples, root=root, tables=in_pool)


def _mentions_labels(table: Path) -> bool:
    """Tells a table of labels from one of captions or dates."""
    with table.open("rb") as file:
        return re.search(rb"(?i)label|class", file.readline()) is not None


def _with_test_table(pool: Examples, table: Path, prefix: str, settings: TableSettings) -> Examples:
    """Moves the images that a test folder's table labels out of the pool."""
    inside = [row for row, name in enumerate(pool.ids) if name.startswith(prefix)]
    if pool.test or not inside:
        return pool
    found = read_labels(table, [pool.ids[row].removeprefix(prefix) for row in inside], settings)
    held = {inside[row]: name for row, name in sorted(found.labels.items())}

    def part(labels: dict[int, Any]) -> Examples:
        images = [(pool.images or ())[row] for row in labels]
        return replace(
            pool, ids=[pool.ids[r] for r in labels], labels=[*labels.values()], images=images
        )

    rest = {row: name for row, name in enumerate(pool.labels) if row not in held}
    return replace(part(rest), test=part(held)) if held else pool


def read_new(
    data: Any, settings: TableSettings, trained: TableSettings, node_type: str | None = None
) -> Examples:
    """Reads examples alone: an array, texts, a table, a graph, a file, a folder or an image.

    Args:
        settings: What the user says of a table.
        trained: The columns that the model was fitted on.
        node_type: The nodes of a ``HeteroData`` that are the examples.
    """
    if isinstance(data, Examples):
        return data
    if isinstance(data, Data | HeteroData):
        return from_graph(data, node_type)
    if isinstance(data, Dataset | list | tuple) and len(data) and isinstance(data[0], BaseData):
        raise ValueError(
            "Pass one graph, such as dataset[0]. To label the nodes of several, join them with "
            "torch_geometric.data.Batch.from_data_list."
        )
    if isinstance(data, pd.DataFrame):
        return read_new_table(data, settings, trained)
    if _holds_texts(data):
        return from_texts(data)
    if not isinstance(data, str | PathLike):
        return from_array(data.tolist() if isinstance(data, pd.Series) else data)
    path = existing(data)
    if is_table_file(path):
        return read_new_table(path, settings, trained)
    if path.is_dir():
        return list_images(path)
    if is_embeddings_file(path):
        return read_embeddings(path, rows_only=True)
    return Examples([path.name], [None], [path])


def _holds_texts(data: Any) -> bool:
    is_flat = isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1
    return is_flat and any(isinstance(entry, str) for entry in data)
