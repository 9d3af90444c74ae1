"""Are the estimate, the statuses and the accepted rows true? Prints the tables of docs/trust.md."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from joblib import Parallel, delayed

from benchmarks.sets import LabelledSet, find_sets, parser
from benchmarks.trust.scenarios import PRECISIONS, play
from pyg_augprop.evaluation.tables import markdown, mean_and_spread

COUNTS = ("1 a class", "4 a class", "16 a class")


def records(data: LabelledSet, seeds: Sequence[int]) -> list[dict]:
    draws = [data.cell("ours", ("trust", s), lambda s=s: list(play(data, s))) for s in seeds]
    return [record | {"set": data.name} for draw in draws for record in draw]


def show(title: str, table: pd.DataFrame) -> None:
    table = table.fillna("").reset_index()
    print(f"{title}\n\n{markdown(table.to_numpy().tolist(), list(table.columns))}\n")


def intervals(runs: pd.DataFrame) -> pd.Series:
    printed = runs.dropna(subset="value")
    holds = (printed.low <= printed.accuracy) & (printed.accuracy <= printed.high)
    width = 100 * (printed.high - printed.low)
    cells = {
        "runs with a figure": f"{len(printed)} of {len(runs)}",
        "holds the truth, %": f"{100 * holds.mean():.0f}",
        "figure minus truth": mean_and_spread(list(printed.value - printed.accuracy)),
        "mean width": f"{width.mean():.0f}",
        "widest": f"{width.max():.0f}",
    }
    return pd.Series(cells)


def marked(runs: pd.DataFrame, column: str = "confident") -> str:
    if not (count := runs[column].sum()):
        return "none"
    return (
        f"{100 * runs[f'{column}_right'].sum() / count:.1f} ({100 * count / runs.rows.sum():.0f})"
    )


def report(runs: pd.DataFrame) -> None:
    def of(*scenarios: str) -> pd.DataFrame:
        return runs[runs.scenario.isin(scenarios)]

    judged = runs[~runs.scenario.isin(["1 a class", "outside"])]
    show("The 95% interval", judged.groupby("scenario").apply(intervals))

    columns = {name: of(name).groupby("set").apply(marked) for name in (*COUNTS, "missing")}
    columns["16, by confidence alone"] = of(COUNTS[2]).groupby("set").apply(marked, "sure")
    table = pd.DataFrame(columns)
    table.loc["all rows"] = [
        *(marked(of(n)) for n in (*COUNTS, "missing")),
        marked(of(COUNTS[2]), "sure"),
    ]
    show("Confident rows: % right (% of the rows)", table)

    runs = runs.assign(set=runs.set.mask(runs.scenario == "outside", runs.set + " + outside"))
    foreign = of("missing", "outside").groupby("set")
    complete = of(*COUNTS, "random").groupby(["set", "scenario"]).unknown.mean().groupby("set")
    columns = {
        "AUROC": foreign.auroc.agg(mean_and_spread),
        "their rows marked, %": foreign.found.agg(mean_and_spread),
        "other rows marked, %": foreign.unknown.agg(mean_and_spread),
        "marked with none missing, worst mean, %": complete.max().map(lambda v: f"{100 * v:.1f}"),
    }
    show("Classes without a label", pd.DataFrame(columns))

    rounds, columns = runs[runs.scenario.str.startswith("round")], {}
    for precision in PRECISIONS:
        last = of("round 4").groupby("set")[f"accepted {precision}"]
        columns[f"{precision:.0%}"] = last.agg(mean_and_spread)
        some, missed = rounds[f"accepted {precision}"] > 0, rounds[f"missed {precision}"]
        print(f"{precision:.0%}: {len(rounds)} runs, {some.sum()} accept, {missed.sum():.0f} miss")
    show("\nRows accepted after 400 answers, %", pd.DataFrame(columns))


def main() -> None:
    options = parser(__doc__).parse_args()
    sets = find_sets(options.suite, options.cache, options.sets)
    jobs = (delayed(records)(replace(data), options.seeds) for data in sets)
    report(pd.DataFrame([record for done in Parallel(options.jobs)(jobs) for record in done]))


if __name__ == "__main__":
    main()
