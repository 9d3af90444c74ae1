"""Finds which columns of a table name the examples and hold the labels."""

import re
from dataclasses import dataclass
from typing import NoReturn

from pyg_augprop.data.class_names import whole_number
from pyg_augprop.data.examples import listing
from pyg_augprop.data.id_index import IdIndex
from pyg_augprop.data.label_studio import BOOKKEEPING
from pyg_augprop.data.sheets import SAMPLE_ROWS, cell_text
from pyg_augprop.data.table_header import FILE_NAME, ID_HEADER, LABEL_HEADERS, Table, header_key

_LABEL_HINT = re.compile("label|class|category|choice")
_BOOKKEEPING = set(map(header_key, BOOKKEEPING))
_NOT_LABELS = {
    *("reason", "group", "groups", "split", "note", "notes", "comment", "comments", "remarks"),
    *_BOOKKEEPING,
}
_TICKS = {"1": True, "true": True, "x": True, "0": False, "false": False, "": False}


@dataclass
class Columns:
    id: int | None  # `None` if the table has a line for each example, in order.
    labels: list[int]  # Several if each class has a 0/1 column.
    reason: int | None
    group: int | None
    width: int


class _Column:
    """What a column's first rows show."""

    def __init__(self, table: Table, number: int, index: IdIndex) -> None:
        self.number, self.title = number, table.title(number)
        self.key = header_key(table.header[number]) if number < len(table.header) else ""
        cells = list(map(cell_text, table.cells(number, SAMPLE_ROWS)))
        self.filled = filled = [cell for cell in cells if cell]
        found = {line: index.find(cell).rows for line, cell in enumerate(cells) if cell}
        self.rows = {line: rows[0] for line, rows in found.items() if len(rows) == 1}
        self.hits = len({cells[line] for line, rows in found.items() if rows})
        numbers = sum(whole_number(cell) is not None for cell in filled)
        self.files = 2 * sum(bool(FILE_NAME.fullmatch(cell)) for cell in filled) > len(filled)
        self.id_header = bool(ID_HEADER.fullmatch(self.key))
        # Any small number may name a row by chance; a file's name does not. If the names of files
        # match nothing, that is an error, and no reason to fall back on numbers.
        self.plain = 2 * numbers < len(filled) and bool(
            self.hits or (self.files and FILE_NAME.fullmatch(index.ids[0]))
        )

    def may_name_examples(self, height: int) -> bool:
        """Numbers need more evidence than text, and most of all in a column after the first."""
        if self.id_header or (self.plain and self.files and 2 * len(self.filled) > height):
            return True
        if self.plain or (self.number == 0 and not self.key):
            return 2 * self.hits > len(set(self.filled))
        return 2 * self.hits >= height > 0 if self.number == 0 else self.hits == height > 0

    def rank(self, height: int) -> tuple[bool, ...]:
        """Orders the columns that may name the examples, by the strongest evidence first."""
        return (
            self.plain and (self.id_header or 2 * self.hits > height),
            self.id_header,
            self.plain,
            2 * self.hits >= height,
            self.id_header and self.key != "index",  # What pandas calls a former index.
            self.key.endswith("id") and not self.id_header,
        )

    def agrees(self, other: _Column) -> bool:
        return all(other.rows.get(line, row) == row for line, row in self.rows.items())


def is_ticked(cell: object) -> bool | None:
    """Reads a cell of a 0/1 column. Returns ``None`` for anything else."""
    text = cell_text(cell).lower()
    return _TICKS.get(whole_number(text) or text)


def find_columns(table: Table, index: IdIndex) -> Columns:
    """Judges columns by their contents. Headers break ties, and settings overrule both."""
    sample = table.sheet.rows[table.start : table.start + SAMPLE_ROWS]
    widths = [len(row) for row in sample if any(map(cell_text, row))]
    width = len(table.header) or max(set(widths), key=widths.count, default=1)
    columns = [_Column(table, number, index) for number in range(width)]
    columns = [c for c in columns if c.key or any(map(cell_text, table.cells(c.number)))]

    name = _chosen(table, columns, table.id_column, "id_column")
    others = [column for column in columns if column is not name]
    label = _chosen(table, others, table.label_column, "label_column")
    label = label or _headed(table, others, LABEL_HEADERS)
    free = [c for c in others if c is not label and c.key not in _NOT_LABELS]
    name = name or _id_column(table, free, index, len(widths), label)
    others = [column for column in columns if column not in (name, label)]
    reason = _headed(table, others, ("reason",))
    group = _headed(table, others, ("group", "groups"))
    labels = [label] if label else _label_columns(table, [c for c in others if c is not group])
    if not labels and not group:
        _refuse(table, columns, "has no column of labels", "label_column")
    return Columns(
        name.number if name else None,
        [column.number for column in labels],
        reason.number if reason else None,
        group.number if group else None,
        width,
    )


def _refuse(table: Table, columns: list[_Column], problem: str, setting: str) -> NoReturn:
    titles = listing(repr(column.title) for column in columns)
    raise ValueError(
        f"{table.sheet.source} {problem}. Its columns in question are: {titles}. "
        f"Name the right one with data.{setting} ({setting}= in Python)."
    )


def _chosen(
    table: Table, columns: list[_Column], title: str | None, setting: str
) -> _Column | None:
    if not title:
        return None
    exact = [column for column in columns if column.title == title]
    found = exact or [column for column in columns if column.key == header_key(title)]
    if len(found) != 1:
        _refuse(table, columns, f"has {len(found) or 'no'} columns named {title!r}", setting)
    return found[0]


def _headed(table: Table, columns: list[_Column], keys: tuple[str, ...]) -> _Column | None:
    for key in keys:
        if found := [column for column in columns if column.key == key]:
            if len(found) > 1:
                raise ValueError(f"{table.sheet.source} has two columns named {key!r}. Keep one.")
            return found[0]
    return None


def _id_column(
    table: Table, columns: list[_Column], index: IdIndex, height: int, label: _Column | None
) -> _Column | None:
    if not label and len(columns) == 1 and not (columns[0].id_header or columns[0].files):
        return None  # A lone column holds labels, even if they are numbers of rows too.
    candidates = [c for c in columns if c.key not in LABEL_HEADERS and c.may_name_examples(height)]
    if not candidates:
        # Beside examples that have names, a further column may be those names, misspelled.
        if columns and not (label and index.numbered):
            problem = f"has no column that names the examples (one is called {index.ids[0]!r})"
            _refuse(table, columns, problem, "id_column")
        return None
    top = max(column.rank(height) for column in candidates)
    best = [column for column in candidates if column.rank(height) == top]
    if not label and len(columns) == 2:
        return best[0]  # One of the two holds the labels, and by custom they come last.
    # Contents alone do not overrule a header that the contents bear out too.
    rivals = [c for c in candidates if c in best or (c.id_header and not best[0].id_header)]
    if not all(best[0].agrees(other) for other in rivals):
        _refuse(table, rivals, "has columns that disagree on which example a row is", "id_column")
    return max(best, key=lambda column: len(column.rows))


def _label_columns(table: Table, others: list[_Column]) -> list[_Column]:
    others = [c for c in others if (c.key or not table.header) and c.key not in _BOOKKEEPING]
    columns = [c for c in others if not (c.id_header or c.files or c.key in _NOT_LABELS)]
    # Among 0/1 columns, `photo` or `note` is a class like any other.
    ticked = [
        column
        for column in others
        if (column in columns or column.filled)
        and all(is_ticked(cell) is not None for cell in set(table.cells(column.number)))
    ]
    if table.header and len(ticked) > 1 and set(columns) <= set(ticked):
        return ticked
    if len(columns) < 2:
        return columns
    if len(hinted := [column for column in columns if _LABEL_HINT.search(column.key)]) != 1:
        _refuse(table, columns, "has several columns that may hold the labels", "label_column")
    return hinted
