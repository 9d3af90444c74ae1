"""One run of the trainer."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import OmegaConf

from pyg_augprop.backbones.settings import PIXELS
from pyg_augprop.cli.config import TrainConfig
from pyg_augprop.cli.experiment import FILES, run_experiment
from pyg_augprop.cli.methods import method_settings
from pyg_augprop.cli.ranks import process_group
from pyg_augprop.data.builtin import read_cifar10, read_digits
from pyg_augprop.data.graphs import read_graph
from pyg_augprop.data.labels import HOW_TO_LABEL, Labels
from pyg_augprop.data.labels_file import TableSettings
from pyg_augprop.data.planetoid import read_planetoid
from pyg_augprop.data.read import read_pool
from pyg_augprop.data.sources import gather, go_on_from
from pyg_augprop.data.split import hide_labels
from pyg_augprop.evaluation.next_step import next_step
from pyg_augprop.finetune import finetune
from pyg_augprop.fitting import prepare
from pyg_augprop.machine import pick_device
from pyg_augprop.methods import GraphSettings, Method, as_method, class_named, describe
from pyg_augprop.result import Result
from pyg_augprop.run_files import run_files
from pyg_augprop.run_folder import RUN_FILES, check_free, publish

log = logging.getLogger(__name__)


def run(config: TrainConfig) -> None:
    """Checks all that can be checked, and only then embeds, fits and writes."""
    folder = Path(HydraConfig.get().runtime.output_dir)
    methods = {name: _method(given) for name, given in method_settings(config).items()}
    graph, encoder = GraphSettings(**config.graph.of_pool()), config.encoder
    device, settings = pick_device(config.device), asdict(config)
    with process_group(device, folder) as rank:
        if rank == 0:
            check_free(folder, FILES if config.experiment.methods else RUN_FILES, config.overwrite)
        labels = _read(config)
        for method in methods.values() if labels.classes else ():
            method.for_classes(labels.classes)
        # A frozen encoder's views stay valid, so every epoch's are kept.
        epochs = 1 if encoder.finetune else encoder.epochs
        parts = prepare(
            labels, config.backbone, config.views, graph, device, config.cache(), epochs
        )
        if config.experiment.methods:
            files, text = run_experiment(*parts, methods, config)
        else:
            (method,) = methods.values()
            log.info(f"Fitting {describe(method)['name']}" if labels.classes else "Starting")
            result = Result(*parts, method=method, seed=config.seed)
            result = finetune(result, encoder) if encoder.finetune and labels.names else result
            settings |= {"method": describe(method), "graph": asdict(graph)}
            files = run_files(
                result, _shown(folder), config.review, config.report, settings, config.precision
            )
            text = f"{result.summary(config.precision)}\n{next_step(_shown(folder), config.report)}"
    if rank == 0:
        publish(
            folder, {"config.yaml": OmegaConf.to_yaml(settings).encode()} | files, config.overwrite
        )
        print(f"\n{text}\n\nResults are in {folder}")


def _shown(folder: Path) -> str:
    return str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)


def _method(settings: dict[str, Any]) -> Method:
    if "_target_" in settings:
        return as_method(instantiate(settings, _convert_="all"))
    values = {key: value for key, value in settings.items() if key != "name"}
    return as_method(class_named(settings["name"])(**values))


def _read(config: TrainConfig) -> Labels:
    """Reads ids and labels, and embeddings if the data has them. Images stay on disk."""
    data, encoder = config.data, config.encoder
    table = TableSettings(**{key: getattr(data, key) for key in asdict(TableSettings())})
    if data.name == "digits":
        examples = read_digits(as_images=config.backbone.name != PIXELS)
    elif data.name == "cifar10":
        examples = read_cifar10(Path(str(data.root)))
    elif data.name == "planetoid":
        examples = read_graph(read_planetoid(Path(str(data.root)), str(data.graph)))
    else:
        examples = read_pool(data.root, bool(data.labels_file or config.previous), table)
    if encoder.finetune and examples.kind not in ("image", "text"):
        raise ValueError("encoder.finetune needs images or texts")
    if encoder.fresh_views and examples.images is None:
        raise ValueError("encoder.fresh_views needs images")
    if encoder.finetune and config.backbone.name == PIXELS:
        raise ValueError("encoder.finetune needs a backbone with weights")
    if encoder.fresh_views and not config.views.count:
        raise ValueError("encoder.fresh_views needs views.count above 0")

    empty = Labels(examples, table).with_classes(config.declared())
    earlier = Path(config.previous or "").expanduser()
    if config.previous is not None and (earlier / "labels.json").exists():
        return go_on_from(earlier, empty, data.labels_file, config.labels is None).check()
    labels = gather(empty, data.labels_file).check()
    if not labels.classes and (config.labels or config.experiment.labels):
        raise ValueError(f"No example has a label to draw from. Give {HOW_TO_LABEL}.")
    for amount in config.experiment.labels:
        hide_labels(labels, amount, config.seed)
    if not config.experiment.methods:
        labels = hide_labels(labels, config.labels, config.seed)
    return labels if config.previous is None else labels.add(earlier / "review.csv").check()
