"""What the two commands share."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist


@contextmanager
def short_errors() -> Iterator[None]:
    """Ends with the message alone for errors that name their cause."""
    try:
        yield
    except (ValueError, OSError, MemoryError, ImportError) as error:
        if os.environ.get("HYDRA_FULL_ERROR"):
            raise
        sys.exit(f"Error: {error}")


@contextmanager
def reporting() -> Iterator[None]:
    """Shows this package's progress messages, and not those of its libraries."""
    logger, handler = logging.getLogger("pyg_augprop"), logging.StreamHandler()
    level, propagate = logger.level, logger.propagate
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


@contextmanager
def process_group() -> Iterator[int]:
    """Joins the ranks that ``torchrun`` started, if any. Yields this process's rank."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield 0
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield dist.get_rank()
    finally:
        dist.destroy_process_group()


def from_first_rank(folder: Path) -> Path:
    shared = [folder]
    if dist.is_initialized():
        dist.broadcast_object_list(shared)
    return shared[0]
