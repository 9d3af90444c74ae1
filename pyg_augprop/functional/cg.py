"""Conjugate gradients on many right-hand sides at once."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.narrow import reduce_rows
from pyg_augprop.functional.sampling import seeded

_CHECK_EVERY = 4  # A check costs about as much as a step, and waits for the device.
_REGISTER = 16  # Columns of float32. A product with fewer is hardly faster.
_RIDGE = 1e-6  # The rounding error of a float32 Gram matrix, whose columns may be dependent.


def conjugate_gradients(
    multiply: Callable[[Tensor], Tensor],
    b: Tensor,
    is_done: Callable[[Callable[[], Tensor], Tensor], bool],
    max_iter: int,
) -> tuple[Tensor, int]:
    """Solves ``x - multiply(x) = b`` until ``is_done(get_x, residual)``. Returns ``x``, steps."""
    width = b.size(1)
    if b.is_cpu and b.dtype == torch.float32 and width > 8:
        b = F.pad(b, (0, -width % _REGISTER))  # Whole vector registers are faster, zeros and all.
    x, residual, direction = torch.zeros_like(b), b.clone(), b.clone()
    scratch = torch.empty_like(b)

    def dot(left: Tensor, right: Tensor) -> Tensor:
        return reduce_rows(torch.sum, torch.mul(left, right, out=scratch))

    def solution() -> Tensor:
        return x[:, :width]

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
        if step % _CHECK_EVERY == 0 and (not active.any() or is_done(solution, residual)):
            return solution(), step
        previous, norm = norm, dot(residual, residual)
        torch.addcmul(residual, direction, torch.where(active, norm / previous, 0), out=direction)
    return solution(), max_iter


def block_conjugate_gradients(
    multiply: Callable[[Tensor], Tensor],
    b: Tensor,
    is_done: Callable[[Callable[[], Tensor], Tensor], bool],
    max_iter: int,
) -> tuple[Tensor, int]:
    """Solves the same for a float32 ``b``, where each column steps along all columns' directions.

    They then find a graph's slow modes together, in about half the products (O'Leary, 1980).
    Random columns fill the register and add to the directions. A step has dense products, so it
    spans two sparse ones: it solves ``y - A²y = b``, and ``x = y + Ay`` has the same residual.
    """
    width = b.size(1)
    residual = F.pad(b, (0, -width % _REGISTER))  # A copy, also without padding.
    if width % _REGISTER:
        noise = torch.empty_like(residual[:, width:]).uniform_(-1, 1, generator=seeded(0))
        residual[:, width:] = multiply(noise)  # The product zeroes the fixed nodes.
    y, direction, products = torch.zeros_like(residual), residual.clone(), 0

    def solution() -> Tensor:
        return multiply(y).add_(y)[:, :width]

    while products + 2 <= max_iter:
        products += 2
        image = multiply(multiply(direction)).sub_(direction)
        curvature = -(direction.T @ image).double()
        curvature.diagonal().mul_(1 + _RIDGE).add_(torch.finfo(b.dtype).tiny)
        inverse = torch.linalg.inv_ex(curvature).inverse
        length = (inverse @ (direction.T @ residual).double()).float()
        y.addmm_(direction, length)
        residual.addmm_(image, length)
        if is_done(solution, residual[:, :width]):
            break
        turn = (inverse @ (image.T @ residual).double()).float()
        direction = torch.addmm(residual, direction, turn, out=image)
    return solution(), products
