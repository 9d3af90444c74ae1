"""What a method is, and the folds that run around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyg_augprop.checks import check_choice, check_positive, check_share
from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.labels import normalize_rows
from pyg_augprop.methods import ledger
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.linear import LOSSES
from pyg_augprop.methods.pool import Pool
from pyg_augprop.methods.probe import Fit, FittedProbe, better_scaled, fit_probe
from pyg_augprop.methods.student import Student
from pyg_augprop.settings import MethodFields

Answer = tuple[Tensor, nn.Linear | None]
_LEAST_PROBABILITY = 1e-6


@dataclass(kw_only=True)
class Method(MethodFields):
    """The base of every method: a dataclass of parameters, with a :meth:`fit`.

    It runs ``fit`` with all labels and again without each fold. The held-out labels then
    calibrate the probabilities, and give the estimate and the disputed labels.

    Args:
        loss: The loss on given labels, in the probe and the built-in methods:
            ``"cross_entropy"``, ``"squared"`` or ``"hinge"``.
        weight_decay: The decay on that summed loss. By default it is cross-validated.
        gamma: The confidence above which a row is ``confident``.

    Example:
        >>> from pyg_augprop import Method, SpreadingPropagation, fit
        >>> class Spread(Method):
        ...     def fit(self, pool, y):
        ...         return SpreadingPropagation("abstain")(y, pool.graph).relu(), None
        >>> x = [[value] for value in (*range(20), *range(100, 120))]
        >>> fit(x, {0: "low", 39: "high"}, method=Spread()).predictions.label[[1, 38]].tolist()
        ['low', 'high']
    """

    #: Whether the probe takes its place where no graph can help, as in a tiny pool.
    needs_graph: ClassVar[bool] = False

    def fit(self, pool: Pool, y: Tensor) -> Answer:
        """Labels the pool.

        Args:
            pool: The examples.
            y: ``[N]`` class ids, with -1 for no label. Every class has a label.

        Returns:
            ``[N, C]`` probabilities, in which a row of zeros is left to the probe; and a linear
            layer from ``pool.x`` to logits, or ``None`` to have one taught those labels.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method fit(self, pool, y)")

    def cross_fit(self, probe: FittedProbe) -> Fit:
        """Fits every member. A method may override this to fit them side by side."""
        return combine(probe, [self.fit(probe.pool, y) for y in probe.folds.seen_labels()])

    def check(self) -> None:
        """Refuses bad parameters, before any long work."""
        check_choice("method.loss", self.loss, tuple(LOSSES))
        check_share("method.gamma", self.gamma)
        if self.weight_decay is not None:
            check_positive(**{"method.weight_decay": self.weight_decay})

    def for_classes(self, classes: list[str]) -> Self:
        """Returns the method for these class names, in the order of their ids."""
        return self

    def graph(self, pool: Pool, num_classes: int) -> UndirectedGraph:
        """Returns the graph on which the cut proxy is measured."""
        return pool.graph


class BatchedMethod(Method):
    """A method that implements :meth:`cross_fit`, from which its :meth:`fit` follows."""

    def fit(self, pool: Pool, y: Tensor) -> Answer:
        problem = Folds(y, seed=0), self.loss, self.weight_decay
        probe = fit_probe(better_scaled(pool, *problem), *problem)
        fit = self.cross_fit(probe)
        return fit.prob, fit.head.linear if probe.pool is pool and not fit.head.hidden else None


def combine(probe: FittedProbe, answers: Sequence[Answer]) -> Fit:
    """Calibrates the members' answers, and teaches a head unless they bring one."""
    pool, folds = probe.pool, probe.folds
    shape = (len(pool), len(folds.counts))
    for prob, _ in answers:
        if prob.shape != shape or not ((prob >= 0) & prob.isfinite()).all():
            raise ValueError(
                f"A method's fit must return finite probabilities of shape {list(shape)}, not "
                f"logits, and a head or None (got shape {list(prob.shape)})"
            )
    prob = normalize_rows(torch.stack([prob.detach() for prob, _ in answers], dim=1).float())
    open_rows = ~prob.any(dim=2, keepdim=True)
    by_probe = affine_scores(pool.x, probe.adapted_to(folds.counts)).softmax(dim=2)
    if left := int(open_rows[:, 0].sum()):
        ledger.note(f"The method left {left:,} examples open, and the probe labelled them.")

    if heads := [head for _, head in answers if head is not None]:
        affine = torch.stack([_weights_of(head) for head in heads], dim=1).to(prob)
    else:
        target = torch.where(open_rows, by_probe, F.one_hot(prob.argmax(dim=2), shape[1]))
        student = Student(pool.views, probe.known, pool.metric(False), folds.seed)
        affine = student.metric.to_features(student.teach(folds.clamp_(target)))
    ledger.record(probe.supervised_loss(affine))

    logits = torch.where(open_rows, by_probe, prob).add_(_LEAST_PROBABILITY).log_()
    prob = logits.mul_(folds.judge().sharpness(folds.held_out_of_pool(logits))).softmax(dim=2)
    held_out = folds.held_out_of_pool(prob)
    return replace(probe.fit_of(affine), prob=prob[:, 0].clone(), held_out=held_out)


def _weights_of(head: nn.Linear) -> Tensor:
    if not isinstance(head, nn.Linear):
        raise ValueError(f"A method's head must be a torch.nn.Linear or None (got {type(head)})")
    bias = head.weight.new_zeros(head.out_features) if head.bias is None else head.bias
    return torch.cat([head.weight.T, bias.unsqueeze(0)]).detach()
