"""The result of a pool that has no class yet: a first list to label, and nothing fitted."""

import logging
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from pyg_augprop.evaluation.predictions import UNKNOWN, predictions_table
from pyg_augprop.evaluation.review import first_table
from pyg_augprop.evaluation.summary import Findings, first_findings
from pyg_augprop.methods.limits import check_job
from pyg_augprop.model import Classifier
from pyg_augprop.result import Result

log = logging.getLogger(__name__)

_NO_MODEL = (
    "There is no model yet, since no example has a class. Fill in the labels of "
    "asked = result.review(), and go on with result = result.update(asked)."
)


class Start(Result):
    """What :class:`Result` gives until an answer names a class. Every row is ``unknown``.

    Example:
        >>> from pyg_augprop import fit
        >>> result = fit([[0.0], [1], [8], [9]])
        >>> result
        Result(4 examples, no class yet)
        >>> result.update({0: "low", 3: "high"}).predictions.label.tolist()
        ['low', 'low', 'high', 'high']
    """

    def _fit(self) -> None:
        pool = self.pool
        shape = (len(pool.raw), len(pool), pool.raw[0].size(1))
        check_job(shape, 1, pool.settings.k, pool.device, pool.is_built)
        self.notes, self.estimate, self.metrics, self.scaled = [], None, {}, pool

    @property
    def model(self) -> Classifier:  # type: ignore[override]
        raise ValueError(_NO_MODEL)

    @property
    def predictions(self) -> pd.DataFrame:
        blank, status = torch.full((len(self.pool),), torch.nan), torch.tensor(UNKNOWN)
        return predictions_table(
            self.examples, [None], blank.unsqueeze(1), status.expand(len(blank)), blank
        )

    @property
    def probabilities(self) -> pd.DataFrame:
        names = self.labels.as_given(self.labels.declared)
        return pd.DataFrame(index=self.examples.keys, columns=names, dtype=float)

    def accept(self, precision: float = 0.95) -> pd.Series:
        log.warning(_NO_MODEL)
        return pd.Series(False, range(len(self.examples.ids)), name="accepted")

    def new_classes(self) -> list[Tensor]:
        return []

    def _list(self, count: int) -> pd.DataFrame:
        return first_table(self.labels, self.pool, self.seed, count)

    def fit_files(self, precision: float | None) -> dict[str, bytes]:
        return {}

    def findings(self, precision: float | None) -> Findings:
        return first_findings(self.labels)

    def figures(self, hidden: list[int]) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        return f"Result({len(self.examples.ids):,} examples, no class yet)"
