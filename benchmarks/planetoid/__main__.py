"""``python -m benchmarks.planetoid root=FOLDER``: accuracy and coverage."""

import re
from itertools import product
from pathlib import Path

import hydra
import pandas as pd
import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from tqdm import tqdm

from benchmarks.planetoid.cells import cell
from benchmarks.planetoid.entries import ENTRIES
from benchmarks.planetoid.graphs import Citations
from benchmarks.planetoid.report import write_report


@hydra.main(".", "config")
def main(config: DictConfig) -> None:
    torch.set_num_threads(1)
    methods, cells = [name for name in ENTRIES if re.search(config.methods, name)], []
    for name in config.datasets:
        graph = Citations(Path(config.root), name)
        for protocol, method in tqdm(list(product(config.protocols, methods)), name):
            entry = ENTRIES[method]
            if (entry.features and graph.x is None) or (entry.public_only and protocol != "public"):
                continue
            rows = cell(method, graph, protocol, config.seeds, Path(config.cache))
            cells.append(rows.assign(dataset=name, protocol=str(protocol), method=method))
    write_report(pd.concat(cells), Path(HydraConfig.get().runtime.output_dir))


if __name__ == "__main__":
    main()
