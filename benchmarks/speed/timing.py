"""Times contestants in turn, and watches their memory."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import psutil
import torch


@dataclass
class Race:
    """One piece of work. The first contestant is ours. ``check`` describes a result's quality."""

    name: str
    contestants: dict[str, Callable[[], Any]]
    check: Callable[[Any], str] | None = None


class Timing(NamedTuple):
    seconds: float
    mebibytes: float
    result: Any


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def once(work: Callable[[], Any]) -> Timing:
    """Runs the work, and samples how far resident memory rises above its start."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # Or freed memory would hide the rise.
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds, result = _timed(work)
    finally:
        done.set()
        watcher.join()
    return Timing(seconds, (max(*samples, process.memory_info().rss) - samples[0]) / 2**20, result)


def measure(work: Callable[[], Any]) -> Timing:
    """Returns the median of up to 50 runs after the first. Work of over 3 seconds runs once."""
    first = once(work)
    if first.seconds > 3:
        return first
    times = [_timed(work)[0]]
    while len(times) < 50 and sum(times) < 1:
        times.append(_timed(work)[0])
    return first._replace(seconds=median(times))
