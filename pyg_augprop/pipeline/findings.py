"""A run's predictions, review list and report."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from pyg_augprop.data.examples import Dataset, Examples
from pyg_augprop.data.spreadsheet import to_csv
from pyg_augprop.evaluation import run_report
from pyg_augprop.evaluation.page import render
from pyg_augprop.evaluation.review import disputed_labels, label_next
from pyg_augprop.pipeline.config import TrainConfig
from pyg_augprop.pipeline.outcome import Outcome

STATUSES = ("given", "confident", "doubtful")
_CARDS = 48
_TITLES = {"disputed": "Given labels to check", "label next": "Worth labelling next"}


class ReviewItem(NamedTuple):
    row: int  # In the input.
    reason: str
    given: str
    suggested: str
    confidence: float


def predictions_csv(examples: Examples, rows: Iterable[tuple[str, float, str]]) -> bytes:
    """Writes a label, confidence and status for each readable example, and a row for the rest."""
    cells = ((label, f"{confidence:.6f}", status) for label, confidence, status in rows)
    return to_csv(
        ("id", "label", "confidence", "status"),
        (
            (name, *(("", "", "unreadable") if row in examples.unreadable else next(cells)))
            for row, name in enumerate(examples.ids)
        ),
    )


class Findings:
    def __init__(self, dataset: Dataset, outcome: Outcome, config: TrainConfig) -> None:
        self.examples, self.task, self.fit = dataset.pool, outcome.task, outcome.fit
        self.space = outcome.probe.mean_view if self.fit.space is None else self.fit.space
        self.label, self.confidence = self.fit.pool_labels()
        self.status = torch.where(self.confidence > config.method.gamma, 1, 2)
        self.status[self.fit.folds.rows] = 0
        self.review = self._review(config.review, config.seed)
        self.unreadable = [
            (part.ids[row], cause)
            for part in (dataset.pool, dataset.test)
            if part is not None
            for row, cause in part.unreadable.items()
        ]

    def _review(self, count: int, seed: int) -> list[ReviewItem]:
        classes, rows = self.task.classes, self.task.rows
        disputed = zip(*(column.tolist() for column in disputed_labels(self.fit)), strict=True)
        items = [
            ReviewItem(rows[row], "disputed", classes[self.label[row]], classes[winner], share)
            for row, winner, share in disputed
        ]
        return items + [
            ReviewItem(rows[r], "label next", "", classes[self.label[r]], float(self.confidence[r]))
            for r in label_next(self.fit, self.space, count, seed).tolist()
        ]

    def overview(self) -> str:
        given, confident, doubtful = self.status.bincount(minlength=3).tolist()
        lost = f" Unreadable images: {len(self.unreadable):,}." if self.unreadable else ""
        return (
            f"{len(self.status):,} examples in {len(self.task.classes):,} classes: {given:,} "
            f"labels given, {confident:,} inferred with confidence, {doubtful:,} doubtful.{lost}"
        )

    def tables(self) -> dict[str, bytes]:
        names = (self.task.classes[code] for code in self.label.tolist())
        statuses = (STATUSES[status] for status in self.status.tolist())
        predictions = zip(names, self.confidence.tolist(), statuses, strict=True)
        review = (
            (self.examples.ids[item.row], "", *item[1:4], f"{item.confidence:.6f}")
            for item in self.review
        )
        header = ("id", "label", "reason", "given", "suggested", "confidence")
        files = {
            "predictions.csv": predictions_csv(self.examples, predictions),
            "review.csv": to_csv(header, review),
        }
        if self.unreadable:
            files["unreadable.csv"] = to_csv(("id", "cause"), self.unreadable)
        return files

    def report(self, summary: list[str], measures: tuple[list[list[str]], list[str]]) -> bytes:
        truth, classes = self.task.truth, self.task.classes
        if truth.x_test is not None and truth.y_test is not None:
            source, pair = "the test set", (truth.y_test, self.fit.head.predict(truth.x_test)[0])
        else:
            source = "held-out labels"
            pair = (self.fit.folds.held_labels, self.fit.held_out.argmax(dim=1))
        return render(
            "run.html",
            summary=summary,
            measures=measures,
            classes=classes,
            colour=run_report.colour,
            counts={
                name: self.label[self.status == number].bincount(minlength=len(classes)).tolist()
                for number, name in enumerate(STATUSES)
            },
            matrix=run_report.confusion(*pair, classes),
            matrix_source=source,
            points=run_report.embedding_map(self.space, self.label, self.status == 0),
            ids=[self.examples.ids[row] for row in self.task.rows],
            review={title: self._cards(reason) for reason, title in _TITLES.items()},
            unreadable=self.unreadable[:100],
        )

    def _cards(self, reason: str) -> list[dict[str, Any]]:
        images, ids = self.examples.images, self.examples.ids
        return [
            item._asdict()
            | {"id": ids[item.row]}
            | {"image": None if images is None else run_report.thumbnail(images[item.row])}
            for item in [item for item in self.review if item.reason == reason][:_CARDS]
        ]
