"""What every method takes and returns."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.head import Head
from pyg_augprop.methods.ledger import Ledger


@dataclass
class Pool:
    """The examples to learn from.

    Attributes:
        x: Embeddings, ``[N, D]``.
        y: Class ids, with -1 where no label is given. Every class has a label.
        views: Embeddings of augmented views, ``[V, N, D]``.
        spent: The labels that the encoder was trained on, which cannot validate anything.
    """

    x: Tensor
    y: Tensor
    views: Tensor | None = None
    spent: Tensor | None = None

    @property
    def num_classes(self) -> int:
        return int(self.y.max()) + 1


@dataclass
class Fit:
    """A fitted method.

    Attributes:
        head: Predicts new embeddings.
        prob: ``[N, C]`` calibrated probabilities for the pool, which may use the graph.
        folds: The given labels and their folds.
        held_out: ``[h, C]`` probabilities for ``folds.held``, by members that did not see them.
        ledger: The cost.
        graph: The pool graph's ``edge_index`` and weights, if one was built.
        space: The pool in a learned metric, if there is one.
        prior: The pool's class proportions, if the method used any.
        chosen: What was estimated or tuned.
        notes: What the user should know.
    """

    head: Head
    prob: Tensor
    folds: Folds
    held_out: Tensor
    ledger: Ledger
    graph: tuple[Tensor, Tensor] | None = None
    space: Tensor | None = None
    prior: Tensor | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def pool_labels(self) -> tuple[Tensor, Tensor]:
        """Returns each pool example's label and confidence. Given labels are kept."""
        confidence, label = self.prob.max(dim=1)
        label[self.folds.rows], confidence[self.folds.rows] = self.folds.labels, 1
        return label, confidence
