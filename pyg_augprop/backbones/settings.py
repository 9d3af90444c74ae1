"""The ``backbone`` and ``views`` settings. See ``docs/trainer.md``."""

import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from pyg_augprop.checks import check_choice, check_positive
from pyg_augprop.paths import CONF_DIR

PIXELS = "pixels"


@dataclass
class BackboneSettings:
    name: str = PIXELS
    size: int | None = None
    pretrained: bool = True
    weights: str | None = None
    precision: str = "auto"
    batch_size: int | None = None
    white: float | None = None
    inner_layers: bool = True

    def __post_init__(self) -> None:
        check_choice("backbone.precision", self.precision, ("auto", "float32", "bfloat16"))
        if self.size is not None and not 1 <= self.size <= 2048:
            raise ValueError(f"backbone.size must be from 1 to 2048 (got {self.size})")
        if self.batch_size is not None:
            check_positive(**{"backbone.batch_size": self.batch_size})
        if self.white is not None and not 0 <= self.white <= sys.float_info.max:
            raise ValueError(f"backbone.white must be finite and not negative (got {self.white})")
        if self.weights is not None and not self.weights.endswith(".safetensors"):
            raise ValueError(f"backbone.weights must be a .safetensors file (got {self.weights})")

    def check_weights(self) -> None:
        if self.weights is not None and not Path(self.weights).is_file():
            raise FileNotFoundError(f"backbone.weights={self.weights} does not exist")


def backbone_named(name: str) -> BackboneSettings:
    """Returns the settings of one of the trainer's backbones, or of any timm model."""
    presets = {path.stem: path for path in (CONF_DIR / "backbone").glob("*.yaml")}
    preset = yaml.safe_load(presets[name].read_bytes()) if name in presets else {"name": name}
    return BackboneSettings(**preset)


@dataclass
class ViewSettings:
    count: int = 2
    min_area: float = 0.6
    flip: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.count <= 64:
            raise ValueError(f"views.count must be from 0 to 64 (got {self.count})")
        if not 0 < self.min_area <= 1:
            raise ValueError(f"views.min_area must be above 0 and at most 1 (got {self.min_area})")
