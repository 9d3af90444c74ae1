"""The parts of one run's HTML report."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy.special import betaincinv
from torch import Tensor

from pyg_augprop.data.labels import AUDIT
from pyg_augprop.evaluation.acceptance import RISK
from pyg_augprop.evaluation.cards import card
from pyg_augprop.evaluation.evidence import Evidence
from pyg_augprop.evaluation.page import render, script
from pyg_augprop.evaluation.predictions import GIVEN
from pyg_augprop.evaluation.summary import Findings
from pyg_augprop.evaluation.tsne import tsne
from pyg_augprop.functional.sampling import sample, seeded

if TYPE_CHECKING:
    from pyg_augprop.result import Result

_MAP_POINTS = 1000
_MATRIX_CLASSES = 25
_CLUSTERS, _CLUSTER_CARDS = 12, 7
_CURVE_POINTS = 200


def run_page(
    result: Result, asked: pd.DataFrame, form: dict[str, Any], precision: float | None
) -> bytes:
    return render(
        "run.html",
        **result.findings(precision)._asdict(),
        **form,
        script=script("labelling.js"),
        colour=colour,
        **result.figures(hidden=asked.index[asked.reason == AUDIT].tolist()),
        unreadable=result.examples.causes()[:100],
    )


def notebook_view(found: Findings) -> str:
    step = "Next: fill in the labels of asked = result.review(), and call result.update(asked)."
    found = found._replace(lines=[*found.lines, step])
    return render("notebook.html", **found._asdict(), colour=colour).decode()


def figures(result: Result, hidden: list[int]) -> dict[str, Any]:
    """Returns what ``figures.html`` draws. It tells nothing of the hidden rows of the input."""
    examples, classes, rows = result.examples, result.model.classes, result.examples.readable_rows()
    (prob, status), shown = result.judged(result.fitted), torch.from_numpy(~np.isin(rows, hidden))
    points = embedding_map(result.space(), prob.argmax(dim=1), status == GIVEN)
    return {
        "matrix": confusion(result.checks.truth, result.checks.predicted, classes),
        "curve": precision_curve(result.trust.sample()),
        "points": [point for point in points if shown[point["row"]]],
        "ids": [examples.ids[row] for row in rows],
        "classes": classes,
        "clusters": [
            (len(group), [card(examples, rows[r]) for r in group[shown[group]][:_CLUSTER_CARDS]])
            for group in result.new_classes()[:_CLUSTERS]
        ],
    }


def precision_curve(sample: Evidence) -> dict[str, Any]:
    """Returns the precision of ever more of the most confident answers, and its lower bound."""
    right = sample.right[sample.confidence.argsort(descending=True, stable=True)].cumsum(0).numpy()
    count = np.unique(np.linspace(1, len(right), min(len(right), _CURVE_POINTS)).astype(int))
    hits = right[count - 1]
    low = np.nan_to_num(betaincinv(hits, count - hits + 1, RISK))
    points = zip(count / max(1, len(right)), hits / count, low, strict=True)
    return {"points": list(points), "answers": len(right)}


def colour(number: int) -> str:
    """Steps round the hue circle by the golden angle, so that early classes differ most."""
    return f"hsl({number * 137.5 % 360:.0f} 70% {(42, 60, 30)[number % 3]}%)"


def embedding_map(space: Tensor, label: Tensor, given: Tensor) -> list[dict[str, Any]]:
    """Returns a t-SNE of a sample, from 0 to 1, with the labelled points last."""
    order = sample(len(space), len(space), seeded(0), space.device)
    is_given = given[order]
    shown = order[is_given][: _MAP_POINTS // 5]
    rows = torch.cat([order[~is_given][: _MAP_POINTS - len(shown)], shown])
    if len(shown) == len(rows):
        rows = order[:_MAP_POINTS]
    points = space[rows].cpu()
    if len(rows) < 5 or (points == points[0]).all():
        return []
    places = tsne(points).numpy()
    places = (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1e-9)
    return [
        {"row": row, "x": x, "y": y, "label": int(label[row]), "given": bool(given[row])}
        for row, (x, y) in zip(rows.tolist(), places.tolist(), strict=True)
    ]


def confusion(truth: Tensor, predicted: Tensor, classes: list[str]) -> dict[str, Any]:
    """Returns the confusion matrix, cut to the classes with the most errors if there are many."""
    known = (truth >= 0) & (truth < len(classes))
    truth, predicted = truth[known].cpu(), predicted[known].cpu()
    wrong = truth != predicted
    errors = torch.cat([truth[wrong], predicted[wrong]]).bincount(minlength=len(classes))
    order = errors.argsort(descending=True, stable=True)
    kept = order[torch.isin(order, torch.cat([truth, predicted]))][:_MATRIX_CLASSES].sort().values
    counts = [predicted[truth == c].bincount(minlength=len(classes))[kept].tolist() for c in kept]
    return {"names": [classes[c] for c in kept], "counts": counts}
