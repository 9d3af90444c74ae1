"""A grid of label counts, methods and seeds, which resumes where it stopped."""

import hashlib
import inspect
import json
from contextlib import suppress
from itertools import product
from pathlib import Path

import pandas as pd
import torch.distributed as dist
from tqdm import tqdm

from pyg_augprop.backbones.base import Backbone
from pyg_augprop.cli.config import TrainConfig
from pyg_augprop.data.labels import Labels
from pyg_augprop.data.split import hide_labels
from pyg_augprop.finetune import finetune
from pyg_augprop.methods import Method, Pool, describe
from pyg_augprop.paths import PACKAGE_DIR
from pyg_augprop.result import Result
from pyg_augprop.storage import write_atomically

FILES = ("config.yaml", "results.csv", "results.md", "plots.png", "report.html")


def run_experiment(
    known: Labels,
    pool: Pool,
    backbone: Backbone | None,
    methods: dict[str, Method],
    config: TrainConfig,
) -> tuple[dict[str, bytes], str]:
    """Returns the files and the tables. Each finished cell is kept in the cache, if it can be."""
    from pyg_augprop.evaluation.experiment_report import experiment_files  # Loads matplotlib.

    if dist.is_initialized():
        raise ValueError("An experiment runs in one process. Its embeddings are now in the cache.")
    grid, runs = config.experiment, []
    folder = config.cache() / "experiments" / _fingerprint(known, pool, methods)
    for amount, seed in tqdm(list(product(grid.labels, grid.seeds)), "Label draws", unit="draw"):
        labels = hide_labels(known, amount, seed)
        for name, method in methods.items():
            key = repr((amount, seed, describe(method), pool.settings, config.encoder, name))
            path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
            try:
                measures = json.loads(path.read_bytes())
            except OSError, ValueError:  # Not run yet, or damaged.
                result = Result(labels, pool, backbone, method=method, seed=seed)
                if config.encoder.finetune and name != "probe":
                    result = finetune(result, config.encoder)
                measures = next(iter(result.metrics.values()))
                measures = {k: v for k, v in measures.items() if not k.startswith("estimated")}
                with suppress(OSError):
                    write_atomically(path, json.dumps(measures).encode())
            runs.append({"method": name, "seed": seed} | measures)
    files = experiment_files(pd.DataFrame(runs).drop_duplicates(["method", "labels", "seed"]))
    return files, files["results.md"].decode()


def _fingerprint(known: Labels, pool: Pool, methods: dict[str, Method]) -> str:
    """Hashes the data and the code that computes a cell, so that no stale cell is reused."""
    test, edges = known.examples.test, known.examples.edges
    said = [known.names, known.groups, known.declared, known.descriptions, test and test.labels]
    digest = hashlib.sha256(json.dumps([*said, known.examples.hidden]).encode())
    graph = (edges.edge_index, edges.edge_weight) if edges else ()
    for tensor in (*pool.raw, *graph, *(test.embeddings() if test else ())):
        digest.update(tensor.contiguous().numpy().data)
    code = {Path(inspect.getfile(type(method))) for method in methods.values()}
    for path in sorted(code.union(PACKAGE_DIR.rglob("*.py"))):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]
