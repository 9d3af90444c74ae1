"""The methods' settings. The trainer's ``method`` and ``graph`` groups are these classes."""

from dataclasses import dataclass

from pyg_augprop.functional.affinity import check_rho
from pyg_augprop.functional.checks import check_choice, check_positive
from pyg_augprop.functional.energy import LAPLACIANS
from pyg_augprop.functional.neighbors import BACKENDS
from pyg_augprop.methods.linear import LOSSES

METHODS = ("augprop", "probe", "laplacian", "harmonic", "pseudo_label")
PARTS = ("metric", "spreading", "prior", "self_training", "smoothing", "pseudo_labels")


@dataclass
class GraphSettings:
    """The kNN graph. See ``docs/trainer.md``."""

    k: int = 10
    rho: int | float | str = "local"
    backend: str = "auto"
    scope: str = "batch"
    batch_size: int = 1024
    view_weight: float = 0.0
    laplacian: str = "combinatorial"
    distributed: bool = False

    def __post_init__(self) -> None:
        check_positive(**{"graph.k": self.k, "graph.batch_size": self.batch_size})
        check_rho(self.rho)
        check_choice("graph.backend", self.backend, BACKENDS)
        check_choice("graph.scope", self.scope, ("batch", "pool"))
        check_choice("graph.laplacian", self.laplacian, LAPLACIANS)
        if not self.view_weight >= 0:
            raise ValueError(f"graph.view_weight must be non-negative (got {self.view_weight})")


@dataclass
class Settings:
    """How to fit a head. ``None`` leaves a value to the data. See ``docs/trainer.md``."""

    name: str = "augprop"
    loss: str = "cross_entropy"
    weight_decay: float | None = None
    gamma: float = 0.9
    # augprop
    head: str = "linear"
    class_prior: list[float] | None = None
    rounds: int = 5
    without: list[str] | None = None
    # laplacian
    lam: float | None = None
    tau: float = 1.0
    steps: int = 100
    # harmonic
    class_mass: bool = True
    # pseudo_label
    voters: int = 5
    threshold: float = 0.8
    pseudo_weight: float = 1.0
    max_rounds: int = 1

    def __post_init__(self) -> None:
        check_choice("method", self.name, METHODS)
        check_choice("method.loss", self.loss, tuple(LOSSES))
        check_choice("method.head", self.head, ("linear", "mlp"))
        for part in self.without or ():
            check_choice("method.without", part, PARTS)
        for name in ("weight_decay", "rounds", "tau", "steps", "voters", "max_rounds"):
            if getattr(self, name) is not None:
                check_positive(**{f"method.{name}": getattr(self, name)})
        for share in self.class_prior or ():
            check_positive(**{"Each of method.class_prior": share})
        for name, top in (("gamma", 1), ("threshold", 1), ("pseudo_weight", 1e6), ("lam", 1e6)):
            if not 0 <= (value := getattr(self, name) or 0) <= top:
                raise ValueError(f"method.{name} must be from 0 to {top:,.0f} (got {value})")

    def uses(self, part: str) -> bool:
        return part not in (self.without or ())
