"""The settings of a run that goes on from an earlier one."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from pyg_augprop.cli.config import TrainConfig
from pyg_augprop.run_folder import settle
from pyg_augprop.settings import METHOD_FIELDS, parameters


def inherit(config: DictConfig, overridden: list[str]) -> DictConfig:
    """Returns the earlier run's settings, under those that the command line names."""
    settle(folder := Path(config.previous).expanduser())
    is_run = (folder / "labels.json").is_file() or (folder / "model.json").is_file()
    if not (is_run and (folder / "config.yaml").is_file()):
        raise FileNotFoundError(f"previous={folder} is not the folder of a finished run")
    try:
        stored: dict[str, Any] = yaml.safe_load((folder / "config.yaml").read_bytes())
        method, data = stored["method"], stored["data"]
        # What is kept of the graph and the method is what each of them used.
        graph = stored.pop("graph")
        stored["graph"] = {key: graph[key] for key in ("k", "rho", "backend")}
        if "_target_" not in method:
            used = ("name", *parameters(METHOD_FIELDS[method["name"]]))
            stored["method"] = {k: v for k, v in (graph | method).items() if k in used}
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{folder / 'config.yaml'} is damaged: {error!r}") from error
    if (folder / "labels.json").exists():
        data["labels_file"] = stored["classes"] = None  # They come with the run's labels.
        if "labels" in overridden:
            raise ValueError("labels= draws new labels, but previous= keeps the earlier run's")

    merged = OmegaConf.merge(OmegaConf.structured(TrainConfig), stored)
    for key in sorted(["previous", "overwrite", *overridden], key=len):  # Groups come first.
        OmegaConf.update(merged, key, OmegaConf.select(config, key), merge=False)
    assert isinstance(merged, DictConfig)
    return merged
