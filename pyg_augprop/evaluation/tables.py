"""Results as text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from tabulate import tabulate

_PERCENTAGES = {
    "test_accuracy": "test accuracy",
    "transductive_accuracy": "transductive accuracy",
    "gap": "gap",
    "head_gap": "gap, head alone",
    "calibration_error": "calibration error",
    "cut_proxy": "cut proxy",
    "cut_coverage": "weight that it covers",
}


def markdown(rows: Sequence[Sequence[Any]], header: Sequence[str]) -> str:
    return tabulate(rows, header, tablefmt="github", disable_numparse=True)


def mean_and_spread(values: Sequence[float]) -> str:
    """Formats shares as a mean and a standard deviation, in points."""
    spread = f" ± {100 * np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{100 * np.mean(values):.1f}{spread}"


def paired_difference(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Formats the mean difference and its 95% t interval, in points."""
    difference = 100 * np.subtract(ours, theirs)
    mean, count = difference.mean(), len(difference)
    if count < 2:
        return f"{mean:+.1f}"
    half = stats.t.ppf(0.975, count - 1) * difference.std(ddof=1) / math.sqrt(count)
    return f"{mean:+.1f} [{mean - half:+.1f}, {mean + half:+.1f}]"


def run_table(metrics: dict[str, dict[str, Any]]) -> tuple[list[list[str]], list[str]]:
    """Returns the rows and header that compare one run's methods, without the empty rows."""
    formats = {
        key: (f"{name}, %", lambda v: f"{100 * v:.1f}") for key, name in _PERCENTAGES.items()
    }
    formats = {
        "estimated_accuracy": (
            "cross-validated accuracy, %",
            lambda v: "{:.1f} ({:.1f} to {:.1f})".format(*(100 * v[key] for key in v)),
        ),
        **formats,
        "scaled_residual": ("scaled residual", "{:.1f}".format),
        "encoder_flops": ("encoder GFLOPs", lambda v: f"{v / 1e9:,.1f}"),
        "flops": ("graph and head GFLOPs", lambda v: f"{v / 1e9:,.2f}"),
    }
    rows = [
        [name, *("" if entry[key] is None else show(entry[key]) for entry in metrics.values())]
        for key, (name, show) in formats.items()
    ]
    return [row for row in rows if any(row[1:])], ["", *metrics]
