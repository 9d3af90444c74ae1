"""Time and peak memory of the trainer's command as the pool and the class count grow."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import load, parser
from pyg_augprop import knn_graph


def grow(x: Tensor, y: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Makes more points, each between a real one and two of its neighbours."""
    if size <= len(x):
        return x[:size], y[:size]
    neighbours, rows = knn_graph(x, 20)[0].view(len(x), 20), torch.arange(size) % len(x)
    out = x[rows]
    for part, origin in zip(out.split(10_000), rows.split(10_000), strict=True):
        for _ in range(2):
            other = x[neighbours[origin, torch.randint(20, origin.shape)]]
            part.lerp_(other, 0.5 * torch.rand(len(part), 1))
    return out, y[rows]


def blobs(size: int, dim: int, classes: int) -> tuple[Tensor, Tensor]:
    y = torch.arange(size) % classes
    return 0.35 * torch.randn(classes, dim)[y] + torch.randn(size, dim), y


def run(x: Tensor, y: Tensor, labels: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/x.npz", x=x, y=y)
        settings = ["data=embeddings", f"data.root={folder}/x.npz", f"labels={labels}"]
        command = [sys.executable, "-m", "pyg_augprop.train", *settings, f"hydra.run.dir={folder}"]
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        log = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise RuntimeError(log)
        metrics = json.loads(Path(folder, "metrics.json").read_bytes())
    recall = re.search(r"recall ([\d.]+)", log)
    return [
        *(f"{count:,}" for count in (len(x), int(y.max()) + 1, labels)),
        f"{seconds:.0f}",
        f"{usage.ru_maxrss / 2**20:.1f}",
        f"approximate, recall {recall[1]}" if recall else "exact",
        *(f"{100 * entry['transductive_accuracy']:.1f}" for entry in metrics.values()),
    ]


def main() -> None:
    views, y, _, _ = load(parser(__doc__).parse_args().embeddings)
    x = views[0].clone()
    del views
    torch.manual_seed(0)
    print("| rows | classes | labels | seconds | GiB | search | augprop | probe |")
    print("| --- " * 8 + "|")
    for size in (10_000, 100_000, 1_000_000):
        print("|", " | ".join(run(*grow(x, y, size), labels=500)), "|", flush=True)
    print("|", " | ".join(run(*blobs(50_000, x.size(1), 1000), labels=4000)), "|")


if __name__ == "__main__":
    main()
