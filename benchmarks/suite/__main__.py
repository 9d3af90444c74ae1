"""The default method against its peers, and its review lists. Prints tables of docs/accuracy.md."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import gmean

from benchmarks.sets import LabelledSet, find_sets, parser
from benchmarks.suite import accuracy, labelling
from benchmarks.suite.peers import PEERS
from pyg_augprop.evaluation.tables import markdown, mean_and_spread, paired_difference

Each = Callable[[Callable[[LabelledSet], Any]], list[Any]]


def with_given_labels(sets: list[LabelledSet], seeds: Sequence[int], each: Each) -> None:
    settings = {n: {name: accuracy.tune(sets, name, n) for name in PEERS} for n in accuracy.COUNTS}

    def draws(data: LabelledSet, count: int) -> dict[str, list[float]]:
        runs = [
            {name: accuracy.peer(data, name, s, count, seed) for name, s in settings[count].items()}
            | accuracy.ours(data, count, seed)
            for seed in seeds
        ]
        return {name: [run[name] for run in runs] for name in runs[0]}

    rows, leads, peers = [], [], ("probe", *PEERS)
    cells = each(lambda data: {count: draws(data, count) for count in accuracy.COUNTS})
    for data, by_count in cells:
        for count, scores in by_count.items():
            ours, best = scores["augprop"], max((scores[name] for name in peers), key=np.mean)
            *means, head = (f"{100 * np.mean(scores[name]):.1f}" for name in (*peers, "head"))
            lead = paired_difference(ours, best)
            rows.append([data.name, str(count), *means, mean_and_spread(ours), lead, head])
            leads.append(100 * (np.mean(ours) - np.mean(best)))
    header = ["set", "a class", *peers, "augprop", "lead over the best", "head, test set"]
    print(f"{settings}\n\n{markdown(rows, header)}\n\nMean lead: {np.mean(leads):.2f}\n")


def from_no_labels(sets: list[LabelledSet], seeds: Sequence[int], each: Each) -> None:
    cells = each(lambda data: labelling.multiples(data, seeds))
    rows = [[data.name, *(f"{value:.1f}" for value in values)] for data, values in cells]
    means = gmean([values for _, values in cells])
    rows.append(["geometric mean", *(f"{value:.2f}" for value in means)])
    print(markdown(rows, ["set", *labelling.CHOOSERS]), "\n")


def with_a_rare_class(sets: list[LabelledSet], seeds: Sequence[int], each: Each) -> None:
    cells = each(lambda data: [labelling.list_with_rare_class(data, seed) for seed in seeds])
    rows = [[data.name, " ".join(str(number or "-") for number in found)] for data, found in cells]
    print(markdown(rows, ["set", "the list that asks about it, in each draw"]), "\n")


PARTS = {"accuracy": with_given_labels, "multiple": from_no_labels, "rare": with_a_rare_class}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()

    def each(measure: Callable[[LabelledSet], Any]) -> list[Any]:
        chosen = find_sets(options.suite, options.cache, options.sets)
        values = Parallel(options.jobs)(delayed(measure)(replace(data)) for data in chosen)
        return list(zip(chosen, values, strict=True))

    for part in options.parts:
        PARTS[part](find_sets(options.suite, options.cache), options.seeds, each)


if __name__ == "__main__":
    main()
