"""Refuses a job before it starts, if it cannot finish."""

from pyg_augprop.methods.folds import most_members
from pyg_augprop.methods.settings import GraphSettings, Settings
from pyg_augprop.storage import require_memory

MAX_DIM = 8192
MAX_CLASSES = 10_000


def check_job(
    rows: int,
    dim: int,
    views: int,
    classes: int,
    settings: Settings,
    graph: GraphSettings,
    in_memory: bool = False,
) -> None:
    """Checks the limits and the memory. ``in_memory`` says that the embeddings are loaded."""
    if dim > MAX_DIM:
        raise ValueError(
            f"The embeddings have {dim:,} columns, and the limit is {MAX_DIM:,}. "
            "Reduce them first, with PCA for example."
        )
    if classes > MAX_CLASSES:
        raise ValueError(f"There are {classes:,} classes, and the limit is {MAX_CLASSES:,}")
    if settings.class_prior is not None and len(settings.class_prior) != classes:
        raise ValueError(
            f"class_prior has {len(settings.class_prior)} entries for {classes} classes"
        )
    copies = (views + 1) * (1 if in_memory else 2) + (views > 0)
    scores = 6 * classes * most_members(rows, classes)
    per_row = 4 * (copies * dim + scores) + 200 * min(graph.k, rows) + 1500
    require_memory(
        rows * per_row + 80 * dim**2,
        f"Fitting {rows:,} x {dim} embeddings with {views} views and {classes:,} classes",
        "Use fewer examples, views or columns, or a smaller graph.k.",
    )
