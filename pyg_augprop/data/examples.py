"""Examples as they were read: images still on disk, texts, columns or embeddings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

if TYPE_CHECKING:
    from pyg_augprop.data.edges import Edges

Picture = Path | np.ndarray
_SHOWN = 5000  # Characters: two pages. No one reads further to give a class.


@dataclass(eq=False, repr=False)
class Examples:
    """Rows in input order.

    Attributes:
        ids: A relative path, a name or a row number for each row.
        labels: A class name for each row, or ``None``, as the input itself gave them.
        images: Files or ``uint8`` arrays, if the rows are images.
        x: ``[N, D]`` embeddings, once there are any.
        views: The ``[N, D]`` embeddings of each augmented view.
        unreadable: Why some rows' images or texts could not be read. Their embeddings are zero.
        labels_are_certain: False if the labels' folders or column may not be about classes.
        values: Each class name's label as it was given, where that was not text.
        index: The ids as they were given, if they may not be text.
        columns: The columns of a table that are the input.
        test: The examples that are held out to measure accuracy.
        root: The file or folder that was read.
        tables: Labels tables that lie in that folder.
        view_settings: How a backbone cut the views.
        texts: Each row's text, if the rows have one.
        table: The cells of ``columns``, unless they are texts.
        id_column: The column of a table that gave the ids.
        hashes: A hash of each row of a file that has no ids, to show when rows have moved.
        sparse: The rows as a SciPy CSR array, if they are sparse.
        edges: The graph whose nodes the rows are.
        node_type: Their type in that graph, if it has several.
        is_featureless: Whether that graph has nothing but edges.
        hidden: The classes of some rows that only score the result, such as a graph's test nodes.
    """

    ids: list[str]
    labels: list[str | None]
    images: Sequence[Picture] | None = None
    x: Tensor | None = None
    views: Sequence[Tensor] = ()
    unreadable: dict[int, str] = field(default_factory=dict)
    labels_are_certain: bool = True
    values: dict[str, Any] = field(default_factory=dict)
    index: pd.Index | None = None
    columns: list[str] | None = None
    test: Examples | None = None
    root: Path | None = None
    tables: Sequence[Path] = ()
    view_settings: Any = None
    texts: Sequence[str] | None = None
    table: pd.DataFrame | None = None
    id_column: str | None = None
    hashes: Sequence[int] = ()
    sparse: Any = None
    edges: Edges | None = None
    node_type: str | None = None
    hidden: dict[int, str] = field(default_factory=dict)
    is_featureless: bool = False

    @property
    def kind(self) -> str | None:
        """The kind of backbone that the input is for, or ``None`` if it came as embeddings."""
        inputs = {
            "image": self.images,
            "sparse": self.sparse,
            "columns": self.table,
            "text": self.texts,
            "structure": self.edges if self.is_featureless else None,
        }
        return next((kind for kind, rows in inputs.items() if rows is not None), None)

    @property
    def keys(self) -> pd.Index:
        return (pd.Index(self.ids) if self.index is None else self.index).rename("id")

    def readable_rows(self) -> list[int]:
        return [row for row in range(len(self.ids)) if row not in self.unreadable]

    def embeddings(self) -> list[Tensor]:
        """Returns the readable rows' plain view, and then the others."""
        assert self.x is not None
        views, rows = [self.x, *self.views], self.readable_rows() if self.unreadable else None
        return views if rows is None else [view[rows] for view in views]

    def excerpt(self, row: int) -> str:
        """Returns as much of a row's text as a person needs to label it."""
        text = "" if self.texts is None else self.texts[row]
        return text[:_SHOWN] + "…" * (len(text) > _SHOWN)

    def causes(self) -> list[tuple[str, str]]:
        """Returns each unreadable example's id and the cause, the test set's too."""
        own = [(self.ids[row], cause) for row, cause in self.unreadable.items()]
        return own + (self.test.causes() if self.test else [])


def row_numbers(count: int) -> list[str]:
    return [str(row) for row in range(count)]


def listing(items: Iterable[str], most: int = 10) -> str:
    """Joins items for a message."""
    items = list(items)
    more = f"; and {len(items) - most} more" if len(items) > most else ""
    return "; ".join(items[:most]) + more
