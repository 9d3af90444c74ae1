"""Input checks and number formats that every operator shares."""

from functools import cache

import torch
from torch import Tensor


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


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Raises an error that lists the choices, unless the value is one of them."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))} (got {value!r})")


def check_positive(**values: float) -> None:
    """Raises an error that names the first setting that is not above zero."""
    for name, value in values.items():
        if not value > 0:
            raise ValueError(f"{name} must be positive (got {value!r})")
