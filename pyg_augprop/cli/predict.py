"""Applies a saved model to new examples."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import cast

from omegaconf import DictConfig, OmegaConf

from pyg_augprop.backbones.base import Encoder
from pyg_augprop.cli.config import PredictConfig
from pyg_augprop.data.embeddings_file import is_sparse_file
from pyg_augprop.data.file_kinds import is_embeddings_file
from pyg_augprop.evaluation.predictions import csv_of
from pyg_augprop.machine import CPU, pick_device
from pyg_augprop.model import load_model
from pyg_augprop.run_folder import RUN_FILES
from pyg_augprop.storage import check_writable, write_atomically

log = logging.getLogger(__name__)


def run(composed: DictConfig) -> None:
    if missing := OmegaConf.missing_keys(composed):
        raise ValueError(f"Give {' and '.join(f'{key}=PATH' for key in sorted(missing))}")
    config = cast(PredictConfig, OmegaConf.to_object(composed))
    source, output = Path(config.input).expanduser(), Path(config.output).expanduser()
    of_a_run = output.name in RUN_FILES and output.with_name("model.json").exists()
    if output.exists() and (of_a_run or output.resolve() == source.resolve()):
        raise FileExistsError(f"{output} is the input, or a file of a run. Choose another output.")
    if output.exists() and not config.overwrite:
        raise FileExistsError(f"{output} exists. Choose another output, or pass overwrite=true.")
    if not source.exists():
        raise FileNotFoundError(f"The input {source} does not exist")
    check_writable(output.parent)
    device = pick_device(config.device)
    is_embedded = is_embeddings_file(source) and not is_sparse_file(source)
    model = load_model(config.model, backbone=not is_embedded)
    encoder = model.backbone if isinstance(model.backbone, Encoder) else None
    log.info(f"Device: {encoder.to(device).device if encoder else CPU}")
    predictions = model.predict(source, config.cache(), **asdict(config.data))
    write_atomically(output, csv_of(predictions))
    print(f"Wrote {predictions.confidence.count():,} predictions to {output}")
