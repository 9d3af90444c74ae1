"""Columns of numbers and categories, with missing cells."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import Tensor

from pyg_augprop.backbones.base import Backbone, fields
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.data import cells
from pyg_augprop.data.examples import Examples

_MOST_CATEGORIES = 100  # Of a column. The fit's time grows with the cube of the width.


class ColumnsBackbone(Backbone):
    """Maps a data frame of ``B`` rows, with the pool's columns in order, to ``[B, D]`` numbers.

    Numbers are standardised, and a missing one is the mean. Categories are one-hot, and a rare or
    new one is all zeros. That a cell is missing is a category too.

    Args:
        columns: For each, its ``name`` and ``categories``; for numbers also ``mean`` and ``scale``.
    """

    kind, takes = "columns", "a table"

    def __init__(self, columns: list[dict[str, Any]]) -> None:
        super().__init__()
        self.columns = columns

    @classmethod
    def for_pool(cls, pool: Examples, settings: BackboneSettings | None) -> Self:
        assert pool.table is not None
        backbone = cls([_learn(column) for _, column in pool.table.items()])
        if not backbone.width:
            raise ValueError("No column holds numbers, or a category that is in two rows")
        return backbone

    def forward(self, table: pd.DataFrame) -> Tensor:
        pairs = zip(self.columns, table.items(), strict=True)
        parts = [part for learned, (_, column) in pairs for part in _encode(learned, column)]
        return torch.from_numpy(np.hstack(parts, dtype=np.float32))

    def embed_examples(
        self, examples: Examples, views: ViewSettings, cache: Path | None
    ) -> Examples:
        return replace(examples, x=self(examples.table))

    @property
    def width(self) -> int:
        return sum(("mean" in column) + len(column["categories"]) for column in self.columns)

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "columns": self.columns}

    @classmethod
    def restore(
        cls, description: dict[str, Any], weights: dict[str, Tensor], format_version: int
    ) -> Self:
        (columns,) = fields(description, columns=list)
        for column in columns:
            fields(column, name=str, categories=list)
            if "mean" in column:
                fields(column, mean=float, scale=float)
        return cls(columns)


def _learn(column: pd.Series) -> dict[str, Any]:
    if cells.kind_of(column) == cells.NUMBERS:
        values = _finite(column)
        scaler = StandardScaler().fit(values)
        missing = [""] if np.isnan(values).any() else []
        mean, scale = scaler.mean_.item(), scaler.scale_.item()
        return {"name": column.name, "categories": missing, "mean": mean, "scale": scale}
    counts = pd.Series(cells.as_categories(column)).value_counts().sort_index()
    common = counts[counts > 1].nlargest(_MOST_CATEGORIES)
    return {"name": column.name, "categories": sorted(common.index)}


def _encode(learned: dict[str, Any], column: pd.Series) -> list[np.ndarray]:
    if "mean" in learned:
        values = (_finite(column) - learned["mean"]) / learned["scale"]
        return [np.nan_to_num(values), *[np.isnan(values)] * len(learned["categories"])]
    if not learned["categories"]:
        return []
    encoder = OneHotEncoder(
        categories=[learned["categories"]],
        handle_unknown="ignore",
        sparse_output=False,
        dtype=np.float32,
    )
    return [encoder.fit_transform(cells.as_categories(column)[:, None])]


def _finite(column: pd.Series) -> np.ndarray:
    values = cells.as_numbers(column)
    if np.isinf(values).any():
        raise ValueError(f"The column {column.name!r} has an infinite value. Mend or empty it.")
    return values[:, None]
