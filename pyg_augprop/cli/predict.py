"""Applies a saved model to new examples."""

import logging
from dataclasses import asdict
from pathlib import Path

from pyg_augprop.backbones.base import Encoder
from pyg_augprop.cli.config import PredictConfig
from pyg_augprop.data.embeddings_file import is_sparse_file
from pyg_augprop.data.file_kinds import is_embeddings_file
from pyg_augprop.evaluation.predictions import csv_of
from pyg_augprop.machine import CPU, pick_device
from pyg_augprop.model import load_model
from pyg_augprop.storage import write_atomically

log = logging.getLogger(__name__)


def run(config: PredictConfig) -> None:
    source, output = Path(config.input).expanduser(), Path(config.output).expanduser()
    device = pick_device(config.device)
    is_embedded = is_embeddings_file(source) and not is_sparse_file(source)
    model = load_model(config.model, backbone=not is_embedded)
    encoder = model.backbone if isinstance(model.backbone, Encoder) else None
    log.info(f"Device: {encoder.to(device).device if encoder else CPU}")
    predictions = model.predict(source, config.cache(), **asdict(config.data))
    write_atomically(output, csv_of(predictions))
    print(f"Wrote {predictions.confidence.count():,} predictions to {output}")
