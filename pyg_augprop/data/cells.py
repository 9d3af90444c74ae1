"""What the cells of a column hold: numbers, categories, texts or embeddings."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from pyg_augprop.data.class_names import MISSING, fold
from pyg_augprop.data.sheets import SAMPLE_ROWS, cell_text

NUMBERS, CATEGORIES, TEXTS, VECTORS = "numbers", "categories", "texts", "embeddings"
NAMES, DATES, EMPTY = "names", "dates", "empty"  # These say nothing of other rows.

_TRUTH = {"true": "1", "false": "0"}
_NUMBER = re.compile(r"[+-]?((\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)")
_POINT_GROUPS, _COMMA_GROUPS = (
    re.compile(
        rf"[+-]?([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d*)(\{point}\d*)?(e[+-]?\d+)?|[+-]?inf\w*"
    )
    for group, point in (".,", ",.")
)
_ORNAMENTS = re.compile(r"[%$€£¥₹'\s]")
_NEGATIVE = re.compile(r"^(?:\((.+)\)|([\d.,]+)-|\N{MINUS SIGN}(.+))$")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = re.compile(
    rf"(([a-z]{{3,9}},? )?(\d\d?[ .-]+{_MONTH}|{_MONTH}[ .]+\d)"
    r"|\d{1,4}(?P<mark>[-/.])\d\d?(?P=mark)\d{1,4}(?!\d)|\d\d?:\d\d)[\d\s:.,+tzapmucg-]*"
)
_VECTOR = re.compile(r"[\[({]\s*\"?[+-]?[\d.][\d.e+-]*\"?[\s,][\s\d.e,\"+-]*[\])}]")
# Excel's way to write a carriage return, control characters, and halves of a character.
_UNPRINTABLE = re.compile("_x000D_|[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_MOSTLY = 0.85
_WORDS = 3  # In the mean cell of a column of texts.
_MANY_CATEGORIES = 100


def kind_of(column: pd.Series) -> str:
    """Judges a column by its type, or else by a sample of its filled cells."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return CATEGORIES
    if not len(filled := column.dropna()):
        return EMPTY
    if column.dtype.kind in "biuf":
        return NUMBERS
    sample = filled.iloc[:: -(-len(filled) // SAMPLE_ROWS)].tolist()
    if isinstance(sample[0], list | tuple | np.ndarray):
        return VECTORS if np.asarray(sample[0]).dtype.kind in "iuf" else NAMES
    with suppress(ValueError, TypeError):  # Plain numbers need no closer look.
        return EMPTY if np.isnan([float(cell) for cell in sample]).all() else NUMBERS
    if not (cells := [cell for cell in map(_folded, sample) if cell]):
        return EMPTY
    distinct = set(cells)
    # By distinct values, so that 1, 2, 3 and "4+" are categories.
    tests: dict[str, Callable[[str], object]] = {
        VECTORS: _VECTOR.fullmatch,
        DATES: _DATE.fullmatch,
        NUMBERS: is_number,
    }
    for kind, test in tests.items():
        if sum(bool(test(cell)) for cell in distinct) > _MOSTLY * len(distinct):
            return kind
    is_wordy = np.mean(list(map(_words, cells))) >= _WORDS
    if is_wordy and len(distinct) > min(len(cells) / 2, _MANY_CATEGORIES):
        return TEXTS
    return NAMES if len(distinct) > _MOSTLY * len(cells) else CATEGORIES


def _folded(cell: object) -> str:
    text = "" if cell is None or cell is pd.NA or cell is pd.NaT else fold(cell_text(cell))
    return "" if MISSING.fullmatch(text) else text


def _bare(cell: str) -> str:
    """Spells a number without its unit or spaces, and with a plain minus in front."""
    return _TRUTH.get(cell) or _NEGATIVE.sub(r"-\1\2\3", _ORNAMENTS.sub("", cell))


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(_bare(cell)) is not None


def _words(text: str) -> int:
    """Counts a word for every two characters of the scripts that are written without spaces."""
    text = text[:200]
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(c) == "W" for c in text)
    return len(text.split()) + wide // 2


def as_categories(column: pd.Series) -> np.ndarray:
    """Spells each cell without its case and outer spaces. A missing one is ``""``."""
    codes, distinct = pd.factorize(column.astype(object))
    return np.array([*map(_folded, distinct), ""], dtype=object)[codes]


def as_numbers(column: pd.Series) -> np.ndarray:
    """Returns float64 values, with NaN for missing ones. Text may have a decimal comma."""
    with suppress(ValueError, TypeError):
        if column.dtype.kind not in "mM":
            return column.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(as_categories(column))
    cells = list(map(_bare, distinct))
    # The cells that do not fit a decimal point, and those that do not fit a decimal comma.
    not_point, not_comma = (
        [cell for cell in cells if not groups.fullmatch(cell)]
        for groups in (_COMMA_GROUPS, _POINT_GROUPS)
    )
    unclear = [cell for cell in cells if "," in cell]
    if unclear and not (not_point or not_comma):
        raise ValueError(
            f"The column {column.name!r} has {unclear[0]!r}, whose comma may mark decimals or "
            "thousands. Save its numbers without a separator of thousands, or as .xlsx."
        )
    table = str.maketrans({".": "", ",": "."} if len(not_comma) < len(not_point) else {",": ""})
    values = pd.to_numeric(pd.Series([cell.translate(table) for cell in cells]), errors="coerce")
    misfits = set(not_comma if len(not_comma) < len(not_point) else not_point)
    for slot, (cell, is_nan) in enumerate(zip(cells, values.isna().tolist(), strict=True)):
        if cell and (is_nan or cell in misfits):
            raise ValueError(
                f"The column {column.name!r} holds numbers, but also {distinct[slot][:80]!r}. Mend "
                "or empty that cell, or leave the column out of data.feature_columns."
            )
    return values.to_numpy(np.float64)[codes]


def as_vectors(column: pd.Series) -> np.ndarray:
    """Returns ``[N, D]`` numbers from cells that are lists, arrays or their text."""

    def parse(cell: object) -> object:
        return re.sub(r'[][(){}",]', " ", cell).split() if isinstance(cell, str) else cell

    try:
        return np.stack([np.asarray(parse(cell), np.float32) for cell in column])
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"Every cell of the column {column.name!r} must hold an embedding, with as many "
            f"numbers as the others ({error!s:.200})"
        ) from error


def as_texts(columns: Sequence[pd.Series]) -> list[str]:
    """Joins each row's cells, with plain line breaks and without what no tokeniser takes."""
    cells = (map(cell_text, c.astype(object).where(c.notna(), None)) for c in columns)
    texts = ("\n".join(filter(None, row)) for row in zip(*cells, strict=True))
    return [_UNPRINTABLE.sub("", re.sub("\r\n?", "\n", text)).strip() for text in texts]
