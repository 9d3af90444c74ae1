"""Heads that learn soft labels for the whole pool from single views."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from pyg_augprop.functional.checks import has_fast_bfloat16
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.functional.sampling import seeded
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.metric import Metric

_WIDE = 128  # From this many columns of scores, the products take most of a step's time.


class Student:
    """Trains on some rows of ``[V, N, D]`` views, with weights on the metric's whitened axes."""

    def __init__(self, views: Tensor, rows: Tensor, metric: Metric, seed: int) -> None:
        starts = views.size(1) * torch.arange(len(views), device=rows.device)
        self.nodes = (starts.unsqueeze(1) + rows).flatten()
        self.views, self.metric, self.generator = views, metric, seeded(seed)

    def learn_linear(
        self, start: Tensor, target: Tensor, steps: int, rate: float, decay: float
    ) -> Tensor:
        """Moves ``[R + 1, members, C]`` weights towards ``[N, members, C]`` probabilities.

        A row of ``target`` counts as much as it sums to, and ``decay`` is on the mean loss.
        """
        affine = start.clone().requires_grad_()
        rate *= max(1, tuning.FEW_AXES / len(start)) ** 0.5
        size = min(tuning.LARGEST_BATCH, int(tuning.BATCH_SHARE * len(self.nodes)))
        stiffness = decay / self.metric.prior_scale.view(-1, 1, 1) ** 2

        def logits(x: Tensor) -> Tensor:
            with _rounding(x.device, target[0].numel() >= _WIDE):
                return affine_scores(x, self.metric.to_features(affine)).float()

        self._descend(
            logits,
            lambda: (stiffness * affine[:-1].square()).sum() / 2,
            torch.optim.Adam([affine], rate, tuning.STUDENT_BETAS, fused=True),
            target,
            steps,
            size=max(size, tuning.STUDENT_BATCH, tuning.ROWS_A_CLASS * target.size(2)),
        )
        return affine.detach()

    def teach(self, target: Tensor, start: Tensor | None = None) -> Tensor:
        """Returns ``[D + 1, members, C]`` weights on the features, for targets that are final."""
        start = self.blank(target) if start is None else start
        schedule = tuning.TEACHING_STEPS, tuning.TEACHING_RATE, tuning.TEACHING_DECAY / len(target)
        return self.metric.to_features(self.learn_linear(start, target, *schedule))

    def blank(self, target: Tensor) -> Tensor:
        return target.new_zeros(len(self.metric.slowness) + 1, *target.shape[1:])

    def learn_mlp(self, linear: Tensor, target: Tensor) -> list[Tensor]:
        """Returns the two matrices of a hidden layer that adds to ``[D + 1, C]`` weights."""
        metric, device = self.metric, target.device
        scale = metric.slowness[: tuning.MLP_AXES] ** tuning.MLP_POWER
        axes = metric.axes[:, : tuning.MLP_AXES] * (scale / scale.norm())
        shape = (len(scale) + 1, tuning.MLP_HIDDEN)
        first = torch.randn(shape, generator=self.generator, device="cpu").to(device)
        second = first.new_zeros(tuning.MLP_HIDDEN, target.size(1))

        def logits(x: Tensor) -> Tensor:
            with _rounding(device):
                extra = affine_scores((x - metric.centre) @ axes, first).relu() @ second
            return affine_scores(x, linear) + extra

        groups = [
            {"params": [first.requires_grad_()], "lr": tuning.MLP_RATES[0]},
            {"params": [second.requires_grad_()], "lr": tuning.MLP_RATES[1]},
        ]
        optimizer = torch.optim.AdamW(groups, weight_decay=tuning.MLP_DECAY, fused=True)
        self._descend(logits, lambda: 0.0, optimizer, target, tuning.MLP_STEPS, tuning.MLP_BATCH)
        weights = axes @ first.detach()[:-1]
        bias = first.detach()[-1:] - metric.centre @ weights
        return [torch.cat([weights, bias]), second.detach()]

    def _descend(
        self,
        model: Callable[[Tensor], Tensor],
        penalty: Callable[[], Tensor | float],
        optimizer: torch.optim.Optimizer,
        target: Tensor,
        steps: int,
        size: int,
    ) -> None:
        """Lowers the cross-entropy to the targets. No step waits for the device."""
        rows = self.views.flatten(0, 1)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        batches: Iterable[Tensor] = [self.nodes] * steps
        if (count := len(self.nodes)) > size:
            drawn = torch.randint(count, (steps, size), generator=self.generator, device="cpu")
            batches = self.nodes.take(drawn.to(rows.device))
        for batch in batches:
            optimizer.zero_grad()
            logits = model(rows.index_select(0, batch))
            wanted = target.index_select(0, batch % len(target))
            error = class_softmax(logits).mul_(wanted.sum(dim=-1, keepdim=True)).sub_(wanted)
            # This has the cross-entropy's gradient, at half the cost.
            ((logits * error).sum() / len(batch) + penalty()).backward()
            optimizer.step()
            schedule.step()
        weights = sum(p.numel() for group in optimizer.param_groups for p in group["params"])
        ledger.spend(4 * steps * min(size, count) * weights)


def _rounding(device: torch.device, wanted: bool = True) -> AbstractContextManager:
    """Multiplies in bfloat16 where that is fast. Its error is far below a minibatch's noise."""
    enabled = wanted and has_fast_bfloat16(device)
    # Inside another autocast context, the cache would keep the first step's weights.
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)
