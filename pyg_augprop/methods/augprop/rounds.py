"""Self-training: a linear model learns its own smoothed and sharpened predictions."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.augprop.diffusion import Diffusion
from pyg_augprop.methods.augprop.prior import ClassMass
from pyg_augprop.methods.augprop.teacher import Teacher
from pyg_augprop.methods.calibration import factor_for
from pyg_augprop.methods.probe import FittedProbe
from pyg_augprop.methods.student import Student
from pyg_augprop.nn import PseudoLabel


@dataclass
class Rounds:
    """Aligns targets with a prior and sharpens them, as ReMixMatch does (Berthelot et al., 2020).

    Attributes:
        count: The number of rounds.
        smoothing: Whether the graph smooths each round's predictions.
        threshold: The confidence from which targets are hardened, as in FixMatch (Sohn et al.,
            2020), or ``None`` to leave them soft.
    """

    count: int
    smoothing: bool
    threshold: float | None

    @progress.stage("self-training")
    def run(
        self,
        probe: FittedProbe,
        teacher: Teacher,
        student: Student,
        diffusion: Diffusion,
        prior: Tensor,
        rows: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Returns the student's weights and the pool's logits. ``rows`` is a sample of the pool."""
        folds, x, metric = probe.folds, probe.pool.x, student.metric
        logits, affine = teacher.logits, student.blank(teacher.logits)
        # The first labels count for more where the graph knows what a linear head cannot express.
        anchor = max(tuning.LEAST_ANCHOR, teacher.graph_share**2 * teacher.curved)
        share = tuning.SMOOTHING_SHARE * teacher.clustered * self.smoothing
        usual = float(class_softmax(logits[rows, 0]).amax(dim=1).mean())
        sharp = max(tuning.TARGET_CONFIDENCE, (1 + usual) / 2)
        decay = tuning.ROUND_DECAY / (len(folds.rows) * len(x)) ** 0.5
        decay *= tuning.UNCLUSTERED_DECAY ** (1 - teacher.clustered)
        rate = tuning.FIRST_ROUND.rate * max(1, tuning.FEW_CLASSES / len(folds.counts))
        lesson = tuning.FIRST_ROUND._replace(rate=rate)
        hardening = None if self.threshold is None else PseudoLabel(self.threshold)

        for left in reversed(range(self.count)):
            progress.reached(1 - (left + 1) / self.count)
            target = logits * factor_for(logits, sharp, rows)
            target += ClassMass(target[rows]).offsets_to(prior, tuning.BALANCING_STEPS)
            target = folds.clamp_(class_softmax(target))
            if hardening is not None:
                _favour_confident_(target, hardening)
            affine = student.learn_linear(affine, target, lesson, decay)
            lesson = tuning.LATER_ROUND
            del target, logits  # They are large.
            logits = diffusion.smooth(student.scores(affine), share)
            logits.mul_(factor_for(logits, usual, rows))
            if left:
                logits.lerp_(teacher.logits, anchor)
            ledger.record(probe.supervised_loss(metric.to_features(affine[:, :1])))

        ours, first = (folds.held_out_of_pool(scores) for scores in (logits, teacher.logits))
        mix = folds.judge(prior[0]).mix(ours, first, expected=anchor)
        return affine, mix(logits, teacher.logits)


def _favour_confident_(prob: Tensor, layer: PseudoLabel) -> None:
    """Turns the confident rows into pseudo-labels, and lets the doubtful ones count less."""
    rows = prob.view(-1, prob.size(2))
    pseudo = layer.from_probabilities(rows)
    sure = pseudo.assigned.nonzero().squeeze(1)
    rows.index_fill_(0, sure, 0)[sure, pseudo.label[sure]] = 1
    mass = prob.sum(dim=0)
    prob.mul_(pseudo.confidence.view(*prob.shape[:2], 1) ** tuning.CONFIDENCE_POWER)
    # Each class keeps its weight, or a doubtful one would shrink with every round.
    prob.mul_(mass / prob.sum(dim=0).clamp(min=torch.finfo().tiny))
