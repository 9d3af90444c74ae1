"""What a fit leaves: predictions, an estimate, a review list, a report and a model."""

import copy
import json
import logging
import operator
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.backbones.base import Backbone
from pyg_augprop.data.labels import AUDIT, NONE, PICKED, SKIP, Labels
from pyg_augprop.evaluation import measures, report, summary
from pyg_augprop.evaluation.estimate import Estimate, chance_warning
from pyg_augprop.evaluation.picks import unknown_clusters
from pyg_augprop.evaluation.predictions import GIVEN, csv_of, predictions_table, status_of
from pyg_augprop.evaluation.review import review_table
from pyg_augprop.evaluation.trust import Trust
from pyg_augprop.methods import Method, Pool, Probe, as_method, method_name
from pyg_augprop.methods.fit import Given, fit_pool
from pyg_augprop.methods.graph import cut_over_chance
from pyg_augprop.methods.names import Names
from pyg_augprop.methods.nodes.fit import with_edges
from pyg_augprop.methods.nodes.pool import NodePool
from pyg_augprop.methods.pool import Space
from pyg_augprop.methods.probe import Fit
from pyg_augprop.model import Classifier
from pyg_augprop.naming import consult_names
from pyg_augprop.run_files import run_files
from pyg_augprop.run_folder import publish
from pyg_augprop.settings import REVIEW_ROWS

log = logging.getLogger(__name__)


class Result:
    """A method fitted to some labels. :func:`~pyg_augprop.fit` makes one.

    With neither a label nor class names that a text backbone can read, there is nothing to fit,
    and :meth:`review` lists rows that cover the pool.

    Attributes:
        model: The :class:`Classifier` for new examples.
        notes: What the fit has to say, such as that it leaned on the probe.

    Example:
        >>> from pyg_augprop import fit
        >>> result = fit([[0.0], [1], [8], [9], [20]], ["low", None, "high", None, None])
        >>> asked = result.review(5)
        >>> asked.loc[asked.id == 4, "label"] = "huge"
        >>> result.update(asked).predictions.label.tolist()
        ['low', 'low', 'high', 'high', 'huge']
    """

    labels: Labels
    _names: Names | None

    def __new__(
        cls,
        labels: Labels | None = None,
        pool: Pool | None = None,
        backbone: Backbone | None = None,
        **_: Any,
    ) -> Result:
        """Picks the subclass, as a ``Path`` does. The names decide if there is a class yet."""
        from pyg_augprop.start import Start

        if labels is None or pool is None:  # Pickle gives no arguments.
            return super().__new__(cls)
        labels, names = consult_names(labels.check(), pool, backbone)
        self = super().__new__(cls if labels.classes else Start)
        self.labels, self._names = labels, names
        return self

    def __init__(
        self,
        labels: Labels,
        pool: Pool,
        backbone: Backbone | None = None,
        *,
        method: str | Method,
        seed: int,
        spent: Tensor | None = None,
    ) -> None:
        self.examples, self.pool = labels.examples, pool
        self.method, self.seed = copy.copy(as_method(method)), operator.index(seed)
        if self.seed < 0:
            raise ValueError(f"A seed must not be negative (got {seed})")
        self.name, self.backbone, self._spent = method_name(type(self.method)), backbone, spent
        self._fit()

    @progress.shown("Fitting")
    def _fit(self) -> None:
        labels = self.labels
        classes, y, picked = labels.classes, labels.class_ids(), labels.asked_as(PICKED)
        spent = torch.zeros_like(picked) if self._spent is None else self._spent
        given = Given(
            y, labels.answered(NONE), picked, labels.asked_as(AUDIT), labels.group_ids(), spent
        )
        method = self.method.for_classes(classes)
        parts = fit_pool(self.pool, given, method, self.seed, self._names)
        self._ran, self.scaled, self.folds, self.fitted, self.probe, self.novelty = parts
        graphs, node_head = [self._space().graph], None
        if isinstance(pool := self.scaled, NodePool) and not isinstance(method, Probe):
            if len(classes) > 1:
                self.fitted, node_head = with_edges(pool, self.folds, self.fitted, self.probe)
            graphs += [] if pool.edges.is_typed else [pool.edges.graph]
        copies = self.scaled.copies(len(classes)).cpu()
        self.trust = Trust(labels, self.folds, self.fitted, self.probe, self.novelty, copies)
        self.notes = self.fitted.notes
        own = ~picked[self.folds.rows[self.folds.held]]  # Picks are hard.
        predicted = self.fitted.held_out.argmax(dim=1)
        if warning := chance_warning(self.folds.held_labels[own], predicted[own]):
            self.notes.insert(0, warning)
        cut = min(cut_over_chance(graph, self.fitted.prob.argmax(dim=1)) for graph in graphs)
        self.model = Classifier(
            self.fitted.head,
            classes,
            self.trust.threshold(self.method.gamma, cut),
            labels.as_given(classes),
            self.examples.columns,
            self.novelty.detector,
            self.backbone,
            self.examples.id_column,
            list(labels.by_name),
            node_head,
            self.examples.node_type,
        ).eval()

    @property
    def predictions(self) -> pd.DataFrame:
        """Each example's ``id``, ``label``, ``confidence``, ``status`` and ``novelty``."""
        prob, status = self.judged(self.fitted)
        return predictions_table(self.examples, self.model.labels, prob, status, self.novelty.score)

    @property
    def probabilities(self) -> pd.DataFrame:
        """A column for each class, indexed by ``id``. A given label has probability 1."""
        prob, rows = self.judged(self.fitted)[0].numpy(), self.examples.readable_rows()
        names = self.labels.declared or self.model.classes
        table = pd.DataFrame(prob, rows, self.model.classes).reindex(columns=names, fill_value=0.0)
        table = table.reindex(range(len(self.examples.ids))).set_axis(self.examples.keys)
        return table.set_axis(self.labels.as_given(names), axis=1)

    @cached_property
    def estimate(self) -> Estimate | None:
        """The accuracy of the inferred labels and the probe's, or ``None`` if nothing shows it."""
        return self.trust.estimate()

    def accept(self, precision: float = 0.95) -> pd.Series:
        """Marks the most inferred labels whose precision the audit answers certify.

        Args:
            precision: The share of them that must be right. It holds with 95% confidence.

        Returns:
            A boolean for each row of ``predictions``. If none is true, a logged warning says how
            many more answers are needed.
        """
        if not (accepted := self._accepted(precision)).any():
            log.warning(summary.acceptance(self, precision))
        return accepted

    def _accepted(self, precision: float) -> pd.Series:
        marks = pd.Series(self.trust.accepted(precision), self.examples.readable_rows(), bool)
        return marks.reindex(range(len(self.examples.ids)), fill_value=False).rename("accepted")

    def review(self, count: int = REVIEW_ROWS) -> pd.DataFrame:
        """Lists the disputed labels, and then ``count`` examples to label, a third at random.

        Returns:
            ``id``, an empty ``label`` to fill in, ``reason``, ``given``, ``suggested``,
            ``confidence`` and ``note``. Answer from the top: a class, ``(none)`` or ``(skip)``.
        """
        return self.ask(count).reset_index(drop=True)

    @progress.shown("Choosing what to ask")
    def ask(self, count: int) -> pd.DataFrame:
        """Returns :meth:`review` by input row, and notes the reasons for when answers come."""
        table = self._list(count)
        self.labels = replace(self.labels, asked=self.labels.asked | table.reason.to_dict())
        return table

    def _list(self, count: int) -> pd.DataFrame:
        return review_table(self, count)

    def update(
        self, labels: Any = None, *, method: str | Method | None = None, seed: int | None = None
    ) -> Result:
        """Fits again on the same embeddings, metric and graph.

        Args:
            labels: More labels, such as a filled-in :meth:`review`, in any form that ``fit``
                takes. They correct earlier ones.
            method: Another method.
            seed: Another seed.

        Returns:
            A new result. This one stays as it is.
        """
        return Result(
            self.labels.add(labels),
            self.pool,
            self.backbone,
            method=method or self.method,
            seed=self.seed if seed is None else seed,
            spent=self._spent,
        )

    def finetune(self, **settings: Any) -> Result:
        """Trains a copy of the encoder of images or texts on the labels, and fits again.

        Args:
            settings: The trainer's ``encoder`` settings, such as ``steps`` or ``lr``.

        Returns:
            A new result. Its estimate rests on the fifth of the labels that the encoder never saw.
        """
        from pyg_augprop.finetune import EncoderSettings, finetune

        return finetune(self, EncoderSettings(finetune=True, **settings))

    def predict(self, data: Any) -> pd.DataFrame:
        """Returns a table like ``predictions`` for new examples, by the saved model alone."""
        return self.model.predict(data)

    def save(self, folder: str | PathLike, overwrite: bool = False) -> None:
        """Writes the run's folder, as the trainer does.

        Args:
            folder: It may hold other files.
            overwrite: Replaces an earlier run there, but no file that a person has edited.
        """
        path = Path(folder).expanduser()
        publish(path, run_files(self, str(path), REVIEW_ROWS), overwrite)

    def fit_files(self, precision: float | None) -> dict[str, bytes]:
        """Returns the model, the predictions and the measures, by file name."""
        predictions = self.predictions
        if precision is not None:
            predictions["accepted"] = self._accepted(precision)
        return self.model.files() | {
            "metrics.json": json.dumps(self.metrics, indent=2).encode(),
            "predictions.csv": csv_of(predictions),
        }

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """The measures of the method and of the probe. ``docs/trainer.md`` defines each."""
        graph = self._ran.graph(self.scaled, len(self.model.classes))
        return measures.of_result(self, graph)

    def space(self) -> Tensor:
        """Returns the readable examples' points in the learned metric."""
        return self._space().points.cpu()

    def new_classes(self) -> list[Tensor]:
        """Returns the clusters of unknown rows that no answer has reached, the largest first."""
        answered = self.labels.answered(NONE, SKIP)
        clusters = unknown_clusters(self.novelty.unknown, self.space(), self._space().graph)
        return [rows for rows in clusters if not answered[rows].any()]

    @cached_property
    def test_copies(self) -> Tensor:
        """Marks the test set's readable rows that have a near-copy in the pool."""
        assert self.examples.test is not None
        return self.scaled.copies_among(self.examples.test.embeddings()[0])

    def _space(self) -> Space:
        return self.scaled.space(len(self.labels.classes))

    def judged(self, fit: Fit) -> tuple[Tensor, Tensor]:
        """Returns the readable examples' probabilities and statuses. Given labels are kept."""
        prob = fit.prob.index_copy(0, self.folds.rows, self.folds.one_hot)
        marks = (self.novelty.unknown, self.novelty.suspect)
        status = status_of(prob.amax(dim=1), self.model.threshold, *marks)
        return prob, status.index_fill(0, self.folds.rows, GIVEN)

    @cached_property
    def checks(self) -> summary.Checks:
        return summary.checks(self)

    def findings(self, precision: float | None) -> summary.Findings:
        return summary.findings(self, precision)

    def figures(self, hidden: list[int]) -> dict[str, Any]:
        return report.figures(self, hidden)

    def __repr__(self) -> str:
        accuracy = f", accuracy about {self.estimate.method.value:.0%}" if self.estimate else ""
        return (
            f"Result({self.name}: {len(self.examples.ids):,} examples, "
            f"{len(self.model.classes):,} classes, {len(self.folds.rows):,} labels{accuracy})"
        )

    def summary(self, precision: float | None = None) -> str:
        """Returns what the trainer prints: the accuracy, the rows to trust, and each class."""
        return summary.text(self.findings(precision))

    def _repr_html_(self) -> str:
        return report.notebook_view(self.findings(None))
