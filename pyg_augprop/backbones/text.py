"""Pretrained sentence encoders."""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyg_augprop.backbones.base import Encoder, errors_only, fields, sha256
from pyg_augprop.backbones.cache import EmbeddingCache
from pyg_augprop.backbones.settings import BackboneSettings, ViewSettings, backbone_named
from pyg_augprop.backbones.stream import Done, embed_rows, own_rows
from pyg_augprop.backbones.tokens import Tokens, by_length, count_tokens
from pyg_augprop.data.examples import Examples, listing
from pyg_augprop.functional.checks import check_finite

try:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.util import batch_to_device
    from transformers.utils import logging as transformers_logging
except ModuleNotFoundError as error:
    raise ImportError(
        f'Texts need sentence-transformers ({error}). Run pip install ".[text]" in a checkout.'
    ) from error

log = logging.getLogger(__name__)

DEFAULT = "mpnet"
_CPU_TOKENS, _GPU_TOKENS = 1024, 32768  # Batches that stay in a CPU's cache, or keep a GPU busy.
_CHARACTERS_A_TOKEN = 40  # Ten times the usual. What lies beyond is not even tokenised.
_NAMES_AT_ONCE = 64
_FEW_FOREIGN = 0.01  # A share of texts in another script that calls for no other model.


class TextBackbone(Encoder):
    """A sentence-transformers model, from a list of ``B`` strings to ``[B, D]`` embeddings.

    Args:
        settings: Its ``name`` is that of a model on Hugging Face, or a folder. ``inner_layers``
            adds their mean to the model's output, which keeps the topic and drops the wording.
    """

    kind, takes = "text", "texts"
    tuning_rate = 3e-5

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        shared = ("precision", "batch_size", "inner_layers")
        plain = BackboneSettings(**{key: getattr(settings, key) for key in shared})
        if settings.name == plain.name or replace(settings, name=plain.name) != plain:
            raise ValueError(
                f"The data holds texts, but the settings of {settings.name} are for images. Take "
                "mpnet, minilm or multilingual, or name a sentence-transformers model."
            )
        folder = Path(settings.name).expanduser()
        self.is_published = not folder.is_dir()
        self.settings = (
            settings if self.is_published else replace(settings, name=str(folder.absolute()))
        )
        self.model, self._mean_tokens = _load(self.settings.name), 0.0
        self.requires_grad_(False).eval()
        self.inner_layers, config = False, getattr(self.model.transformers_model, "config", None)
        if settings.inner_layers and config is not None and _has_inner_layers(config, self.width):
            self.inner_layers = config.output_hidden_states = True
            self.format_version = 4

    @classmethod
    def for_pool(cls, pool: Examples, settings: BackboneSettings | None) -> Self:
        return cls(settings or backbone_named(DEFAULT))

    def forward(self, texts: Sequence[str]) -> Tensor:
        features = self.model.preprocess(self._clipped(texts), prompt=self._prompt)
        features = self.model(batch_to_device(features, self.device))
        output = features["sentence_embedding"][:, : self.model.truncate_dim].float()
        if not self.inner_layers:
            return output
        tokens = reduce(torch.add, features["all_layer_embeddings"][1:-1]).float()
        inner = (tokens * features["attention_mask"].unsqueeze(2)).sum(dim=1)
        return F.normalize(F.normalize(output) + F.normalize(inner))

    @cached_property
    def width(self) -> int:
        with torch.no_grad():
            return self(["text"]).size(1)

    @property
    def flops(self) -> int:
        """The FLOPs of the linear layers for the pool's mean text."""
        layers = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        return round(2 * self._mean_tokens * sum(layer.weight.numel() for layer in layers))

    @property
    def max_tokens(self) -> float:
        return self.model.max_seq_length or math.inf

    def embed_examples(
        self, examples: Examples, views: ViewSettings, cache: Path | None
    ) -> Examples:
        assert examples.texts is not None
        rows, x = examples.readable_rows(), torch.zeros(len(examples.ids), self.width)
        if rows:
            slots, distinct = pd.factorize(np.array(examples.texts, dtype=object)[rows])
            with errors_only(["transformers"]):  # It warns of long texts, which are counted here.
                tokens = count_tokens(self._tokenizer, self._clipped(distinct), self._prompt)
            self._remark([examples.ids[row] for row in rows], Tokens(*(t[slots] for t in tokens)))
            lengths = np.minimum(tokens.counts, self.max_tokens)
            self._mean_tokens = self._mean_tokens or float(lengths[slots].mean())
            x[rows] = self._embed_distinct(distinct, lengths, cache)[slots]
        check_finite(x, f"The output of {self.settings.name}")
        return replace(examples, x=x, view_settings=views)

    @torch.no_grad()
    def embed_names(self, names: list[str]) -> Tensor:
        starts = range(0, len(names), _NAMES_AT_ONCE)
        return torch.cat([self.embed(names[at : at + _NAMES_AT_ONCE]).cpu() for at in starts])

    def training_batch(self, examples: Examples, rows: list[int], seed: int) -> list[str]:
        assert examples.texts is not None
        return [examples.texts[row] for row in rows]

    def _embed_distinct(self, texts: np.ndarray, lengths: np.ndarray, root: Path | None) -> Tensor:
        budget = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS

        def run(key_of: dict[int, bytes]) -> Iterator[Done]:
            for batch in by_length(list(key_of), lengths, budget, self.settings.batch_size):
                yield Done([key_of[row] for row in batch], self.embed(texts[batch])[:, None], {})

        keys = ((r, hashlib.sha256(texts[r].encode()).digest()) for r in own_rows(len(texts)))
        cache = None if root is None else EmbeddingCache(root, self._recipe())
        return embed_rows((1, len(texts), self.width), keys, run, cache, "text").values[0]

    def _remark(self, ids: list[str], tokens: Tokens) -> None:
        name, ids_of = self.settings.name, np.array(ids, dtype=object)
        if len(cut := ids_of[tokens.counts > self.max_tokens]):
            log.warning(
                f"Texts cut short, as {name} reads {self.max_tokens:,} tokens "
                f"({len(cut):,} of {len(ids):,}): {listing(cut, 5)}"
            )
        if tokens.is_foreign.mean() > _FEW_FOREIGN:
            foreign, other = ids_of[tokens.is_foreign], backbone_named("multilingual").name
            advice = f" Train with backbone=multilingual, which is {other}." * (name != other)
            log.warning(
                f"{name} does not know the script of {len(foreign):,} of {len(ids):,} texts "
                f"({listing(foreign, 5)}), so their labels are little better than guesses.{advice}"
            )

    def _clipped(self, texts: Any) -> list[str]:
        most = None if math.isinf(self.max_tokens) else _CHARACTERS_A_TOKEN * self.max_tokens
        return [text[:most] for text in texts]

    @property
    def _prompt(self) -> str:
        return self.model.prompts.get(self.model.default_prompt_name or "") or ""

    @property
    def _tokenizer(self) -> Any:
        return getattr(self.model, "tokenizer", None)

    def _recipe(self) -> dict[str, Any]:
        vocabulary = self._tokenizer.get_vocab() if hasattr(self._tokenizer, "get_vocab") else None
        return self.describe() | {
            "precision": "bfloat16" if self.mixed_precision else "float32",
            # A folder can change in more than its weights.
            "modules": [repr(self.model), self.max_tokens, self._prompt, self.width],
            "vocabulary": vocabulary if isinstance(vocabulary, dict) else None,
        }

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.settings.name if self.is_published else Path(self.settings.name).name,
            "precision": self.settings.precision,
            "weights_included": not self.is_published,
            "sha256": sha256(self.state_dict().values()) if self.schedule else self._loaded_sha256,
        } | ({"inner_layers": True} if self.inner_layers else {})

    @cached_property
    def _loaded_sha256(self) -> str:
        return sha256(self.state_dict().values())

    def own_weights(self) -> dict[str, Tensor]:
        """Returns the bytes of each file of a model that is not published, the tokeniser's too."""
        if self.is_published:
            return {}
        with TemporaryDirectory() as folder, _quietly():
            self.model.save(folder, create_model_card=False)
            return {
                path.relative_to(folder).as_posix(): torch.from_numpy(np.fromfile(path, np.uint8))
                for path in Path(folder).rglob("*")
                if path.is_file()
            }

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as it is saved, since the hooks that give the inner layers cannot be pickled."""
        saved = (self.describe(), self.own_weights(), self.format_version)
        kept = {key: getattr(self, key) for key in ("settings", "schedule", "_mean_tokens")}
        return self.restore, saved, kept

    @classmethod
    def restore(
        cls, description: dict[str, Any], weights: dict[str, Tensor], format_version: int
    ) -> Self:
        name, precision, included, digest = fields(
            description, name=str, precision=str, weights_included=bool, sha256=str
        )
        inner = description.get("inner_layers") is True
        settings = BackboneSettings(name, precision=precision, inner_layers=inner)
        if not included:
            backbone = cls(settings)
            if backbone.describe()["sha256"] != digest:
                backbone.refuse_other_weights()
            return backbone
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for file, content in weights.items():
                path = (Path(folder) / PurePosixPath(file)).resolve()
                if not path.is_relative_to(Path(folder).resolve()):
                    raise ValueError(f"The backbone's file {file!r} lies outside its folder")
                path.parent.mkdir(parents=True, exist_ok=True)
                content.numpy().tofile(path)
            backbone = cls(replace(settings, name=folder))
        backbone.settings.name = name
        return backbone


def _has_inner_layers(config: Any, width: int) -> bool:
    """Whether a transformer has layers before its last, as wide as the model's output."""
    return getattr(config, "num_hidden_layers", 0) > 1 and config.hidden_size == width


def _load(name: str) -> SentenceTransformer:
    try:
        with _quietly():
            options = {"use_safetensors": True}  # The other format is a pickle.
            # By default, moving it to a GPU would fetch code from the hub and run it.
            model = SentenceTransformer(name, device="cpu", model_kwargs=options, use_kernels=False)
            return model.float()
    except Exception as error:  # The hub's client and the loaders share no base class.
        raise OSError(
            f"Cannot load the sentence-transformers model {name} ({error!s:.300}). Check the "
            "name. Without a network, copy the model's folder here and pass backbone.name=FOLDER."
        ) from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Hides the libraries' remarks, and their bars for reading and writing weights."""
    hook = transformers_logging.set_tqdm_hook(
        lambda bar, args, kw: bar(*args, **kw | {"disable": True})
    )
    try:
        with errors_only(["huggingface_hub", "httpx", "sentence_transformers", "transformers"]):
            yield
    finally:
        transformers_logging.set_tqdm_hook(hook)
