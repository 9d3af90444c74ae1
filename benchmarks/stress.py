"""Looks for settings in which the default method loses to the probe."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from sklearn import datasets
from torch import Tensor

from benchmarks.common import draw, flip_a_tenth, load, parser
from pyg_augprop import AugPropClassifier
from pyg_augprop.evaluation.tables import markdown, mean_and_spread, paired_difference

Case = tuple[Tensor, Tensor, Tensor, Tensor]  # Views, given labels, and the test set.


def long_tail(y: Tensor, rank: Tensor) -> Tensor:
    return torch.rand(len(y)) < 20.0 ** (-rank[y] / (len(rank) - 1))


def embedding_case(data: Case, kind: str, labels: int, seed: int) -> Case:
    views, y, x_test, y_test = data
    classes = int(y.max()) + 1
    rank = torch.randperm(classes)
    rows = torch.randperm(len(y))[: 500 if "500" in kind else 10_000]
    if "tail" in kind:
        rows, kept = long_tail(y, rank), long_tail(y_test, rank)
        x_test, y_test = x_test[kept], y_test[kept]
    elif "duplicates" in kind:
        rows = rows[(torch.rand(len(rows)) ** 3 * len(rows) / 4).long()]
    views, y = views[: 1 if "no views" in kind else None, rows], y[rows]
    if "no label" in kind:
        known = classes * 7 // 10
        y, y_test = rank[y].masked_fill(rank[y] >= known, -1), rank[y_test]
        x_test, y_test = x_test[y_test < known], y_test[y_test < known]
    if "noise" in kind:
        scale = 2 * views[0].std(dim=0).mean()
        views, x_test = (torch.cat([x, torch.randn_like(x) * scale], -1) for x in (views, x_test))
    given = draw(y, labels, seed, equal="equal" in kind)
    if "wrong" in kind:
        flip_a_tenth(given, classes)
    return views, given, x_test, y_test


def table_case(name: str, labels: int, equal: bool, seed: int) -> Case:
    x, y = map(torch.from_numpy, getattr(datasets, f"load_{name}")(return_X_y=True))
    test, pool = torch.randperm(len(y)).tensor_split([len(y) // 3])
    return x[None, pool], draw(y[pool], labels, seed, equal), x[test], y[test]


def compare(make_case: Callable[[int], Case], seeds: int) -> list[str]:
    scores = {"probe": [], "augprop": []}
    for seed in range(seeds):
        torch.manual_seed(500 + seed)
        views, given, x_test, y_test = make_case(seed)
        for method, results in scores.items():
            model = AugPropClassifier(method, random_state=seed).fit(views[0], given, views[1:])
            results.append(np.mean(model.predict(x_test) == y_test.numpy()))
    gain = paired_difference(scores["augprop"], scores["probe"])
    return [*map(mean_and_spread, scores.values()), gain]


def main() -> None:
    data = load(parser(__doc__).parse_args().embeddings)
    kinds = {
        "20:1 tail, equal labels": (40, 200),
        "20:1 tail, labels in proportion": (40, 200),
        "10% wrong labels": (500,),
        "30% of the classes have no label": (140,),
        "duplicates": (200,),
        "pool of 500": (10, 200),
        "pool of 500, no views": (40,),
        "noise features, no views": (200,),
    }
    rows = [
        [kind, str(labels), *compare(partial(embedding_case, data, kind, labels), 5)]
        for kind, counts in kinds.items()
        for labels in counts
    ]
    for name, classes in {"iris": 3, "wine": 3, "breast_cancer": 2, "digits": 10}.items():
        for labels, equal in ((3 * classes, True), (15 * classes, False)):
            case = partial(table_case, name, labels, equal)
            kind = f"{name}, {'equal labels' if equal else 'labels in proportion'}"
            rows.append([kind, str(labels), *compare(case, 30)])
    print(markdown(rows, ["setting", "labels", "probe", "augprop", "difference"]))


if __name__ == "__main__":
    main()
