"""Starting with no labels: what each way of choosing them is worth."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.sets import LabelledSet, answer_a_list, equal_labels
from benchmarks.suite.peers import Rows, logistic
from pyg_augprop import fit

LISTS, JUDGED_AFTER = 4, (1, 2, 4)
MOST_MULTIPLE = 16
RARE_SHARE, RARE_LISTS, RARE_ROWS = 0.02, 3, 50
_HERDED_AMONG = 8000


def probe_accuracy(data: LabelledSet, rows: Rows, chosen: np.ndarray) -> float:
    given, y_test = np.full(len(data.y), -1), data.array("y_test")
    given[chosen] = data.y[chosen]
    if len(named := np.unique(data.y[chosen])) == 1:
        return np.mean(y_test == named[0])
    return logistic(rows, given).score(rows.normalized(data.array("x_test")), y_test)


def probe_curve(data: LabelledSet, rows: Rows, seed: int) -> dict[int, float]:
    """Returns the probe's test accuracy for doubling counts of random labels."""
    order, first = np.random.default_rng(seed).permutation(len(data.y)), data.classes // 2 + 1
    most = min(len(order), MOST_MULTIPLE * LISTS * 2 * data.classes)
    counts = {min(most, first * 2**step) for step in range(most.bit_length())}
    return {count: probe_accuracy(data, rows, order[:count]) for count in sorted(counts)}


def multiple(curves: list[dict[str, float]], accuracies: list[float], list_rows: int) -> float:
    """Returns how many times as many random labels the probe needs, as a geometric mean."""
    counts = np.log2([int(count) for count in curves[0]])
    mean = np.mean([list(curve.values()) for curve in curves], axis=0)
    rising = IsotonicRegression().fit_transform(counts, mean) + 1e-9 * counts
    needed = np.interp(accuracies, rising, counts) - np.log2(np.multiply(JUDGED_AFTER, list_rows))
    return 2 ** needed.clip(max=np.log2(MOST_MULTIPLE)).mean()


def our_lists(data: LabelledSet, rows: Rows, seed: int) -> Iterator[float]:
    result = data.start.update(seed=seed)
    for number in range(1, LISTS + 1):
        result = answer_a_list(result, data.y, 2 * data.classes)
        if number in JUDGED_AFTER:
            yield data.test_accuracy(result)


def random_lists(data: LabelledSet, rows: Rows, seed: int) -> Iterator[float]:
    rank = np.random.default_rng(seed).permutation(len(data.y))
    for number in JUDGED_AFTER:
        given = np.where(rank < number * 2 * data.classes, data.y, -1)
        yield data.test_accuracy(data.start.update(given, seed=seed))


def max_herding(data: LabelledSet, rows: Rows, seed: int) -> Iterator[float]:
    """Greedily covers the pool with a Gaussian kernel (Bae et al., 2024), for the probe."""
    among = np.random.default_rng(seed).permutation(len(data.y))[:_HERDED_AMONG]
    kernel = rbf_kernel(rows.x[among], gamma=1.0)
    gain, covered, picks = kernel.sum(axis=0), np.zeros(len(among), np.float32), []
    for _ in range(LISTS * 2 * data.classes):
        picks.append(pick := gain.argmax())
        closer = np.flatnonzero(kernel[pick] > covered)
        before, after = covered[closer, None], kernel[pick, closer, None]
        gain -= (kernel[closer].clip(before, after) - before).sum(axis=0)
        covered[closer], gain[pick] = after[:, 0], -np.inf
    for number in JUDGED_AFTER:
        yield probe_accuracy(data, rows, among[picks[: number * 2 * data.classes]])


#: Each way to choose labels, and the folder of the cache that its results belong in.
CHOOSERS = {
    "our lists": (our_lists, "ours"),
    "random picks, our method": (random_lists, "ours"),
    "MaxHerding, probe": (max_herding, "peers"),
}


def multiples(data: LabelledSet, seeds: Sequence[int]) -> list[float]:
    """Returns the label multiple of each way to choose."""
    rows = Rows(data.x)

    def draws(group: str, measure: Callable[..., Any], keep: Callable[..., Any]) -> list[Any]:
        return [
            data.cell(group, (measure.__name__, s), lambda s=s: keep(measure(data, rows, s)))
            for s in seeds
        ]

    curves = draws("peers", probe_curve, dict)
    means = [np.mean(draws(group, lists, list), axis=0) for lists, group in CHOOSERS.values()]
    return [multiple(curves, accuracies, 2 * data.classes) for accuracies in means]


def list_with_rare_class(data: LabelledSet, seed: int) -> int | None:
    """Makes one class rare and leaves it unlabelled. Returns the list that first asks about it."""
    return data.cell("ours", ("rare", seed), lambda: _find_rare_class(data, seed))


def _find_rare_class(data: LabelledSet, seed: int) -> int | None:
    rng, y = np.random.default_rng(seed), data.y
    rare = rng.choice(np.flatnonzero(np.bincount(y) >= np.median(np.bincount(y)) / 2))
    own, others = rng.permutation(np.flatnonzero(y == rare)), np.flatnonzero(y != rare)
    own = own[: round(len(others) * RARE_SHARE / (1 - RARE_SHARE))]
    # Where the class is too small to have that share, the rest of the pool shrinks.
    others = rng.permutation(others)[: round(len(own) * (1 - RARE_SHARE) / RARE_SHARE)]
    kept = rng.permutation(np.r_[own, others])
    x, y = data.x[kept], y[kept]
    result = fit(x, equal_labels(np.where(y == rare, -1, y), 4, rng), seed=seed)
    for number in range(1, RARE_LISTS + 1):
        if rare in y[(asked := result.review(RARE_ROWS)).id]:
            return number
        result = result.update(asked.assign(label=y[asked.id]))
    return None
