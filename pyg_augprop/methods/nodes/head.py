"""The part of a saved model that reads a new graph's edges."""

import copy
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyg_augprop.data.edges import Edges
from pyg_augprop.methods.calibration import factor_for
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.nodes.smoothing import RANGES, Smoothing
from pyg_augprop.methods.nodes.sources import log_of

_RIDGE = 1e-4  # On the mean loss. Every node has a target, so this only keeps the solve stable.


class NodeHead(nn.Module):
    """Maps a node's probabilities by its features, and its smoothed features, to logits."""

    affine: Tensor

    def __init__(self, smoothing: Smoothing, affine: Tensor) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.register_buffer("affine", affine)

    @classmethod
    def taught(
        cls, smoothing: Smoothing, smoothed: list[Tensor], own: Tensor, logits: Tensor
    ) -> Self:
        """Regresses some nodes' calibrated logits on what a new graph would show of them."""
        x = F.pad(_inputs(own, smoothed), (0, 1), value=1).double()
        ridge = torch.diag(torch.full_like(x[0], _RIDGE * len(x)))
        target = (logits - logits.mean(dim=1, keepdim=True)).double()
        affine = torch.linalg.solve(x.T @ x + ridge, x.T @ target)
        fitted = (x @ affine).float()
        right = logits.softmax(dim=1).gather(1, fitted.argmax(dim=1, keepdim=True)).mean()
        factor = factor_for(fitted.unsqueeze(1), float(right))
        return cls(copy.deepcopy(smoothing), (affine.float() * factor).cpu())

    @classmethod
    def from_state(cls, state: dict[str, Tensor], classes: int) -> Self:
        used, axes = state["smoothing.used"], state["smoothing.axes"]
        shape = (classes + len(RANGES) * axes.size(1) + 1, classes)
        self = cls(Smoothing(used, axes.view(len(used), -1)), torch.empty(shape))
        self.load_state_dict(state)
        return self

    def forward(self, own: Tensor, features: Any, edges: Edges) -> Tensor:
        smoothed = self.smoothing(features, edges.to(self.affine.device))
        return affine_scores(_inputs(own.to(self.affine), smoothed), self.affine)


def _inputs(own: Tensor, smoothed: list[Tensor]) -> Tensor:
    return torch.cat([log_of(own), *smoothed], dim=1)
