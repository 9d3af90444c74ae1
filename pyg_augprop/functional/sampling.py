"""Seeded draws that are the same on every device, and leave the global generator alone."""

import torch
from torch import Tensor


def seeded(seed: int) -> torch.Generator:
    return torch.Generator("cpu").manual_seed(seed)


def sample(count: int, size: int, generator: torch.Generator, device: torch.device) -> Tensor:
    """Draws up to ``size`` of ``count`` rows without replacement, in a random order."""
    return torch.randperm(count, generator=generator, device="cpu")[:size].to(device)
