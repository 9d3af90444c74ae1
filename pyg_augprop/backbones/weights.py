"""Builds timm models, and identifies their weights."""

from typing import Any, NamedTuple

import timm
import torch
from torch import nn

from pyg_augprop.backbones.base import errors_only
from pyg_augprop.backbones.settings import PIXELS, BackboneSettings

_PIXELS_SIZE = 16


class Network(NamedTuple):
    model: nn.Module
    size: int
    mean: tuple[float, ...] = (0.0,) * 3
    std: tuple[float, ...] = (1.0,) * 3
    is_resampled: bool = False  # Whether timm has fitted the weights to another input size.


def create_network(settings: BackboneSettings) -> Network:
    if settings.name == PIXELS:
        return Network(nn.Flatten(), settings.size or _PIXELS_SIZE)
    options: dict[str, Any] = {}
    chatty = ["huggingface_hub"]
    if settings.weights is None:
        chatty.append("timm")  # Its remarks on unused tensors matter only for a user's own file.
    else:
        settings.check_weights()
        overlay = {"file": settings.weights, "custom_load": False, "source": None}
        options["pretrained_cfg_overlay"] = overlay
    with errors_only(chatty):
        config = _config(settings.name)
        size = settings.size or config.input_size[-1]
        options |= {"img_size": size} if config.fixed_input_size else {}
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)  # Untrained weights are the same each time.
                model = timm.create_model(
                    settings.name, pretrained=settings.pretrained, num_classes=0, **options
                )
        except Exception as error:  # The hub's client and timm's loaders share no base class.
            raise OSError(
                f"Cannot load the weights of {settings.name} ({error!s:.300}). Without a network, "
                f"get model.safetensors from huggingface.co/{config.hf_hub_id} and pass "
                "backbone.weights=FILE."
            ) from error
    is_resampled = config.fixed_input_size and size != config.input_size[-1]
    return Network(model, size, config.mean, config.std, is_resampled)


def _config(name: str) -> timm.models.PretrainedCfg:
    source, _, repository = name.partition(":")
    if source in ("hf-hub", "hf_hub"):
        try:
            return timm.models.PretrainedCfg(**timm.models.load_model_config_from_hf(repository)[0])
        except Exception as error:
            raise OSError(
                f"Cannot read a timm model's config.json at huggingface.co/{repository} "
                f"({error!r:.300})"
            ) from error
    if ":" in name or "/" in name or not timm.is_model(name):
        raise ValueError(
            f"timm has no model named {name!r}. See timm.list_models(pretrained=True), or name a "
            "repository as hf-hub:OWNER/NAME."
        )
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise ValueError(f"backbone.name={name}: {error}") from error
