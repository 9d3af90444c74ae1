"""Labels that come beside a table: lining them up with it, and keeping them out of its input."""

import logging
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pyg_augprop.data import cells
from pyg_augprop.data.class_names import fold
from pyg_augprop.data.examples import Examples, listing
from pyg_augprop.data.table import with_features
from pyg_augprop.data.table_roles import is_twin

log = logging.getLogger(__name__)

_CHANCE = 20  # Fewer labels that are numbers may equal a column by chance.


def by_position(given: Any, frame: pd.DataFrame, id_column: str) -> Any:
    """Lines a series up with a frame whose ids are a column, and so not its index."""
    if not isinstance(given, pd.Series) or given.index.equals(frame.index):
        return given.tolist() if isinstance(given, pd.Series) else given
    index = pd.Index(frame[id_column]) if given.index.name == id_column else frame.index
    is_counted = given.index.name is None and given.index.equals(pd.RangeIndex(len(frame)))
    if is_counted or not (index.is_unique and given.index.isin(index).all()):
        raise ValueError(
            f"A series of labels or groups needs the data frame's index, or one named "
            f"{id_column!r} that holds its ids. Pass .to_numpy() to go by position."
        )
    return given.astype(object).reindex(index).tolist()


def without_columns_of(
    frame: pd.DataFrame, labels: Any, groups: Any, keep: Collection[str | None]
) -> pd.DataFrame:
    """Drops the columns that these series were taken from, and their twins."""
    names = [given.name for given in (labels, groups) if isinstance(given, pd.Series)]
    names = [name for name in names if isinstance(name, str)]
    taken = [t for t in frame if any(t == name or is_twin(str(t), name) for name in names)]
    return frame.drop(columns=[title for title in taken if title not in keep])


def without_copies_of(labels: dict[int, str], examples: Examples) -> Examples:
    """Leaves out the columns that repeat these labels, and so would give the others away."""
    table, names = examples.table, [fold(name) for name in labels.values()]
    if table is None or examples.views or len(set(names)) < 2:
        return examples
    if len(names) < _CHANCE and all(name.isdigit() for name in names):
        return examples
    given = table.iloc[list(labels)]
    copies = [
        title
        for title, column in given.items()
        if np.ndim(column.iloc[0]) == 0 and cells.as_categories(column).tolist() == names
    ]
    if not copies or len(copies) == table.shape[1]:
        return examples
    log.warning(f"Columns that repeat the labels are not used: {listing(map(repr, copies))}")
    return with_features(examples, table.drop(columns=copies))
