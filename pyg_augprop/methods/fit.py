"""The one way in to every method."""

import torch

from pyg_augprop.functional.checks import full_precision
from pyg_augprop.methods.augprop import fit_augprop
from pyg_augprop.methods.base import Fit, Pool
from pyg_augprop.methods.graph_only import fit_harmonic, fit_pseudo_label
from pyg_augprop.methods.laplacian import fit_laplacian
from pyg_augprop.methods.limits import check_job
from pyg_augprop.methods.probe import Probe, fit_probe
from pyg_augprop.methods.settings import GraphSettings, Settings

_METHODS = {
    "augprop": fit_augprop,
    "laplacian": fit_laplacian,
    "harmonic": fit_harmonic,
    "pseudo_label": fit_pseudo_label,
}
_SMALLEST_POOL = 30


def fit_pool(pool: Pool, settings: Settings, graph: GraphSettings, seed: int) -> tuple[Fit, Probe]:
    """Fits the probe, and the method from it."""
    views = 0 if pool.views is None else len(pool.views)
    rows, dim = pool.x.shape
    check_job(rows, dim, views, pool.num_classes, settings, graph, in_memory=True)
    with torch.inference_mode(False), torch.enable_grad(), full_precision(pool.x):
        probe = fit_probe(pool, settings, seed)
        return fit_method(probe, settings, graph, seed), probe


def fit_method(probe: Probe, settings: Settings, graph: GraphSettings, seed: int) -> Fit:
    """Fits the method that the settings name, or returns the probe where no graph can help."""
    if settings.name == "probe":
        return probe.fit()
    x, folds = probe.mean_view, probe.folds
    obstacles = {
        "There is only one class": len(folds.counts) == 1,
        "Every example has a label": len(folds.rows) == len(x),
        "The pool is too small for a graph": len(x) < _SMALLEST_POOL,
        "The embeddings are all the same": not probe.normalizer.scale.any(),
    }
    if obstacle := next((text for text, applies in obstacles.items() if applies), None):
        fit = probe.fit()
        fit.notes.append(f"{obstacle}, so this is the probe.")
        return fit
    fit = _METHODS[settings.name](probe, settings, graph, seed)
    if not len(folds.held):
        fit.notes.append("No class has a second label to hold out: confidences are not calibrated.")
    return fit
