"""Accuracy on the unlabelled rows, with the same labels for every method."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sets import LabelledSet, equal_labels
from benchmarks.suite.peers import PEERS, Rows

COUNTS = (1, 4, 16)
#: The peers are tuned on a draw of their own, on the sets with at most so many rows x classes.
_TUNING_SEED, _TUNING_SIZE = 100, 600_000
_ROWS: dict[Path, Rows] = {}  # Each set is searched once.


def _draw(data: LabelledSet, count: int, seed: int) -> np.ndarray:
    return equal_labels(data.y, count, np.random.default_rng(seed))


def _rows(data: LabelledSet) -> Rows:
    if data.path not in _ROWS:
        _ROWS[data.path] = Rows(data.x)
    return _ROWS[data.path]


def peer(data: LabelledSet, name: str, setting: dict[str, Any], count: int, seed: int) -> float:
    def accuracy() -> float:
        given = _draw(data, count, seed)
        return np.mean((PEERS[name][0](_rows(data), given, **setting) == data.y)[given < 0])

    return data.cell("peers", (name, *setting.values(), count, seed), accuracy)


def tune(sets: list[LabelledSet], name: str, count: int) -> dict[str, Any]:
    """Returns the peer's best setting for this many labels a class."""
    small = [data for data in sets if len(data.y) * data.classes <= _TUNING_SIZE] or sets
    return max(
        PEERS[name][1],
        key=lambda setting: sum(peer(data, name, setting, count, _TUNING_SEED) for data in small),
    )


def ours(data: LabelledSet, count: int, seed: int) -> dict[str, float]:
    def accuracies() -> dict[str, float]:
        result = data.start.update(given := _draw(data, count, seed), seed=seed)
        fits = {"augprop": result.fitted, "probe": result.probe}
        right = {name: fit.prob.argmax(dim=1).numpy() == data.y for name, fit in fits.items()}
        scores = {name: marks[given < 0].mean() for name, marks in right.items()}
        return scores | {"head": data.test_accuracy(result)}

    return data.cell("ours", ("accuracy", count, seed), accuracies)
