"""The review list: labels to check, random rows that measure the fit, and rows that improve it."""

import math
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_augprop.data.labels import AUDIT, CHECKED, NONE, SKIP, Labels
from pyg_augprop.evaluation import picks
from pyg_augprop.methods import Pool

if TYPE_CHECKING:
    from pyg_augprop.result import Result

MAX_ROWS = 5000
#: One row in so many is random. Then 400 answers give an interval under 20 points wide.
AUDIT_EVERY = 3
_COLUMNS = ["reason", "given", "suggested", "confidence", "note"]


def review_table(result: "Result", count: int) -> pd.DataFrame:
    """Returns the review list, indexed by the examples' rows in the input."""
    return _table(result.labels, _disputed(result) | _to_label(result, count))


def first_table(labels: Labels, pool: Pool, seed: int, count: int) -> pd.DataFrame:
    """Returns a list like :func:`review_table`'s that covers a pool with no class yet."""
    answered = labels.answered(NONE) | labels.answered(SKIP)
    audit, rest = _split(answered, seed, count)
    points, rest = pool.space(1).points.cpu(), rest[: picks.CANDIDATES]
    chosen = picks.cover(points[rest], torch.ones(len(rest)), points[answered], count - len(audit))
    row = ("label next", None, None, None, None)
    return _table(labels, _interleave(audit, dict.fromkeys(rest[chosen].tolist(), row)))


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


def _disputed(result: "Result") -> dict[int, tuple[Any, ...]]:
    classes, y = result.model.labels, result.labels.class_ids()
    checked = result.labels.asked_as(CHECKED)
    columns = picks.disputed_labels(result.folds, result.fitted)
    return {
        row: ("disputed", classes[y[row]], classes[winner], share, None)
        for row, winner, share in zip(*(column.tolist() for column in columns), strict=True)
        if not checked[row]
    }


def _to_label(result: "Result", count: int) -> dict[int, tuple[Any, ...]]:
    answered = result.labels.answered(NONE) | result.labels.answered(SKIP)
    answered[result.folds.rows] = True
    audit, rest = _split(answered, result.seed, count)
    if not (count := min(count, len(audit) + len(rest))):
        return {}

    # The picks take no account of the audit rows, which would otherwise lie far from any pick.
    points, wanted, free = result.space(), count - len(audit), set(rest.tolist())
    notes = {}
    for cluster in result.new_classes()[: math.ceil(wanted / 2)]:
        if (row := next((row for row in cluster.tolist() if row in free), None)) is not None:
            notes[row], answered[row] = f"possible new class: {len(cluster):,} rows", True
    rest = rest[~answered[rest]][: picks.CANDIDATES]
    confidence, label = result.fitted.prob.max(dim=1)
    doubt = (1 - confidence).masked_fill(result.novelty.unknown, 1)[rest]
    chosen = [
        *notes,
        *rest[picks.cover(points[rest], doubt, points[answered], wanted - len(notes))].tolist(),
    ]

    classes = result.model.labels
    items = {
        row: ("label next", None, classes[label[row]], float(confidence[row]), notes.get(row))
        for row in chosen
    }
    return _interleave(audit, items)
