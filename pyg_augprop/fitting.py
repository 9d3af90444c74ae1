"""From a user's data and labels to a :class:`Result`."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from pyg_augprop.backbones.base import Backbone, Encoder, backbone_class
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings, backbone_named
from pyg_augprop.data.arrays import as_views
from pyg_augprop.data.beside import by_position, without_columns_of, without_copies_of
from pyg_augprop.data.examples import Examples
from pyg_augprop.data.graphs import read_graph
from pyg_augprop.data.labels import Labels
from pyg_augprop.data.labels_file import TableSettings
from pyg_augprop.data.read import read_pool
from pyg_augprop.data.sources import gather
from pyg_augprop.machine import fitting_device, pick_device
from pyg_augprop.methods import GraphSettings, Method, Pool, as_method
from pyg_augprop.methods.limits import check_job
from pyg_augprop.methods.nodes.pool import NodePool
from pyg_augprop.paths import default_cache
from pyg_augprop.result import Result

log = logging.getLogger(__name__)


def fit(
    data: Any,
    labels: Any = None,
    *,
    backbone: str | PathLike | BackboneSettings | None = None,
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
    text_column: str | list[str] | None = None,
    feature_columns: list[str] | None = None,
    encoding: str | None = None,
    node_type: str | None = None,
) -> Result:
    """Labels every example from a few labels.

    Args:
        data: ``[N, D]`` numbers as an array, a tensor or a sparse matrix; a list of strings; a
            data frame or a table's path; an embeddings file; a folder of images; or a PyG
            ``Data`` or ``HeteroData``, whose nodes are the examples.
        labels: An entry for each row, with ``None``, NaN, ``""`` or -1 for no label; a mapping
            from ids; or a table or its path. They add to those that ``data`` holds, but an entry
            for each row takes the place of a table's own column. Any take the place of a graph's
            ``y``, which is otherwise used under its ``train_mask``.
        backbone: For images: ``"dinov2_small"`` (the default), ``"resnet18"``, ``"vit_small"``,
            ``"pixels"``, or a timm model's name. For texts: ``"mpnet"`` (the default),
            ``"minilm"``, ``"multilingual"``, or a sentence-transformers model's name or folder.
            For either, ``BackboneSettings``.
        classes: The classes in order, also those with no label yet. Other labels are refused.
            For texts, their names inform the fit, or descriptions if this maps them to those.
        groups: An entry for each row. Rows with equal entries, such as one patient's, are never
            used to judge each other.
        method: A built-in method's name, or a :class:`Method`.
        seed: For the folds, the minibatches and the review list.
        views: For embeddings, ``[V, N, D]`` embeddings of augmented views. For images, their
            number or ``ViewSettings``.
        graph: How the kNN graph is built.
        device: Where the work runs. The result is on the CPU.
        cache_dir: Where the embeddings of images and texts are kept.
        unlabelled: Labels that mean "no label", such as ``["NA"]``.
        id_column: The table's column that names the examples, if its contents do not show it.
        label_column: The same for its labels. For either, ``""`` says that there is none.
        text_column: The same for its texts. Those of several columns are joined.
        feature_columns: The columns of numbers, categories or embeddings to learn from.
        encoding: The table's encoding, if it is not UTF-8.
        node_type: The nodes of a ``HeteroData`` to label. By default, those that have a ``y``.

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
    if isinstance(data, pd.DataFrame):
        data = without_columns_of(data, labels, groups, keep=(id_column, label_column))
    by_row = not isinstance(labels, str | PathLike | Mapping | pd.DataFrame | None)
    method = as_method(method)
    table = TableSettings(
        id_column, label_column, encoding, unlabelled, text_column, feature_columns
    )
    if by_row and label_column is None:
        table = replace(table, label_column="")
    if node_type is not None and not isinstance(data, HeteroData):
        raise ValueError(f"node_type is for a HeteroData (got {type(data).__name__})")
    if isinstance(data, Data | HeteroData):
        examples = read_graph(data, node_type, unlabelled, with_labels=labels is None)
    else:
        examples = read_pool(data, labels is not None, table)
    if isinstance(data, pd.DataFrame) and examples.id_column:
        labels, groups = (
            by_position(given, data, examples.id_column) for given in (labels, groups)
        )

    if backbone is not None and examples.kind not in ("image", "text"):
        holds = "embeddings already" if examples.table is None else "columns, and no text_column"
        raise ValueError(f"A backbone embeds images or texts, but the data holds {holds}")
    if not isinstance(backbone, BackboneSettings | None):
        backbone = backbone_named(str(backbone))
    if examples.x is not None and views is not None:
        examples, views = replace(examples, views=as_views(views, examples.x)), None
    if not isinstance(views, ViewSettings):
        if np.any(views) and examples.images is None:
            raise ValueError("Only images and embeddings can have views")
        views = ViewSettings() if views is None else ViewSettings(count=views)

    given = gather(Labels(examples, table).with_classes(classes), [labels]).with_groups(groups)
    if given.check().classes:
        method.for_classes(given.classes)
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
) -> tuple[Labels, Pool, Backbone | None]:
    """Says what was read, and embeds it if need be, with new views for each epoch.

    Returns:
        The labels with their examples embedded, the pool, and the backbone if one was needed.
    """
    examples = without_copies_of(labels.names, labels.examples)
    backbone, inner = None, fitting_device(device)
    elsewhere = f" for the backbone, and {inner} for the rest" * (inner != device)
    edges = "" if examples.edges is None else f"\nEdges: {len(examples.edges):,}"
    log.info(f"{labels.overview()}{edges}\nDevice: {device}{elsewhere}")
    if examples.x is None:
        if not examples.readable_rows():
            raise ValueError("Every text is empty")
        views = views if examples.images is not None else replace(views, count=0)
        backbone = backbone_class(str(examples.kind)).for_pool(examples, settings)
        if isinstance(backbone, Encoder):
            backbone.to(device)
        shape = (1 + views.count * epochs, len(examples.ids), backbone.width)
        check_job(shape, len(labels.declared or labels.classes), graph.k, inner, to_embed=True)
        cache = Path(cache_dir or default_cache()).expanduser()
        examples = embed(examples, backbone, views, cache, epochs)
    is_spectral = examples.kind in ("sparse", "structure")
    pool = Pool(examples.embeddings(), graph, inner, is_spectral=is_spectral)
    if examples.edges:
        pool = NodePool(
            pool.raw,
            graph,
            inner,
            is_spectral=is_spectral,
            given_edges=examples.edges,
            words=examples.sparse,
            has_features=not examples.is_featureless,
        )
    return replace(labels, examples=examples), pool, backbone


def embed(
    examples: Examples,
    backbone: Backbone,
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
