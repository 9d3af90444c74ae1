"""Reads a file of examples as a data frame, from its header down."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from pyg_augprop.data.cells import is_number
from pyg_augprop.data.examples import listing
from pyg_augprop.data.file_kinds import PARQUET
from pyg_augprop.data.sheets import Row, Sheet, cell_text, read_parquet, read_sheets
from pyg_augprop.data.table_header import TITLE_ROWS, header_key
from pyg_augprop.data.table_roles import OWN_LABEL_HEADERS, TEXT_HEADERS

log = logging.getLogger(__name__)

_SENTENCE = 5  # Words, which no lone header has.
_TOTAL = re.compile(r"((grand |sub-? ?)?totals?|totale|totaal|sum(me|a)?|gesamt\w*) ?:?", re.I)


def read_frame(path: Path, encoding: str | None, named: Collection[str]) -> pd.DataFrame:
    """Returns the rows that are not empty, with ``None`` for an empty cell.

    Of a workbook it takes the longest sheet, and all others with the same header.

    Args:
        named: Columns that the settings name, which show where the header is.
    """
    if path.suffix.lower() in PARQUET:
        return read_parquet(path)
    sheets = [sheet for sheet in read_sheets(path, encoding) if any(map(_extent, sheet.rows))]
    if not sheets:
        raise ValueError(f"{path} is empty")
    known = {"id", *TEXT_HEADERS, *OWN_LABEL_HEADERS, *map(header_key, named)} - {""}
    starts = [_header_line(sheet, known) for sheet in sheets]
    headers = [_titles(s.rows[start]) for s, start in zip(sheets, starts, strict=True)]
    sizes = [sum(map(_extent, sheet.rows)) for sheet in sheets]
    header = headers[sizes.index(max(sizes))]
    if others := [s.source for s, own in zip(sheets, headers, strict=True) if own != header]:
        log.warning(f"Sheets with other columns are not read: {listing(others)}")
    rows = [
        row
        for sheet, start, own in zip(sheets, starts, headers, strict=True)
        if own == header
        for row in _body(sheet, start, len(header))
    ]
    frame = pd.DataFrame(rows, columns=header, dtype=object)
    if known.isdisjoint(map(header_key, header)) and not sheets[0].headed:
        _check_is_header(path, frame)
    return frame


def _extent(row: Row) -> int:
    """Returns the number of cells up to the last filled one."""
    return next((end for end in range(len(row), 0, -1) if cell_text(row[end - 1])), 0)


def _titles(row: Row) -> list[str]:
    """Calls a column without a header as pandas does."""
    return [cell_text(cell) or f"Unnamed: {n}" for n, cell in enumerate(row[: _extent(row)])]


def _header_line(sheet: Sheet, known: set[str]) -> int:
    """Passes over titles, which fill fewer cells than a header does."""
    if sheet.headed:
        return 0
    top = sheet.rows[:TITLE_ROWS]
    hits = [len(known.intersection(map(header_key, row))) for row in top]
    extents = list(map(_extent, top))
    first = next((line for line, extent in enumerate(extents) if extent), 0)
    if max(hits) > 1:
        return next(line for line, count in enumerate(hits) if count > 1)
    if hits[first] and (extents[first] == 1 or extents[first] == max(extents)):
        return first
    # pandas leaves the header of its index empty.
    filled = [sum(map(bool, map(cell_text, row[1:]))) for row in top]
    if not any(filled):
        return hits.index(1) if 1 in hits else first
    return next(line for line, count in enumerate(filled) if 4 * count >= 3 * max(filled))


def _body(sheet: Sheet, start: int, width: int) -> list[list[object]]:
    rows, header = [], list(sheet.rows[start][:width])
    for line, row in enumerate(sheet.rows[start + 1 :], start=start + 2):
        if (extent := _extent(row)) > width:
            raise ValueError(
                f"Row {line} of {sheet.source} has more cells than the header: {row!s:.160}. "
                "Quote a cell that holds the separator, and give every column a header."
            )
        if extent and list(row[:width]) != header:  # Joined files repeat it.
            cells = [None if isinstance(c, str) and not c.strip() else c for c in row[:extent]]
            rows.append(cells + [None] * (width - extent))
    if len(rows) > 1 and _sums_up(rows[-1], rows[:-1]):
        total = rows.pop()
        log.warning(f"The last row of {sheet.source} is a total, not an example: {total!s:.160}")
    return rows


def _sums_up(last: Row, above: list[list[object]]) -> bool:
    """Knows a word such as ``Total`` that is new to its column, with only numbers beside it."""
    (column, word), *rest = ((n, cell_text(cell)) for n, cell in enumerate(last) if cell_text(cell))
    return (
        len(last) > 1
        and _TOTAL.fullmatch(word) is not None
        and all(is_number(cell.lower()) for _, cell in rest)
        and all(cell_text(row[column]).lower() != word.lower() for row in above)
    )


def _check_is_header(path: Path, frame: pd.DataFrame) -> None:
    titles = list(frame.columns)
    if titles[-1] in map(str, (len(titles) - 2, len(titles) - 1, len(titles))):
        return  # Numbered columns.
    is_data = any(
        re.fullmatch(r"-?\d*[.,]\d+", title)
        or (len(titles) == 1 and len(title.split()) >= _SENTENCE)
        or title in map(cell_text, frame.iloc[:, column])
        for column, title in enumerate(titles)
    )
    if is_data:
        raise ValueError(
            f"{path} begins with {titles!s:.160}, which is an example and no header. "
            "Add a line that names the columns, such as text,label."
        )
