"""Heads that learn soft labels for the whole pool from single views."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.checks import has_fast_bfloat16
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.functional.sampling import seeded
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.metric import Metric
from pyg_augprop.methods.tuning import Lesson

_ROWS_AT_ONCE = 2048


class Student:
    """Trains on some rows of ``[V, N, D]`` views, with weights on the metric's whitened axes.

    It multiplies in bfloat16 where that is fast, whose error is far below a minibatch's noise.

    Attributes:
        inputs: The ``[V, N, R + 1]`` views on those axes, with a column of ones.
        mean: Their mean view.
    """

    def __init__(self, views: Tensor, rows: Tensor, metric: Metric, seed: int) -> None:
        starts = views.size(1) * torch.arange(len(views), device=rows.device)
        self.nodes = (starts.unsqueeze(1) + rows).flatten()
        self.views, self.metric, self.generator = views, metric, seeded(seed)
        dtype = torch.bfloat16 if has_fast_bfloat16(views.device) else views.dtype
        axes = metric.axes.to(dtype)
        self.inputs = axes.new_ones(*views.shape[:2], axes.size(1) + 1)
        parts = (each.flatten(0, 1).split(_ROWS_AT_ONCE) for each in (views, self.inputs))
        for part, out in zip(*parts, strict=True):
            out[:, :-1] = (part - metric.centre).to(dtype) @ axes
        self.mean = self.inputs[0] if len(views) == 1 else self.inputs.mean(dim=0)
        ledger.spend(2 * views.numel() * axes.size(1))

    def scores(self, affine: Tensor) -> Tensor:
        """Applies ``[R + 1, members, C]`` weights to each example's mean view."""
        ledger.spend(2 * len(self.mean) * affine.numel())
        return _product(self.mean, affine)

    def learn_linear(self, start: Tensor, target: Tensor, lesson: Lesson, decay: float) -> Tensor:
        """Moves ``[R + 1, members, C]`` weights towards ``[N, members, C]`` probabilities.

        A row of ``target`` counts as much as it sums to, and ``decay`` is on the mean loss.
        """
        affine = start.clone(memory_format=torch.contiguous_format)
        size = min(tuning.LARGEST_BATCH, int(tuning.BATCH_SHARE * len(self.nodes)))
        size = max(size, tuning.STUDENT_BATCH, tuning.ROWS_A_CLASS * target.size(2))
        steps = lesson.steps(len(self.nodes) / size)
        rate = lesson.rate * max(1, tuning.FEW_AXES / len(start)) ** 0.5
        stiffness = F.pad(decay / self.metric.prior_scale**2, (0, 1)).view(-1, 1, 1)
        optimizer = torch.optim.Adam([affine], rate, tuning.STUDENT_BETAS, fused=True)
        weight = target.sum(dim=-1, keepdim=True)
        for x, rows in self._batches(optimizer, steps, size):
            error = class_softmax(_product(x, affine)).mul_(weight.index_select(0, rows))
            error -= target.index_select(0, rows)
            affine.grad = _product(x.T, error).div_(len(x)).addcmul_(stiffness, affine)
        return affine.detach()

    def teach(self, target: Tensor, start: Tensor | None = None) -> Tensor:
        """Returns ``[R + 1, members, C]`` weights for targets that are final."""
        start = self.blank(target) if start is None else start
        decay = tuning.TEACHING_DECAY / len(target)
        return self.learn_linear(start, target, tuning.TEACHING, decay)

    def blank(self, target: Tensor) -> Tensor:
        return target.new_zeros(self.inputs.size(2), *target.shape[1:])

    def learn_mlp(self, linear: Tensor, target: Tensor) -> list[Tensor]:
        """Adds a hidden layer to ``[R + 1, C]`` weights. Returns its matrices, on the features."""
        scale = self.metric.slowness[: tuning.MLP_AXES] ** tuning.MLP_POWER
        scale = F.pad(scale / scale.norm(), (0, len(linear) - 1 - len(scale)))
        scale = F.pad(scale, (0, 1), value=1).unsqueeze(1)
        shape = (len(scale), tuning.MLP_HIDDEN)
        first = torch.randn(shape, generator=self.generator, device="cpu").to(target.device)
        second = first.new_zeros(tuning.MLP_HIDDEN, target.size(1))
        groups = [
            {"params": [first], "lr": tuning.MLP.rate},
            {"params": [second], "lr": tuning.MLP_OUTPUT_RATE},
        ]
        optimizer = torch.optim.AdamW(groups, weight_decay=tuning.MLP_DECAY, fused=True)
        steps = tuning.MLP.steps(len(self.nodes) / tuning.MLP_BATCH)
        for x, rows in self._batches(optimizer, steps, tuning.MLP_BATCH):
            hidden = (x @ (first * scale).to(x.dtype)).relu_()
            error = class_softmax(_product(x, linear) + _product(hidden, second))
            error = error.sub_(target.index_select(0, rows)).div_(len(x)).to(x.dtype)
            second.grad = _product(hidden.T, error)
            back = (error @ second.T.to(x.dtype)).mul_(hidden.sign_())
            first.grad = _product(x.T, back).mul_(scale)
        return [self.metric.to_features(first * scale), second.detach()]

    def _batches(
        self, optimizer: torch.optim.Optimizer, steps: int, size: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields inputs and their examples, and then steps along the gradients that were set.

        The rate falls to zero, and no step waits for the device.
        """
        inputs, count = self.inputs.flatten(0, 1), len(self.nodes)
        batches = self.nodes.expand(steps, -1)
        if count > size:
            drawn = torch.randint(count, (steps, size), generator=self.generator, device="cpu")
            batches = self.nodes.take(drawn.to(inputs.device))
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        for nodes, rows in zip(batches, batches % len(self.mean), strict=True):
            yield inputs.index_select(0, nodes), rows
            optimizer.step()
            schedule.step()
        weights = sum(p.numel() for group in optimizer.param_groups for p in group["params"])
        ledger.spend(4 * batches.numel() * weights)


def _product(x: Tensor, weights: Tensor) -> Tensor:
    """Returns ``x @ weights`` in float32, multiplied at the precision of ``x``."""
    return (x @ weights.flatten(1).to(x.dtype)).float().unflatten(1, weights.shape[1:])
