"""Asks the backbone what the classes' names say, and finds the classes that go by name alone."""

import logging
from dataclasses import replace

from pyg_augprop.backbones.base import Backbone
from pyg_augprop.data.examples import listing
from pyg_augprop.data.labels import NONE, Labels
from pyg_augprop.methods import Pool
from pyg_augprop.methods.names import Names, read_names

log = logging.getLogger(__name__)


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
    ids = [number for number in y.maximum(names.stand_ins).unique().tolist() if number >= 0]
    labelled = set(labels.classes)
    by_name = tuple(every.classes[n] for n in ids if every.classes[n] not in labelled)
    if absent := [name for name in every.classes if name not in {*labelled, *by_name}]:
        log.warning(
            f"These classes do not seem to occur, and get no rows until they have a label "
            f"({len(absent):,}): {listing(absent)}"
        )
    return replace(labels, by_name=by_name), names.of_classes(y.new_tensor(ids))
