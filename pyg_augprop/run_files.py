"""The files of a run's folder. ``docs/files.md`` describes each."""

import json
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import yaml

from pyg_augprop.backbones.base import Encoder
from pyg_augprop.data.sources import to_json
from pyg_augprop.evaluation.labelling import labelling
from pyg_augprop.evaluation.predictions import csv_of
from pyg_augprop.evaluation.report import run_page
from pyg_augprop.methods import describe

if TYPE_CHECKING:
    from pyg_augprop.result import Result


def run_files(
    result: Result,
    folder: str,
    review: int,
    with_report: bool = True,
    settings: dict[str, Any] | None = None,
    precision: float | None = None,
) -> dict[str, bytes]:
    """Returns the files by name.

    Args:
        folder: Where they will lie, as the next command should name it.
        settings: The trainer's, if it made the result.
    """
    asked, examples = result.ask(review), result.examples
    plain = json.loads(json.dumps(settings or _settings(result), default=_plain))
    files = result.fit_files(precision) | {
        "config.yaml": yaml.safe_dump(plain, sort_keys=False).encode(),
        "labels.json": to_json(result.labels),
        "review.csv": csv_of(asked),
    }
    if unreadable := examples.causes():
        files["unreadable.csv"] = csv_of(pd.DataFrame(unreadable, columns=["id", "cause"]))
    if with_report:
        form = labelling(result.labels, asked, folder, in_python=settings is None)
        files["report.html"] = run_page(result, asked, form, precision)
    return files


def _settings(result: Result) -> dict[str, Any]:
    """Returns the trainer's settings for a fit that was made in Python."""
    examples, backbone = result.examples, result.backbone
    data = {"name": "embeddings", "root": examples.root} | asdict(result.labels.settings)
    settings: dict[str, Any] = {"data": data}
    if examples.images is not None:
        data["name"], settings["views"] = "folder", examples.view_settings
    elif examples.kind == "text" or (examples.kind == "columns" and (backbone or examples.root)):
        data["name"], settings["views"] = "table", {"count": 0}
        data["text_column" if examples.kind == "text" else "feature_columns"] = examples.columns
    if isinstance(backbone, Encoder):
        settings["backbone"] = backbone.settings
        settings |= {"encoder": backbone.schedule} if backbone.schedule else {}
    rest = {"method": describe(result.method), "graph": result.pool.settings, "seed": result.seed}
    return settings | rest


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if hasattr(value, "items"):
        return dict(value.items())
    return value.tolist() if hasattr(value, "tolist") else str(value)
