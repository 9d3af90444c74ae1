"""Teaches the pool's final labels to a head, which needs no graph."""

from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional.labels import normalize_rows
from pyg_augprop.methods import tuning
from pyg_augprop.methods.calibration import factor_for
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.student import Student


@progress.stage("the head")
def teach_head(
    student: Student, start: Tensor, prob: Tensor, rows: Tensor, kind: str
) -> list[Tensor]:
    """Returns a calibrated head's weights, as ``Head.of`` takes them.

    Args:
        student: Trains it.
        start: ``[R + 1, 1, C]`` weights on the student's axes.
        prob: The pool's calibrated ``[N, 1, C]`` probabilities.
        rows: A sample of the pool, on which to judge the head.
        kind: ``"linear"``, ``"mlp"`` or ``"auto"``.
    """
    target, prob = normalize_rows(prob**tuning.HEAD_SHARPENING), prob[rows, 0]
    on_axes, views = student.teach(target, start)[:, 0], student.views[:, rows]
    linear = student.metric.to_features(on_axes)

    def expected_accuracy(logits: Tensor) -> float:
        return float(prob.gather(1, logits.argmax(dim=1, keepdim=True)).mean())

    lost = expected_accuracy(prob) - expected_accuracy(affine_scores(views.mean(dim=0), linear))
    logits, hidden = affine_scores(views[0], linear), []
    if kind == "mlp" or (kind == "auto" and lost > tuning.MLP_WORTH):
        hidden = student.learn_mlp(on_axes, target[:, 0])
        logits = logits + affine_scores(views[0], hidden[0]).relu() @ hidden[1]
    factor = factor_for(logits.unsqueeze(1), expected_accuracy(logits))
    return [linear * factor, *hidden[:1], *(second * factor for second in hidden[1:])]
