"""Class names: how they are spelled, and what is no label."""

import json
import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pyg_augprop.data.examples import listing

log = logging.getLogger(__name__)

RESERVED = ("(none)", "(skip)")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)")
_CLASS_OR_NONE = re.compile(
    r"n[./]?a\.?|<na>|nan|null|none|\\n|undefined|unlabell?ed|no[ _]label|tbd|todo|\?+|-+|\.", re.I
)
#: A cell of input that holds nothing. Unlike a label, `none` is a category like any other.
MISSING = re.compile(rf"n/?a|<na>|nan|null|\\n|\?|-|\.|{_SPREADSHEET_ERROR.pattern}", re.I)
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_WHOLE_NUMBER = re.compile(r"(-?\d+)([.,]0+)?")
_NUMPY_SAVETXT = re.compile(r"-?\d\.\d{18}e\+\d\d")
_JSON = re.compile(r'[\[{]+"')
_JOINT = re.compile(r"[_-]+|(?<=[a-z])(?=[A-Z][a-z])")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))


def name_of(value: object) -> str | None:
    """Spells a cell or an array entry. Whole numbers have no decimals, and blanks are ``None``."""
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float):
        return None if math.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        value = value.decode()
    return None if value is None else str(value) or None


def whole_number(text: str) -> str | None:
    """Returns the digits of ``3``, ``3.0`` or ``3,00``, and ``None`` for other text."""
    if _NUMPY_SAVETXT.fullmatch(text):
        text = str(float(text))
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(text)) else None


def as_words(name: str) -> str:
    """Spells ``card_arrival``, ``card-arrival`` or ``CardArrival`` as words."""
    return _JOINT.sub(" ", name).strip()


def trim(text: str) -> str:
    return (text if text.isascii() else text.translate(_INVISIBLE)).strip()


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def label_names(
    values: Sequence[object],
    unlabelled: Sequence[object] | None,
    source: str,
    *,
    text: bool = False,
) -> list[str | None]:
    """Returns each value's class name, or ``None`` for no label.

    Args:
        values: Labels as they were given.
        unlabelled: Further values that mean no label. If ``None``, text that may or may not be a
            class, such as ``NA``, is refused.
        source: Where the values are from, for messages.
        text: Whether they are a file's cells, in which ``-1`` among numbers may be a class.
    """
    values = values.tolist() if hasattr(values, "tolist") else values
    try:
        codes, distinct = pd.factorize(np.fromiter(values, object, len(values)))
    except TypeError as error:
        raise ValueError(f"{source} must hold one label for each example ({error})") from error
    given = [name_of(value) or "" for value in distinct]
    for value, name in zip(distinct, given, strict=True):
        if not text and isinstance(value, float | np.floating) and name and not whole_number(name):
            raise ValueError(f"{source} must hold whole numbers or names, but it has fractions")
        if _JSON.match(name):
            raise ValueError(f"{source} must hold one label for each example (got {name[:80]})")
    spelling = _spellings(given, source)
    absent = _no_label(set(spelling.values()), unlabelled, source, text)
    if all(whole_number(name) for name in set(spelling.values()) - absent - set(RESERVED)):
        spelling |= {k: whole_number(v) or v for k, v in spelling.items() if v not in absent}
    names = [None if spelling[name] in absent else spelling[name] for name in given]
    return np.array([*names, None], object)[codes].tolist()  # A missing value's code is -1.


def values_by_name(names: Sequence[str | None], values: Sequence[object]) -> dict[str, object]:
    """Returns each class's label as it was given, unless that was text."""
    given = {name: value for name, value in zip(names, values, strict=True) if name}
    plain = {n: v.item() if isinstance(v, np.generic) else v for n, v in given.items()}
    return {name: value for name, value in plain.items() if not isinstance(value, str | bytes)}


def _spellings(given: list[str], source: str) -> dict[str, str]:
    known = set(given) - {""}
    if padded := [name for name in given if name != trim(name) and trim(name) in known]:
        pairs = (f"{name!r} as {trim(name)!r}" for name in padded)
        log.warning(f"{source}: ignoring outer spaces, and reading {listing(pairs)}")
    # Unicode has two ways to write an accent. The first that a name was given in is kept.
    first: dict[str, str] = {}
    return {
        name: kept.lower()
        if (kept := trim(name)).lower() in RESERVED
        else first.setdefault(unicodedata.normalize("NFC", kept), kept)
        for name in given
    }


def _no_label(
    names: set[str], unlabelled: Sequence[object] | None, source: str, text: bool
) -> set[str]:
    marks = [unlabelled] if isinstance(unlabelled, str | int) else unlabelled
    listed = {"", *(trim(name_of(mark) or "") for mark in ([] if marks is None else marks))}
    absent = {
        name
        for name in names
        if name in listed or whole_number(name) in listed or _SPREADSHEET_ERROR.fullmatch(name)
    }
    unclear = {name for name in names - absent if _CLASS_OR_NONE.fullmatch(name)}
    minus_one = {name for name in names - absent if whole_number(name) == "-1"}
    rest = names - absent - unclear - set(RESERVED)
    if text and all(_NUMBER.fullmatch(name) or whole_number(name) for name in rest):
        unclear |= {"-1"} if minus_one else set()
    else:
        absent |= minus_one
    if unclear and unlabelled is None:
        shown = json.dumps(sorted(unclear), separators=(",", ":"))
        raise ValueError(
            f"{source} has the labels {shown}, which may be classes or mean no label. Pass "
            f"'data.unlabelled={shown}' for no label, or 'data.unlabelled=[]' for classes "
            "(unlabelled= in Python)."
        )
    return absent


def sorted_classes(labels: Iterable[str | None]) -> list[str]:
    """Returns the distinct names: whole numbers in order, and then the rest."""
    names = {label for label in labels if label is not None}
    return sorted(names, key=lambda name: (0, len(name), name) if name.isdigit() else (1, 0, name))


def check_distinct(labels: Iterable[str | None]) -> None:
    """Refuses names that are one class spelled in two ways, or a list of other classes."""
    names, spellings = sorted_classes(labels), defaultdict(list)
    for name in names:
        spellings[_essence(name)].append(name)
    if alike := [_side_by_side(group) for group in spellings.values() if len(group) > 1]:
        raise ValueError(
            f"These class names differ only by case, spaces or notation: {listing(alike)}. "
            "Spell each class one way, or give different classes different names."
        )
    parts = {name: set(map(_essence, re.split("[;,|]", name))) for name in names}
    if lists := [repr(n) for n in names if len(parts[n]) > 1 and parts[n] <= spellings.keys()]:
        raise ValueError(
            f"These labels list several classes: {listing(lists)}. "
            "Give each example one class, or give the mixture a name of its own."
        )


def _essence(name: str) -> str:
    name = "".join(fold(name).translate(_INVISIBLE).split()).removesuffix(".")
    number = whole_number(name.removeprefix("+"))
    return str(int(number)) if number else name


def _side_by_side(names: list[str]) -> str:
    look_alike = len({unicodedata.normalize("NFC", name) for name in names}) < len(names)
    return " and ".join(map(ascii if look_alike else repr, names))
