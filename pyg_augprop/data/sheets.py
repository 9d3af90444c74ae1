"""Reads a file or a data frame as rows of cells, whatever they mean."""

import codecs
import csv
import io
import json
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from bs4.dammit import UnicodeDammit

from pyg_augprop.data.class_names import name_of, trim
from pyg_augprop.data.file_kinds import JSON, PARQUET, REFUSED
from pyg_augprop.data.label_studio import flatten
from pyg_augprop.machine import require_memory

log = logging.getLogger(__name__)

MAX_BYTES = 2**29
SAMPLE_ROWS = 1000  # Enough to judge a table's shape, in a time that does not grow with it.
_SHEET_ROWS = 2**20  # The xlsx format's limit.
_PARQUET_GROWTH = 3  # Numbers hardly compress, and are copied from Arrow to pandas.
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Zip, and old or encrypted Excel.
_SEPARATORS = "\t;|,"  # The first wins a tie, and commas are the likeliest inside a cell.

Row = Sequence[object]


@dataclass
class Sheet:
    """Rows, which may be ragged or empty. Cells keep their types where the format has any."""

    source: str  # For messages.
    rows: list[Row]
    headed: bool = False  # The format says that the first row is the header.
    encoding: str = "utf-8"


def cell_text(cell: object) -> str:
    return trim(cell if isinstance(cell, str) else name_of(cell) or "")


def read_sheets(table: Path | pd.DataFrame, encoding: str | None = None) -> list[Sheet]:
    """Reads a data frame, or a delimited text, JSON, JSON Lines, Parquet or xlsx file.

    Args:
        table: The frame or the file.
        encoding: For text that is not UTF-8 and has no byte order mark.
    """
    if isinstance(table, pd.DataFrame):
        return [Sheet("the data frame", _frame_rows(table), headed=True)]
    if not table.is_file():
        raise FileNotFoundError(f"The table {table} does not exist")
    suffix = table.suffix.lower()
    if suffix in REFUSED:
        raise ValueError(f"Cannot read {suffix} files. Save {table.name} as .xlsx or .csv.")
    if suffix in PARQUET:
        return [Sheet(str(table), _frame_rows(read_parquet(table)), headed=True)]
    _check_size(table.stat().st_size, str(table))
    content = table.read_bytes()
    if content.startswith(_WORKBOOK_STARTS):
        try:
            return list(_workbook_sheets(table, content))
        except Exception as error:  # openpyxl passes on whatever a damaged part raises.
            raise ValueError(f"{table} is not a sound .xlsx workbook: {error!s:.200}") from error
    text, encoding = _decode(table, content, encoding)
    if suffix in JSON:
        return [Sheet(str(table), _json_rows(table, text), True, encoding)]
    return [Sheet(str(table), _delimited_rows(table, text), False, encoding)]


def read_parquet(path: Path) -> pd.DataFrame:
    require_memory(_PARQUET_GROWTH * path.stat().st_size, f"Reading {path}", "Use fewer rows.")
    try:
        return pd.read_parquet(path, engine="pyarrow")
    except (ValueError, OSError) as error:
        raise ValueError(f"{path} is not a sound Parquet file: {error!s:.200}") from error


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{name} holds {size >> 20} MiB; the limit is {MAX_BYTES >> 20} MiB")


def _decode(path: Path, content: bytes, encoding: str | None) -> tuple[str, str]:
    try:
        encoding = encoding and codecs.lookup(encoding).name
    except LookupError as error:
        raise ValueError(f"data.encoding: {error}. Try a name such as cp1251.") from error
    decoded = UnicodeDammit(content, user_encodings=["utf-8", encoding or "cp1252"])
    text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if "\0" in text:
        raise ValueError(f"{path} is not a table of text. Save it as UTF-8 .csv, or as .xlsx.")
    if used not in ("utf-8", encoding):
        word = re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)
        example = f", giving {word[0]!r}" if word else ""
        log.warning(
            f"{path} is not UTF-8, and was read as {used}{example}. "
            "If that is wrong, name its encoding with data.encoding (encoding= in Python)."
        )
    return text, used


def _delimited_rows(path: Path, text: str) -> list[Row]:
    lines = io.StringIO(text, newline="").readlines()

    def split(separator: str, part: list[str] = lines, strict: bool = False) -> Any:
        return csv.reader(part, delimiter=separator, skipinitialspace=True, strict=strict)

    def fit(separator: str) -> tuple[int, int]:
        # The true separator splits the header too, so its run of split rows is the longest.
        splits = [len(row) > 1 for row in islice(split(separator), SAMPLE_ROWS) if row]
        if 2 * sum(splits) < len(splits) and not splits[0]:  # Marks inside a lone column's texts.
            return (separator == ",") - 1, 0
        return max((sum(run) for _, run in groupby(splits)), default=0), sum(splits)

    rows, start, limit = list[Row](), 0, csv.field_size_limit(MAX_BYTES)
    try:
        reader = split(best := max(_SEPARATORS, key=fit))
        for row in reader:
            if reader.line_num > start + 1:  # A stray quote would swallow the rows that follow.
                next(split(best, lines[start : reader.line_num], strict=True))
            rows.append(row)
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{path} is not a readable table from line {start + 1} ({error}). Quote a cell that "
            "begins with a quote, double the quotes inside it, and close every quote."
        ) from error
    finally:
        csv.field_size_limit(limit)
    return rows


def _workbook_sheets(path: Path, content: bytes) -> Iterator[Sheet]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), "it")
    workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # Some writers record a wrong extent.
        rows = list(islice(sheet.iter_rows(values_only=True), _SHEET_ROWS + 1))
        if len(rows) > _SHEET_ROWS:
            raise ValueError(f"a sheet has more than {_SHEET_ROWS:,} rows")
        yield Sheet(f"{path} (sheet {sheet.title!r})", rows)


def _json_rows(path: Path, text: str) -> list[Row]:
    try:
        if path.suffix.lower() == ".json":
            items = json.loads(text)
        else:
            items = [json.loads(line) for line in text.split("\n") if line.strip()]
        records = [record for item in items for record in flatten(item)]
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is not a list of JSON records: {error}") from error
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([_json_cell(record.get(key)) for key in header] for record in records)]


def _json_cell(value: object) -> object:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    if isinstance(value, list):
        value = [item if isinstance(item, float) else str(item) for item in value]
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _frame_rows(frame: pd.DataFrame) -> list[Row]:
    # The default index says nothing. Any other may name the rows.
    if frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame))):
        names = ["" if name is None or name in frame else name for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    cells = frame.astype(object).where(frame.notna(), None)
    return [list(frame.columns), *cells.to_numpy().tolist()]
