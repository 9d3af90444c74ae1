"""Gathers a fit's labels: the data's own, the user's tables, and an earlier run's."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pyg_augprop.data.class_names import fold, sorted_classes
from pyg_augprop.data.examples import Examples, listing, row_numbers
from pyg_augprop.data.labels import Batch, Labels, by_row, unsaid
from pyg_augprop.run_folder import settle

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_OWN = "the data itself"


def gather(empty: Labels, sources: Sequence[Any]) -> Labels:
    """Returns the examples' own labels, with those of each source on top."""
    examples, tables = empty.examples, empty
    for source in (*examples.tables, *sources):
        tables = tables.add(source)
    own = by_row(examples.labels) if examples.labels_are_certain else _class_folders(tables)
    named = [source for source in sources if isinstance(source, str | PathLike | pd.DataFrame)]
    if named and not (own or tables.answers):
        raise ValueError(
            f"No example has a label in {' or '.join(batch.source for batch in tables.batches)}. "
            "Fill in its label column, or leave the table out to start without labels."
        )
    if not own:
        return _with_sound_test_set(tables)
    labels = replace(tables, batches=()).add_batch(Batch(_OWN, own), examples.values)
    if tables.batches:
        labels = replace(labels, batches=labels.batches + tables.batches)
        labels.name_corrections(own, " and ".join(batch.source for batch in tables.batches))
    return _with_sound_test_set(labels)


def _with_sound_test_set(labels: Labels) -> Labels:
    test = labels.examples.test
    if test is None or test.labels_are_certain or set(test.labels) & set(labels.classes):
        return labels
    log.warning(f"No test set is used: no folder of it, as for {test.ids[0]}, is a class.")
    return replace(labels, examples=replace(labels.examples, test=None))


def _class_folders(tables: Labels) -> dict[int, str]:
    """Returns the labels of the folders that are classes, and not dates or batches."""
    own = by_row(tables.examples.labels)
    typed = {r: n for b in tables.batches for r, n in b.names.items() if r not in b.origins}
    inside, named = defaultdict(set), set(map(fold, typed.values()))
    for row, name in typed.items():
        inside[own.get(row)].add(name)
    folders = set(own.values())
    # Folders that hold labelled examples, and that no table takes for a class.
    foreign = {name for name in folders if fold(name) not in named and inside[name]}
    if named.isdisjoint(map(fold, folders)):
        other = folders if foreign else set()
    else:
        other = {name for name in foreign if len(inside[name]) > 1}
    if other:
        log.warning(
            f"These {'values' if tables.examples.images is None else 'folders'} are not read as "
            "classes, since the labels table gives their examples other ones: "
            f"{listing(sorted_classes(other))}"
        )
    return {row: name for row, name in own.items() if name not in other}


def to_json(labels: Labels) -> bytes:
    """Returns a run's ``labels.json``. Rows are named by id, so that examples can be added."""

    def by_id(column: dict[int, str]) -> dict[str, str]:
        return {labels.examples.ids[row]: cell for row, cell in column.items()}

    batches = [
        vars(batch) | {"names": by_id(batch.names), "origins": by_id(batch.origins)}
        for batch in labels.batches
    ]
    stored = {"format_version": FORMAT_VERSION, "batches": batches, "groups": by_id(labels.groups)}
    stored |= {"values": labels.values, "declared": labels.declared, "asked": by_id(labels.asked)}
    if labels.descriptions:
        stored["descriptions"] = labels.descriptions
    if hashes := labels.examples.hashes:
        stored["hashes"] = {row: hashes[row] for row in (*labels.answers, *labels.asked)}
    return json.dumps(stored, indent=1, default=str).encode()


def go_on_from(
    folder: Path, empty: Labels, sources: Sequence[Any] = (), reread_data: bool = True
) -> Labels:
    """Returns a run's labels, what has changed in their sources, its review list, and more."""
    settle(folder)
    examples, labels = empty.examples, _from_json(folder / "labels.json", empty)
    log.info(f"Read {len(labels.answers):,} labels from the run in {folder}.")
    before = labels.answers
    earlier = [batch for batch in labels.batches if batch.source == _OWN]
    own = _own_now(labels, was_read=bool(earlier)) if reread_data else {}
    if own := unsaid(own, earlier):
        labels = labels.add_batch(Batch(_OWN, own), examples.values)
    files = [Path(batch.source) for batch in labels.batches if batch.digest]
    for path in dict.fromkeys([*files, (folder / "review.csv").resolve()]):
        labels = labels.add_file(path, changes_only=True)
    for source in sources:
        labels = labels.add(source)
    if labels.answers == before:
        log.warning(
            f"No answer is new since {folder}. If you answered in its report, press Save there, "
            "and run the command that it shows."
        )
    return _with_sound_test_set(labels)


def _own_now(labels: Labels, was_read: bool) -> dict[int, str]:
    """Returns the data's own labels. A folder or a column that was no class stays none."""
    examples, own = labels.examples, by_row(labels.examples.labels)
    if examples.columns:  # A table's label column may have been empty.
        is_new = not labels.classes or not set(own.values()).isdisjoint(labels.classes)
        return own if was_read or examples.labels_are_certain or is_new else {}
    own = own if was_read or not labels.classes else {}
    return {r: n for r, n in own.items() if examples.labels_are_certain or n in labels.classes}


def _refuse_other_ids(examples: Examples) -> None:
    if examples.ids != row_numbers(len(examples.ids)):
        raise ValueError(
            f"The earlier run's labels go by row number, but {examples.root} now has the ids "
            f"{examples.id_column!r}. Pass data.id_column='' to go on."
        )


def _refuse_moved_rows(examples: Examples, earlier: dict[int, int]) -> None:
    """Labels that go by row number would otherwise land on other rows."""
    now = dict(enumerate(examples.hashes))
    changed = {digest: row for row, digest in earlier.items() if now.get(row) != digest}
    # A copy of a row that was there before does not show a move.
    if moved := [
        (changed[d], row) for row, d in now.items() if d in changed and earlier.get(row) != d
    ]:
        raise ValueError(
            f"The rows of {examples.root} have moved: row {moved[0][0]} is now row {moved[0][1]}. "
            "It has no id column, so its labels go by row number. Restore the order, and add new "
            "rows at the end."
        )


def _from_json(path: Path, empty: Labels) -> Labels:
    row_of, gone = {name: row for row, name in enumerate(empty.examples.ids)}, set()

    def by_id(column: dict[str, str]) -> dict[int, str]:
        gone.update(column.keys() - row_of.keys())
        return {row_of[name]: cell for name, cell in column.items() if name in row_of}

    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{path} is from a later release. Upgrade pyg_augprop.")
        batches = tuple(
            Batch(batch["source"], by_id(batch["names"]), by_id(batch["origins"]), batch["digest"])
            for batch in stored["batches"]
        )
        groups, values, declared = by_id(stored["groups"]), stored["values"], stored["declared"]
        classes = {name: stored.get("descriptions", {}).get(name) for name in declared}
        asked = {row_of[name]: why for name, why in stored["asked"].items() if name in row_of}
        hashes = {int(row): digest for row, digest in stored.get("hashes", {}).items()}
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    if hashes and empty.examples.id_column:
        _refuse_other_ids(empty.examples)
    _refuse_moved_rows(empty.examples, hashes)
    if gone:
        log.warning(f"Labelled examples that are gone ({len(gone):,}): {listing(sorted(gone))}")
    labels = empty if empty.declared else empty.with_classes(classes or None)
    values |= labels.values
    return replace(labels, batches=batches, values=values, groups=groups, asked=asked)
