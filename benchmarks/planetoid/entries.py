"""The contestants, and their settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from sklearn.model_selection import ParameterGrid

from benchmarks.planetoid import networks, propagation
from benchmarks.planetoid.gnn import gnn


@dataclass
class Entry:
    """A method. Without validation labels it takes the first of its settings."""

    run: Callable
    settings: list[dict] = field(default_factory=lambda: [{}])
    features: bool = False
    trained: bool = False
    public_only: bool = False


def _grid(**values: list) -> list[dict]:
    return list(ParameterGrid(values))


_DECAYS = _grid(decay=[5e-4, 1.5e-3, 5e-3])
_ALPHAS = [0.9, 0.8, 0.95, 0.99]
# Besides the defaults, the recipes that validated best on Cora and on CiteSeer.
_DEEP = {
    "epochs": 600,
    "decay": 1e-3,
    "word_hops": 0,
    "logit_hops": 10,
    "alpha": 0.1,
    "consistency": 1.0,
    "similar": 0.0,
    "pseudo": 0.1,
    "refine": False,
}
_UNSURE = {
    "epochs": 500,
    "warm_up": 0.1,
    "rate": 0.02,
    "tf_idf": True,
    "length": 0.3,
    "word_dropout": 0.0,
    "node_dropout": 0.5,
    "hidden_dropout": 0.2,
    "word_hops": 2,
    "logit_hops": 0,
    "alpha": 1 / 3,
    "consistency": 0.7,
    "sharpness": 3.3,
    "similar": 0.0,
    "penalty": 0.5,
    "pseudo": 0.2,
}
_GNN = [{}, _DEEP, _UNSURE]
_trained = partial(Entry, features=True, trained=True)
_gcn = partial(networks.network, kind="gcn")


def _without(*parts: str) -> Entry:
    return _trained(gnn, [given | dict.fromkeys(parts, 0) for given in _GNN], public_only=True)


PLAIN_GCN, OUR_GNN = "peer: PyG GCN", "GNN with our parts"
ENTRIES = {
    OUR_GNN: _trained(gnn, _GNN),
    "GNN without the penalty": _without("penalty"),
    "GNN without pseudo-labels": _without("pseudo"),
    "GNN without any of our parts": _without("penalty", "pseudo", "similar", "refine"),
    'GCN + "class" penalty': _trained(partial(_gcn, penalty="class"), _DECAYS),
    'GCN + "weight" penalty': _trained(partial(_gcn, penalty="weight"), _DECAYS),
    PLAIN_GCN: _trained(_gcn, _DECAYS),
    "peer: PyG APPNP": _trained(partial(networks.network, kind="appnp"), _DECAYS),
    "peer: PyG CorrectAndSmooth": _trained(networks.correct_and_smooth, _DECAYS),
    "citations + feature graph": Entry(
        propagation.joined,
        _grid(hops=[4, 1], weight=[4.0, 16.0], alpha=[0.9, 0.8, 0.5]),
        features=True,
    ),
    "harmonic": Entry(propagation.harmonic),
    "harmonic, class mass": Entry(partial(propagation.harmonic, class_mass=True)),
    "Poisson": Entry(propagation.poisson),
    "spreading, class mass": Entry(propagation.spreading, _grid(alpha=_ALPHAS)),
    "pseudo-labelling": Entry(
        propagation.pseudo_label, _grid(threshold=[0.5, 0.7], pseudo_weight=[1.0, 0.3])
    ),
    "peer: PyG LabelPropagation": Entry(
        propagation.pyg_label_propagation, _grid(layers=[50, 10, 200], alpha=_ALPHAS)
    ),
    "peer: GraphLearning Laplace": Entry(partial(propagation.graph_learning, model="laplace")),
    "peer: GraphLearning Poisson": Entry(partial(propagation.graph_learning, model="poisson")),
}
