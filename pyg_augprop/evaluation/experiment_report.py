"""An experiment's tables and plots."""

import io
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyg_augprop.evaluation.page import data_url, render
from pyg_augprop.evaluation.tables import markdown, mean_and_spread, paired_difference

Table = tuple[list[list[str]], list[str]]

_SHARES = {
    "test_accuracy": "Test accuracy, %",
    "transductive_accuracy": "Transductive accuracy, %",
    "gap": "Transductive minus test accuracy, points",
    "calibration_error": "Calibration error on the test set, %",
    "cut_proxy": "Cut proxy, %",
    "cut_coverage": "Edge weight that the cut proxy covers, %",
}


def experiment_files(runs: pd.DataFrame) -> dict[str, bytes]:
    """Returns the report and the tables for one row of measures a method, label count and seed."""
    tables = _tables(runs)
    text = "\n\n".join(f"{title}\n\n{markdown(*table)}" for title, table in tables.items())
    figure = _plots(runs)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    page = render("experiment.html", tables=tables, plots=data_url(png.getvalue(), "image/png"))
    flat = runs.drop(columns=["loss_curve", "chosen", "notes"])
    return {
        "plots.png": png.getvalue(),
        "report.html": page,
        "results.csv": flat.to_csv(index=False).encode(),
        "results.md": (text + "\n").encode(),
    }


def fitted_constant(runs: pd.DataFrame) -> float:
    """Fits ``transductive error - cut proxy = C / labels`` by least squares."""
    runs = runs.dropna(subset="scaled_residual")
    if runs.empty:
        return np.nan
    return float(np.average(runs.scaled_residual.astype(float), weights=runs.labels**-2.0))


def _tables(runs: pd.DataFrame) -> dict[str, Table]:
    counts = sorted(runs.labels.unique())

    def table(key: str, cell: Callable[[pd.Series, int], str], with_probe: bool = True) -> Table:
        rows = []
        for method, own in runs.groupby("method", sort=False):
            values = [own[own.labels == n].set_index("seed")[key].dropna() for n in counts]
            cells = [cell(v, n) if len(v) else "" for v, n in zip(values, counts, strict=True)]
            rows += [[str(method), *cells]] if with_probe or method != "probe" else []
        return rows, ["labels", *(f"{n:,}" for n in counts)]

    probe = runs[runs.method == "probe"].set_index(["labels", "seed"]).test_accuracy
    tables = {
        f"{title} (mean ± standard deviation)": table(key, lambda v, _: mean_and_spread(list(v)))
        for key, title in _SHARES.items()
    }
    gain = table(
        "test_accuracy", lambda v, n: paired_difference(list(v), list(probe[n][v.index])), False
    )
    tables["Test accuracy minus the probe's, points (paired, with 95% intervals)"] = gain
    tables["Scaled residual"] = table("scaled_residual", lambda v, _: f"{v.mean():.0f}")
    tables["Encoder TFLOPs"] = table("encoder_flops", lambda v, _: f"{v.mean() / 1e12:.1f}")
    tables["Graph and head TFLOPs"] = table("flops", lambda v, _: f"{v.mean() / 1e12:.3f}")
    return {title: table for title, table in tables.items() if any(any(r[1:]) for r in table[0])}


def _plots(runs: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    accuracy, loss, gap, cut, residual, cost = figure.subplots(2, 3).flat
    counts = sorted(runs.labels.unique())
    middle = counts[(len(counts) - 1) // 2]

    def against_labels(axes: Axes, values: pd.Series, **style: str) -> None:
        grouped = values.astype(float).groupby(runs.labels)
        axes.errorbar(grouped.mean().index, grouped.mean(), grouped.std(), fmt="o", **style)  # type: ignore[arg-type]
        axes.set(xscale="log", xlabel="labels")
        axes.set_xticks(counts, [f"{n:,}" for n in counts])
        axes.minorticks_off()

    has_encoder = runs.encoder_flops.notna().all()
    # For given embeddings, the images that would have been encoded stand in for FLOPs.
    by_probe = runs[runs.method == "probe"].groupby("labels").encoder_passes.mean()
    for number, (method, own) in enumerate(runs.groupby("method", sort=False)):
        colour = "black" if method == "probe" else f"C{number - 1}"
        style = {"color": colour, "linestyle": "-", "label": str(method)}
        against_labels(accuracy, own.test_accuracy * 100, **style)
        against_labels(gap, own.gap * 100, **style)
        against_labels(cut, own.cut_proxy * 100, **style)
        against_labels(cut, own.cut_coverage * 100, color=colour, linestyle=":")
        against_labels(cost, own.encoder_passes / own.labels.map(by_probe), **style)
        style["label"] = f"C = {fitted_constant(own):.0f}"
        against_labels(residual, own.scaled_residual, **style)
        run = own[own.labels == middle].iloc[0]
        flops, values = np.array(run.loss_curve).T
        loss.plot(flops + (run.encoder_flops if has_encoder else 0), values, ".-", color=colour)

    accuracy.set_title(_SHARES["test_accuracy"])
    gap.set_title(_SHARES["gap"])
    cut.set_title("Cut proxy (solid) and weight covered (dotted), %")
    residual.set_title("Scaled residual, and the fitted C")
    cost.set(title="Encoder cost over the probe's", ylim=(0, None))
    scope = "encoder included" if has_encoder else "embeddings given"
    loss.set(title=f"Supervised loss at {middle:,} labels", xscale="log", xlabel=f"FLOPs, {scope}")
    accuracy.legend()
    residual.legend()
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return figure
