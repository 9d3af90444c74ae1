"""The benchmark's tables and plot."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.planetoid.entries import ENTRIES, OUR_GNN, PLAIN_GCN
from pyg_augprop.evaluation.tables import markdown, mean_and_spread, paired_difference

_PLOTTED = (OUR_GNN, 'GCN + "class"', "citations + feature graph", "Poisson", "peer: PyG")


def write_report(runs: pd.DataFrame, folder: Path) -> None:
    runs.to_csv(folder / "results.csv", index=False)
    drawn, public = runs[runs.protocol != "public"], runs[runs.protocol == "public"]
    text = "\n\n".join(f"### {title}\n\n{table}" for title, table in _tables(drawn, public))
    (folder / "results.md").write_text(text + "\n", encoding="utf-8")
    print(text, f"Results are in {folder}", sep="\n\n")
    if len(drawn):
        _plot(drawn).savefig(folder / "planetoid.png", dpi=90)


def _tables(drawn: pd.DataFrame, public: pd.DataFrame) -> Iterator[tuple[str, str]]:
    for name, own in drawn.groupby("dataset", sort=False):
        yield name, _table(own, "protocol", "labels a class", _accuracy)
    if len(gains := _beside(drawn, "GCN +", PLAIN_GCN)):
        mean = gains.groupby(["method", "protocol", "seed"], sort=False)[
            ["accuracy", "base"]
        ].mean()
        title = f"Points over the plain GCN, averaged over {' and '.join(gains.dataset.unique())}"
        yield title, _table(mean.reset_index(), "protocol", "labels a class", _gain)
    if len(public):
        yield "The public split", _table(public, "dataset", "method", _accuracy)
    if len(losses := _beside(public, "GNN without", OUR_GNN)):
        yield (
            "Points against the GNN with all our parts",
            _table(losses, "dataset", "method", _gain),
        )


def _accuracy(cell: pd.DataFrame) -> str:
    reached = "" if cell.coverage.mean() > 0.995 else f" ({100 * cell.coverage.mean():.0f})"
    return mean_and_spread(list(cell.accuracy)) + reached


def _gain(cell: pd.DataFrame) -> str:
    return paired_difference(list(cell.accuracy), list(cell.base))


def _beside(runs: pd.DataFrame, prefix: str, base: str) -> pd.DataFrame:
    """Returns some methods' runs, with another's accuracy on the same seed as ``base``."""
    keys = ["dataset", "protocol", "seed"]
    theirs = runs[runs.method == base].rename(columns={"accuracy": "base"})[[*keys, "base"]]
    return runs[runs.method.str.startswith(prefix)].merge(theirs, on=keys)


def _table(runs: pd.DataFrame, across: str, corner: str, show: Callable) -> str:
    columns, rows = list(runs[across].unique()), []
    for method in filter(set(runs.method).__contains__, ENTRIES):
        cells = [runs[(runs.method == method) & (runs[across] == column)] for column in columns]
        rows.append([method, *(show(cell) if len(cell) else "" for cell in cells)])
    return markdown(rows, [corner, *columns])


def _plot(runs: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    runs = runs[runs.method.str.startswith(_PLOTTED)]
    runs = runs.assign(labels=runs.protocol.astype(int))
    colours = {method: f"C{number}" for number, method in enumerate(runs.method.unique())}
    panels = figure.subplots(1, runs.dataset.nunique(), squeeze=False)[0]
    for axes, (name, own) in zip(panels, runs.groupby("dataset", sort=False), strict=True):
        for method, scores in own.groupby("method", sort=False):
            mean = 100 * scores.groupby("labels").accuracy.mean()
            style = ".--" if method.startswith("peer") else "o-"
            axes.plot(mean, style, color=colours[method], label=method)
        axes.set(title=name, xscale="log", xlabel="labels a class", ylabel="test accuracy, %")
        axes.set_xticks(mean.index, mean.index)
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
