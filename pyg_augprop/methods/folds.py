"""Cross-validation on the given labels."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods import tuning
from pyg_augprop.methods.calibration import Judge
from pyg_augprop.methods.head import affine_scores


def most_members(rows: int, classes: int) -> int:
    return min(1 + tuning.NUM_FOLDS, max(2, tuning.MAX_SCORES // max(1, rows * classes)))


class Folds:
    """Splits the given labels among *members*: models that are fitted side by side.

    Member 0 sees every label, and is the result. Each other member is denied one stratified
    fold. Every member sees every class.

    Args:
        y: ``[N]`` class ids, with -1 for no label. Every class has a label.
        seed: For the split, and for the methods' minibatches.
        groups: ``[N]`` ids of rows that belong together, and so lie in one fold.
        spent: Marks labels that an encoder was trained on, which cannot validate anything.

    Attributes:
        rows: The labelled rows of the pool, ``[n]``.
        labels: Their classes, ``[n]``.
        unlabelled: The other rows.
        member: The member that is denied each label, or 0.
        group: Their groups, numbered from 0.
        run: How many folds run.
        lone: Marks the labels that would be held out, if their class had any other.
        held: Which of the ``n`` labels are held out by some member.
        sees: Which labels each member may use, ``[n, members]``.
    """

    def __init__(
        self, y: Tensor, seed: int, groups: Tensor | None = None, spent: Tensor | None = None
    ) -> None:
        self.seed = seed
        self.rows = (y >= 0).nonzero().squeeze(1)
        self.unlabelled = (y < 0).nonzero().squeeze(1)
        self.labels = y[self.rows]
        self.counts = torch.bincount(self.labels)
        self.one_hot = F.one_hot(self.labels).float()
        group = (self.rows if groups is None else groups[self.rows]).unique(return_inverse=True)[1]
        self.group, fold = group, self._deal(group)
        self.run = most_members(len(y), len(self.counts)) - 1
        fold[fold > self.run] = 0
        if spent is not None:
            fold[torch.isin(group, group[spent[self.rows]])] = 0
        # A class that lies in one fold is not held out, or a member would lack it.
        low, high = (scatter(fold, self.labels, reduce=end) for end in ("min", "max"))
        self.lone = (low == high)[self.labels] & (fold > 0)
        fold[torch.isin(group, group[self.lone])] = 0
        self.member = F.pad(fold, (1, 0)).unique(return_inverse=True)[1][1:]  # Without gaps.
        self.held = (self.member > 0).nonzero().squeeze(1)
        self.members = int(self.member.max()) + 1
        self.sees = self.member.unsqueeze(1) != torch.arange(self.members, device=y.device)
        self.sees[:, 0] = True

    def _deal(self, group: Tensor) -> Tensor:
        """Deals the groups to the folds in turn, class by class. Returns each label's fold."""
        count, device = int(group.max()) + 1, group.device
        label = scatter(self.labels, group, reduce="min")
        order = sample(count, count, seeded(self.seed), device)
        order = order[label[order].argsort(stable=True)]
        fold = torch.zeros_like(label)
        fold[order] = 1 + torch.arange(count, device=device) % tuning.NUM_FOLDS
        return fold[group]

    def to(self, device: torch.device) -> Folds:
        moved = copy.copy(self)
        vars(moved).update({k: v.to(device) for k, v in vars(self).items() if torch.is_tensor(v)})
        return moved

    def without(self, rows: Tensor) -> Folds:
        """Takes the labels off the marked rows, which are not held out. A class may keep none."""
        rest, kept = copy.copy(self), ~rows[self.rows]
        for name in ("rows", "labels", "one_hot", "group", "lone", "member", "sees"):
            setattr(rest, name, getattr(self, name)[kept])
        rest.unlabelled = torch.cat([self.unlabelled, self.rows[~kept]]).sort().values
        rest.counts = rest.labels.bincount(minlength=len(self.counts))
        rest.held = (rest.member > 0).nonzero().squeeze(1)
        return rest

    @property
    def held_labels(self) -> Tensor:
        return self.labels[self.held]

    def seen_labels(self) -> Tensor:
        """Returns ``[members, N]`` class ids, with -1 where a member sees no label."""
        y = self.labels.new_full((self.members, len(self.rows) + len(self.unlabelled)), -1)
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

    def clamp_(self, prob: Tensor) -> Tensor:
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
