"""Cross-validation on the given labels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods.calibration import Judge
from pyg_augprop.methods.head import affine_scores

NUM_FOLDS = 5


def most_members(rows: int, classes: int) -> int:
    """Runs only some of the folds where all would hold more than 10⁸ scores."""
    return min(1 + NUM_FOLDS, max(2, 10**8 // (rows * classes)))


class Folds:
    """Splits the given labels among *members*: models that are fitted side by side.

    Member 0 sees every label, and is the result. Each other member is denied one stratified
    fold. A class's only label is never held out, nor is one that is ``spent``: that the
    encoder was trained on.

    Attributes:
        rows: The labelled rows of the pool, ``[n]``.
        labels: Their classes, ``[n]``.
        unlabelled: The other rows.
        held: Which of the ``n`` labels are held out by some member.
        sees: Which labels each member may use, ``[n, members]``.
    """

    def __init__(self, y: Tensor, num_classes: int, seed: int, spent: Tensor | None = None) -> None:
        self.rows = (y >= 0).nonzero().squeeze(1)
        self.unlabelled = (y < 0).nonzero().squeeze(1)
        self.labels = y[self.rows]
        self.counts = torch.bincount(self.labels, minlength=num_classes)
        self.one_hot = F.one_hot(self.labels, num_classes).float()
        order = sample(len(self.rows), len(self.rows), seeded(seed), y.device)
        order = order[self.labels[order].argsort(stable=True)]
        order = order[self.counts[self.labels[order]] > 1]
        if spent is not None:
            order = order[~spent[self.rows[order]]]
        self.member = torch.zeros_like(self.labels)
        self.member[order] = 1 + torch.arange(len(order), device=y.device) % NUM_FOLDS
        self.member[self.member >= most_members(len(y), num_classes)] = 0
        self.held = (self.member > 0).nonzero().squeeze(1)
        self.members = int(self.member.max()) + 1
        self.sees = self.member.unsqueeze(1) != torch.arange(self.members, device=y.device)
        self.sees[:, 0] = True

    @property
    def held_labels(self) -> Tensor:
        return self.labels[self.held]

    def seen_labels(self, size: int) -> Tensor:
        """Returns ``[members, size]`` class ids, with -1 where a member sees no label."""
        y = self.labels.new_full((self.members, size), -1)
        y[:, self.rows] = torch.where(self.sees.T, self.labels, -1)
        return y

    def weights(self, balanced: bool = False) -> Tensor:
        """Returns ``[n, members]`` label weights that give every member the same class totals."""
        totals = self.counts.float()
        if balanced:
            totals = torch.full_like(totals, float(totals.mean()))
        return self.sees * (totals.unsqueeze(1) / (self.one_hot.T @ self.sees.float()))[self.labels]

    def held_out(self, scores: Tensor) -> Tensor:
        """Picks from ``[n, members, C]`` each held label's score by the member denied it."""
        return scores[self.held, self.member[self.held]]

    def held_out_of_pool(self, scores: Tensor) -> Tensor:
        """Does the same for ``[N, members, C]`` scores of the whole pool."""
        return scores[self.rows[self.held], self.member[self.held]]

    def held_out_linear(self, x: Tensor, affine: Tensor) -> Tensor:
        """Does the same for ``[D + 1, members, C]`` weights on the pool's rows ``[N, D]``."""
        return self.held_out(affine_scores(x[self.rows], affine))

    def clamp(self, prob: Tensor) -> Tensor:
        """Writes into ``[N, members, C]`` probabilities the labels that each member sees."""
        given = self.one_hot.unsqueeze(1)
        prob[self.rows] = torch.where(self.sees.unsqueeze(2), given, prob[self.rows])
        return prob

    def judge(self, prior: Tensor | None = None) -> Judge:
        """Returns a judge for a pool with these class proportions, or with the labels' own."""
        if prior is None:
            return Judge(self.held_labels)
        weight = (prior / self.counts)[self.held_labels]
        return Judge(self.held_labels, weight / weight.mean())
