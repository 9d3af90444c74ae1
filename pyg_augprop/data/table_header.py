"""Finds where a labels table begins, and what its headers hint at."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyg_augprop.data.class_names import fold, whole_number
from pyg_augprop.data.id_index import IdIndex
from pyg_augprop.data.sheets import SAMPLE_ROWS, Row, Sheet, cell_text

# Headers are compared by `header_key`. Label headers are in order of preference.
LABEL_HEADERS = ("label", "labels", "class", "classname", "category", "target")
ID_HEADER = re.compile(
    r"(file|image|img|photo|picture|row|node)(id|name|path|file|filename|index)?"
    r"|id|idx|index|path"
)
FILE_NAME = re.compile(r".+\.(jpe?g|png|webp|avif|heic|tiff?|bmp|gif|jp2|p[bgnp]m|txt|wav)", re.I)
_REVIEW_HEADERS = {"id", "label", "reason", "suggested"}
TITLE_ROWS = 50


@dataclass(frozen=True)
class Table:
    """A sheet's rows below its titles and header."""

    sheet: Sheet
    header: Row  # Empty if there is none.
    start: int
    id_column: str | None
    label_column: str | None
    declared: bool = False  # The header has a known name for both columns.

    @property
    def keys(self) -> list[str]:
        return [header_key(cell) for cell in self.header]

    @property
    def is_review(self) -> bool:
        return set(self.keys) >= _REVIEW_HEADERS

    def cells(self, column: int, count: int | None = None) -> list[object]:
        rows = self.sheet.rows[self.start : count and self.start + count]
        return [row[column] if column < len(row) else None for row in rows]

    def title(self, column: int) -> str:
        """Returns a column's header, or else its number from 1."""
        return "".join(map(cell_text, self.header[column : column + 1])) or str(column + 1)


def header_key(cell: object) -> str:
    return re.sub(r"[\W_]|^unnamed: \d+$", "", fold(cell_text(cell)))


def find_tables(
    sheets: list[Sheet], index: IdIndex, id_column: str | None, label_column: str | None
) -> list[Table]:
    """Returns the sheets that hold labels. Others, such as notes and totals, are left out."""
    tables = [
        _find_header(_split_at_spaces(sheet, index), index, id_column, label_column)
        for sheet in sheets
        if any(cell_text(cell) for row in sheet.rows for cell in row)
    ]
    if not tables:
        raise ValueError(f"{sheets[0].source if sheets else 'The workbook'} is empty")
    tables = (
        [table for table in tables if table.declared]
        or [t for t in tables if any(_names_example(row, index) for row in _top(t.sheet))]
        or tables[:1]
    )
    if not tables[0].declared and any(table.keys != tables[0].keys for table in tables):
        raise ValueError(
            f"Both {tables[0].sheet.source} and other sheets may hold labels. "
            "Head the right columns 'id' and 'label', or set data.id_column and data.label_column."
        )
    # The settings may name the columns of the data's own table.
    return [
        replace(t, id_column="id", label_column="label")
        if t.is_review or set(t.keys) - {"text"} == {"id", "label"}
        else t
        for t in tables
    ]


def _top(sheet: Sheet) -> list[list[str]]:
    return [list(map(cell_text, row)) for row in sheet.rows[:TITLE_ROWS]]


def _names_example(row: Sequence[str], index: IdIndex) -> bool:
    return any(index.find(cell).rows for cell in row if cell)


def _split_at_spaces(sheet: Sheet, index: IdIndex) -> Sheet:
    """Splits lines such as ``a.jpg 3``. Only the ids tell these from class names with spaces."""
    if sheet.headed or any(len(row) > 1 for row in sheet.rows):
        return sheet
    lines = ["".join(map(cell_text, row)) for row in sheet.rows]
    sample = [line for line in lines[:SAMPLE_ROWS] if " " in line]
    named = {
        split: len({name for line in sample if index.find(name := split(line, None, 1)[0]).rows})
        for split in (str.split, str.rsplit)
    }
    best = max(named, key=named.__getitem__)
    if 2 * named[best] <= len(sample):
        return sheet
    return replace(sheet, rows=[best(line, None, 1) for line in lines])


def _find_header(
    sheet: Sheet, index: IdIndex, id_column: str | None, label_column: str | None
) -> Table:
    top = _top(sheet)[: 1 if sheet.headed else None]
    wanted_id, wanted_label = (name and header_key(name) for name in (id_column, label_column))
    known = [
        (wanted_id in keys or any(map(ID_HEADER.fullmatch, keys)))
        + (wanted_label in keys or not keys.isdisjoint(LABEL_HEADERS))
        for keys in (set(map(header_key, row)) for row in top)
    ]
    if 2 in known:
        start = known.index(2) + 1
    elif sheet.headed:
        start = 1
    elif not any(cell for row in top for cell in row[1:]):
        start = int(known[0] or _lone_column_is_headed(sheet, len(index.ids)))
    else:
        end = next((n for n, row in enumerate(top) if _names_example(row, index)), len(top) - 1)
        lines = [line for line in range(end + 1) if _could_be_header(top, line, index)]
        # Titles come before a gap, and mistyped examples straight after the header.
        likeliest = [n for n in lines if known[n]] or [n for n in lines if n - 1 not in lines]
        start = likeliest[-1] + 1 if likeliest else 0
    header = sheet.rows[start - 1] if start else ()
    return Table(sheet, header, start, id_column, label_column, declared=2 in known)


def _could_be_header(top: list[list[str]], line: int, index: IdIndex) -> bool:
    row = top[line]
    if len(row) < 2 or any(map(FILE_NAME.fullmatch, row)):
        return False
    # A header is mostly words, but for numbered classes after an id, or pandas' unnamed columns.
    if ID_HEADER.fullmatch(header_key(row[0])) or (line == 0 and row[:2] == ["", "0"]):
        return True
    filled = {pair for pair in enumerate(row) if pair[1]}
    if 2 * sum(bool(whole_number(cell)) for cell in row) >= len(filled):
        return False
    if _names_example(row, index):
        return False
    later = {pair for other in top[line + 1 :] for pair in enumerate(other)}
    return (len(filled) > 1 or (line == 0 and bool(row[1]))) and later.isdisjoint(filled)


def _lone_column_is_headed(sheet: Sheet, count: int) -> bool:
    """Tells a header by one line too many. A wrong guess would shift every label."""
    first, *rest = ("".join(map(cell_text, row)) for row in sheet.rows)
    unique = bool(first) and first not in rest and not whole_number(first)
    if any(sheet.rows[count : count + 1]):
        return unique or first == "0"  # What pandas calls an unnamed column.
    could_be_short = len(rest) == count - 1 and 2 * len(set(rest)) < len(rest)
    if unique and (len(rest) >= count or could_be_short):
        raise ValueError(
            f"{sheet.source} begins with {first!r}, which may be a header or a label. "
            "Head the column 'label'."
        )
    return False
