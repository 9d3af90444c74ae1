"""A grid of label counts, methods and seeds, which resumes where it stopped."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import product

import pandas as pd
import torch.distributed as dist
from tqdm import tqdm

from pyg_augprop.pipeline.config import PACKAGE_DIR, TrainConfig
from pyg_augprop.pipeline.outcome import Source
from pyg_augprop.pipeline.stages import fit_baseline, fit_from, measuring_graph, score
from pyg_augprop.storage import write_atomically


def run_experiment(source: Source, config: TrainConfig) -> tuple[dict[str, bytes], str]:
    """Returns the files and the tables. Each finished cell is kept in the cache."""
    from pyg_augprop.evaluation.experiment_report import experiment_files  # Loads matplotlib.

    if dist.is_initialized():
        raise ValueError("An experiment runs in one process. Its embeddings are now in the cache.")
    grid, runs, plain_graph = config.experiment, [], None
    folder = config.cache() / "experiments" / _fingerprint(source)
    for labels, seed in tqdm(list(product(grid.labels, grid.seeds)), "Label draws", unit="draw"):
        draw = replace(config, labels=labels, seed=seed)
        baseline = cache(partial(fit_baseline, source, draw))
        for name in dict.fromkeys(["probe", *grid.methods]):
            cell = replace(draw, method=grid.settings_of(name, config.method))
            path = folder / f"{_cell_key(cell)}.json"
            result = None
            with suppress(FileNotFoundError, ValueError):  # Not run yet, or damaged.
                result = json.loads(path.read_bytes())
            if result is None:
                outcome = baseline() if name == "probe" else fit_from(baseline(), source, cell)
                plain_graph = plain_graph or measuring_graph(baseline(), cell)
                result = score(outcome, outcome.fit.graph or plain_graph, cell.method.gamma)
                write_atomically(path, json.dumps(result).encode())
            runs.append({"method": name, "seed": seed} | result)
    files = experiment_files(pd.DataFrame(runs).drop_duplicates(["method", "labels", "seed"]))
    return files, files["results.md"].decode()


def _fingerprint(source: Source) -> str:
    """Hashes the data and the code that computes a cell, so that no stale cell is reused."""
    digest = hashlib.sha256()
    for examples in filter(None, (source.dataset.pool, source.dataset.test)):
        digest.update(json.dumps(examples.labels).encode())
        for tensor in (examples.x, examples.views):
            digest.update(b"" if tensor is None else tensor.contiguous().numpy().data)
    for path in sorted(PACKAGE_DIR.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


def _cell_key(cell: TrainConfig) -> str:
    settings = asdict(cell)
    used = [settings[key] for key in ("labels", "seed", "method", "graph", "encoder", "views")]
    return hashlib.sha256(json.dumps(used).encode()).hexdigest()[:24]
