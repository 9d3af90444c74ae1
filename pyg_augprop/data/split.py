"""Hides labels, to measure how a method does with few."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyg_augprop.checks import check_amount
from pyg_augprop.data.class_names import sorted_classes
from pyg_augprop.data.labels import Labels


def keep_labels(labels: Sequence[str | None], amount: float | None, seed: int) -> list[str | None]:
    """Keeps a share or a count of the known labels: by class in proportion, and one at least."""
    check_amount(amount)
    if amount is None:
        return list(labels)
    code = {name: number for number, name in enumerate(sorted_classes(labels))}
    y = np.array([-1 if label is None else code[label] for label in labels])
    sizes = np.bincount(y[y >= 0])
    total = amount if isinstance(amount, int) else max(len(sizes), round(amount * sizes.sum()))
    if not len(sizes) <= total <= sizes.sum():
        raise ValueError(
            f"labels={amount} must be from {len(sizes)} (one for each class) to {sizes.sum()} "
            "(all that are known). A share has a decimal point: 1.0 keeps all."
        )

    # A class's j-th label is due at (j + ½) / size. Taking the earliest keeps the proportions,
    # and makes a smaller draw a part of a larger one.
    order = np.random.default_rng(seed).permutation(np.flatnonzero(y >= 0))
    order = order[np.argsort(y[order], kind="stable")]
    place = np.arange(len(order)) - (sizes.cumsum() - sizes)[y[order]]
    due = np.where(place == 0, 0, (place + 0.5) / sizes[y[order]])
    kept = set(order[np.argsort(due, kind="stable")[:total]].tolist())
    return [label if row in kept else None for row, label in enumerate(labels)]


def hide_labels(labels: Labels, amount: float | None, seed: int) -> Labels:
    """Returns the kept labels. Their examples hold the others, which only score the result."""
    if amount is None:
        return labels
    known = [labels.names.get(row) for row in range(len(labels.examples.ids))]
    kept = keep_labels(known, amount, seed)
    batches = tuple(
        replace(batch, names={row: name for row, name in batch.names.items() if kept[row]})
        for batch in labels.batches
    )
    return replace(labels, examples=replace(labels.examples, labels=known), batches=batches)
