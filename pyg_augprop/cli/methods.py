"""Deals the ``method`` settings out to a run's methods, without loading the built-in ones."""

from dataclasses import asdict
from typing import Any

from hydra.utils import get_class
from omegaconf import MISSING, OmegaConf

from pyg_augprop.checks import check_choice
from pyg_augprop.cli.config import TrainConfig
from pyg_augprop.settings import METHOD_FIELDS, MethodFields, parameters, refuse_unused

_CHOICE = ("name", "_target_")


def method_settings(config: TrainConfig) -> dict[str, dict[str, Any]]:
    """Returns the run's method, or an experiment's by name, each with the settings that it has."""
    given, experiment = config.method | config.graph.of_method(), config.experiment
    if not experiment.methods:
        return {"": _checked(given)}
    defaults = asdict(METHOD_FIELDS[given["name"]]()) if given.get("name") in METHOD_FIELDS else {}
    given = {key: value for key, value in given.items() if defaults.get(key, MISSING) != value}
    methods, used = {}, set(_CHOICE)
    for name in ("probe", *experiment.methods):
        variant = experiment.variants.get(name, {"name": name})
        named = variant if set(_CHOICE) & set(variant) else config.method
        choice = {key: named[key] for key in _CHOICE if key in named}
        own = parameters(_class_of(choice))
        shared = {key: given[key] for key in own if key in given}
        methods[name] = _checked(choice | shared | variant)
        used.update(own)
    if unused := sorted(set(given) - used):
        raise ValueError(f"No method of this experiment uses {', '.join(unused)}")
    return methods


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    kind = _class_of(settings)
    values = {key: value for key, value in settings.items() if key not in _CHOICE}
    if "_target_" in settings:
        refuse_unused(kind.__name__, kind, values)
        return {"_target_": kind, **values}
    refuse_unused(settings["name"], kind, values)
    typed: Any = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(kind), values))
    return {"name": settings["name"], **asdict(typed)}


def _class_of(settings: dict[str, Any]) -> type[MethodFields]:
    if "_target_" not in settings:
        check_choice("method", settings["name"], tuple(METHOD_FIELDS))
        return METHOD_FIELDS[settings["name"]]
    from pyg_augprop.methods import Method  # The user's class loads torch in any case.

    if not issubclass(kind := get_class(settings["_target_"]), Method):
        raise ValueError(f"method._target_={settings['_target_']} is no pyg_augprop.Method")
    return kind
