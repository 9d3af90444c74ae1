"""Points rounded for a cheap matrix product, with a bound on what the rounding costs."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_augprop.functional.checks import has_fast_bfloat16

GROUP = 16  # Rows are padded to a multiple of this, so that any tile splits into groups.
FAR = 1e30  # The squared norm of padding. Real points are scaled to stay far below it.


def precisions(device: torch.device) -> list[torch.dtype]:
    """Returns the formats whose products the bound holds for, cheapest first."""
    usable = {torch.bfloat16: has_fast_bfloat16(device), torch.float32: _is_ieee(device)}
    return [dtype for dtype, ok in usable.items() if ok] + [torch.float64]


def _is_ieee(device: torch.device) -> bool:
    """Tells whether float32 products keep all their bits, which TF32 does not."""
    backend: Any = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    return backend.matmul.fp32_precision in ("none", "ieee")


class RoundedPoints:
    """Holds ``[x, 1, |x|²]`` for centred and rounded points.

    ``a.as_queries(rows) @ b.rows.T`` is then the matrix of squared distances itself, so the
    rounding of the product's output is relative to the distance and not to the norms.
    """

    def __init__(self, x: Tensor, centre: Tensor, dtype: torch.dtype) -> None:
        self.count, self.dim = x.shape
        exact = torch.promote_types(x.dtype, dtype)
        summed = torch.promote_types(torch.float32, dtype)
        self._pieces = 1 if dtype == summed else 3  # Three bfloat16 values add up to a float32.
        width = self.dim + 2 * self._pieces
        self.rows = x.new_zeros(self.count + -self.count % GROUP, width + -width % 8, dtype=dtype)
        coordinates = self.rows[: self.count, : self.dim]
        #: No point moved by more than this share of its norm.
        self.moved = torch.finfo(exact).eps
        if dtype == exact:
            torch.sub(x.to(exact), centre, out=coordinates)
            self.norm = torch.linalg.vector_norm(coordinates, dim=1)
        else:
            self.norm, error = _round(x, centre, coordinates)
            self.moved += 1.01 * float((error / (self.norm + 1e-18)).max())

        self.rows[:, self.dim : self.dim + self._pieces] = 1
        rest = self.norm.square()
        for column in range(width - self._pieces, width):
            rest -= self.rows[: self.count, column].copy_(rest)
        self.rows[self.count :, width - 1] = FAR
        #: A product is off by at most this share of (|x| + |y|)², before its own rounding.
        self.summing = (width + 8) * torch.finfo(summed).eps

    def as_queries(self, part: slice) -> Tensor:
        """Returns ``[-2x, |x|², 1]`` for some rows."""
        rows, ones, norms = self.rows[part], self.dim, self.dim + self._pieces
        out = rows * -2
        out[:, ones:norms] = rows[:, norms : norms + self._pieces]
        out[:, norms : norms + self._pieces] = 1
        return out


def _round(x: Tensor, centre: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
    """Writes the centred points to a coarser format. Returns their norms, and their errors'."""
    norm, error = x.new_empty(len(x), dtype=torch.float32), x.new_empty(len(x))
    step = max(1, (2**19 if x.is_cpu else 2**26) // x.size(1))
    for start in range(0, len(x), step):
        part = slice(start, start + step)
        centred = x[part] - centre
        rounded = out[part].copy_(centred).float()
        torch.linalg.vector_norm(rounded, dim=1, out=norm[part])
        torch.linalg.vector_norm(centred.sub_(rounded), dim=1, out=error[part])
    return norm, error


class ErrorBound:
    """Relates computed squared distances to true ones, for each query.

    A point at distance ``d`` from a query of norm ``r`` has a norm of at most ``r + d``. So the
    bound needs the query's norm alone, and one distant outlier does not loosen it for the rest.
    Storing a distance as a float32 may cost ``lost`` units of its last place.
    """

    def __init__(self, points: RoundedPoints, queries: RoundedPoints, lost: int = 1) -> None:
        moved = max(points.moved, queries.moved)
        output = torch.finfo(points.rows.dtype).eps / 2 + lost * torch.finfo(torch.float32).eps
        norm = F.pad(queries.norm, (0, len(queries.rows) - queries.count)).unsqueeze(1)
        self._relative = 1 + 1.02 * (output + 2 * points.summing) + 1e-6
        self._absolute = (9 * points.summing * norm.square() + 1e-34).float()
        self._stretch = (1 + moved) / (1 - moved)
        self._shift = (4.1 * moved * norm).float()

    def reach(self, computed: Tensor, queries: slice | Tensor) -> Tensor:
        """Returns a value above any that a truly nearer point could have been given."""
        absolute = self._absolute[queries]
        distance = absolute.add(computed, alpha=self._relative).sqrt_()
        distance = self._shift[queries].add(distance, alpha=self._stretch)
        return absolute.addcmul(distance, distance).mul_(self._relative)


class Candidates(NamedTuple):
    """Each query's nearest points by a rounded product, in order, with more than ``k`` columns.

    A list whose last entry is within reach of its ``k``-th may have overflowed.
    """

    squared: Tensor
    point: Tensor
    bound: ErrorBound
