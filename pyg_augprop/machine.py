"""The device that a job runs on, and the memory that it may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

CPU = torch.device("cpu")
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of cgroups: its folder, the limit, the use, and the files' cache in that use.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "{}_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_{}_file"),
}


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """Returns a usable device. Under ``torchrun``, ``"cuda"`` is this rank's own GPU."""
    if name == "auto":
        found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        name = next((kind for kind, available in found.items() if available), "cpu")
    if str(name) == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"device={name} is not usable: {str(error).splitlines()[0]}") from error


def fitting_device(device: torch.device) -> torch.device:
    """Returns where graphs and heads run. They need float64, which Apple's GPUs lack."""
    return CPU if device.type == "mps" else device


def require_memory(needed: float, job: str, advice: str, device: torch.device = CPU) -> None:
    """Refuses a job that needs more bytes than are free."""
    for where, free in _free_on_gpu(device) if device.type == "cuda" else _free_on_host():
        if needed > free:
            raise MemoryError(
                f"{job} needs about {needed / 2**30:,.1f} GiB of memory, and "
                f"{max(0, free) / 2**30:,.1f} GiB are free {where}. {advice}"
            )


def _free_on_gpu(device: torch.device) -> Iterator[tuple[str, int]]:
    with suppress(RuntimeError):  # Some virtual GPUs do not report it.
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        yield f"on {device}", torch.cuda.mem_get_info(device)[0] + idle


def _free_on_host() -> Iterator[tuple[str, int]]:
    yield "on this machine", psutil.virtual_memory().available
    if not psutil.LINUX:
        return
    process = psutil.Process()
    if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        yield "under `ulimit -v`", limit - process.memory_info().vms
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _CGROUP_FILES:
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):  # A job's limit is often set on a parent.
                with suppress(OSError, ValueError):  # No such group, or no limit.
                    free = _free_in(_CGROUPS / controller / group, *_CGROUP_FILES[controller])
                    yield "in this container or job", free


def _free_in(group: Path, limit: str, use: str, cache: str) -> int:
    free = int((group / limit).read_text()) - int((group / use).read_text())
    with suppress(OSError):
        stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        free += sum(int(stats.get(cache.format(age), 0)) for age in ("active", "inactive"))
    return free
