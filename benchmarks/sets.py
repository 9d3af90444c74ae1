"""Fully labelled sets, draws of their labels, and a cache of finished cells."""

import argparse
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyg_augprop import Result, fit


@dataclass
class LabelledSet:
    """An embeddings file with every label, and a folder for what was measured on it."""

    path: Path
    cache: Path

    @property
    def name(self) -> str:
        return self.path.stem

    def array(self, name: str) -> np.ndarray:
        with np.load(self.path) as arrays:
            return arrays[name].astype(np.float32 if name.startswith("x") else np.int64)

    @cached_property
    def x(self) -> np.ndarray:
        return self.array("x")

    @cached_property
    def y(self) -> np.ndarray:
        return self.array("y")

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1

    @cached_property
    def start(self) -> Result:
        """A fit with no labels, whose ``update`` shares one graph among all draws."""
        return fit(self.x)

    def test_accuracy(self, result: Result) -> float:
        predicted = result.model(torch.from_numpy(self.array("x_test"))).argmax(dim=1)
        return np.mean(np.array(result.model.labels)[predicted] == self.array("y_test"))

    def cell(self, group: str, key: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        """Returns what ``compute`` returned for this key, now or in an earlier run."""
        kept = self.cache / group / f"{'-'.join(map(str, (self.name, *key)))}.json"
        if not kept.exists():
            logging.disable(logging.WARNING)
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(compute(), default=float))
        return json.loads(kept.read_text())


def equal_labels(y: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Keeps ``count`` labels of each class. The rest are -1."""
    given = np.full(len(y), -1)
    for label in np.unique(y[y >= 0]):
        given[rng.permutation(np.flatnonzero(y == label))[:count]] = label
    return given


def answer_a_list(result: Result, y: np.ndarray, rows: int) -> Result:
    asked = result.review(rows)
    return result.update(asked.assign(label=y[asked.id]))


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("suite", type=Path, help="a folder of fully labelled .npz files")
    arguments.add_argument(
        "cache", type=Path, help="keeps finished cells; delete its folder `ours` after a change"
    )
    arguments.add_argument("--seeds", type=int, nargs="+", default=range(5))
    arguments.add_argument("--sets", nargs="+")
    arguments.add_argument("--jobs", type=int, default=-1)
    return arguments


def find_sets(suite: Path, cache: Path, names: list[str] | None = None) -> list[LabelledSet]:
    paths = [path for path in sorted(suite.glob("*.npz")) if not path.stem.endswith("-outside")]
    return [LabelledSet(path, cache) for path in paths if not names or path.stem in names]
