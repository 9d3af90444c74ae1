"""Tables as spreadsheets save them, and as they can safely open them."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import openpyxl
from bs4.dammit import UnicodeDammit

from pyg_augprop.data.class_names import name_of

MAX_BYTES = 2**29
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
_NUMBER = re.compile(r"-\d+(\.\d+)?")

Rows = Iterator[list[str]]


def readings(path: Path) -> Iterator[Rows]:
    """Yields each way to see a file as rows: every sheet of a workbook, or every separator."""
    if not path.is_file():
        raise FileNotFoundError(f"The labels file {path} does not exist")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError(f"Cannot read {path.suffix} files. Save {path.name} as .xlsx or .csv.")
    if zipfile.is_zipfile(path):
        yield from _sheets(path)
        return
    _check_size(path, path.stat().st_size)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    for separator in ",;\t|":
        lines = io.StringIO(text, newline="")
        yield _csv_rows(path, csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _csv_rows(path: Path, reader: Rows) -> Rows:
    try:
        yield from reader
    except csv.Error as error:
        raise ValueError(
            f"{path} is not a readable table ({error}). Is a quote unclosed?"
        ) from error


def _sheets(path: Path) -> Iterator[Rows]:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    try:
        workbook = openpyxl.load_workbook(
            io.BytesIO(path.read_bytes()), read_only=True, data_only=True
        )
    except (KeyError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not an .xlsx workbook") from error
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # Some writers record a wrong extent.
        yield ([name_of(cell) or "" for cell in row] for row in sheet.iter_rows(values_only=True))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} holds {size >> 20} MiB; the limit is {MAX_BYTES >> 20} MiB")


def _looks_like_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def unguard(cell: str) -> str:
    """Removes the apostrophe that :func:`to_csv` puts before text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and _looks_like_formula(cell[1:]) else cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    """Returns a UTF-8 table in which no cell is a formula."""
    out = io.StringIO()
    # For rows that a spreadsheet with another separator would otherwise split inside a name.
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain = csv.writer(out, lineterminator="\n")
    plain.writerow(header)
    for row in rows:
        cells = ["'" + cell if _looks_like_formula(cell) else cell for cell in row]
        (writer if re.search(r"[;\t\r]", "".join(cells)) else plain).writerow(cells)
    return out.getvalue().encode(errors="backslashreplace")
