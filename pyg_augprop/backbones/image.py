"""Pretrained image encoders."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from pyg_augprop.backbones.base import Encoder, fields, sha256
from pyg_augprop.backbones.embed import embed_images
from pyg_augprop.backbones.rounding import other_roundings
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings, backbone_named
from pyg_augprop.backbones.views import canvas_size, cut_views, draw_boxes
from pyg_augprop.backbones.weights import create_network
from pyg_augprop.checks import check_choice
from pyg_augprop.data.examples import Examples, Picture, listing
from pyg_augprop.data.images import Decoded, Preprocessing, decode, fingerprint, shared_white
from pyg_augprop.functional.checks import check_finite

log = logging.getLogger(__name__)


class ImageBackbone(Encoder):
    """A timm model, or raw pixels, from ``[B, 3, size, size]`` values in 0..1 to embeddings.

    Attributes:
        preprocessing: How files become its input. Unless the settings give its ``white``, the
            first examples that are embedded settle that, so embed the pool first.
    """

    kind, takes, format_version = "image", "images", 2
    tuning_rate = 1e-5
    mean: Tensor
    std: Tensor

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        self.settings = settings
        self.model, self.size, mean, std, self._is_resampled = create_network(settings)
        self.is_published = settings.pretrained and settings.weights is None
        self.preprocessing = Preprocessing(white=float(settings.white or 0))
        self._is_white_settled = settings.white is not None
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))
        self.requires_grad_(False).eval()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def for_pool(cls, pool: Examples, settings: BackboneSettings | None) -> Self:
        return cls(settings or backbone_named("dinov2_small"))

    def forward(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        return self.model((images - self.mean) / self.std).float()

    @property
    def width(self) -> int:
        return self._width_and_flops[0]

    @property
    def flops(self) -> int:
        return self._width_and_flops[1]

    def embed_examples(
        self, examples: Examples, views: ViewSettings, cache: Path | None
    ) -> Examples:
        assert examples.images is not None
        if not self._is_white_settled:
            self._settle_white(examples.images)
        embedded = embed_images(examples.images, self, views, cache)
        check_finite(embedded.values.transpose(0, 1), f"The output of {self.settings.name}")
        unreadable = dict(sorted(embedded.unreadable.items()))
        if unreadable and unreadable.keys() != examples.unreadable.keys():
            names = listing(examples.ids[row] for row in unreadable)
            log.warning(f"Unreadable images, passed over ({len(unreadable):,}): {names}")
        x, *augmented = embedded.values
        return replace(examples, x=x, views=augmented, unreadable=unreadable, view_settings=views)

    def training_batch(self, examples: Examples, rows: list[int], seed: int) -> Tensor:
        assert examples.images is not None
        images = [examples.images[row] for row in rows]
        decoded, keys = list(map(self.decode, images)), list(map(fingerprint, images))
        return self.view_batch(decoded, keys, replace(examples.view_settings, count=1, seed=seed))[
            :, 1
        ]

    def decode(self, picture: Picture) -> Decoded:
        return decode(picture, canvas_size(self.size), self.preprocessing)

    def view_batch(
        self, images: Sequence[Decoded], keys: Sequence[bytes], views: ViewSettings
    ) -> Tensor:
        """Returns ``[B, V + 1, 3, size, size]`` input, the plain view first."""
        pairs = zip(images, keys, strict=True)
        boxes = [draw_boxes(image, key, views, self.preprocessing) for image, key in pairs]
        return cut_views(images, self.mean.new_tensor(boxes), self.size)

    def describe(self) -> dict[str, Any]:
        published = self.is_published
        return {
            "name": self.settings.name,
            "size": self.size,
            "precision": self.settings.precision,
            "preprocessing": self.preprocessing._asdict(),
            "weights_included": not published,
            "sha256": self._published_sha256 if published else sha256(self.state_dict().values()),
        }

    def own_weights(self) -> dict[str, Tensor]:
        return {} if self.is_published else super().own_weights()

    @classmethod
    def restore(
        cls, description: dict[str, Any], weights: dict[str, Tensor], format_version: int
    ) -> Self:
        """Rebuilds a saved backbone on the CPU, and refuses published weights that have changed."""
        name, size, precision, included, digest = fields(
            description, name=str, size=int, precision=str, weights_included=bool, sha256=str
        )
        version, white = 1, 0.0
        if format_version > 1:
            (preprocessing,) = fields(description, preprocessing=dict)
            version, white = fields(preprocessing, version=int, white=float)
            check_choice("The backbone's preprocessing version", version, (1, 2))
        if included != bool(weights):
            raise ValueError(
                f"weights_included is {included}, but there are {len(weights)} tensors"
            )
        backbone = cls(BackboneSettings(name, size, not included, precision=precision, white=white))
        backbone.preprocessing = backbone.preprocessing._replace(version=version)
        if included:
            try:
                backbone.load_state_dict(weights)
            except RuntimeError as error:
                raise ValueError(f"The saved weights do not fit {name}: {error!s:.300}") from error
        elif not backbone._has_hash(digest, format_version):
            backbone.refuse_other_weights()
        return backbone

    def _has_hash(self, digest: str, format_version: int) -> bool:
        if format_version > 1:
            return digest == self._published_sha256
        state, key = self.state_dict(), "model.pos_embed"
        if digest == sha256(state.values()):
            return True
        if not self._is_resampled or key not in state or state[key].dim() != 3:
            return False
        prefix = getattr(self.model, "num_prefix_tokens", 0)
        prefix *= not getattr(self.model, "no_embed_class", False)
        roundings = other_roundings(self._published_state()[key], state[key], prefix)
        return any(digest == sha256((state | {key: other}).values()) for other in roundings)

    def _published_state(self) -> dict[str, Tensor]:
        """Returns the weights before resampling, whose rounding differs between CPUs."""
        if self._is_resampled:
            return ImageBackbone(replace(self.settings, size=None)).state_dict()
        return self.state_dict()

    @cached_property
    def _published_sha256(self) -> str:
        return sha256(self._published_state().values())

    def _settle_white(self, images: Sequence[Picture]) -> None:
        white, self._is_white_settled = shared_white(images), True
        self.preprocessing = self.preprocessing._replace(white=white)
        if white:
            log.info(
                f"Images of more than 8 bits are read with {white:g} as white. If they have "
                "several depths, backbone.white=0 finds a range for each."
            )

    @cached_property
    def _width_and_flops(self) -> tuple[int, int]:
        image = self.mean.new_zeros(1, 3, self.size, self.size)
        # The counter cannot see into fused attention on the CPU.
        attention = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
        try:
            with FlopCounterMode(display=False) as counter, attention, torch.no_grad():
                return self(image).size(1), counter.get_total_flops()
        except (RuntimeError, AssertionError) as error:
            raise ValueError(
                f"{self.settings.name} does not run at backbone.size={self.size}: {error}"
            ) from error
