"""The review list: labels to check, random rows that measure the fit, and rows that improve it."""

import math
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_augprop.data.labels import AUDIT, CHECKED, NONE, PICKED, SKIP, Labels
from pyg_augprop.evaluation import picks
from pyg_augprop.methods import Pool
from pyg_augprop.settings import MAX_ROWS

if TYPE_CHECKING:
    from pyg_augprop.result import Result

#: One row in so many is random. Then 400 answers give an interval under 20 points wide.
AUDIT_EVERY = 3
_COLUMNS = ["reason", "given", "suggested", "confidence", "note"]


def review_table(result: Result, count: int) -> pd.DataFrame:
    """Returns the review list, indexed by the examples' rows in the input."""
    return _table(result.labels, _disputed(result) | _to_label(result, count))


def first_table(labels: Labels, pool: Pool, seed: int, count: int) -> pd.DataFrame:
    """Returns a list like :func:`review_table`'s that covers a pool with no class yet."""
    answered = labels.answered(NONE, SKIP)
    audit, rest = _split(answered, seed, count)
    doubt, wanted = torch.ones(len(pool)), count - len(audit)
    chosen = _pick(pool.standardized or pool, 1, doubt, rest, answered, wanted)
    row = ("label next", None, None, None, None)
    return _table(labels, _interleave(audit, dict.fromkeys(chosen, row)))


def _pick(
    pool: Pool, classes: int, doubt: Tensor, rest: Tensor, answered: Tensor, count: int
) -> list[int]:
    """Covers the open rows, in the plain and the learned metric side by side."""

    def points(rows: Tensor) -> Tensor:
        rows = rows.to(pool.device)
        return torch.cat([pool.x[rows], pool.space(classes).points[rows]], dim=1).cpu()

    rest = rest[~answered[rest]][: picks.CANDIDATES]
    return rest[picks.cover(points(rest), doubt[rest], points(answered), count)].tolist()


def _table(labels: Labels, items: dict[int, tuple[Any, ...]]) -> pd.DataFrame:
    rows = np.array(labels.examples.readable_rows())[list(items)]
    table = pd.DataFrame(items.values(), rows, _COLUMNS, dtype=object)
    table.insert(0, "label", None)
    if labels.examples.texts is not None:
        table.insert(0, "text", [labels.examples.excerpt(row) for row in rows])
    table.insert(0, "id", labels.examples.keys[rows])
    return table.astype({"confidence": float})


def _split(answered: Tensor, seed: int, count: int) -> tuple[Tensor, Tensor]:
    """Returns the audit rows of a list, and the other open rows, in random order."""
    if not 0 <= count <= MAX_ROWS:
        raise ValueError(f"A review list has from 0 to {MAX_ROWS:,} rows (got {count})")
    # The order is the same in every round, so an audit row that was left blank comes back.
    order = torch.from_numpy(np.random.default_rng([seed, 1]).permutation(len(answered)))
    order = order[~answered[order]]
    audit, rest = order.tensor_split([math.ceil(min(count, len(order)) / AUDIT_EVERY)])
    return audit, rest


def _interleave(audit: Tensor, chosen: dict[int, tuple[Any, ...]]) -> dict[int, tuple[Any, ...]]:
    """Spreads the audit rows evenly, so that any top part of a list holds a fair sample."""
    items: dict[int, tuple[Any, ...]] = {}
    others = iter(chosen.items())
    for random in audit.tolist():
        items[random] = (AUDIT, None, None, None, None)  # A suggestion would sway the answer.
        items.update(islice(others, AUDIT_EVERY - 1))
    return items


def _disputed(result: Result) -> dict[int, tuple[Any, ...]]:
    classes, y = result.model.labels, result.labels.class_ids()
    settled = result.labels.asked_as(CHECKED)
    # An answer from a list is often its region's only one, and so loses whenever it is held out.
    # It stands if the head has taken it up.
    asked = result.labels.asked_as(PICKED) | result.labels.asked_as(AUDIT)
    settled[asked] |= result.fitted.head(result.pool.raw[0][asked]).argmax(dim=1) == y[asked]
    columns = picks.disputed_labels(result.folds, result.fitted)
    return {
        row: ("disputed", classes[y[row]], classes[winner], share, None)
        for row, winner, share in zip(*(column.tolist() for column in columns), strict=True)
        if not settled[row]
    }


def _to_label(result: Result, count: int) -> dict[int, tuple[Any, ...]]:
    answered = result.labels.answered(NONE, SKIP)
    answered[result.folds.rows] = True
    audit, rest = _split(answered, result.seed, count)
    if not (count := min(count, len(audit) + len(rest))):
        return {}

    # The picks take no account of the audit rows, which would otherwise lie far from any pick.
    wanted, free = count - len(audit), set(rest.tolist())
    notes = {}
    for cluster in result.new_classes()[: math.ceil(wanted / 2)]:
        if (row := next((row for row in cluster.tolist() if row in free), None)) is not None:
            notes[row], answered[row] = f"possible new class: {len(cluster):,} rows", True
    classes, doubt = result.model.labels, picks.doubts(result.fitted.prob, result.novelty)
    wanted -= len(notes)
    chosen = [*notes, *_pick(result.scaled, len(classes), doubt, rest, answered, wanted)]

    confidence, label = result.fitted.prob.max(dim=1)
    items = {
        row: ("label next", None, classes[label[row]], float(confidence[row]), notes.get(row))
        for row in chosen
    }
    return _interleave(audit, items)
