"""The benchmark's tables and plot."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pyg_augprop.evaluation.tables import markdown, mean_and_spread

_PLOTTED = ("GNN + penalty + pseudo-labels", "citations + feature graph", "Poisson", "spreading")


def write_report(runs: pd.DataFrame, folder: Path) -> None:
    tables = [f"### {name}\n\n{_table(own)}" for name, own in runs.groupby("dataset", sort=False)]
    (folder / "results.md").write_text("\n\n".join(tables) + "\n", encoding="utf-8")
    print(*tables, f"Results are in {folder}", sep="\n\n")
    if len(drawn := runs[runs.protocol != "public"]):
        _plot(drawn).savefig(folder / "planetoid.png", dpi=90)


def _table(runs: pd.DataFrame) -> str:
    protocols, rows = list(runs.protocol.unique()), []
    for method, own in runs.groupby("method", sort=False):
        cells = [own[own.protocol == protocol] for protocol in protocols]
        scores = [mean_and_spread(list(cell.accuracy)) if len(cell) else "" for cell in cells]
        coverage = " / ".join(f"{100 * cell.coverage.mean():.0f}" for cell in cells if len(cell))
        coverage = "100" if (own.coverage > 0.995).all() else coverage
        rows.append([method, *scores, coverage, f"{own.seconds.median():.2f}"])
    return markdown(rows, ["labels a class", *protocols, "coverage, %", "seconds"])


def _plot(runs: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    runs = runs[runs.method.str.startswith(("peer", *_PLOTTED))]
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
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
