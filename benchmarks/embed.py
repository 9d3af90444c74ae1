"""Writes the embeddings file that the benchmarks take, from train/CLASS beside test/CLASS."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pyg_augprop.backbones.image import ImageBackbone
from pyg_augprop.backbones.settings import ViewSettings, backbone_named
from pyg_augprop.data.folder import read_folder
from pyg_augprop.data.labels import Labels, by_row
from pyg_augprop.data.sources import gather
from pyg_augprop.fitting import embed
from pyg_augprop.machine import pick_device
from pyg_augprop.paths import default_cache


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--backbone", default="dinov2_small")
    parser.add_argument("--size", type=int, default=224)
    options = parser.parse_args()
    settings = replace(backbone_named(options.backbone), size=options.size)
    backbone = ImageBackbone(settings).to(pick_device())
    pool = embed(read_folder(options.folder, False), backbone, ViewSettings(), default_cache())
    labels, (x, *views) = gather(Labels(pool), []), pool.embeddings()
    arrays = {"x": x, "y": labels.class_ids(), "views": torch.stack(views)}
    if test := pool.test:
        arrays |= {
            "x_test": test.embeddings()[0],
            "y_test": labels.class_ids(by_row(test.labels), test),
        }
    np.savez(options.output, **arrays)


if __name__ == "__main__":
    main()
