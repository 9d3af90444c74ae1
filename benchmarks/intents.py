"""Test accuracy on the official few-label splits of Banking77, CLINC150 and HWU64.

With ``--unequal``, that of class names on a skewed pool, and on one that lacks declared classes.
"""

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


def right(table: pd.DataFrame, shots: int, classes: list[str], backbone: str) -> pd.Series:
    """Fits on the pool with its marked labels, and marks the test texts that the model gets."""
    pool, test = table[table.split == "pool"], table[table.split == "test"]
    labels = pool.label.where(pool[f"shot{shots}"] == 1).tolist() if shots else None
    result = fit(pool.text.tolist(), labels, classes=sorted(classes), backbone=backbone)
    return test.label == result.model.predict(test.text.tolist(), default_cache()).label.to_numpy()


def accuracy(table: pd.DataFrame, shots: int, rename: Rename, backbone: str) -> float:
    names = np.random.default_rng(0).permutation(table.label.unique())
    classes = {name: rename(name, number) for number, name in enumerate(names)}
    table = table.assign(label=table.label.map(classes))
    return right(table, shots, list(classes.values()), backbone).mean()


def unequal(folder: Path, backbone: str) -> str:
    skewed, full = (pd.read_csv(folder / f"{name}.csv") for name in ("atis", "hwu64"))
    names = list(np.random.default_rng(0).permutation(full.label.unique()))
    present = names[len(names) // 4 :]
    lacking = full[full.label.isin(present)]
    cases = [("atis", skewed, 0, list(skewed.label.unique()))]
    cases += [("3/4 of hwu64", lacking, shots, c) for shots in (0, 5) for c in (present, names)]
    rows = []
    for name, table, shots, classes in cases:
        marks = right(table, shots, classes, backbone)
        scores = (marks.mean(), marks.groupby(table.label).mean().mean())
        rows.append([name, str(shots), str(len(classes)), *(f"{100 * s:.1f}" for s in scores)])
    return markdown(rows, ["pool", "labels a class", "declared", "accuracy", "mean recall"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has SET.csv: text, label, split, shot5, shot10")
    parser.add_argument("--sets", nargs="+", default=["banking77", "clinc150", "hwu64"])
    parser.add_argument("--backbone", default="mpnet")
    parser.add_argument("--unequal", action="store_true", help="reads atis.csv and hwu64.csv")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.unequal:
        print(unequal(options.folder, options.backbone))
        return
    tables = [pd.read_csv(options.folder / f"{name}.csv") for name in options.sets]
    rows = []
    for shots, names in ROWS:
        scores = [accuracy(table, shots, NAMES[names], options.backbone) for table in tables]
        rows.append([str(shots), names, *(f"{100 * s:.1f}" for s in (*scores, np.mean(scores)))])
    print(markdown(rows, ["labels a class", "class names", *options.sets, "mean"]))


if __name__ == "__main__":
    main()
