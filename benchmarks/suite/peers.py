"""Other libraries' methods, on centred rows of unit length. Each labels the whole pool."""

import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Any

import graphlearning
import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

_MOST_NEIGHBORS = 25


class Rows:
    """A pool as the peers see it."""

    def __init__(self, x: np.ndarray) -> None:
        self.centre = x.mean(axis=0)
        self.x = self.normalized(x)

    def normalized(self, x: np.ndarray) -> np.ndarray:
        return normalize(x - self.centre)

    @cached_property
    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        search = NearestNeighbors(n_neighbors=_MOST_NEIGHBORS + 1).fit(self.x)
        distance, found = search.kneighbors(self.x)
        return found, distance.clip(min=1e-6)  # GraphLearning divides by it, copies' too.


def logistic(rows: Rows, given: np.ndarray, c: float = 30) -> LogisticRegression:
    return LogisticRegression(C=c, max_iter=300).fit(rows.x[given >= 0], given[given >= 0])


def self_training(rows: Rows, given: np.ndarray, c: float, threshold: float) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = SelfTrainingClassifier(LogisticRegression(C=c), threshold).fit(rows.x, given)
    return model.predict(rows.x)


def spreading(rows: Rows, given: np.ndarray, k: int, alpha: float) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LabelSpreading("knn", n_neighbors=k, alpha=alpha).fit(rows.x, given).transduction_


def poisson(rows: Rows, given: np.ndarray, k: int, solve: bool) -> np.ndarray:
    weights = graphlearning.weightmatrix.knn(rows.x, k, knn_data=rows.neighbors)
    # Its exact solver does not finish on a graph in pieces.
    exact = solve and connected_components(weights)[0] == 1
    solver = "conjugate_gradient" if exact else "gradient_descent"
    model = graphlearning.ssl.poisson(weights, solver=solver, max_iter=300 if solve else 50)
    return model.fit_predict(np.flatnonzero(given >= 0), given[given >= 0])


def _grid(**values: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [dict(zip(values, setting, strict=True)) for setting in product(*values.values())]


#: Each peer, and the settings among which it is tuned.
PEERS: dict[str, tuple[Callable[..., np.ndarray], list[dict[str, Any]]]] = {
    "self-training": (self_training, _grid(c=(3, 30, 300), threshold=(0.75, 0.95))),
    "LabelSpreading": (spreading, _grid(k=(10, _MOST_NEIGHBORS), alpha=(0.8, 0.99))),
    "Poisson": (poisson, _grid(k=(10, _MOST_NEIGHBORS), solve=(True, False))),
}
