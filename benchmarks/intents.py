"""Test accuracy on the official few-label splits of Banking77, CLINC150 and HWU64."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from pyg_augprop import fit
from pyg_augprop.evaluation.tables import markdown
from pyg_augprop.paths import default_cache

Rename = Callable[[str, int], str]
#: What a class is called, from its own name and its number in a random order.
NAMES: dict[str, Rename] = {
    "the set's": lambda name, number: name,
    "`class_17`": lambda name, number: f"class_{number}",
    "`17`": lambda name, number: str(number),
}
ROWS = [(0, "the set's"), (5, "the set's"), (10, "the set's"), (5, "`class_17`"), (5, "`17`")]


def accuracy(table: pd.DataFrame, shots: int, rename: Rename, backbone: str) -> float:
    """Fits on the pool with its marked labels, and scores the saved model on the test texts."""
    names = np.random.default_rng(0).permutation(table.label.unique())
    classes = {name: rename(name, number) for number, name in enumerate(names)}
    table = table.assign(label=table.label.map(classes))
    pool, test = table[table.split == "pool"], table[table.split == "test"]
    labels = pool.label.where(pool[f"shot{shots}"] == 1).tolist() if shots else None
    result = fit(pool.text.tolist(), labels, classes=sorted(classes.values()), backbone=backbone)
    found = result.model.predict(test.text.tolist(), default_cache())
    return float(np.mean(found.label.to_numpy() == test.label.to_numpy()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has SET.csv: text, label, split, shot5, shot10")
    parser.add_argument("--sets", nargs="+", default=["banking77", "clinc150", "hwu64"])
    parser.add_argument("--backbone", default="mpnet")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    tables = [pd.read_csv(options.folder / f"{name}.csv") for name in options.sets]
    rows = []
    for shots, names in ROWS:
        scores = [accuracy(table, shots, NAMES[names], options.backbone) for table in tables]
        rows.append([str(shots), names, *(f"{100 * s:.1f}" for s in (*scores, np.mean(scores)))])
    print(markdown(rows, ["labels a class", "class names", *options.sets, "mean"]))


if __name__ == "__main__":
    main()
