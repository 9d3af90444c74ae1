"""Finds which columns of a table of examples hold the ids, the labels and the input."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import pandas as pd

from pyg_augprop.data import cells
from pyg_augprop.data.class_names import fold
from pyg_augprop.data.examples import listing
from pyg_augprop.data.labels_file import TableSettings
from pyg_augprop.data.table_header import ID_HEADER, LABEL_HEADERS, header_key

TEXT_HEADERS = (
    *("text", "texts", "sentence", "utterance", "message", "body", "content", "document"),
    *("description", "comment", "review", "question", "query", "tweet"),
)
OWN_LABEL_HEADERS = (*LABEL_HEADERS, "intent", "topic", "sentiment")
_ANSWERS = {"class", "target"}  # Never input, even beside other labels.
_TWIN_WORDS = {"id", "index", "idx", "code", "encoded", "num", "number", "name", "text", "str"}
_ID_WORDS = {"id", "uuid", "guid", "key", "no", "nr"}
_NEARLY_ALL = 0.9
_FEW_NUMBERS = 3  # Beside more columns of numbers, texts may be mere remarks.


@dataclass
class Roles:
    """Columns by their titles. Beside ``features``, the ``text`` is only shown.

    Attributes:
        rivals: Input of another kind, which is left out though no setting asked for that.
    """

    id: str | None
    label: str | None
    text: list[str]
    features: list[str]
    rivals: list[str]


class TableColumns:
    """Judges columns by their headers and contents. Settings overrule both, and ``""`` is none."""

    def __init__(self, frame: pd.DataFrame, source: str, settings: TableSettings) -> None:
        self.frame, self.source, self.settings = frame, source, settings
        self.keys = {title: header_key(title) for title in frame}
        self.text = self._named("text_column")
        self.features = self._named("feature_columns")
        self.taken = {*self.text, *self.features}

    def roles(self, needs_label: bool, needs_text: bool = False) -> Roles:
        """Finds the input, which is a column of embeddings, or else texts, or else the rest.

        Args:
            needs_label: Refuses to pass over a column that may hold the labels.
            needs_text: Takes nothing else for input.
        """
        label = self._label(needs_label)
        name = self._id(label)
        free = [t for t in self.keys if t not in (name, label) and not tells_label(t, label)]
        features = self.features or ([] if self.text or needs_text else self._embedding(free))
        text = self.text if self.settings.text_column is not None else self._text(free, features)
        free = [title for title in free if title not in (*text, *features)]
        if needs_label and label is None and self.settings.label_column is None:
            self._refuse_hidden_label(free, lone=bool(text) and len(free) == 1)
        usable = (cells.NUMBERS, cells.CATEGORIES)
        plain = [t for t in free if self.kinds[t] in usable and not self._names_rows(t)]
        if not (text or features or needs_text):
            features, plain = plain, []
        if not (text or features):
            others = ", numbers or categories" * (not needs_text)
            self._refuse(f"has no column of texts{others}", "text_column")
        rivals = [*text, *plain] if features else plain
        if self.taken:  # The user has chosen, but may expect both kinds to count.
            rivals = self.text if self.features else []
        return Roles(name, label, text, features, rivals)

    @cached_property
    def kinds(self) -> dict[str, str]:
        return {title: cells.kind_of(self.frame[title]) for title in self.keys}

    def find(self, name: str) -> str | None:
        """Returns the title that a name means, whatever its case and spaces."""
        if name in self.keys:
            return name
        found = [title for title, key in self.keys.items() if key == header_key(name)]
        return found[0] if len(found) == 1 else None

    def _named(self, setting: str) -> list[str]:
        given = getattr(self.settings, setting)
        names = [] if given in (None, "") else given if isinstance(given, list | tuple) else [given]
        found = [self.find(str(name)) for name in names]
        if missing := [repr(n) for n, title in zip(names, found, strict=True) if title is None]:
            self._refuse(f"has no column named {listing(missing)}", setting)
        return [title for title in found if title is not None]

    def _refuse(self, problem: str, setting: str, titles: list[str] | None = None) -> NoReturn:
        shown = listing(map(repr, titles or self.keys), 30)
        none = f" If there is none, pass data.{setting}=''." * bool(titles)
        raise ValueError(
            f"{self.source} {problem}. Its columns in question are: {shown}. "
            f"Name the right one with data.{setting} ({setting}= in Python).{none}"
        )

    def _label(self, needs_label: bool) -> str | None:
        if (name := self.settings.label_column) is not None:
            if not (needs_label or self.find(name)):
                return None  # It is a column of the labels file.
            label = next(iter(self._named("label_column")), None)
            if label in self.taken:
                raise ValueError(f"The column {label!r} holds the labels, so it cannot be input")
            return label
        free = {title: key for title, key in self.keys.items() if title not in self.taken}
        found = [title for title, key in free.items() if key in OWN_LABEL_HEADERS]
        if len(found) > 1:
            plain = [title for title in found if free[title] in ("label", "labels")]
            likely = plain or [title for title in found if self._filled(title) < 0.5]
            if len(likely) != 1:
                self._refuse("has several columns that may hold labels", "label_column", found)
            return likely[0]
        return next(iter(found), None)

    def _refuse_hidden_label(self, free: list[str], lone: bool) -> None:
        kinds = (cells.CATEGORIES, cells.NUMBERS, cells.NAMES)
        likely = [
            title
            for title in free
            if self.kinds[title] in kinds
            and (self._filled(title) < 0.5 or (lone and self.kinds[title] == cells.CATEGORIES))
        ]
        if likely:
            self._refuse("has no column headed 'label'", "label_column", likely)

    def _id(self, label: str | None) -> str | None:
        if self.settings.id_column is not None:
            return next(iter(self._named("id_column")), None)
        if self.frame.index.name is not None:
            return None
        free = [t for t in self.keys if t not in self.taken and t != label]
        plain = [title for title in free if self.keys[title] == "id"]
        named = [t for t in free if self._names_rows(t) and not tells_label(t, label)]
        named.sort(key=lambda t: (self.frame[t].nunique() < len(self.frame), not self.keys[t]))
        return next(iter(plain + named), None)

    def _names_rows(self, title: str) -> bool:
        """Knows nearly distinct values under a header such as ``ticket_id``, or under none."""
        key, column = self.keys[title], self.frame[title]
        if key and not (ID_HEADER.fullmatch(key) or _ID_WORDS.intersection(_words(title)[-1:])):
            return False
        if self.kinds[title] in (cells.VECTORS, cells.TEXTS, cells.EMPTY):
            return False
        names = pd.Series(cells.as_categories(column))
        is_measure = names.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any()
        return names.nunique() > _NEARLY_ALL * len(names) and not is_measure

    def _embedding(self, free: list[str]) -> list[str]:
        found = [title for title in free if self.kinds[title] == cells.VECTORS]
        if len(found) > 1:
            self._refuse("has several columns of embeddings", "feature_columns", found)
        return found

    def _text(self, free: list[str], features: list[str]) -> list[str]:
        kinds = {title: self.kinds[title] for title in free if title not in features}
        words = [t for t, kind in kinds.items() if kind not in (cells.NUMBERS, cells.VECTORS)]
        if plain := [title for title in words if self.keys[title] == "text"]:
            return plain[:1]
        words = [t for t in words if kinds[t] != cells.DATES and self._filled(t) > 0.5]
        found = [title for title in words if self.keys[title] in TEXT_HEADERS]
        if len(kinds) > 1:  # Beside other columns, a few repeated phrases are categories.
            found = [t for t in found if kinds[t] != cells.CATEGORIES or self._is_wordy(t)]
        found = found or [title for title in words if kinds[title] == cells.TEXTS]
        found = found or [t for t in words if len(kinds) == 1 and kinds[t] == cells.NAMES]
        if features:
            return found[:1]
        if len(found) > 1:
            self._refuse("has several columns of texts (a list joins them)", "text_column", found)
        if found and list(kinds.values()).count(cells.NUMBERS) > _FEW_NUMBERS:
            self._refuse("has texts beside many columns of numbers", "text_column", found)
        return found

    def _is_wordy(self, title: str) -> bool:
        return cells.kind_of(self.frame[title].astype(object).drop_duplicates()) == cells.TEXTS

    def _filled(self, title: str) -> float:
        return float(self.frame[title].notna().mean())


def tells_label(title: str, label: str | None) -> bool:
    """Knows ``true_label``, ``labelled_by``, ``target_name``, and the twins of the labels."""
    named = header_key(title) in _ANSWERS or any(w.startswith("label") for w in _words(title))
    return named or any(is_twin(title, other) for other in (*_ANSWERS, label) if other)


def is_twin(title: str, other: str) -> bool:
    """Tells whether two columns say the same, as ``team_id`` and ``team`` do."""
    return title != other and bool(_stem(title)) and _stem(title) == _stem(other)


def _stem(title: str) -> list[str]:
    words = _words(title)
    return words[:-1] if _TWIN_WORDS.intersection(words[-1:]) else words


def _words(title: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)))
