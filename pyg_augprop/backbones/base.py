"""What the rest of the package knows of a backbone."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings
from pyg_augprop.checks import check_choice
from pyg_augprop.data.examples import Examples
from pyg_augprop.functional.checks import has_fast_bfloat16

_CLASSES = {
    "image": "ImageBackbone",
    "text": "TextBackbone",
    "columns": "ColumnsBackbone",
    "sparse": "SparseBackbone",
    "structure": "StructureBackbone",
}


class Backbone(nn.Module):
    """Turns one kind of input into embeddings. It is frozen, and stays in eval mode.

    Attributes:
        kind: The :attr:`Examples.kind` that it takes, and the name of its module.
        takes: The same for messages.
        format_version: The first format of the saved model that can hold it.
    """

    kind: ClassVar[str]
    takes: ClassVar[str]
    format_version: int = 3

    @classmethod
    def for_pool(cls, pool: Examples, settings: BackboneSettings | None) -> Self:
        """Loads the model that the settings name, or learns from the pool without its labels."""
        raise NotImplementedError

    @classmethod
    def restore(
        cls, description: dict[str, Any], weights: dict[str, Tensor], format_version: int
    ) -> Self:
        """Rebuilds a saved backbone on the CPU."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Returns what ``restore`` needs besides ``own_weights``, as JSON."""
        raise NotImplementedError

    def own_weights(self) -> dict[str, Tensor]:
        """Returns the tensors that a saved model must carry."""
        return {key: value.cpu().contiguous().clone() for key, value in self.state_dict().items()}

    def accepts(self, examples: Examples) -> bool:
        return examples.kind == self.kind

    def embed_examples(
        self, examples: Examples, views: ViewSettings, cache: Path | None
    ) -> Examples:
        """Returns the examples with embeddings on the CPU, and with their unreadable rows."""
        raise NotImplementedError

    def embed_names(self, names: list[str]) -> Tensor | None:
        """Returns the embeddings of class names on the CPU, if it can set them beside examples."""
        return None

    @property
    def width(self) -> int:
        """The number of columns of an embedding."""
        raise NotImplementedError

    @property
    def flops(self) -> int:
        """The FLOPs of a network for one example."""
        return 0

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


class Encoder(Backbone):
    """A pretrained network.

    Attributes:
        is_published: Whether the name alone gives these weights. Clear it before changing them.
        tuning_rate: The learning rate that suits it.
        schedule: The settings by which it was fine-tuned, if it was.
    """

    settings: BackboneSettings
    is_published: bool
    tuning_rate: ClassVar[float]
    schedule: Any = None

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @property
    def mixed_precision(self) -> bool:
        if self.settings.precision == "auto":
            return has_fast_bfloat16(self.device)
        # On Apple's GPU, bfloat16 autocast depends on the versions of macOS and torch.
        return self.settings.precision == "bfloat16" and self.device.type != "mps"

    def embed(self, inputs: Any) -> Tensor:
        """Runs the model in the configured precision."""
        dtype = torch.bfloat16 if self.mixed_precision else None
        with torch.autocast(self.device.type, dtype, enabled=dtype is not None):
            return self(inputs)

    def training_batch(self, examples: Examples, rows: list[int], seed: int) -> Any:
        """Returns the input for these rows. Another seed may give other views of them."""
        raise NotImplementedError

    def refuse_other_weights(self) -> None:
        raise ValueError(
            f"The published weights of {self.settings.name} are not those that this model was "
            "trained on. Restore the earlier ones in the Hugging Face cache, or train again."
        )


def backbone_class(kind: str) -> type[Backbone]:
    """Imports only the kind that is needed, since timm and sentence-transformers take seconds."""
    check_choice("The backbone's kind", kind, tuple(_CLASSES))
    return getattr(import_module(f"{__package__}.{kind}"), _CLASSES[kind])


def fields(description: Any, **types: type) -> list[Any]:
    """Returns these entries of a saved description, and refuses any of another type."""
    values = [description.get(key) if isinstance(description, dict) else None for key in types]
    for (key, kind), value in zip(types.items(), values, strict=True):
        # Other writers of JSON drop the ".0" of a whole float.
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise ValueError(f"The backbone's {key} must be {kind.__name__} (got {value!r:.80})")
    return values


def sha256(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()


@contextmanager
def errors_only(libraries: list[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for logger in map(logging.getLogger, libraries):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
