"""Reads each command's settings, and refuses what needs no torch to be seen as wrong."""

from pathlib import Path
from typing import cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from pyg_augprop.cli.config import PredictConfig, TrainConfig
from pyg_augprop.cli.methods import method_settings
from pyg_augprop.cli.previous import inherit
from pyg_augprop.data.file_kinds import existing
from pyg_augprop.run_folder import RUN_FILES, require_model
from pyg_augprop.storage import check_writable


def train(composed: DictConfig) -> TrainConfig:
    config = _train_settings(composed)
    method_settings(config)
    for path in config.data.files():
        existing(Path(path))
    config.declared()
    if config.data.name in ("cifar10", "folder"):
        config.backbone.check_weights()
    return config


def predict(composed: DictConfig) -> PredictConfig:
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
    require_model(Path(config.model).expanduser())
    return config


def _train_settings(config: DictConfig) -> TrainConfig:
    named = [
        override.partition("=")[0].lstrip("+~") for override in HydraConfig.get().overrides.task
    ]
    if "method._target_" in named and "method" not in named:  # Not the default method's settings.
        own = {key: value for key, value in config.method.items() if f"method.{key}" in named}
        with open_dict(config):
            config.method = own
        named.append("method")
    if config.previous is not None:
        config = inherit(config, named)
    return cast(TrainConfig, OmegaConf.to_object(config))
