"""The ways in which users come by their labels, played on one set with one seed."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.sets import LabelledSet, answer_a_list, equal_labels
from pyg_augprop import Result, fit

LIST_ROWS = 100
PRECISIONS = (0.9, 0.95)


def observe(scenario: str, result: Result, y: np.ndarray) -> dict:
    table = result.predictions.assign(right=lambda table: table.label == y)
    table = table[table.status != "given"]
    confident, foreign = table.status == "confident", ~np.isin(y[table.id], result.model.labels)
    record = {
        "scenario": scenario,
        "accuracy": table.right.mean(),
        "rows": len(table),
        "confident": confident.sum(),
        "confident_right": table.right[confident].sum(),
        "sure": (table.confidence > 0.9).sum(),
        "sure_right": table.right[table.confidence > 0.9].sum(),
        "unknown": (table.status == "unknown")[~foreign].mean(),
    }
    if estimate := result.estimate:
        record |= estimate.method._asdict()
    if foreign.any():
        record["auroc"] = roc_auc_score(foreign, table.novelty)
        record["found"] = (table.status == "unknown")[foreign].mean()
    for precision in PRECISIONS if scenario.startswith("round") else ():
        accepted = result.accept(precision)[table.index]
        record[f"accepted {precision}"] = accepted.mean()
        record[f"missed {precision}"] = accepted.any() and table.right[accepted].mean() < precision
    return {key: value if key == "scenario" else float(value) for key, value in record.items()}


def play(data: LabelledSet, seed: int) -> Iterator[dict]:
    x, y, path, classes = data.x, data.y, data.path, data.classes
    rng, start = np.random.default_rng(seed), data.start.update(seed=seed)
    for count in (1, 16, 4):
        result = start.update(given := equal_labels(y, count, rng))
        yield observe(f"{count} a class", result, y)
    for number in range(1, 5):
        yield observe(f"round {number}", result := answer_a_list(result, y, LIST_ROWS), y)

    # Each labelled row gets a labelled twin: a copy, or one moved by a fifth of a column's spread.
    rows = np.flatnonzero(given >= 0)
    noise = rng.normal(size=x[rows].shape) * x.std(axis=0) / 5 * (np.arange(len(rows)) % 2)[:, None]
    twinned = fit(np.r_[x, x[rows] + noise], np.r_[given, given[rows]], seed=seed)
    yield observe("copies", twinned, np.r_[y, y[rows]])

    drawn = rng.permutation(len(y)) < max(40, 4 * classes)
    yield observe("random", start.update(np.where(drawn, y, -1)), y)

    if classes >= 4:
        known = np.where(np.isin(y, rng.permutation(classes)[: classes // 4]), -1, y)
        count = 10 if path.stem.startswith("cifar10-") else 5
        yield observe("missing", result := start.update(equal_labels(known, count, rng)), y)
        yield observe("missing, one list", answer_a_list(result, y, LIST_ROWS), y)

    if (outside := path.with_stem(f"{path.stem}-outside")).exists():
        x = np.r_[x, np.load(outside)["x"]]
        y = np.r_[y, np.full(len(x) - len(y), -1)]
        yield observe("outside", fit(x, equal_labels(y, 5, rng), seed=seed), y)
