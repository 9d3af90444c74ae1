"""From a user's data and labels to a :class:`Result`."""

import logging
from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch

from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings, backbone_named
from pyg_augprop.data.arrays import as_views
from pyg_augprop.data.examples import Examples
from pyg_augprop.data.labels import Labels
from pyg_augprop.data.labels_file import TableSettings
from pyg_augprop.data.read import read_pool
from pyg_augprop.data.sources import gather
from pyg_augprop.machine import default_cache, fitting_device, pick_device
from pyg_augprop.methods import GraphSettings, Method, Pool, as_method
from pyg_augprop.methods.limits import check_job
from pyg_augprop.result import Result

if TYPE_CHECKING:
    from pyg_augprop.backbones.image import ImageBackbone

log = logging.getLogger(__name__)


def fit(
    data: Any,
    labels: Any = None,
    *,
    backbone: str | BackboneSettings | None = None,
    classes: Collection[Any] | None = None,
    groups: Any = None,
    method: str | Method = "augprop",
    seed: int = 0,
    views: Any = None,
    graph: GraphSettings | None = None,
    device: str | torch.device = "auto",
    cache_dir: str | PathLike | None = None,
    unlabelled: list[Any] | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
) -> Result:
    """Labels every example from a few labels.

    Args:
        data: ``[N, D]`` numbers as an array, a tensor or a data frame; an embeddings file; or a
            folder of images.
        labels: An entry for each row, with ``None``, NaN, ``""`` or -1 for no label; a mapping
            from ids; or a table or its path. They add to those that ``data`` holds.
        backbone: For images: ``"dinov2_small"`` (the default), ``"resnet18"``, ``"vit_small"``,
            ``"pixels"``, a timm model's name, or ``BackboneSettings``.
        classes: The classes in order, also those with no label yet. Other labels are refused.
        groups: An entry for each row. Rows with equal entries, such as one patient's, are never
            used to judge each other.
        method: A built-in method's name, or a :class:`Method`.
        seed: For the folds, the minibatches and the review list.
        views: For embeddings, ``[V, N, D]`` embeddings of augmented views. For images, their
            number or ``ViewSettings``.
        graph: How the kNN graph is built.
        device: Where the work runs. The result is on the CPU.
        cache_dir: Where the embeddings of images are kept.
        unlabelled: Labels that mean "no label", such as ``["NA"]``.
        id_column: The table's column that names the examples, if its contents do not show it.
        label_column: The same for its labels.
        encoding: The table's encoding, if it is not UTF-8.

    Returns:
        The labels, an estimate of their accuracy, and a model for new examples.

    Example:
        >>> from sklearn.datasets import load_digits
        >>> from pyg_augprop import fit
        >>> x, y = load_digits(return_X_y=True)
        >>> result = fit(x, {row: y[row] for row in range(30)})
        >>> bool((result.predictions.label == y).mean() > 0.85)
        True
    """
    method, table = as_method(method), TableSettings(id_column, label_column, encoding, unlabelled)
    if isinstance(data, pd.DataFrame):  # Labels and groups that are its columns are no features.
        taken = [column.name for column in (labels, groups) if isinstance(column, pd.Series)]
        data = data.drop(columns=[name for name in taken if isinstance(name, str) and name in data])
    examples = read_pool(data, labels is not None, table)
    if examples.x is not None:
        if backbone is not None:
            raise ValueError("A backbone embeds images, but the data holds embeddings already")
        if views is not None:
            examples, views = replace(examples, views=as_views(views, examples.x)), None
    elif not isinstance(views, ViewSettings):
        views = ViewSettings() if views is None else ViewSettings(count=views)

    given = gather(Labels(examples, table).with_classes(classes), [labels]).with_groups(groups)
    if given.check().classes:
        method.for_classes(given.classes)
    if examples.x is None and not isinstance(backbone, BackboneSettings):
        backbone = backbone_named(backbone or "dinov2_small")
    assert not isinstance(backbone, str)
    pool = prepare(given, backbone, views, graph or GraphSettings(), pick_device(device), cache_dir)
    return Result(*pool, method=method, seed=seed)


def prepare(
    labels: Labels,
    settings: BackboneSettings | None,
    views: ViewSettings,
    graph: GraphSettings,
    device: torch.device,
    cache_dir: str | PathLike | None,
    epochs: int = 1,
) -> tuple[Labels, Pool, "ImageBackbone | None"]:
    """Says what was read, and embeds any images, with new views for each epoch.

    Returns:
        The labels with their examples embedded, the pool, and the backbone if one was needed.
    """
    examples, backbone, inner = labels.examples, None, fitting_device(device)
    elsewhere = f" for the backbone, and {inner} for the rest" * (inner != device)
    log.info(f"{labels.overview()}\nDevice: {device}{elsewhere}")
    if examples.x is None:
        from pyg_augprop.backbones.image import ImageBackbone  # Importing timm takes seconds.

        assert settings is not None
        backbone = ImageBackbone(settings).to(device)
        shape = (1 + views.count * epochs, len(examples.ids), backbone.width)
        check_job(shape, len(labels.classes), graph.k, inner, to_embed=True)
        cache = Path(cache_dir or default_cache()).expanduser()
        examples = embed(examples, backbone, views, cache, epochs)
    pool = Pool(examples.embeddings(), graph, inner)
    return replace(labels, examples=examples), pool, backbone


def embed(
    examples: Examples,
    backbone: "ImageBackbone",
    views: ViewSettings,
    cache: Path | None,
    epochs: int = 1,
) -> Examples:
    """Embeds the pool with its views, and the test set without any."""
    seeds, test = range(views.seed, views.seed + epochs), examples.test
    parts = [backbone.embed_examples(examples, replace(views, seed=seed), cache) for seed in seeds]
    return replace(
        parts[0],
        views=[view for part in parts for view in part.views],
        test=test and backbone.embed_examples(test, replace(views, count=0), cache),
    )
