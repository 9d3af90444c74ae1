"""The contestants, and the settings that each may choose from on the validation labels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from benchmarks.planetoid import networks, propagation


@dataclass
class Entry:
    run: Callable
    grid: dict[str, list] = field(default_factory=dict)
    features: bool = False
    trained: bool = False
    public_only: bool = False


_DECAYS = {"decay": [3e-4, 1e-3, 3e-3, 1e-2]}
_PENALTY = {"decay": [1e-3, 3e-3], "penalty": [0.1, 0.3]}
_PSEUDO = {"decay": [1e-3, 3e-3], "pseudo": [1.0], "class_mass": [False, True]}
_network = partial(Entry, features=True, trained=True)

ENTRIES = {
    "harmonic": Entry(propagation.harmonic),
    "harmonic, class mass": Entry(partial(propagation.harmonic, class_mass=True)),
    "Poisson": Entry(propagation.poisson),
    "spreading, class mass": Entry(propagation.spreading, {"alpha": [0.8, 0.9, 0.95, 0.99]}),
    "pseudo-labelling": Entry(
        propagation.pseudo_label, {"threshold": [0.5, 0.7], "pseudo_weight": [0.3, 1.0]}
    ),
    "citations + feature graph": Entry(
        propagation.joined,
        {"hops": [1, 4], "k": [100], "weight": [4.0, 16.0], "alpha": [0.5, 0.8, 0.9]},
        features=True,
    ),
    "GNN + penalty + pseudo-labels": _network(networks.regularized, _PSEUDO | {"penalty": [0.1]}),
    "GNN + penalty": _network(networks.regularized, _PENALTY, public_only=True),
    "GNN + pseudo-labels": _network(networks.regularized, _PSEUDO, public_only=True),
    "GNN alone": _network(networks.regularized, _DECAYS, public_only=True),
    "peer: PyG LabelPropagation": Entry(
        propagation.pyg_label_propagation,
        {"layers": [10, 50, 200], "alpha": [0.8, 0.9, 0.95, 0.99]},
    ),
    "peer: GraphLearning Laplace": Entry(partial(propagation.graph_learning, model="laplace")),
    "peer: GraphLearning Poisson": Entry(partial(propagation.graph_learning, model="poisson")),
    "peer: PyG CorrectAndSmooth": _network(networks.correct_and_smooth, _DECAYS),
    "peer: PyG GCN": _network(partial(networks.peer, kind="gcn"), _DECAYS),
    "peer: PyG APPNP": _network(partial(networks.peer, kind="appnp"), _DECAYS),
}
