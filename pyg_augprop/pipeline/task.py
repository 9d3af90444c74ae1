"""Turns examples and their given labels into what methods see, and what only measures see."""

import logging
from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_augprop.data.class_names import sorted_classes
from pyg_augprop.data.examples import Dataset, listing
from pyg_augprop.evaluation.measures import Truth
from pyg_augprop.methods.base import Pool

log = logging.getLogger(__name__)


@dataclass
class Task:
    """A pool of the readable examples, and the truth about it.

    Attributes:
        rows: For each row of the pool, its row in the input.
    """

    pool: Pool
    truth: Truth
    classes: list[str]
    rows: list[int]

    def encoder_passes(self, labelled_views_only: bool = False) -> int:
        """Counts the images to encode for labelling the pool: each one, and its views."""
        count, views = len(self.rows), 0 if self.pool.views is None else len(self.pool.views)
        return count + views * (int((self.pool.y >= 0).sum()) if labelled_views_only else count)


def make_task(dataset: Dataset, given: list[str | None], device: torch.device) -> Task:
    examples, test = dataset.pool, dataset.test
    rows = examples.readable_rows()
    classes = sorted_classes(given[row] for row in rows)
    if not classes:
        raise ValueError("None of the labelled images could be read")
    code = {name: number for number, name in enumerate(classes)}

    def encode(labels: list[str | None]) -> Tensor:
        codes = [-1 if name is None else code.get(name, len(code)) for name in labels]
        return torch.tensor(codes, dtype=torch.long, device=device)

    assert examples.x is not None
    kept = rows if examples.unreadable else slice(None)
    views = None if examples.views is None else examples.views[:, kept].to(device)
    pool = Pool(examples.x[kept].to(device), encode([given[row] for row in rows]), views)
    truth = Truth(encode([None if given[row] else examples.labels[row] for row in rows]))
    if test is not None and test.x is not None and (test_rows := test.readable_rows()):
        truth.x_test = test.x[test_rows].to(device)
        truth.y_test = encode([test.labels[row] for row in test_rows])
        if unseen := [name for name in sorted_classes(test.labels) if name not in code]:
            log.warning(f"Test classes with no given label count as errors: {listing(unseen)}")
    return Task(pool, truth, classes, rows)
