"""Progress on stderr. Short work shows none, nor does any under ``TQDM_DISABLE=1``."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist
from tqdm import tqdm

DELAY, _TICK = 3.0, 1.0  # Seconds before anything shows, and between a line's updates.


@dataclass
class _Stage:
    name: str
    share: float | None = None

    def __str__(self) -> str:
        return self.name if self.share is None else f"{self.name}, {self.share:.0%}"


_stages: ContextVar[list[_Stage] | None] = ContextVar("stages", default=None)


def bar(title: str, **options: Any) -> tqdm:
    """Returns a bar for work that can be counted. Of several ranks, the first shows it."""
    if dist.is_initialized() and dist.get_rank():
        options["disable"] = True
    return tqdm(desc=title, delay=DELAY, **options)


@contextmanager
def shown(title: str) -> Iterator[None]:
    """Keeps a line with the time and the innermost :func:`stage`, and clears it at the end.

    A thread writes it, so that it goes on during one long call, such as a user's method.
    """
    stages, done = [_Stage("")], threading.Event()

    def tick() -> None:
        while not done.wait(_TICK):
            line.set_postfix_str(str(stages[-1]), refresh=False)
            line.update()

    with bar(title, bar_format="{desc} [{elapsed}{postfix}] ", miniters=1, leave=False) as line:
        token, ticker = _stages.set(stages), threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            _stages.reset(token)
            done.set()
            ticker.join()


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Names the work inside it, or the function that it decorates."""
    stages = _stages.get() or []
    stages.append(_Stage(name))
    try:
        yield
    finally:
        stages.pop()


def reached(share: float) -> None:
    """Says how much of the current stage is done."""
    if (stages := _stages.get()) and stages[-1].name:
        stages[-1].share = share
