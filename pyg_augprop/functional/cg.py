"""Conjugate gradients on many right-hand sides at once."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.narrow import reduce_rows

_CHECK_EVERY = 4  # A check costs about as much as a step, and waits for the device.


def conjugate_gradients(
    multiply: Callable[[Tensor], Tensor],
    b: Tensor,
    is_done: Callable[[Tensor, Tensor], bool],
    max_iter: int,
) -> tuple[Tensor, int]:
    """Solves ``x - multiply(x) = b`` until ``is_done(x, residual)``. Returns ``x`` and steps."""
    width = b.size(1)
    if b.is_cpu and b.dtype == torch.float32 and width > 8:
        b = F.pad(b, (0, -width % 16))  # Whole vector registers are faster, zeros and all.
    x, residual, direction = torch.zeros_like(b), b.clone(), b.clone()
    scratch = torch.empty_like(b)

    def dot(left: Tensor, right: Tensor) -> Tensor:
        return reduce_rows(torch.sum, torch.mul(left, right, out=scratch))

    norm = dot(b, b)
    # Past this, a column's recurrence follows rounding noise.
    floor = norm * torch.finfo(b.dtype).eps ** 2.5
    for step in range(1, max_iter + 1):
        image = multiply(direction).sub_(direction)
        curvature = -dot(direction, image)
        active = (norm > floor) & (curvature > 0)
        length = torch.where(active, norm / curvature, 0)
        x.addcmul_(direction, length)
        residual.addcmul_(image, length)
        if step % _CHECK_EVERY == 0 and (not active.any() or is_done(x[:, :width], residual)):
            return x[:, :width], step
        previous, norm = norm, dot(residual, residual)
        torch.addcmul(residual, direction, torch.where(active, norm / previous, 0), out=direction)
    return x[:, :width], max_iter
