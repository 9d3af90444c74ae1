"""Refuses a job before it starts, if it cannot finish."""

from collections import Counter

import torch

from pyg_augprop.machine import CPU, require_memory
from pyg_augprop.methods.folds import most_members
from pyg_augprop.methods.tuning import MOST_AXES

MAX_DIM = 8192
MAX_CLASSES = 10_000

# Measured at the peak of a default fit, in bytes.
_FOR_A_SCORE = 32  # Eight float32 copies of the members' scores.
_FOR_AN_EDGE = 200
_FOR_A_ROW = 2500
_FOR_A_COVARIANCE = 80
_FOR_A_SOLVE = 600 * 2**20  # A solver's or a search's blocks, which stop growing at this size.


def check_job(
    shape: tuple[int, int, int],
    classes: int,
    k: int,
    device: torch.device,
    built: bool = False,
    to_embed: bool = False,
) -> None:
    """Checks the limits, and the memory for a pool of ``[V + 1, N, D]`` views and a fit on it.

    Args:
        built: The pool is in memory already.
        to_embed: Not even its embeddings are.
    """
    views, rows, dim = shape
    if dim > MAX_DIM:
        raise ValueError(
            f"The embeddings have {dim:,} columns, and the limit is {MAX_DIM:,}. "
            "Reduce them first, with PCA for example."
        )
    if classes > MAX_CLASSES:
        raise ValueError(f"There are {classes:,} classes, and the limit is {MAX_CLASSES:,}")
    scores = _FOR_A_SCORE * rows * classes * most_members(rows, classes)
    per_row = 4 * dim * (views + (views > 1)) + _FOR_AN_EDGE * min(k, rows) + _FOR_A_ROW
    per_row += 4 * views * min(dim, MOST_AXES)  # The views again, on the metric's axes.
    pool = 0 if built else rows * per_row + _FOR_A_COVARIANCE * dim * min(dim, MOST_AXES)
    needs = Counter({device: pool + scores + min(_FOR_A_SOLVE, 2 * scores)})
    needs[CPU] += 4 * views * rows * dim * to_embed
    job = f"Fitting {rows:,} x {dim} embeddings with {views - 1} views and {classes:,} classes"
    for where, needed in needs.items():
        require_memory(needed, job, "Use fewer examples, views or columns.", where)
