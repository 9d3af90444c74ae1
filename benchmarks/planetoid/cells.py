"""Runs one method on one graph and protocol, and keeps the result."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import joblib
import pandas as pd
import torch
from torch import Tensor

import pyg_augprop
from benchmarks.planetoid.entries import ENTRIES, Entry
from benchmarks.planetoid.graphs import Citations
from pyg_augprop.evaluation.measures import accuracy


def evaluate(entry: Entry, graph: Citations, protocol: int | str, seeds: int) -> Iterator[dict]:
    """Only the public split has validation labels. They pick the settings, on the first seed."""
    public = protocol == "public"
    grid = entry.settings if public else entry.settings[:1]
    for seed in range(1 if public and not entry.trained else seeds):
        y, valid, test = graph.split(protocol, seed)
        stopping = [valid if public else None] if entry.trained else []
        attempts: list[tuple[dict, Tensor]] = []
        for settings in grid:
            torch.manual_seed(seed)
            attempts.append((settings, entry.run(graph, y, *stopping, **settings)))
        settings, label = max(attempts, key=lambda attempt: accuracy(attempt[1], valid))
        grid, coverage = [settings], float((label >= 0).float().mean())
        scores = {"accuracy": accuracy(label, test), "validation": accuracy(label, valid)}
        yield scores | {"seed": seed, "coverage": coverage} | settings


def cell(
    method: str, graph: Citations, protocol: int | str, seeds: int, kept: Path
) -> pd.DataFrame:
    """Returns a row for each seed, from ``kept`` if the same code has run on the same data."""
    path = kept / f"{joblib.hash((method, graph.digest, protocol, seeds, _code_digest()))}.csv"
    if not path.exists():
        kept.mkdir(parents=True, exist_ok=True)
        rows = pd.DataFrame(evaluate(ENTRIES[method], graph, protocol, seeds))
        rows.to_csv(part := path.with_suffix(".part"), index=False)
        part.replace(path)
    return pd.read_csv(path)


@cache
def _code_digest() -> str:
    package = Path(pyg_augprop.__file__).parent
    folders = [
        Path(__file__).parent,
        *(package / name for name in ("functional", "nn", "transforms")),
    ]
    files = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    return joblib.hash([torch.__version__, *(p.read_bytes() for p in files if p.stem != "report")])
