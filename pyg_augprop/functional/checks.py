"""Input checks and number formats that every operator shares."""

from functools import cache

import torch
from torch import Tensor

_ROUNDING = 1e-3  # How far a solver or half precision may leave a probability outside [0, 1].


def working_dtype(*tensors: Tensor | None) -> torch.dtype:
    """Returns float64 if any tensor has it, else float32: half precision is never summed in."""
    double = any(tensor is not None and tensor.dtype == torch.float64 for tensor in tensors)
    return torch.float64 if double else torch.float32


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Tells whether the device multiplies bfloat16 matrices in hardware."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def full_precision(like: Tensor) -> torch.autocast:
    """Returns a context that suspends autocast on the tensor's device."""
    return torch.autocast(like.device.type, enabled=False)


def check_finite(x: Tensor, name: str) -> None:
    """Raises an error that names the first row with a NaN or an infinity."""
    if x.detach().sum().isfinite():
        return
    rows = (~x.isfinite()).reshape(len(x), -1).any(dim=1).nonzero()
    if len(rows):
        raise ValueError(
            f"{name} has a NaN or infinite value in row {int(rows[0])} "
            f"({len(rows)} such rows in all). Remove those rows or fill the values in."
        )


def check_probabilities(prob: Tensor, name: str) -> None:
    """Refuses logits and log-probabilities. Rows need not sum to 1."""
    lowest, highest = map(float, prob.detach().aminmax()) if prob.numel() else (0, 0)
    if not -_ROUNDING <= lowest <= highest <= 1 + _ROUNDING:
        check_finite(prob, name)
        raise ValueError(
            f"{name} must hold probabilities, but its values run from {lowest:.3g} to "
            f"{highest:.3g}. Apply a softmax to logits, or exp to log-probabilities."
        )


def check_class_columns(scores: Tensor, name: str) -> None:
    """Refuses a lone column, such as a sigmoid's output, which would always mean class 0."""
    if scores.dim() != 2 or scores.size(1) == 1:
        raise ValueError(
            f"{name} must have shape [N, C], with a column for each class (got "
            f"{list(scores.shape)}). For a sigmoid's [N, 1] output p, pass cat([1 - p, p], dim=1)."
        )
