"""Reads a table of labels, and matches its rows to examples."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from statistics import mode
from typing import NamedTuple

import pandas as pd

from pyg_augprop.data.class_names import label_names, name_of, values_by_name, whole_number
from pyg_augprop.data.examples import listing
from pyg_augprop.data.id_index import IdIndex, Match
from pyg_augprop.data.sheets import cell_text, read_sheets
from pyg_augprop.data.spreadsheet import unguard
from pyg_augprop.data.table_columns import Columns, find_columns, is_ticked
from pyg_augprop.data.table_header import Table, find_tables

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableSettings:
    """Settles what a table leaves open. See ``docs/files.md``."""

    id_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    unlabelled: list[str] | None = None
    text_column: str | list[str] | None = None
    feature_columns: list[str] | None = None

    def named_columns(self) -> list[str]:
        given = (self.id_column, self.label_column, self.text_column, self.feature_columns)
        lists = (names if isinstance(names, list | tuple) else [names] for names in given)
        return [str(name) for names in lists for name in names if name]


@dataclass
class LabelsTable:
    """What a table says of the examples, by their rows.

    Attributes:
        labels: The class name of each row that has a label.
        values: Each class name's value as it was given, unless that was text.
        reasons: The ``reason`` column, for rows with a label.
        groups: The ``group`` column, for rows with or without a label.
        description: The columns and the encoding that were used.
    """

    labels: dict[int, str]
    values: dict[str, object]
    reasons: dict[int, str]
    groups: dict[int, str]
    description: str


class _Entry(NamedTuple):
    line: int
    name: str
    label: object
    reason: str
    group: str


def read_labels(
    table: Path | pd.DataFrame,
    ids: Sequence[str],
    settings: TableSettings = TableSettings(),
) -> LabelsTable:
    """Reads one table.

    Args:
        table: A data frame, or a file that :func:`read_sheets` reads.
        ids: The examples' relative paths, names or row numbers.
        settings: The columns, the encoding and the marks for no label, where they are unclear.
    """
    path = None if isinstance(table, pd.DataFrame) else table
    source, index = str(path or "the data frame"), IdIndex(ids, path)
    sheets = read_sheets(table, settings.encoding)
    entries, phrases = list[_Entry](), []
    for part in find_tables(sheets, index, settings.id_column, settings.label_column):
        columns = find_columns(part, index)
        entries += _entries(part, columns, index, guarded=path is not None)
        phrases.append(_describe(part, columns))
    given = [entry.label for entry in entries]
    names = label_names(given, settings.unlabelled, source, text=path is not None)
    values = values_by_name(names, given)
    result = LabelsTable({}, values, {}, {}, "; ".join(dict.fromkeys(phrases)))
    _match(source, entries, names, index, result)
    return result


def _describe(table: Table, columns: Columns) -> str:
    def show(column: int) -> str:
        return repr(table.title(column)) if table.header else table.title(column)

    if len(columns.labels) == 1:
        labels = show(columns.labels[0])
    else:
        labels = f"{len(columns.labels)} of 0/1" if columns.labels else "none for labels"
    encoding = "" if table.sheet.encoding == "utf-8" else f", read as {table.sheet.encoding}"
    if columns.id is None:
        return f"column {labels}, a line for each example in order{encoding}"
    return f"columns {show(columns.id)} and {labels}{encoding}"


def _entries(table: Table, columns: Columns, index: IdIndex, guarded: bool) -> Iterator[_Entry]:
    rows = table.sheet.rows[table.start :]

    def cells(column: int) -> list[object]:
        found = table.cells(column)
        return [unguard(c) if isinstance(c, str) else c for c in found] if guarded else found

    def texts(column: int | None) -> list[str]:
        return [""] * len(rows) if column is None else list(map(cell_text, cells(column)))

    labels = cells(columns.labels[0]) if len(columns.labels) == 1 else _ticked(table, columns)
    names = _in_order(table, index) if columns.id is None else texts(columns.id)
    if columns.id is not None and index.numbered and not table.is_review:
        _check_counts_from_zero(table, names, len(index.ids))
    may_repeat_header = columns.id is not None and not table.sheet.headed
    lines = zip(rows, names, labels, texts(columns.reason), texts(columns.group), strict=False)
    for line, (row, name, label, reason, group) in enumerate(lines, start=table.start + 1):
        text = cell_text(label)
        if not (text or group) or (may_repeat_header and row == table.header):
            continue
        if "\n" in text or any(map(cell_text, row[columns.width :])):
            raise ValueError(
                f"Row {line} of {table.sheet.source} does not fit the header: {row!s:.120}. "
                "Quote a name that holds the separator, close every quote, "
                "and keep a name on one line."
            )
        yield _Entry(line, name, label, reason, group)


def _ticked(table: Table, columns: Columns) -> list[object]:
    """Returns the header of each row's one ticked column."""
    labels: list[object] = [None] * (len(table.sheet.rows) - table.start)
    for column in columns.labels:
        cells = table.cells(column)
        ticks = set(filter(is_ticked, set(cells)))
        for line in (line for line, cell in enumerate(cells) if cell in ticks):
            if labels[line] is not None:
                raise ValueError(
                    f"Row {table.start + line + 1} of {table.sheet.source} is both "
                    f"{name_of(labels[line])!r} and {table.title(column)!r}. Give each example "
                    "one class, or name the labels' column with data.label_column."
                )
            labels[line] = table.header[column]
    return labels


def _in_order(table: Table, index: IdIndex) -> Sequence[str]:
    rows, count = table.sheet.rows[table.start :], len(index.ids)
    if len(rows) < count or any(cell_text(cell) for row in rows[count:] for cell in row):
        raise ValueError(
            f"{table.sheet.source} has no column that names the examples (one is called "
            f"{index.ids[0]!r}), so it needs a line for each of the {count:,}, not {len(rows):,}."
        )
    if not index.numbered:
        log.warning(
            f"{table.sheet.source} names no examples, so its lines are taken to be in this order: "
            f"{listing(index.ids, 3)}"
        )
    return index.ids


def _check_counts_from_zero(table: Table, names: Sequence[str], count: int) -> None:
    numbers = {int(number) for number in map(whole_number, names) if number}
    if min(numbers, default=0) > 0 and max(numbers) == count:
        raise ValueError(
            f"{table.sheet.source} seems to count rows from 1, as it has a row {count} and no "
            "row 0. Rows count from 0: subtract 1 from its ids."
        )
    if len(numbers) > 1 and numbers == set(range(1, len(numbers) + 1)):
        log.warning(
            f"{table.sheet.source} has the rows 1 to {len(numbers)}. Rows count from 0: "
            "if it counts from 1, subtract 1 from its ids."
        )


def _root_folder(matches: list[Match]) -> str:
    """Returns how the table spells the data's folder. Below any other, a file is a namesake."""
    folders = [match.folder for match in matches if match.rows]
    rooted = {folder for folder in set(folders) if PureWindowsPath(folder).root}
    full = [folder for folder in folders if folder in rooted]
    return mode(full or folders) if full or (folders and all(folders)) else ""


def _match(
    source: str, entries: list[_Entry], labels: list[str | None], index: IdIndex, out: LabelsTable
) -> None:
    kept = [(e, label) for e, label in zip(entries, labels, strict=True) if label or e.group]
    matches = [index.find(entry.name) for entry, _ in kept]
    root, lines = _root_folder(matches), dict[int, int]()
    problems = defaultdict(list)
    for (entry, label), (rows, folder) in zip(kept, matches, strict=True):
        if not rows:
            kind, detail = f"Names that match no example (one is called {index.ids[0]!r})", ""
        elif folder not in ("", root):
            kind = "Names in another folder than the rest (start all from one folder)"
            detail = f" may not be {index.ids[rows[0]]}"
        elif len(rows) > 1:
            kind = "Names that match several examples"
            detail = " may be " + " or ".join(index.ids[row] for row in rows[:3])
        else:
            row = rows[0]
            if entry.group:
                out.groups.setdefault(row, entry.group)
            if not label:
                continue
            first_line = lines.setdefault(row, entry.line)
            if entry.reason:
                out.reasons.setdefault(row, entry.reason)
            if out.labels.setdefault(row, label) == label:
                continue
            kind = "Conflicting rows"
            detail = f" is {label!r}, but {out.labels[row]!r} in row {first_line}"
        if label:
            problems[kind].append(f"{entry.name!r} (row {entry.line}){detail}")
    if problems:
        report = (f"  {kind}: {listing(items)}" for kind, items in problems.items())
        raise ValueError("\n".join([f"Mend these rows of {source}:", *report]))
