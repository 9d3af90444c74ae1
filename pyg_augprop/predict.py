"""``python -m pyg_augprop.predict model=RUN_DIR input=PATH output=FILE.csv``."""

from typing import cast

import hydra
from omegaconf import DictConfig, OmegaConf

from pyg_augprop.pipeline.apply import predict
from pyg_augprop.pipeline.command import reporting, short_errors
from pyg_augprop.pipeline.config import CONF_DIR, PredictConfig


@hydra.main(str(CONF_DIR), "predict", version_base="1.3")
def main(config: DictConfig) -> None:
    with short_errors(), reporting():
        if missing := OmegaConf.missing_keys(config):
            raise ValueError(f"Give {' and '.join(f'{key}=PATH' for key in sorted(missing))}")
        predict(cast(PredictConfig, OmegaConf.to_object(config)))


if __name__ == "__main__":
    main()
