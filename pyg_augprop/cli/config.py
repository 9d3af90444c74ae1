"""The commands' typed settings. ``docs/trainer.md`` describes each.

It loads no torch, so that ``--help`` is quick.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.checks import check_amount, check_choice, check_precision
from pyg_augprop.data.file_kinds import is_table_file
from pyg_augprop.paths import default_cache
from pyg_augprop.settings import MAX_ROWS, METHOD_FIELDS, REVIEW_ROWS, EncoderSettings, GraphFields


@dataclass
class DataSettings:
    name: str = "digits"
    root: str | None = None
    graph: str | None = None  # One of Planetoid's.
    labels_file: Any = None  # A path, or a list of them.
    id_column: str | None = None
    label_column: str | None = None
    text_column: Any = None  # A name, or a list of them.
    feature_columns: list[str] | None = None
    encoding: str | None = None
    unlabelled: list[str] | None = None

    def __post_init__(self) -> None:
        kinds = ("digits", "cifar10", "planetoid", "folder", "table", "embeddings")
        check_choice("data", self.name, kinds)
        if (self.name == "planetoid") != (self.graph is not None):
            raise ValueError("data=planetoid and data.graph=NAME go together")
        if self.root is None and self.name != "digits":
            raise ValueError(f"data={self.name} needs data.root=PATH")
        if self.root is not None and self.name == "digits":
            raise ValueError(
                "data.root needs data=folder, data=table, data=embeddings, data=cifar10 or "
                "data=planetoid"
            )
        if self.root is not None and (self.name == "table") != is_table_file(
            Path(_full(self.root))
        ):
            self._refuse_root()
        # Full paths, so that a later run can go on from any folder.
        files = self.labels_file if isinstance(self.labels_file, list) else [self.labels_file]
        self.labels_file = [_full(file) for file in files if file is not None]
        self.root = self.root and _full(self.root)

    def files(self) -> list[str]:
        """Returns the paths that must exist. The root of a built-in set is made by its download."""
        is_own = self.name not in ("digits", "cifar10")
        return [str(self.root)] * is_own + self.labels_file

    def _refuse_root(self) -> None:
        if self.name != "table":
            raise ValueError(f"{self.root} is a table. Read it with data=table.")
        if Path(_full(self.root)).exists():
            raise ValueError(
                f"data=table reads CSV, TSV, xlsx, Parquet or JSON Lines, not {self.root}"
            )


def _full(path: object) -> str:
    return str(Path(str(path)).expanduser().absolute())


@dataclass
class GraphConfig:
    k: int = GraphFields.k
    rho: int | float | str = GraphFields.rho
    backend: str = GraphFields.backend
    distributed: bool = True  # Takes effect under torchrun.
    # These are passed to the method, which must have them.
    scope: str | None = None
    batch_size: int | None = None
    view_weight: float | None = None
    laplacian: str | None = None

    def of_pool(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in asdict(GraphFields())}

    def of_method(self) -> dict[str, Any]:
        others = asdict(self).items() - self.of_pool().items()
        return {name: value for name, value in others if value is not None}


@dataclass
class ExperimentSettings:
    labels: list[Any] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    variants: dict[str, Any] = field(default_factory=dict)


@dataclass
class Machine:
    device: str = "auto"
    cache_dir: str | None = None
    overwrite: bool = False

    def cache(self) -> Path:
        return Path(self.cache_dir or default_cache()).expanduser()


@dataclass
class TrainConfig(Machine):
    previous: str | None = None
    data: DataSettings = field(default_factory=DataSettings)
    backbone: BackboneSettings = field(default_factory=BackboneSettings)
    views: ViewSettings = field(default_factory=ViewSettings)
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    method: dict[str, Any] = field(default_factory=dict)
    graph: GraphConfig = field(default_factory=GraphConfig)
    experiment: ExperimentSettings = field(default_factory=ExperimentSettings)
    labels: Any = None
    classes: Any = None  # A list, a mapping to descriptions, or a YAML file of either.
    seed: int = 0
    review: int = REVIEW_ROWS
    precision: float | None = None
    report: bool = True

    def __post_init__(self) -> None:
        if self.data.name == "table" and Path(self.backbone.name).expanduser().is_dir():
            self.backbone.name = _full(self.backbone.name)
        if self.data.name == "table" and self.views.count:
            raise ValueError("views.count is for images, so it must be 0 with data=table")
        experiment = self.experiment
        for amount in (self.labels, *experiment.labels):
            check_amount(amount)
        if len({bool(experiment.labels), bool(experiment.methods), bool(experiment.seeds)}) > 1:
            raise ValueError("An experiment needs experiment.labels, .methods and .seeds")
        if min([self.seed, *experiment.seeds]) < 0:
            raise ValueError("A seed must not be negative")
        if self.precision is not None:
            check_precision(self.precision)
        if not 0 <= self.review <= MAX_ROWS:
            raise ValueError(f"review must be from 0 to {MAX_ROWS} (got {self.review})")

    def declared(self) -> Any:
        """Returns the classes, from their file if they are in one."""
        if not isinstance(self.classes, str):
            return self.classes
        try:  # This loader leaves a class called "no" as text.
            return yaml.load(Path(_full(self.classes)).read_bytes(), yaml.BaseLoader) or ""
        except yaml.YAMLError as error:
            raise ValueError(f"classes={self.classes} is not YAML or JSON: {error}") from error


@dataclass
class InputSettings:
    id_column: str | None = None
    text_column: Any = None
    encoding: str | None = None


@dataclass
class PredictConfig(Machine):
    model: str = MISSING
    input: str = MISSING
    output: str = "predictions.csv"
    data: InputSettings = field(default_factory=InputSettings)


_store = ConfigStore.instance()
_store.store("train_schema", TrainConfig)
_store.store("predict_schema", PredictConfig)
for _name, _kind in METHOD_FIELDS.items():
    _store.store(_name, {"name": _name, **asdict(_kind())}, group="method")
