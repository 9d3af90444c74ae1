"""Other libraries' methods, on centred rows of unit length. Each labels the whole pool."""

import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Any

import graphlearning
import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

_NEIGHBORS = (5, 10, 15, 25, 50)


class Rows:
    """A pool as the peers see it."""

    def __init__(self, x: np.ndarray) -> None:
        self.centre = x.mean(axis=0)
        self.x = self.normalized(x)

    def normalized(self, x: np.ndarray) -> np.ndarray:
        return normalize(x - self.centre)

    @cached_property
    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        search = NearestNeighbors(n_neighbors=max(_NEIGHBORS) + 1).fit(self.x)
        distance, found = search.kneighbors(self.x)
        return found, distance.clip(min=1e-6)  # GraphLearning divides by it, copies' too.


def logistic(rows: Rows, given: np.ndarray, c: float = 30) -> LogisticRegression:
    return LogisticRegression(alpha=1 / c, max_iter=300).fit(rows.x[given >= 0], given[given >= 0])


def self_training(rows: Rows, given: np.ndarray, c: float, threshold: float) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = SelfTrainingClassifier(LogisticRegression(alpha=1 / c), threshold).fit(
            rows.x, given
        )
    return model.predict(rows.x)


def spreading(rows: Rows, given: np.ndarray, k: int, alpha: float) -> np.ndarray:
    # The graph of its "knn" kernel, from the search that all settings share.
    found = rows.neighbors[0][:, :k].ravel()
    graph = csr_matrix((np.ones(len(found)), found, np.arange(0, len(found) + 1, k)))
    graph.resize(len(given), len(given))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LabelSpreading(lambda *_: graph, alpha=alpha).fit(rows.x, given).transduction_


def poisson(rows: Rows, given: np.ndarray, k: int, steps: int | None) -> np.ndarray:
    weights = graphlearning.weightmatrix.knn(rows.x, k, knn_data=rows.neighbors)
    # Its exact solver does not finish on a graph in pieces.
    exact = steps is None and connected_components(weights)[0] == 1
    solver = "conjugate_gradient" if exact else "gradient_descent"
    model = graphlearning.ssl.poisson(
        weights, solver=solver, min_iter=steps or 50, max_iter=steps or 300
    )
    return model.fit_predict(np.flatnonzero(given >= 0), given[given >= 0])


def _grid(**values: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [dict(zip(values, setting, strict=True)) for setting in product(*values.values())]


#: Each peer, and the settings among which it is tuned.
PEERS: dict[str, tuple[Callable[..., np.ndarray], list[dict[str, Any]]]] = {
    "self-training": (self_training, _grid(c=(3, 10, 30, 300), threshold=(0.5, 0.75, 0.95))),
    "LabelSpreading": (spreading, _grid(k=_NEIGHBORS, alpha=(0.5, 0.8, 0.9, 0.99))),
    "Poisson": (poisson, _grid(k=_NEIGHBORS, steps=(None, 10, 25, 50))),
}
