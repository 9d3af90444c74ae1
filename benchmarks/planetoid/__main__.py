"""``python -m benchmarks.planetoid root=FOLDER``: accuracy, time and coverage."""

import re
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import hydra
import pandas as pd
import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from sklearn.model_selection import ParameterGrid
from torch import Tensor
from tqdm import tqdm

from benchmarks.planetoid.entries import ENTRIES, Entry
from benchmarks.planetoid.graphs import Citations
from benchmarks.planetoid.report import write_report
from pyg_augprop.evaluation.measures import accuracy


def evaluate(entry: Entry, graph: Citations, protocol: int | str, seeds: int) -> Iterator[dict]:
    """Tunes on validation labels: on each split, or for a network on the first alone."""
    grid = list(ParameterGrid(entry.grid))

    def attempt(settings: dict, seed: int, y: Tensor, valid: Tensor) -> tuple[dict, Tensor, float]:
        torch.manual_seed(seed)
        start = time.process_time()
        label = entry.run(graph, y, *([valid] if entry.trained else []), **settings)
        return settings, label, time.process_time() - start

    for seed in range(seeds if entry.trained or protocol != "public" else 1):
        y, valid, test = graph.split(protocol, seed)
        attempts = [attempt(settings, seed, y, valid) for settings in grid]
        settings, label, seconds = max(attempts, key=lambda done: accuracy(done[1], valid))
        grid = [settings] if entry.trained else grid
        coverage = float((label >= 0).float().mean())
        scores = {"accuracy": accuracy(label, test), "validation": accuracy(label, valid)}
        yield scores | {"seed": seed, "coverage": coverage, "seconds": seconds} | settings


@hydra.main(".", "config", version_base="1.3")
def main(config: DictConfig) -> None:
    torch.set_num_threads(1)
    folder, rows = Path(HydraConfig.get().runtime.output_dir), []
    entries = {name: entry for name, entry in ENTRIES.items() if re.search(config.methods, name)}
    for name in config.datasets:
        graph = Citations(Path(config.root), name)
        for protocol, (method, entry) in tqdm(
            list(product(config.protocols, entries.items())), name
        ):
            if (entry.features and graph.x is None) or (entry.public_only and protocol != "public"):
                continue
            cell = {"dataset": name, "protocol": str(protocol), "method": method}
            rows += [cell | row for row in evaluate(entry, graph, protocol, config.seeds)]
            pd.DataFrame(rows).to_csv(folder / "results.csv", index=False)
    write_report(pd.DataFrame(rows), folder)


if __name__ == "__main__":
    main()
