"""Settings and their defaults, apart from the code that uses them, so that they load no torch.

Each ``...Fields`` class is the base of the class of that name, which describes and checks them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from pyg_augprop.checks import check_positive

#: The length of a review list: by default, and at most.
REVIEW_ROWS, MAX_ROWS = 160, 5000


@dataclass
class EncoderSettings:
    epochs: int = 1
    fresh_views: bool = False
    finetune: bool = False
    rebuild_every: int = 1
    steps: int = 50
    batch_size: int = 32
    lr: float | None = None

    def __post_init__(self) -> None:
        for name in ("epochs", "rebuild_every", "steps", "batch_size", "lr"):
            if getattr(self, name) is not None:
                check_positive(**{f"encoder.{name}": getattr(self, name)})
        if self.epochs > 1 and not (self.fresh_views or self.finetune):
            raise ValueError(
                "encoder.epochs needs encoder.fresh_views=true or encoder.finetune=true"
            )
        if self.fresh_views and self.epochs == 1:
            raise ValueError("encoder.fresh_views needs encoder.epochs above 1")


@dataclass(frozen=True)
class GraphFields:
    k: int = 10
    rho: int | float | str = "local"
    backend: str = "auto"
    distributed: bool = False


@dataclass(kw_only=True)
class MethodFields:
    loss: str = "cross_entropy"
    weight_decay: float | None = None
    gamma: float = 0.9


@dataclass
class AugPropFields(MethodFields):
    head: str = "auto"
    class_prior: Any = None
    rounds: int = 5
    without: list[str] | None = None


@dataclass
class LaplacianFields(MethodFields):
    lam: float | None = None
    tau: float = 1.0
    steps: int = 300
    scope: str = "batch"
    batch_size: int = 512
    view_weight: float = 2.0
    laplacian: str = "combinatorial"
    normalization: str = "class"


@dataclass
class HarmonicFields(MethodFields):
    class_mass: bool = True


@dataclass
class PseudoLabellingFields(MethodFields):
    voters: int = 5
    threshold: float = 0.8
    pseudo_weight: float = 1.0
    max_rounds: int = 1


#: The settings of each of ``pyg_augprop.methods.METHODS``.
METHOD_FIELDS: dict[str, type[MethodFields]] = {
    "augprop": AugPropFields,
    "probe": MethodFields,
    "laplacian": LaplacianFields,
    "harmonic": HarmonicFields,
    "pseudo_label": PseudoLabellingFields,
}


def parameters(kind: type[MethodFields]) -> list[str]:
    return [field.name for field in fields(kind) if field.init]


def refuse_unused(method: str, kind: type[MethodFields], settings: Iterable[str]) -> None:
    if unused := [name for name in settings if name not in parameters(kind)]:
        raise ValueError(
            f"The method {method} does not use {', '.join(unused)}. "
            f"Its settings are {', '.join(parameters(kind))}."
        )
