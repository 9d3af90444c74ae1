"""``python -m pyg_augprop.train``: fits a method and the probe. See ``docs/trainer.md``."""

from pathlib import Path
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from pyg_augprop.pipeline.command import reporting, short_errors
from pyg_augprop.pipeline.config import CONF_DIR, TrainConfig
from pyg_augprop.pipeline.run import train


@hydra.main(str(CONF_DIR), "train", version_base="1.3")
def main(config: DictConfig) -> None:
    with short_errors(), reporting():
        folder = Path(HydraConfig.get().runtime.output_dir)
        train(cast(TrainConfig, OmegaConf.to_object(config)), folder)


if __name__ == "__main__":
    main()
