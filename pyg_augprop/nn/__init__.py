"""Message passing layers."""

from pyg_augprop.nn.harmonic import HarmonicPropagation
from pyg_augprop.nn.poisson import PoissonPropagation
from pyg_augprop.nn.propagation import Solution, UnanchoredComponentError
from pyg_augprop.nn.pseudo_label import PseudoLabel, PseudoLabels
from pyg_augprop.nn.spreading import SpreadingPropagation

__all__ = [
    "HarmonicPropagation",
    "PoissonPropagation",
    "PseudoLabel",
    "PseudoLabels",
    "Solution",
    "SpreadingPropagation",
    "UnanchoredComponentError",
]
