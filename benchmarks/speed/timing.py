"""Times contestants in turn, and watches their memory."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from statistics import median
from typing import Any, NamedTuple

import psutil
import torch

_TURNS, _TURN_SECONDS, _ENOUGH_SECONDS = 5, 0.3, 5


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


def measure(race: Race) -> dict[str, Timing]:
    """Returns each contestant's median after its first run. Work of over 5 seconds runs once.

    They take turns, so that a busy spell of the machine slows them all.
    """
    first = {name: once(work) for name, work in race.contestants.items()}
    times: dict[str, list[float]] = {n: [] for n in first if first[n].seconds < _ENOUGH_SECONDS}
    for _, name in product(range(_TURNS), times):
        start = time.perf_counter()
        while time.perf_counter() - start < _TURN_SECONDS and sum(times[name]) < _ENOUGH_SECONDS:
            times[name].append(_timed(race.contestants[name])[0])
    return first | {name: first[name]._replace(seconds=median(times[name])) for name in times}
