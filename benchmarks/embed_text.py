"""Embedding texts, against sentence-transformers' default `encode`: the time and the accuracy."""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import draw
from pyg_augprop import fit
from pyg_augprop.backbones.settings import ViewSettings, backbone_named
from pyg_augprop.backbones.text import TextBackbone
from pyg_augprop.data.labels_file import TableSettings
from pyg_augprop.data.table import from_texts, read_table
from pyg_augprop.evaluation.tables import markdown, mean_and_spread
from pyg_augprop.machine import pick_device

LABELS_A_CLASS = 5


def ours(backbone: TextBackbone, texts: list[str]) -> Tensor:
    return backbone.embed_examples(from_texts(texts), ViewSettings(count=0), None).embeddings()[0]


def theirs(backbone: TextBackbone, texts: list[str]) -> Tensor:
    return torch.from_numpy(backbone.model.encode(texts))


def accuracy(x: Tensor, y: Tensor, seed: int) -> float:
    """Returns the share of the hidden labels that a default fit gets right."""
    given = draw(y, LABELS_A_CLASS * len(y.unique()), seed, equal=True)
    right = torch.tensor(fit(x, given, seed=seed).predictions.label.tolist()) == y
    return float(right[given < 0].float().mean())


def compare(name: str, texts: list[str], y: Tensor, options: argparse.Namespace) -> list[list[str]]:
    settings = replace(backbone_named(name), precision=options.precision)
    backbone = TextBackbone(settings).to(pick_device())
    plain = TextBackbone(replace(settings, inner_layers=False)).to(pick_device())
    ways = {"encode": partial(theirs, plain), "ours": partial(ours, backbone)}
    seconds, x = {way: list[float]() for way in ways}, {}
    clock = time.process_time if options.cpu_time else time.perf_counter
    for run in ways.values():
        run(texts[:64])
    for _ in range(options.repeats):
        for way, run in ways.items():  # In turns, so that both meet the same machine.
            start = clock()
            x[way] = run(texts)
            seconds[way].append(clock() - start)
    return [
        [
            name,
            way,
            "bfloat16" if way == "ours" and backbone.mixed_precision else "float32",
            f"{len(texts) / median(seconds[way]):,.0f}",
            f"{median(seconds['encode']) / median(seconds[way]):.2f}",
            mean_and_spread([accuracy(x[way], y, seed) for seed in range(options.seeds)]),
        ]
        for way in ways
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="with the columns text and label")
    parser.add_argument("--backbones", nargs="+", default=["minilm", "mpnet"])
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rows", type=int, default=2000, help="a random sample of so many")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="in place of the wall clock")
    options = parser.parse_args()
    pool = read_table(options.table, TableSettings(), has_labels=False)
    labelled = [row for row in pool.readable_rows() if pool.labels[row] is not None]
    rows = np.random.default_rng(0).permutation(labelled)[: options.rows]
    y = torch.from_numpy(np.unique([pool.labels[row] for row in rows], return_inverse=True)[1])
    texts = [pool.texts[row] for row in rows]
    table = [row for name in options.backbones for row in compare(name, texts, y, options)]
    print(f"{len(texts):,} texts on {pick_device()}, with {torch.get_num_threads()} threads")
    header = ["model", "way", "precision", "texts a second", "speed"]
    print(markdown(table, [*header, f"accuracy at {LABELS_A_CLASS} labels a class"]))


if __name__ == "__main__":
    main()
