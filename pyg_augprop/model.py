"""The saved model: ``model.json`` and ``model.safetensors``. ``docs/files.md`` has the format."""

import hashlib
import json
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from torch import Tensor, nn

from pyg_augprop.backbones.base import Backbone, Encoder, backbone_class, fields
from pyg_augprop.backbones.settings import ViewSettings
from pyg_augprop.data.arrays import as_features, as_sparse
from pyg_augprop.data.examples import Examples
from pyg_augprop.data.labels_file import TableSettings
from pyg_augprop.data.read import read_new
from pyg_augprop.data.table import filled_numbers
from pyg_augprop.evaluation.predictions import predictions_table, status_of
from pyg_augprop.methods.head import Head, Normalizer
from pyg_augprop.methods.limits import MAX_DIM
from pyg_augprop.methods.nodes.head import NodeHead
from pyg_augprop.methods.novelty.detector import Detector
from pyg_augprop.run_folder import settle

FORMAT_VERSION = 5
_ROWS = 8192  # Judged at once.
#: What format 1 left unsaid.
_FORMAT_1 = {"threshold": 0.9, "labels": None, "columns": None, "sha256": None}


class Classifier(nn.Module):
    """Maps its input to calibrated logits, in the order of ``classes``.

    The input is the backbone's: ``[B, 3, size, size]`` images with values from 0 to 1, a list of
    strings, a data frame of ``columns``, or a sparse matrix. Without a backbone it is ``[B, D]``
    embeddings, which ``head`` takes in any case.

    Attributes:
        classes: The classes' names.
        labels: The same classes as they were given, such as numbers.
        threshold: The confidence above which a row is ``confident``.
        columns: The columns of a table that it takes, if it was fitted on one.
        detector: Finds rows of no known class. A model in format 1 has none.
        id_column: The column of that table that gave the ids.
        by_name: The classes that had no label. Their rows are never ``confident``.
        nodes: If it was fitted on a graph, the part by which :meth:`predict` reads edges.
        node_type: The nodes of a ``HeteroData`` that it labels.
    """

    def __init__(
        self,
        head: Head,
        classes: list[str],
        threshold: float,
        labels: list[Any] | None = None,
        columns: list[str] | None = None,
        detector: Detector | None = None,
        backbone: Backbone | None = None,
        id_column: str | None = None,
        by_name: list[str] | None = None,
        nodes: NodeHead | None = None,
        node_type: str | None = None,
    ) -> None:
        super().__init__()
        self.backbone, self.head, self.detector, self.classes = backbone, head, detector, classes
        self.threshold, self.labels, self.columns = threshold, labels or classes, columns
        self.id_column, self.by_name = id_column, by_name or []
        self.nodes, self.node_type = nodes, node_type

    def forward(self, x: Any) -> Tensor:
        return self.head(x if self.backbone is None else self.backbone(x))

    def predict(
        self,
        data: Any,
        cache_dir: str | PathLike | None = None,
        *,
        text_column: str | list[str] | None = None,
        id_column: str | None = None,
        encoding: str | None = None,
        node_type: str | None = None,
    ) -> pd.DataFrame:
        """Labels new examples with the head alone, or the nodes of a new graph with its edges.

        Args:
            data: Anything that :func:`~pyg_augprop.fit` takes as data, or one image's path.
            cache_dir: A cache for the embeddings of images and texts. By default there is none.
            text_column: A table's texts, if they have another header than in the fit.
            id_column: The same for its ids.
            encoding: The table's encoding, if it is not UTF-8.
            node_type: The nodes of a ``HeteroData`` to label, if not those of the fit.

        Returns:
            A table like :attr:`Result.predictions`.
        """
        trained = TableSettings(self.id_column, feature_columns=self.columns)
        if self.backbone is not None and self.backbone.kind == "text":
            trained = TableSettings(self.id_column, text_column=self.columns or [])
        settings = TableSettings(id_column, encoding=encoding, text_column=text_column)
        cache = None if cache_dir is None else Path(cache_dir).expanduser()
        given = read_new(data, settings, trained, node_type or self.node_type)
        examples = self.embedded(given, cache)
        x = examples.embeddings()[0]
        if x.size(1) != (dim := self.head.linear.in_features):
            raise ValueError(f"The model takes {dim} columns, but the input has {x.size(1)}")
        prob, threshold = self.head.probabilities(x), self.threshold
        if self.nodes is not None and examples.edges:
            features = (
                x
                if self.backbone is None
                else as_sparse(given.x if given.sparse is None else given.sparse, "x")
            )
            prob = self.nodes(prob, features, examples.edges).double().softmax(dim=1).cpu()
        elif self.nodes is not None:
            threshold = 1.0  # No held-out label has judged the features alone.
        novelty, unknown, suspect = self._novelty(x)
        unchecked = torch.tensor([name in self.by_name for name in self.classes], device="cpu")
        confidence, label = prob.max(dim=1)
        status = status_of(confidence, threshold, unknown, suspect | unchecked[label])
        return predictions_table(examples, self.labels, prob, status, novelty)

    def embedded(self, examples: Examples, cache: Path | None = None) -> Examples:
        """Returns new examples with the embeddings that the head takes."""
        backbone = self.backbone
        if backbone is not None and backbone.accepts(examples):
            return backbone.embed_examples(examples, ViewSettings(count=0), cache)
        if examples.is_featureless:
            raise ValueError("This model takes features, but the graph's x holds none")
        if backbone is None or isinstance(backbone, Encoder):  # An encoder's output is input too.
            if examples.x is not None:
                return examples
            if examples.sparse is not None and examples.sparse.shape[1] <= MAX_DIM:
                return replace(examples, x=as_features(examples.sparse.toarray(), "The data"))
            if examples.table is not None:
                return replace(
                    examples, x=filled_numbers(examples.table, self.head.normalizer.centre)
                )
        if backbone is not None:
            raise ValueError(f"This model was trained on {backbone.takes}, and takes nothing else")
        raise ValueError(
            "This model was trained on embeddings, so its input is an array, a table of numbers "
            "or a file: .npz, .npy or .safetensors"
        )

    def _novelty(self, x: Tensor) -> list[Tensor]:
        if self.detector is None:
            return [x.new_full((len(x),), torch.nan), *x.new_zeros(2, len(x), dtype=torch.bool)]
        device = self.head.linear.weight.device
        parts = [self.detector(rows.to(device), self.head.normalizer) for rows in x.split(_ROWS)]
        return [torch.cat(column).cpu() for column in zip(*parts, strict=True)]

    def files(self) -> dict[str, bytes]:
        """Returns the two files. Published backbone weights are named, and not copied."""
        state = self.head.state_dict(prefix="head.")
        if self.detector is not None:
            state |= self.detector.state_dict(prefix="detector.")
        if self.nodes is not None:
            state |= self.nodes.state_dict(prefix="nodes.")
        if self.backbone is not None:
            state |= {f"backbone.{k}": v for k, v in self.backbone.own_weights().items()}
        weights = safetensors.torch.save(
            {k: v.cpu().contiguous().clone() for k, v in state.items()}
        )
        # The earliest that holds this model, so that more releases can open it.
        version = 4 if self.by_name else self.backbone.format_version if self.backbone else 2
        version = version if self.nodes is None else 5
        description = {
            "format_version": version,
            **{name: getattr(self, name) for name in ("classes", "labels", "threshold", "columns")},
            "id_column": self.id_column,
            "by_name": self.by_name,
            "node_type": self.node_type,
            "dim": self.head.linear.in_features,
            "hidden": self.head.hidden,
            "sha256": hashlib.sha256(weights).hexdigest(),
            "backbone": self.backbone and self.backbone.describe(),
        }
        text = json.dumps(description, indent=2, default=str)
        return {"model.safetensors": weights, "model.json": text.encode()}


def load_model(run_dir: str | PathLike, *, backbone: bool = True) -> Classifier:
    """Loads a run's model.

    Args:
        run_dir: The run's folder, or any that has its ``model.json`` and ``model.safetensors``.
        backbone: ``False`` loads the head alone.

    Returns:
        The model, on the CPU and in eval mode.

    Example:
        >>> import tempfile
        >>> from pyg_augprop import fit, load_model
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit([[0.0], [1], [8], [9]], ["low", None, None, "high"]).save(folder)
        ...     load_model(folder).predict([[7.0]]).label.tolist()
        ['high']
    """
    folder = Path(run_dir).expanduser()
    settle(folder)
    if not (folder / "model.json").is_file():
        if (folder / "review.csv").is_file():
            raise FileNotFoundError(
                f"{folder} has no model yet, since no example had a class. Answer its review list "
                "(report.html or review.csv), train again with previous=, and give that new run."
            )
        raise FileNotFoundError(f"{folder} has no model.json. Give the folder of a finished run.")
    try:
        description = json.loads((folder / "model.json").read_bytes())
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise NotImplementedError(version)
        description = (_FORMAT_1 if version == 1 else {}) | description
        weights = (folder / "model.safetensors").read_bytes()
        if description["sha256"] not in (None, hashlib.sha256(weights).hexdigest()):
            raise ValueError("model.safetensors is not the one that was saved with model.json")
        state, encoder = safetensors.torch.load(weights), description["backbone"]
        model = _without_backbone(description, _part(state, "head."))
        if anchors := _part(state, "detector."):
            model.detector = Detector.from_state(anchors, description["dim"])
        if nodes := _part(state, "nodes."):
            model.nodes = NodeHead.from_state(nodes, len(model.classes))
    except NotImplementedError as error:
        raise ValueError(
            f"The model in {folder} has format version {error}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade pyg_augprop."
        ) from None
    except (ValueError, LookupError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise ValueError(f"The model in {folder} is damaged: {error!r}") from error
    if encoder is not None and (backbone or version == 5):  # A graph's is part of its model.
        kind = fields(encoder, kind=str)[0] if version > 2 else "image"
        model.backbone = backbone_class(kind).restore(encoder, _part(state, "backbone."), version)
    return model.requires_grad_(False).eval()


def _without_backbone(description: dict[str, Any], state: dict[str, Tensor]) -> Classifier:
    classes, labels, columns = (description[key] for key in ("classes", "labels", "columns"))
    id_column, by_name = description.get("id_column"), description.get("by_name", [])
    node_type = description.get("node_type")
    for names in (classes, by_name, columns or [], [id_column or "", node_type or ""]):
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise TypeError("classes and columns must be lists of names")
    if not (labels is None or (isinstance(labels, list) and len(labels) == len(classes))):
        raise TypeError("labels must have an entry for each class")
    if not 0 <= description["threshold"] <= 1:
        raise ValueError("threshold must be from 0 to 1")
    with torch.device("meta"):  # Nothing is allocated until the weights confirm the sizes.
        head = Head(Normalizer(description["dim"]), len(classes), description["hidden"])
    head.load_state_dict(state, assign=True)
    threshold = description["threshold"]
    named = {"id_column": id_column, "by_name": by_name, "node_type": node_type}
    return Classifier(head, classes, threshold, labels, columns, **named)


def _part(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
