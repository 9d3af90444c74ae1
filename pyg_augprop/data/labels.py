"""The labels that a fit is given: what each says, and where it came from."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_augprop.data.arrays import as_entries
from pyg_augprop.data.class_names import (
    RESERVED,
    as_words,
    check_distinct,
    label_names,
    name_of,
    sorted_classes,
    trim,
    values_by_name,
)
from pyg_augprop.data.examples import Examples, listing
from pyg_augprop.data.labels_file import LabelsTable, TableSettings, read_labels

log = logging.getLogger(__name__)

NONE, SKIP = RESERVED
PICKED, AUDIT, CHECKED = "picked", "audit", "checked"
#: The origin of an answer, by the reason for which the review list asked.
_ORIGINS = {"label next": PICKED, "disputed": CHECKED, AUDIT: AUDIT}
#: Labels of which more than this share were asked for are answers to a review list.
_FROM_A_LIST = 0.5
HOW_TO_LABEL = (
    "a table (data.labels_file, with the columns file,label or id,label), class folders, "
    "or an array y"
)
_NO_CLASS = f"Starting with no class. Labels that you have already can come from {HOW_TO_LABEL}."


@dataclass(frozen=True)
class Batch:
    """The labels that one source gave at one time, by row.

    Attributes:
        source: A file's full path, or a phrase.
        origins: For the rows that a review list asked about.
        digest: The hash of the file.
    """

    source: str
    names: dict[int, str]
    origins: dict[int, str] = field(default_factory=dict)
    digest: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """Labels for some examples, in batches that add up. A later one corrects an earlier one.

    Attributes:
        settings: How tables and "no label" are read.
        values: Each class name's label as it was given, where that was not text.
        declared: The classes that the user named, if any.
        groups: The group of each row that has one.
        asked: The reason for which a review list has asked about each row.
        descriptions: What some of the declared classes mean.
        by_name: The classes with no label that a fit predicts from their names.
    """

    examples: Examples
    settings: TableSettings = field(default_factory=TableSettings)
    batches: tuple[Batch, ...] = ()
    values: dict[str, Any] = field(default_factory=dict)
    declared: tuple[str, ...] = ()
    groups: dict[int, str] = field(default_factory=dict)
    asked: dict[int, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    by_name: tuple[str, ...] = ()

    @cached_property
    def answers(self) -> dict[int, str]:
        """Each row's latest label, or ``(none)`` or ``(skip)``. A skip withdraws nothing."""
        answers: dict[int, str] = {}
        for batch in self.batches:
            answers |= {r: n for r, n in batch.names.items() if n != SKIP or r not in answers}
        return answers

    @cached_property
    def names(self) -> dict[int, str]:
        """The class of each readable row that has one."""
        lost = self.examples.unreadable
        return {r: n for r, n in self.answers.items() if n not in RESERVED and r not in lost}

    @cached_property
    def classes(self) -> list[str]:
        """The classes that have a label or go by name, in the order of their ids."""
        present = {*self.names.values(), *self.by_name}
        return [name for name in self.declared if name in present] or sorted_classes(present)

    def wordings(self) -> list[str]:
        """Returns each class's description, or else its name as words."""
        return [self.descriptions.get(name) or as_words(name) for name in self.classes]

    def class_ids(self, names: dict[int, str] | None = None, of: Examples | None = None) -> Tensor:
        """Returns each readable row's class id, -1 for no label, and ``C`` for another class."""
        names, examples = self.names if names is None else names, of or self.examples
        ids, code = np.full(len(examples.ids), -1), pd.Index(self.classes)
        ids[list(names)] = code.get_indexer(list(names.values())) % (len(code) + 1)
        return torch.from_numpy(ids[examples.readable_rows()])

    def group_ids(self) -> Tensor:
        """Numbers the readable rows' groups. A row without one is its own."""
        ids = np.arange(len(self.examples.ids))
        ids[list(self.groups)] = len(ids) + pd.factorize(np.array(list(self.groups.values())))[0]
        return torch.from_numpy(ids[self.examples.readable_rows()])

    def answered(self, *answers: str) -> Tensor:
        """Marks the readable rows with any of these answers, such as ``(none)``."""
        return self._marks(row for row, name in self.answers.items() if name in answers)

    def asked_as(self, origin: str) -> Tensor:
        """Marks the readable rows that were answered in a review list, for this reason."""
        return self._marks(r for b in self.batches for r, why in b.origins.items() if why == origin)

    def _marks(self, rows: Iterable[int]) -> Tensor:
        marks = np.zeros(len(self.examples.ids), dtype=bool)
        marks[list(rows)] = True
        return torch.from_numpy(np.delete(marks, list(self.examples.unreadable)))

    def as_given(self, names: Sequence[str]) -> list[Any]:
        return [self.values.get(name, name) for name in names]

    def overview(self) -> str:
        counts = Counter(self.names.values())
        classes = listing((f"{n} ({counts[n]:,})" for n in self.declared or self.classes), most=200)
        total = len(self.examples.ids)
        return (
            f"{total:,} examples: {len(self.names):,} labelled and {total - len(self.names):,} "
            "unlabelled.\n"
        ) + (f"{len(self.declared or self.classes):,} classes: {classes}" if classes else _NO_CLASS)

    def check(self) -> Self:
        """Refuses labels that no fit can use. To have none is sound: a first list follows."""
        if not self.names and (lost := [r for r, n in self.answers.items() if n not in RESERVED]):
            names = listing(self.examples.ids[row] for row in lost)
            raise ValueError(f"No example that can be read has a label. Unreadable are: {names}")
        test = self.examples.test.labels if self.examples.test else []
        check_distinct({*self.names.values(), *self.declared, *test})
        if self.declared and (strange := set(self.names.values()) - set(self.declared)):
            raise ValueError(f"These labels are not among the classes: {listing(sorted(strange))}")
        return self

    def with_classes(self, classes: Collection[Any] | None) -> Self:
        if classes is None:
            return self
        if isinstance(classes, str) or not isinstance(classes, Iterable):
            raise ValueError(
                f"classes must be a list, or a mapping to descriptions (got {classes!r:.80})"
            )
        entries = as_entries(list(classes), "classes")
        names = [trim(name_of(entry) or "") for entry in entries]
        if not all(names) or set(names) & set(RESERVED):
            raise ValueError("No entry of classes may be empty, (none) or (skip)")
        texts = list(classes.values()) if isinstance(classes, Mapping) else []
        if not all(isinstance(text, str | None) for text in texts):
            raise ValueError("A mapping in classes must give each class a description, as text")
        described = {name: text for name, text in zip(names, texts, strict=False) if text}
        # A declared class is one, even if it is called "NA".
        settings = replace(self.settings, unlabelled=self.settings.unlabelled or [])
        values, declared = values_by_name(names, entries), tuple(dict.fromkeys(names))
        values |= self.values
        return replace(
            self, settings=settings, declared=declared, values=values, descriptions=described
        )

    def with_groups(self, groups: Any) -> Self:
        if groups is None:
            return self
        names = map(name_of, self._entries(groups, "groups"))
        return replace(self, groups=self.groups | {r: n for r, n in enumerate(names) if n})

    def add(self, given: Any) -> Self:
        """Adds an entry for each row, a mapping from ids, a table, or a table's path."""
        if given is None:
            return self
        if isinstance(given, str | PathLike):
            return self.add_file(Path(given).expanduser())
        if isinstance(given, Mapping):
            given = pd.DataFrame({"id": list(given), "label": pd.Series(given.values(), dtype="O")})
            settings = replace(self.settings, id_column="id", label_column="label")
            return self._add_table(read_labels(given, self.examples.ids, settings), "the mapping")
        if isinstance(given, pd.DataFrame) and given.shape[1] > 1:
            table = read_labels(given, self.examples.ids, self.settings)
            return self._add_table(table, "the data frame")
        given = given.iloc[:, 0] if isinstance(given, pd.DataFrame) else given
        some = isinstance(given, pd.Series) and len(given) < len(self.examples.ids)
        if some and not given.index.equals(pd.RangeIndex(len(given))):  # Its index names the rows.
            return self.add(given.to_dict())
        entries = self._entries(given, "labels")
        names = label_names(entries, self.settings.unlabelled, "labels")
        return self.add_batch(Batch("the labels", by_row(names)), values_by_name(names, entries))

    def add_file(self, path: Path, changes_only: bool = False) -> Self:
        """Adds a table, or else what is new in it since it was added."""
        source = str(path.resolve())
        earlier = [batch for batch in self.batches if changes_only and batch.source == source]
        digest = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
        if changes_only and digest in ("", *(batch.digest for batch in earlier[-1:])):
            return self
        table = read_labels(path, self.examples.ids, self.settings)
        table.labels = unsaid(table.labels, earlier)
        return self._add_table(table, source, digest)

    def add_batch(self, batch: Batch, values: dict[str, Any], detail: str = "") -> Self:
        # Answers that have lost their list's reason column are still known by their rows.
        new = {row for row, name in batch.names.items() if self.answers.get(row) != name}
        if not batch.origins and len(new & self.asked.keys()) > _FROM_A_LIST * len(new):
            rows = batch.names.keys() & self.asked.keys()
            batch = replace(batch, origins={row: _ORIGINS[self.asked[row]] for row in sorted(rows)})
        added = replace(self, batches=(*self.batches, batch), values=values | self.values)
        log.info(f"Read {len(batch.names):,} labels from {batch.source}{detail}.")
        added.name_corrections(self.answers, batch.source)
        return added

    def name_corrections(self, earlier: dict[int, str], source: str) -> None:
        changes = [
            f"{self.examples.ids[row]} from {old} to {self.answers[row]}"
            for row, old in earlier.items()
            if self.answers[row] != old != SKIP
        ]
        if changes:
            log.warning(f"Corrected by {source} ({len(changes):,}): {listing(changes)}")

    def _add_table(self, table: LabelsTable, source: str, digest: str = "") -> Self:
        origins = {row: _ORIGINS.get(table.reasons.get(row, "").lower()) for row in table.labels}
        known = {on_one_line(name): name for name in (*self.classes, *self.declared)}
        names = {row: known.get(name, name) for row, name in table.labels.items()}
        batch = Batch(source, names, {r: o for r, o in origins.items() if o}, digest)
        grouped = replace(self, groups=self.groups | table.groups)
        return grouped.add_batch(batch, table.values, f" ({table.description})")

    def _entries(self, values: Any, name: str) -> Sequence[Any]:
        """Returns one value for each row. A series follows the index of a data frame."""
        index, count = self.examples.keys, len(self.examples.ids)
        indexed = self.examples.columns and isinstance(values, pd.Series) and len(values) == count
        if indexed and not values.index.equals(index) and index.isin(values.index).all():
            if isinstance(values.index, pd.RangeIndex):
                raise ValueError(
                    f"The index of {name} counts from 0, and the data's is in another order. "
                    f"Give both one index, or pass {name}.to_numpy() to go by position."
                )
            values = values.loc[index]
        if len(entries := as_entries(values, name)) != count:
            raise ValueError(f"{name} has {len(entries):,} entries, but there are {count:,} rows")
        return entries


def by_row(names: Sequence[str | None]) -> dict[int, str]:
    return {row: name for row, name in enumerate(names) if name is not None}


def on_one_line(name: str) -> str:
    """Spells a class for a table, in which a line break is taken for an unclosed quote."""
    return " ".join(name.splitlines())


def unsaid(names: dict[int, str], earlier: Sequence[Batch]) -> dict[int, str]:
    """Leaves out what a source has said before, so that it cannot undo a later correction."""
    said = {row: name for batch in earlier for row, name in batch.names.items()}
    return {row: name for row, name in names.items() if said.get(row) != name}
