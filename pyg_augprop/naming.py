"""Asks the backbone what the classes' names say, and finds the classes that go by name alone."""

from dataclasses import replace

import torch

from pyg_augprop.backbones.base import Backbone
from pyg_augprop.data.labels import NONE, Labels
from pyg_augprop.methods import Pool
from pyg_augprop.methods.names import Names, read_names


def consult_names(
    labels: Labels, pool: Pool, backbone: Backbone | None
) -> tuple[Labels, Names | None]:
    """Returns the labels with their ``by_name`` classes, and the names if they have a say."""
    every, labels = replace(labels, by_name=labels.declared), replace(labels, by_name=())
    wordings = every.wordings()
    if backbone is None or len(set(wordings)) < 2 or not any(map(str.isalpha, "".join(wordings))):
        return labels, None
    embeddings, y = backbone.embed_names(wordings), every.class_ids()
    names = None if embeddings is None else read_names(pool, embeddings, y, labels.answered(NONE))
    if names is None:
        return labels, None

    def classes_in(ids: torch.Tensor) -> torch.Tensor:
        return ids[ids >= 0].unique()

    by_name = tuple(every.classes[number] for number in classes_in(names.stand_ins))
    return replace(labels, by_name=by_name), names.of_classes(
        classes_in(y.maximum(names.stand_ins))
    )
