"""Looks for settings in which the default method loses to the probe."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from sklearn import datasets
from torch import Tensor

from benchmarks.common import draw, flip_a_tenth, load, parser
from pyg_augprop import fit
from pyg_augprop.evaluation.tables import markdown, mean_and_spread, paired_difference

Case = tuple[Tensor, Tensor, Tensor, Tensor]  # Views, given labels, and the test set.


def embedding_case(data: Case, kind: str, labels: int, seed: int) -> Case:
    views, y, x_test, y_test = data
    classes = int(y.max()) + 1
    rank = torch.randperm(classes)
    rows = torch.randperm(len(y))[: 500 if "500" in kind else 10_000]
    if "tail" in kind or "half" in kind:
        share = 20.0 ** -torch.linspace(0, 1, classes)
        if "half" in kind:
            share[1:] = 1 / (classes - 1)
        rows, kept = (torch.rand(len(part)) < share[rank[part]] for part in (y, y_test))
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
        result = fit(views[0], given, views=views[1:], seed=seed)
        for name, model in (("probe", result.probe), ("augprop", result.fitted)):
            predicted = np.array(result.model.labels)[model.head(x_test.float()).argmax(dim=1)]
            scores[name].append(np.mean(predicted == y_test.numpy()))
    gain = paired_difference(scores["augprop"], scores["probe"])
    return [*map(mean_and_spread, scores.values()), gain]


def flips_among_disputes(data: Case, seed: int) -> float:
    """Flips 100 of 1,000 labels, and returns their share of the first 100 that are disputed."""
    torch.manual_seed(seed)
    views, y = data[0][:, :10_000], data[1][:10_000]
    flipped = flip_a_tenth(given := draw(y, 1000, seed), int(y.max()) + 1)
    disputed = fit(views[0], given, views=views[1:], seed=seed).review(0).id[:100]
    return disputed.isin(flipped.tolist()).mean()


def main() -> None:
    data = load(parser(__doc__).parse_args().embeddings)
    kinds = {
        "20:1 tail, equal labels": (10, 40, 200),
        "one class of half the pool, equal labels": (10, 40),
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
    flips = mean_and_spread([flips_among_disputes(data, seed) for seed in range(5)])
    print(f"\nFlipped labels among the first 100 disputed: {flips}")


if __name__ == "__main__":
    main()
