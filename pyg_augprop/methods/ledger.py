"""Counts what a fit costs."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Ledger:
    """The FLOPs of a fit's matrix products so far, and its supervised loss along the way."""

    flops: float = 0.0
    _points: list[tuple[float, Tensor]] = field(default_factory=list)

    def spend(self, flops: float) -> None:
        self.flops += flops

    def spend_on_search(self, points: int, dim: int) -> None:
        """Counts one triangle of the distance matrix."""
        self.spend(points**2 * dim)

    def record(self, loss: Tensor) -> None:
        self._points.append((self.flops, loss.detach()))  # Read later, so that no step waits.

    def record_curve(self, points: list[tuple[float, Tensor]]) -> None:
        self._points += points

    def copy(self) -> "Ledger":
        return Ledger(self.flops, list(self._points))

    def curve(self, size: int = 60) -> list[tuple[float, float]]:
        """Returns about ``size`` pairs of FLOPs and loss."""
        stride = max(1, len(self._points) // size)
        return [(flops, float(loss)) for flops, loss in self._points[::-stride][::-1]]
