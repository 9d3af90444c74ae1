"""Examples that are the rows of a table: texts, numbers and categories, or embeddings."""

import logging
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from pyg_augprop.data import cells
from pyg_augprop.data.arrays import as_features, name_rows_by_index_
from pyg_augprop.data.class_names import fold, label_names, values_by_name
from pyg_augprop.data.examples import Examples, listing, row_numbers
from pyg_augprop.data.file_kinds import PARQUET
from pyg_augprop.data.labels_file import TableSettings
from pyg_augprop.data.sheets import cell_text
from pyg_augprop.data.table_file import read_frame
from pyg_augprop.data.table_roles import Roles, TableColumns

log = logging.getLogger(__name__)

_HASHED = 16  # Columns, and numbers of an embedding: enough to tell rows apart.


def read_table(table: Path | pd.DataFrame, settings: TableSettings, has_labels: bool) -> Examples:
    """Reads examples to learn from, with the labels in their own column.

    Args:
        has_labels: Labels come from elsewhere too.
    """
    frame, source = _frame(table, settings)
    roles = TableColumns(frame, source, settings).roles(needs_label=not has_labels)
    _say_roles(frame, source, roles, warn=len(roles.features) > 1)
    if roles.rivals:
        _say_rivals(source, roles)
    examples = _examples(frame, source, roles)
    if isinstance(table, Path) and roles.id is None:
        examples.hashes = _hashes(examples)
    if roles.label is not None:
        column = frame[roles.label].astype(object)
        entries = column.where(column.notna(), None).tolist()
        is_text = isinstance(table, Path) and table.suffix.lower() not in PARQUET
        examples.labels = label_names(entries, settings.unlabelled, source, text=is_text)
        examples.values = values_by_name(examples.labels, entries)
        # A column such as `category` may be about something else than the other labels are.
        examples.labels_are_certain = bool(settings.label_column) or "label" in fold(roles.label)
    return examples if examples.table is None else with_features(examples, examples.table)


def read_new_table(
    table: Path | pd.DataFrame, settings: TableSettings, trained: TableSettings
) -> Examples:
    """Reads the columns that a model was ``trained`` on, unless the settings name others."""
    wanted = trained if settings.text_column is None else settings
    frame, source = _frame(table, replace(wanted, encoding=settings.encoding))
    find, texts = TableColumns(frame, source, TableSettings()).find, wanted.text_column
    if wanted is trained:
        if texts is not None and len(texts) < 2 and not any(map(find, texts)):
            texts = None  # A lone column of texts may have any header.
        if missing := [name for name in texts or trained.feature_columns or () if not find(name)]:
            raise ValueError(f"{source} lacks columns that the model needs: {listing(missing)}")
    name = settings.id_column
    if name is None and trained.id_column:
        name = find(trained.id_column)
    chosen = TableSettings(name, "", text_column=texts, feature_columns=trained.feature_columns)
    roles = TableColumns(frame, source, chosen).roles(False, trained.text_column is not None)
    _say_roles(frame, source, roles, warn=False)
    return _examples(frame, source, roles)


def _frame(table: Path | pd.DataFrame, settings: TableSettings) -> tuple[pd.DataFrame, str]:
    source = "The data frame" if isinstance(table, pd.DataFrame) else str(table)
    if isinstance(table, Path):
        table = read_frame(table, settings.encoding, settings.named_columns())
    frame = table.rename(columns=str)
    if frame.empty:
        raise ValueError(f"{source} has no examples")
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{source} has two columns named {twice!r}. Rename or remove one.")
    return frame, source


def _examples(frame: pd.DataFrame, source: str, roles: Roles) -> Examples:
    count = len(frame)
    examples = Examples(row_numbers(count), [None] * count, index=pd.RangeIndex(count))
    examples.columns, examples.id_column = roles.features or roles.text, roles.id
    if roles.id is None:
        name_rows_by_index_(examples, frame.index)
    else:
        _name_rows_(examples, frame[roles.id], source)
    if roles.text:
        examples.texts = cells.as_texts([frame[title] for title in roles.text])
    if roles.features:
        examples.table = frame[roles.features]
    else:
        _mark_empty_(examples)
    return examples


def _say_roles(frame: pd.DataFrame, source: str, roles: Roles, warn: bool) -> None:
    """With ``warn``, columns that are left out are named in Python too."""
    used: dict[str, Sequence[str | None]] = {
        "Input" if roles.features else "Texts": roles.features or roles.text,
        "Labels": [roles.label],
        "Ids": [roles.id],
    }
    taken = {title for titles in used.values() for title in titles}
    used["Not used"] = [title for title in frame if title not in taken]
    parts = [f"{role}: {listing(map(repr, t))}." for role, t in used.items() if any(t)]
    level = logging.WARNING if warn and used["Not used"] else logging.INFO
    log.log(level, f"{source}. {' '.join(parts)}")


def _say_rivals(source: str, roles: Roles) -> None:
    used, left = (listing(map(repr, t)) for t in (roles.features or roles.text, roles.rivals))
    log.warning(
        f"{source}: a model learns from one kind of input, so it reads {used}, and not {left}. "
        "Choose with either data.text_column or data.feature_columns (in Python, without 'data.')."
    )


def _name_rows_(examples: Examples, column: pd.Series, source: str) -> None:
    ids = list(map(cell_text, column.astype(object).where(column.notna(), None)))
    name, times = Counter(ids).most_common(1)[0]
    if times > 1 or "" in ids:
        fault = (
            f"is empty in {ids.count(''):,} rows" if "" in ids else f"has {name!r} {times} times"
        )
        raise ValueError(
            f"{source} needs a distinct id in every row, but its column {column.name!r} {fault}. "
            "Name another with data.id_column (id_column= in Python), or '' for row numbers."
        )
    examples.ids, examples.index = ids, pd.Index(column.infer_objects())
    if column.dtype == object and all(re.fullmatch(r"0|[1-9]\d{0,17}", name) for name in ids):
        examples.index = pd.Index(list(map(int, ids)))  # As pandas reads the file.


def _hashes(examples: Examples) -> list[int]:
    if examples.texts is not None:
        return [zlib.crc32(text.encode()) for text in examples.texts]
    assert examples.table is not None
    rows = examples.table.iloc[:, :_HASHED].to_numpy(object)
    starts = ([np.ravel(cell)[:_HASHED].tolist() for cell in row] for row in rows)
    return [zlib.crc32(ascii(start).encode()) for start in starts]


def from_texts(texts: Any) -> Examples:
    """Reads a list, an array or a series of strings. A distinct index names the rows."""
    series = pd.Series(texts, dtype=object)
    examples = Examples(
        row_numbers(len(series)), [None] * len(series), texts=cells.as_texts([series])
    )
    if isinstance(texts, pd.Series):
        examples.columns = [str(texts.name or "text")]
    examples.index = pd.RangeIndex(len(series))
    name_rows_by_index_(examples, series.index)
    _mark_empty_(examples)
    return examples


def _mark_empty_(examples: Examples) -> None:
    texts = examples.texts or ()
    examples.unreadable = {row: "The text is empty" for row, text in enumerate(texts) if not text}
    if examples.unreadable:
        names = listing(examples.ids[row] for row in examples.unreadable)
        log.warning(f"Empty texts, passed over ({len(examples.unreadable):,}): {names}")


def with_features(examples: Examples, table: pd.DataFrame) -> Examples:
    """Takes embeddings and complete numbers as they are. The rest is left to a backbone."""
    kinds = {cells.kind_of(table[title]) for title in table}
    examples = replace(examples, table=table, columns=list(table.columns), x=None)
    if cells.VECTORS in kinds or kinds == {cells.NUMBERS}:
        numbers = numbers_of(table)
        if cells.VECTORS in kinds or not np.isnan(numbers).any():
            examples.x = as_features(numbers, "The table")
    return examples


def numbers_of(table: pd.DataFrame) -> np.ndarray:
    """Returns ``[N, D]`` numbers from columns of numbers or embeddings, with NaN where missing."""
    if all(kind.kind in "biuf" for kind in table.dtypes):
        return table.to_numpy(np.float32, na_value=np.nan)
    readers = (
        (cells.as_vectors if cells.kind_of(column) == cells.VECTORS else cells.as_numbers, column)
        for _, column in table.items()
    )
    return np.column_stack([read(column) for read, column in readers]).astype(np.float32)


def filled_numbers(table: pd.DataFrame, means: Tensor) -> Tensor:
    """Returns a new table's numbers for a model that saw none missing, with its means instead."""
    numbers = numbers_of(table)
    if numbers.shape[1] == len(means):
        numbers = np.where(np.isnan(numbers), means.numpy(force=True), numbers)
    return as_features(numbers, "The table")
