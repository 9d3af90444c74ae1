"""Embeddings on disk, keyed by each input's content."""

import errno
import glob
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from pyg_augprop.storage import write_atomically

log = logging.getLogger(__name__)

_VERSION = 1  # Raise it when the same settings would give other embeddings.


class EmbeddingCache:
    """A folder of immutable pieces, each named by its own hash.

    Runs share it without locks: two that embed the same input write the same values.
    One that cannot be written is still read.

    Args:
        root: The cache of all recipes.
        recipe: Everything but the input that decides an embedding.
        plain: Another cache, which is given the first view of all that this one stores.
    """

    def __init__(
        self, root: Path, recipe: dict[str, Any], plain: EmbeddingCache | None = None
    ) -> None:
        text = json.dumps(recipe | {"version": _VERSION}, sort_keys=True)
        self.folder = root / hashlib.sha256(text.encode()).hexdigest()[:24]
        self.plain, self.is_writable = plain, True

    def store(self, keys: Sequence[bytes], embeddings: Tensor) -> None:
        if not self.is_writable:
            return
        packed = torch.frombuffer(bytearray(b"".join(keys)), dtype=torch.uint8).view(len(keys), -1)
        content = safetensors.torch.save({"keys": packed, "embeddings": embeddings.contiguous()})
        name = f"{hashlib.sha256(content).hexdigest()}.safetensors"
        try:
            write_atomically(self.folder / name, content)
        except OSError as error:
            self.is_writable = False
            log.warning(
                f"New embeddings are not cached, since {self.folder.parent} cannot be written "
                f"({os.strerror(error.errno or errno.EIO)}). cache_dir=DIR names another folder."
            )
        if self.plain and self.is_writable:
            self.plain.store(keys, embeddings[:, :1])

    def load(self, wanted: set[bytes]) -> Iterator[tuple[list[bytes], Tensor]]:
        """Yields the keys and embeddings of each sound piece that has a wanted key."""
        # Unlike Path.glob, this passes over a folder that may not be entered.
        for name in sorted(glob.glob("*.safetensors", root_dir=self.folder)):
            path = self.folder / name
            try:
                with safetensors.safe_open(path, "np") as piece:
                    keys = [key.tobytes() for key in piece.get_tensor("keys")]
                if wanted.isdisjoint(keys):
                    continue
                content = path.read_bytes()
                sound = hashlib.sha256(content).hexdigest() == path.stem
            except OSError:  # It has gone, or is another user's.
                continue
            except safetensors.SafetensorError:
                sound = False
            if sound:
                yield keys, safetensors.torch.load(content)["embeddings"]
            else:
                log.warning(
                    f"Dropping the damaged cache file {path}; its inputs are embedded again"
                )
                with suppress(OSError):
                    path.unlink()
