"""Ways to label a pool and fit a head, behind one interface."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from pyg_augprop.checks import check_choice
from pyg_augprop.methods.augprop.method import AugProp
from pyg_augprop.methods.baselines import Harmonic, Probe, PseudoLabelling
from pyg_augprop.methods.graph import GraphSettings
from pyg_augprop.methods.laplacian import Laplacian
from pyg_augprop.methods.method import Method
from pyg_augprop.methods.pool import Pool

__all__ = [
    "AugProp",
    "GraphSettings",
    "Harmonic",
    "Laplacian",
    "Method",
    "Pool",
    "Probe",
    "PseudoLabelling",
]

METHODS: dict[str, type[Method]] = {
    "augprop": AugProp,
    "probe": Probe,
    "laplacian": Laplacian,
    "harmonic": Harmonic,
    "pseudo_label": PseudoLabelling,
}


def class_named(name: str) -> type[Method]:
    check_choice("method", name, tuple(METHODS))
    return METHODS[name]


def as_method(method: str | Method) -> Method:
    """Returns a checked method, from an instance or a built-in one's name."""
    method = method if isinstance(method, Method) else class_named(method)()
    method.check()
    return method


def method_name(kind: type[Method]) -> str:
    return next((name for name, known in METHODS.items() if known is kind), kind.__name__)


def parameters(kind: type[Method]) -> list[str]:
    return [field.name for field in fields(kind) if field.init]


def refuse_unused(kind: type[Method], settings: Iterable[str]) -> None:
    if unused := [name for name in settings if name not in parameters(kind)]:
        raise ValueError(
            f"The method {method_name(kind)} does not use {', '.join(unused)}. "
            f"Its settings are {', '.join(parameters(kind))}."
        )


def describe(method: Method) -> dict[str, Any]:
    """Returns the method as the trainer's ``method`` settings."""
    kind = type(method)
    own = {} if kind in METHODS.values() else {"_target_": f"{kind.__module__}.{kind.__qualname__}"}
    values = {name: getattr(method, name) for name in parameters(kind)}
    return {"name": method_name(kind), **own, **values}
