"""The trainer's fit, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
from torch import Tensor

from pyg_augprop.evaluation.estimate import estimate_accuracy
from pyg_augprop.methods.base import Pool
from pyg_augprop.methods.fit import fit_pool
from pyg_augprop.methods.settings import GraphSettings, Settings


class AugPropClassifier(ClassifierMixin, BaseEstimator):
    """A semi-supervised classifier. A label of ``-1``, ``None`` or NaN marks an unlabelled row.

    Args:
        method: ``"augprop"``, ``"probe"``, ``"laplacian"``, ``"harmonic"`` or ``"pseudo_label"``.
        head: ``"linear"`` or ``"mlp"``.
        k: The number of neighbours in the graph.
        class_prior: The pool's class proportions, in the order of ``classes_``. By default
            they are estimated.
        device: Where to fit. The fitted estimator is on the CPU.
        random_state: Seeds the folds and the minibatches.

    Attributes:
        classes_: The classes, as given.
        transduction_: A label for each row of ``X``. Given labels are kept.
        label_distributions_: Calibrated probabilities for each row of ``X``.
        estimate_: Cross-validated accuracy beside the probe's, or ``None``.
        notes_: What the fit has to say, such as that it leaned on the probe.
        head_: The :class:`torch.nn.Module` that maps embeddings to logits.
    """

    def __init__(
        self,
        method: str = "augprop",
        *,
        head: str = "linear",
        k: int = 10,
        class_prior: Any = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.head = head
        self.k = k
        self.class_prior = class_prior
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, views: Any = None) -> Self:
        """Fits on ``X`` ``[N, D]``, ``y`` ``[N]`` and, optionally, ``views`` ``[V, N, D]``."""
        prior = None if self.class_prior is None else [float(p) for p in self.class_prior]
        settings = Settings(self.method, head=self.head, class_prior=prior)
        graph = GraphSettings(k=self.k)
        x = self._features(X, reset=True)
        codes = self._encode(y)
        check_consistent_length(x, codes)
        pool = Pool(x.to(self.device), torch.from_numpy(codes).to(self.device))
        if views is not None and len(views):
            stacked = np.stack([check_array(_plain(view), dtype=np.float32) for view in views])
            if stacked.shape[1:] != x.shape:
                raise ValueError(
                    f"views must have shape [V, {len(x)}, {x.size(1)}] (got {list(stacked.shape)})"
                )
            pool.views = torch.from_numpy(stacked).to(self.device)

        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        fit, probe = fit_pool(pool, settings, graph, seed)
        self.transduction_ = self.classes_[fit.pool_labels()[0].cpu().numpy()]
        self.label_distributions_ = fit.prob.cpu().numpy().copy()
        self.label_distributions_[codes >= 0] = fit.folds.one_hot.cpu().numpy()
        self.estimate_, self.notes_ = estimate_accuracy(fit, probe.fit()), fit.notes
        self.head_ = fit.head.cpu()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns calibrated probabilities from the head, in the order of ``classes_``."""
        check_is_fitted(self, "head_")
        # In float64, a row's result does not depend on the rows beside it.
        state = {name: value.double() for name, value in self.head_.state_dict().items()}
        parts = self._features(X, reset=False).split(8192)
        logits = [torch.func.functional_call(self.head_, state, part.double()) for part in parts]
        return torch.cat(logits).softmax(dim=1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """Returns the head's most probable classes."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _features(self, X: Any, reset: bool) -> Tensor:
        array = validate_data(self, _plain(X), reset=reset, dtype=np.float32, order="C")
        return torch.from_numpy(array if array.flags.writeable else array.copy())

    def _encode(self, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError("AugPropClassifier requires y to be passed, but the target y is None")
        # NumPy would turn the NaN in a list of names into the name "nan".
        values = np.asarray(_plain(y), dtype=object if isinstance(y, list | tuple) else None)
        series = pd.Series(column_or_1d(values, warn=True))
        given = ~(series.isna() | series.isin([-1, "-1"])).to_numpy()
        if not given.any():
            raise ValueError("y has no label: every entry is -1 or missing")
        labels = series[given].infer_objects().to_numpy()
        check_classification_targets(np.tile(labels, 3))  # Few labels a class are normal here.
        codes = np.full(len(given), -1)
        self.classes_, codes[given] = np.unique(labels, return_inverse=True)
        return codes


def _plain(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    return (values.float() if values.is_floating_point() else values).numpy(force=True)
