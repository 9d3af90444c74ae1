"""Class names: any text, kept as given."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from pyg_augprop.data.examples import listing


def name_of(value: object) -> str | None:
    """Spells a cell or an array entry. Whole numbers have no decimals, and blanks are ``None``."""
    if isinstance(value, float):
        return None if math.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        value = value.decode()
    return None if value is None or value == "" else str(value)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def sorted_classes(labels: Iterable[str | None]) -> list[str]:
    """Returns the distinct names: whole numbers in order, and then the rest."""
    names = {label for label in labels if label is not None}
    return sorted(names, key=lambda name: (0, len(name), name) if name.isdigit() else (1, 0, name))


def check_distinct(labels: Iterable[str | None]) -> None:
    """Refuses class names that differ only by case or spaces."""
    spellings = defaultdict(list)
    for name in sorted_classes(labels):
        spellings["".join(fold(name).split())].append(repr(name))
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        raise ValueError(
            f"These class names differ only by case or spaces: {listing(alike)}. "
            "Spell each class one way, or give different classes different names."
        )
