"""Reads a table of labels, and matches its rows to examples."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from statistics import mode
from typing import NamedTuple

from pyg_augprop.data.class_names import fold
from pyg_augprop.data.examples import listing
from pyg_augprop.data.spreadsheet import Rows, readings, unguard

log = logging.getLogger(__name__)

# In order of preference.
ID_HEADERS = ("file", "filename", "filepath", "path", "image", "imagename", "id", "row", "index")
LABEL_HEADERS = ("label", "labels", "class", "classname", "category", "target")
_TITLE_ROWS = 50
_WHOLE_NUMBER = re.compile(r"(-?\d+)([.,]0+)?")


class Entry(NamedTuple):
    line: int
    name: str
    label: str


def read_labels(
    paths: Sequence[Path], ids: Sequence[str], unlabelled: Sequence[str] | None = None
) -> list[str | None]:
    """Returns a label or ``None`` for each id. A later file corrects an earlier one.

    Args:
        paths: CSV, TSV or xlsx files.
        ids: The examples' relative paths or row numbers.
        unlabelled: Labels that mean "no label", beside the empty cell.
    """
    index, labels = _Index(ids), dict[int, str]()
    for path in paths:
        entries = _clean(path, list(_entries(path, index)), unlabelled)
        labels |= _match(path, entries, index)
    return [labels.get(row) for row in range(len(ids))]


class _Match(NamedTuple):
    rows: list[int]
    folder: str = ""  # What the name has in front of the example's id.


class _Index:
    """Finds the rows that a name can mean, trying the most exact reading first."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = ids
        self.exact = {name: row for row, name in enumerate(ids)}
        self.loose: dict[str, list[int]] = defaultdict(list)

    def find(self, name: str) -> _Match:
        number = _WHOLE_NUMBER.fullmatch(name)
        for exact in (name, *([number[1]] if number else [])):
            if exact in self.exact:
                return _Match([self.exact[exact]])
        if not self.loose:
            for row, known in enumerate(self.ids):
                self.loose["/" + fold(known)].append(row)
                for tail in self._tails(known):
                    for key in {tail, tail.removesuffix(PurePosixPath(tail).suffix)}:
                        self.loose[key].append(row)
        # A name may be the end of an id, or hold a whole id behind other folders.
        tails = self._tails(name)
        for tail in tails:
            for key in ("/" + tail, tail) if tail == tails[0] else ("/" + tail,):
                if key in self.loose:
                    return _Match(self.loose[key], tails[0].removesuffix(tail))
        return _Match([])

    @staticmethod
    def _tails(name: str) -> list[str]:
        parts = PurePosixPath(fold(name).replace("\\", "/")).parts
        return ["/".join(parts[start:]) for start in range(len(parts))]


def _header_columns(row: list[str]) -> tuple[int, int] | None:
    names = [re.sub(r"[\W_]", "", fold(cell)) for cell in row]
    found = [next((h for h in known if h in names), None) for known in (ID_HEADERS, LABEL_HEADERS)]
    if found[0] is None or found[1] is None:
        return None
    if names.count(found[1]) > 1:
        raise ValueError(f"The labels file has two columns named {found[1]!r}. Keep one.")
    return names.index(found[0]), names.index(found[1])


def _entries(path: Path, index: _Index) -> Iterator[Entry]:
    """Yields the rows below a header, in every sheet that has one, or else two bare columns."""
    bare, seen, first_line = None, False, ""
    for rows in readings(path):
        top = list(islice(rows, _TITLE_ROWS))
        filled = [row for row in top if any(cell.strip() for cell in row)]
        first_line = first_line or (",".join(filled[0])[:80] if filled else "")
        for line, row in enumerate(top, start=1):
            if columns := _header_columns(row):
                seen = True
                yield from _below(path, chain(top[line:], rows), line, columns, row)
                break
        if filled and {len(row) for row in filled} == {2} and index.find(filled[0][0].strip()).rows:
            bare = bare or _below(path, chain(top, rows), 0, (0, 1), ["", ""])
    if not seen and bare is None:
        raise ValueError(
            f"{path} has no header with the columns 'file' (or 'id') and 'label'. "
            f"It begins with {first_line!r}."
        )
    yield from () if seen or bare is None else bare


def _below(
    path: Path, rows: Rows, start: int, columns: tuple[int, int], header: list[str]
) -> Iterator[Entry]:
    for line, row in enumerate(rows, start=start + 1):
        name, label = (row[column] if column < len(row) else "" for column in columns)
        if not label.strip() or row == header:
            continue
        if any(cell.strip() for cell in row[len(header) :]) or "\n" in label.strip():
            raise ValueError(
                f"Row {line} of {path} does not fit the header: {str(row)[:120]}. "
                "Quote a name that holds the separator, close every quote, "
                "and keep a name on one line."
            )
        yield Entry(line, unguard(name.strip()), unguard(label))


def _clean(path: Path, entries: list[Entry], unlabelled: Sequence[str] | None) -> list[Entry]:
    """Trims labels, spells whole numbers one way, and drops the rows that mean no label."""
    names = {entry.label for entry in entries}
    if padded := sorted(name for name in names if name != name.strip() and name.strip() in names):
        pairs = (f"{name!r} as {name.strip()!r}" for name in padded)
        log.warning(f"{path}: ignoring outer spaces, and reading {listing(pairs)}")
    # Unicode has two ways to write an accent. The first that a name was given in is kept.
    first: dict[str, str] = {}
    spelling = {
        name: first.setdefault(unicodedata.normalize("NFC", name.strip()), name.strip())
        for name in dict.fromkeys(entry.label for entry in entries)
    }
    numbers = {name: _WHOLE_NUMBER.fullmatch(spelling[name]) for name in names}
    if all(numbers.values()):
        spelling = {name: number[1] for name, number in numbers.items() if number}
        if unlabelled is None and "-1" in spelling.values():
            raise ValueError(
                f"{path} has the label -1, which may be a class or mean no label. Pass "
                "data.unlabelled=[-1] for no label, or data.unlabelled=[] for a class."
            )
    cleaned = (entry._replace(label=spelling[entry.label]) for entry in entries)
    return [entry for entry in cleaned if entry.label not in (unlabelled or ())]


def _root_folder(folders: list[str]) -> str:
    """Returns how the table spells the data's folder. Below any other, a file is a namesake."""
    full = [folder for folder in folders if PureWindowsPath(folder).root]
    return mode(full or folders) if full or (folders and all(folders)) else ""


def _match(path: Path, entries: list[Entry], index: _Index) -> dict[int, str]:
    first: dict[int, Entry] = {}
    problems = defaultdict(list)
    matches = [index.find(entry.name) for entry in entries]
    root = _root_folder([match.folder for match in matches if match.rows])
    for entry, (rows, folder) in zip(entries, matches, strict=True):
        where = f"{entry.name!r} (row {entry.line})"
        if not rows:
            problems[f"Names that match no example (one is called {index.ids[0]!r})"].append(where)
        elif folder not in ("", root):
            problems["Names in another folder than the rest (start all from one folder)"].append(
                f"{where} may not be {index.ids[rows[0]]}"
            )
        elif len(rows) > 1:
            options = " or ".join(index.ids[row] for row in rows[:3])
            problems["Names that match several files"].append(f"{where} may be {options}")
        elif (earlier := first.setdefault(rows[0], entry)).label != entry.label:
            problems["Conflicting rows"].append(
                f"{where} is {entry.label!r}, but {earlier.label!r} in row {earlier.line}"
            )
    if problems:
        lines = (f"  {kind}: {listing(items)}" for kind, items in problems.items())
        raise ValueError("\n".join([f"Mend these rows of {path}:", *lines]))
    return {row: entry.label for row, entry in first.items()}
