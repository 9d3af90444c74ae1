"""Ours, frozen and fine-tuned, against SetFit on the same encoder and labels."""

import argparse
import logging
import time
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import Memory

from pyg_augprop import fit
from pyg_augprop.backbones.base import backbone_class
from pyg_augprop.backbones.settings import backbone_named
from pyg_augprop.evaluation.tables import markdown, mean_and_spread

#: The pairs of each kind for each label, as in SetFit's paper. Its library's default is every
#: pair, which takes days on a CPU for 77 classes.
ITERATIONS = 20


def ours(pool, labels, test, seed, backbone, finetune=False):
    """Like `setfit`, returns predictions for the pool and for the test texts."""
    with TemporaryDirectory() as empty_cache:
        result = fit(pool, labels, backbone=backbone, seed=seed, cache_dir=empty_cache)
    result = result.finetune() if finetune else result
    return result.predictions.label, result.predict(test).label


def setfit(pool, labels, test, seed, backbone, max_steps):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    given = pd.DataFrame({"text": pool, "label": labels}).dropna()
    model = SetFitModel.from_pretrained(backbone_named(backbone).name, device="cpu")
    steps = 2 * ITERATIONS * len(given) / TrainingArguments.batch_size[0]
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        arguments = TrainingArguments(
            folder,
            num_iterations=ITERATIONS,
            max_steps=max_steps if 0 < max_steps < steps else -1,
            seed=seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        Trainer(model, arguments, Dataset.from_pandas(given, preserve_index=False)).train()
    return model.predict(pool), model.predict(test)


WAYS = {"setfit": setfit, "ours": ours, "tuned": partial(ours, finetune=True)}


def measure(path: Path, way: str, shots: int, seed: int, **settings) -> dict[str, float]:
    table = pd.read_csv(path)
    pool, test = table[table.split == "pool"], table[table.split == "test"]
    drawn = pool.sample(frac=1, random_state=seed).groupby("label").head(shots)
    labels = [drawn.label.get(row) for row in pool.index]
    start = time.process_time()
    found = WAYS[way](pool.text.tolist(), labels, test.text.tolist(), seed, **settings)[1]
    seconds = time.process_time() - start
    return {"accuracy": np.mean(np.array(found) == test.label.to_numpy()), "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="has SET.csv, with text, label and split")
    parser.add_argument("cache", type=Path, help="keeps finished cells, in a folder for each way")
    parser.add_argument("--sets", nargs="+", default=["banking77", "agnews", "trec", "sst2"])
    parser.add_argument("--ways", nargs="+", default=list(WAYS), choices=WAYS)
    parser.add_argument("--backbone", default="minilm")
    parser.add_argument("--shots", type=int, default=8, help="labels a class")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--max-steps", type=int, default=0, help="cuts SetFit's training short")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    backbone_class("text")  # No way pays for the imports.
    if "setfit" in options.ways:
        import_module("setfit")

    cells = []
    for name in options.sets:
        for way in options.ways:
            kept = Memory(options.cache / way, verbose=0).cache(measure)
            settings = {"backbone": options.backbone}
            settings |= {"max_steps": options.max_steps} if way == "setfit" else {}
            for seed in options.seeds:
                cell = kept(options.folder / f"{name}.csv", way, options.shots, seed, **settings)
                cells.append({"set": name, "way": way, "seed": seed} | cell)
    table = pd.DataFrame(cells)
    means = table.groupby(["way", "seed"], as_index=False)[["accuracy", "seconds"]].mean()
    rows = []
    for name, part in pd.concat([table, means.assign(set="mean")]).groupby("set", sort=False):
        ways = [part[part.way == way] for way in options.ways]
        accuracies = [mean_and_spread(way.accuracy.tolist()) for way in ways]
        rows.append([name, *accuracies, *(f"{way.seconds.mean():.0f}" for way in ways)])
    print(markdown(rows, ["set", *options.ways, *(f"{way}, CPU s" for way in options.ways)]))


if __name__ == "__main__":
    main()
