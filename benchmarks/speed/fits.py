"""The default fit with its estimate, through `fit` and the command, and a round of labelling."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from torch import Tensor

from benchmarks.common import draw
from benchmarks.scale import blobs
from benchmarks.sets import equal_labels, find_sets
from benchmarks.speed.timing import Race
from pyg_augprop import Result, fit

A_CLASS, ANSWERS = 5, 100
_SMALL_POOL = 5000  # Below this, self-training races too.
_TEXTS = 2000


def _labels(result: Result) -> np.ndarray:
    result.summary()  # Holds the estimate.
    return result.predictions.label.to_numpy()


def _command(x: np.ndarray, given: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/x.npz", x=x, y=given)
        settings = ["data=embeddings", f"data.root={folder}/x.npz", f"hydra.run.dir={folder}"]
        command = [sys.executable, "-m", "pyg_augprop.train", *settings]
        subprocess.run(command, check=True, capture_output=True)
        return pd.read_csv(f"{folder}/predictions.csv").label.to_numpy()


def _spread(unit: np.ndarray, given: np.ndarray) -> np.ndarray:
    return (
        LabelSpreading("knn", n_neighbors=10, alpha=0.9, n_jobs=-1).fit(unit, given).transduction_
    )


def _right(y: np.ndarray, labels: np.ndarray) -> str:
    return f"{np.mean(labels == y):.1%}"


def _race(name: str, x: np.ndarray, y: np.ndarray, given: np.ndarray, **others: object) -> Race:
    unit, first = normalize(x - x.mean(axis=0)), fit(x, given)
    answers = (asked := first.review(ANSWERS)).assign(label=y[asked.id])

    def next_round() -> np.ndarray:
        (result := first.update(answers)).review(ANSWERS)
        return _labels(result)

    contestants = {
        "ours": lambda: _labels(fit(x, given)),
        "LabelSpreading": partial(_spread, unit, given),
        "our next round": next_round,
        "our command": partial(_command, x, given),
    }
    if len(x) < _SMALL_POOL:
        model = SelfTrainingClassifier(LogisticRegression(alpha=1 / 30))
        contestants["self-training"] = lambda: model.fit(unit, given).predict(unit)
    name = f"{name}, {len(x):,} x {x.shape[1]}, {y.max() + 1} classes"
    return Race(name, contestants | others, partial(_right, y))


def races(views: Tensor, y: Tensor) -> Iterator[Race]:
    for size in (2000, len(y)):
        (x, *augmented), labels = views[:, :size].cpu().numpy(), y[:size]
        given = draw(labels, size // 100, 0).numpy()
        with_views = partial(fit, x, given, views=np.stack(augmented))
        others = {"ours with two views": lambda with_views=with_views: _labels(with_views())}
        yield _race("fit, 1% labels", x, labels.numpy(), given, **others)


def suite_races(folder: Path) -> Iterator[Race]:
    for data in find_sets(folder, Path()):
        given = equal_labels(data.y, A_CLASS, np.random.default_rng(0))
        yield _race(f"fit, {data.name}", data.x, data.y, given)


def wide_races() -> Iterator[Race]:
    """Eight times the columns should cost at most eight times as much."""
    for rows, dim, sparse in ((200, 512, False), (5000, 1024, False), (5000, 1024, True)):
        x, y = (each.numpy() for each in blobs(rows, 8 * dim, 10))
        x = scipy.sparse.csr_array(x * (x > 2.5)) if sparse else x
        given = equal_labels(y, A_CLASS, np.random.default_rng(0))
        contestants = {
            name: lambda part=part, given=given: _labels(fit(part, given))
            for name, part in (("ours", x[:, :dim]), (f"{8 * dim:,} columns", x))
        }
        yield Race(f"fit, {rows:,} x {dim:,}{', sparse' * sparse}", contestants, partial(_right, y))


def text_races(table: Path) -> Iterator[Race]:
    from sentence_transformers import SentenceTransformer

    rows = pd.read_csv(table).sample(_TEXTS, random_state=0)
    texts, y = rows.text.tolist(), pd.factorize(rows.label)[0]
    given = equal_labels(y, A_CLASS, np.random.default_rng(0))

    def ours() -> np.ndarray:
        with tempfile.TemporaryDirectory() as cache:
            return _labels(fit(texts, given, backbone="minilm", cache_dir=cache))

    def peer() -> np.ndarray:
        x = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(texts)
        return _spread(normalize(x - x.mean(axis=0)), given)

    contestants = {"ours": ours, "encode + LabelSpreading": peer}
    yield Race(f"fit, {_TEXTS:,} texts of {table.stem}, MiniLM", contestants, partial(_right, y))
