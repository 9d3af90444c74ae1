""":func:`~pyg_augprop.fit`, as a scikit-learn estimator."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
from torch import Tensor

from pyg_augprop.data.arrays import as_entries, as_numpy, as_sparse, from_array, is_sparse
from pyg_augprop.data.class_names import RESERVED, label_names
from pyg_augprop.fitting import fit
from pyg_augprop.methods import GraphSettings, Method, class_named, refuse_unused


class AugPropClassifier(ClassifierMixin, BaseEstimator):
    """A semi-supervised classifier. ``-1``, ``None``, NaN or ``""`` marks an unlabelled row.

    Args:
        method: A built-in method's name, or a :class:`Method`.
        head: For ``"augprop"``: ``"auto"``, ``"linear"`` or ``"mlp"``.
        k: The number of neighbours in the graph.
        class_prior: For ``"augprop"``: the pool's proportions, by class or in the order of
            ``classes_``. By default they are estimated.
        unlabelled: More labels that mean "no label", such as ``["NA"]``.
        device: Where to fit, or ``"auto"``. The fitted estimator is on the CPU.
        random_state: Seeds the folds and the minibatches.

    Attributes:
        result_: The :class:`Result`, with the review list, the report and saving.
        classes_: The classes, as given.
        transduction_: A label for each row of ``X``. Given labels are kept.
        label_distributions_: Calibrated probabilities for each row of ``X``.
        estimate_: The accuracy of ``transduction_`` beside the probe's, or ``None``.
        notes_: What the fit has to say, such as that it leaned on the probe.
        head_: The :class:`torch.nn.Module` that maps embeddings to logits.

    Example:
        >>> from pyg_augprop import AugPropClassifier
        >>> model = AugPropClassifier().fit([[0.0], [1], [8], [9]], ["low", None, None, "high"])
        >>> model.transduction_.tolist()
        ['low', 'low', 'high', 'high']
    """

    def __init__(
        self,
        method: str | Method = "augprop",
        *,
        head: str = "auto",
        k: int = 10,
        class_prior: Any = None,
        unlabelled: Any = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.head = head
        self.k = k
        self.class_prior = class_prior
        self.unlabelled = unlabelled
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, views: Any = None, groups: Any = None) -> Self:
        """Fits on ``X`` ``[N, D]`` and ``y`` ``[N]``. The rest is as in ``pyg_augprop.fit``."""
        x = self._features(X, reset=True)
        if y is None:
            raise ValueError("AugPropClassifier requires y to be passed, but the target y is None")
        y, names = self._labels(y)
        first = names.dropna().drop_duplicates()  # Each class comes back as it was first given.
        given = y[first.index]
        self.classes_, place = np.unique(pd.Series(given).infer_objects(), return_index=True)
        self._names = first.iloc[place].tolist()
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        examples = from_array(x)
        if isinstance(X, pd.DataFrame):  # Every column is a feature, whatever it is called.
            examples.columns = list(map(str, X.columns))
        self.result_ = result = fit(
            examples,
            y,
            groups=None if groups is None else as_entries(groups, "groups"),
            method=self._method(),
            seed=int(seed),
            views=views,
            graph=GraphSettings(k=self.k),
            device=self.device,
            unlabelled=self.unlabelled,
        )
        order = [result.model.classes.index(name) for name in self._names]
        self.head_ = result.model.head.reordered(order)
        self.label_distributions_ = result.judged(result.fitted)[0][:, order].numpy()
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        self.estimate_, self.notes_ = result.estimate, result.notes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns calibrated probabilities from the head, in the order of ``classes_``."""
        check_is_fitted(self, "head_")
        examples = self.result_.model.embedded(from_array(self._features(X, reset=False)))
        return self.head_.probabilities(examples.embeddings()[0]).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """Returns the head's most probable classes."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy on the rows that have a label."""
        best, names = self.predict_proba(X).argmax(axis=1), self._labels(y)[1]
        check_consistent_length(best, names, sample_weight)
        weight = names.notna() * (1 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average(names == np.array(self._names)[best], weights=weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Any, reset: bool) -> Any:
        X = as_sparse(X, "X") if isinstance(X, Tensor) and is_sparse(X) else as_numpy(X)
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float32, order="C")

    def _labels(self, y: Any) -> tuple[np.ndarray, pd.Series]:
        """Returns the labels as an array, and the class name of each row that has one."""
        # As objects, or NumPy would turn the NaN in a list of names into the name "nan".
        kind = object if isinstance(y, list | tuple) else None
        y = column_or_1d(np.asarray(as_numpy(y), dtype=kind), warn=True)
        if pd.api.types.infer_dtype(y) == "floating":  # Refused in scikit-learn's own words.
            check_classification_targets(np.tile(y[pd.notna(y)].astype(float), 3))
        names = pd.Series(label_names(as_entries(y, "y"), self.unlabelled, "y"), dtype=object)
        if (names := names.mask(names.isin(RESERVED))).isna().all():
            raise ValueError("y has no label: every entry is -1 or missing")
        return y, names

    def _method(self) -> Method:
        settings: dict[str, Any] = {} if self.head == "auto" else {"head": self.head}
        if (prior := self.class_prior) is not None:
            if not hasattr(prior, "items") and len(prior) == len(self.classes_):
                prior = dict(zip(self._names, prior, strict=True))
            settings["class_prior"] = prior
        method = self.method if isinstance(self.method, Method) else class_named(self.method)()
        refuse_unused(type(method), settings)
        return replace(method, **settings) if settings else method
