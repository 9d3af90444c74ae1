"""``fit(data)`` against its peers, with no validation labels. Prints tables of docs/graphs.md.

The suite holds ``planetoid/NAME/raw`` and ``graphs/NAME.npz``.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.graphs import peers
from benchmarks.graphs.sets import LabelledGraph, find_graphs
from benchmarks.sets import parser
from pyg_augprop.evaluation.tables import markdown, mean_and_spread, paired_difference


def ours(graph: LabelledGraph, count: int, seed: int) -> dict[str, float]:
    def run() -> dict[str, float]:
        given = graph.draw(count, seed)
        result = graph.start.update(given)
        label, status = result.predictions.label.to_numpy(), result.predictions.status
        right = graph.accuracy(label, given)
        confident = (status == "confident").to_numpy() & (graph.y >= 0)
        cell = {
            "ours": right,
            "inferred": (given < 0).sum(),
            "confident": confident.sum(),
            "confident and right": (label == graph.y)[confident].sum(),
        }
        if result.estimate:
            value, low, high = result.estimate.method
            cell |= {"covers": low <= right <= high, "error": value - right, "width": high - low}
        if graph.data.x is not None:
            alone = graph.start_without_edges.update(given).predictions.label
            cell["no edges"] = graph.accuracy(alone, given)
        return cell

    return graph.cell("ours", (count, seed), run)


def measure(graph: LabelledGraph, seeds: Sequence[int]) -> list[dict]:
    """Returns a row for each draw. A peer has the setting that is best on the cell's draws."""
    rows = []
    for count in peers.COUNTS:
        scores = {}
        for name in peers.WITHOUT_FEATURES if graph.data.x is None else peers.WITH_FEATURES:
            draws = np.array([peers.accuracies(graph, name, count, seed) for seed in seeds])
            scores[name] = draws[:, draws.mean(axis=0).argmax()]
        scores["best"] = max(scores.values(), key=np.mean)
        for place, seed in enumerate(seeds):
            theirs = {name: values[place] for name, values in scores.items()}
            rows.append({"graph": graph.name, "count": count} | theirs | ours(graph, count, seed))
    return rows


def print_accuracy(draws: pd.DataFrame, columns: list[str]) -> None:
    def means(part: pd.DataFrame) -> list[str]:
        return [f"{100 * part[name].mean():.1f}" for name in columns]

    rows = [
        [
            *map(str, key),
            *means(cell),
            mean_and_spread(cell.ours),
            paired_difference(cell.ours, cell.best),
        ]
        for key, cell in draws.groupby(["graph", "count"], sort=False)
    ]
    lead = 100 * (draws.ours - draws.best).mean()
    rows.append(["mean", "", *means(draws), f"{100 * draws.ours.mean():.1f}", f"{lead:+.1f}"])
    print(
        markdown(rows, ["graph", "a class", *columns, "`fit(data)`", "lead over the best peer"]),
        "\n",
    )


def print_trust(draws: pd.DataFrame) -> None:
    rows = []
    for count, part in draws.groupby("count"):
        total, judged = part.sum(numeric_only=True), part.dropna(subset="covers")
        confident = (
            f"{total['confident and right'] / total.confident:.0%}" if total.confident else ""
        )
        rows.append(
            [
                str(count),
                f"{judged.covers.sum():.0f} of {len(judged)}",
                f"{100 * judged.width.mean():.0f}",
                f"{100 * judged.error.mean():+.1f}",
                f"{total.confident / total.inferred:.0%}",
                confident,
            ]
        )
    header = ["a class", "intervals that hold the truth", "their width", "mean error"]
    print(markdown(rows, [*header, "`confident` nodes", "right among them"]))


def main() -> None:
    options = parser(__doc__).parse_args()
    graphs = find_graphs(options.suite, options.cache, options.sets)
    found = Parallel(options.jobs)(delayed(measure)(replace(g), options.seeds) for g in graphs)
    draws = pd.DataFrame([row for rows in found for row in rows])
    featureless = draws.reindex(columns=["Poisson"]).Poisson.notna()
    if not featureless.all():
        print_accuracy(draws[~featureless], [*peers.WITH_FEATURES, "no edges"])
    if featureless.any():
        print_accuracy(draws[featureless], list(peers.WITHOUT_FEATURES))
    print_trust(draws)


if __name__ == "__main__":
    main()
