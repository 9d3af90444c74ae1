"""Streams images through a backbone."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from pyg_augprop import progress
from pyg_augprop.backbones.cache import EmbeddingCache
from pyg_augprop.backbones.settings import PIXELS, ViewSettings
from pyg_augprop.backbones.stream import Done, Embedded, embed_rows, own_rows
from pyg_augprop.data.examples import Picture
from pyg_augprop.data.images import fingerprint, quiet_pillow

if TYPE_CHECKING:
    from pyg_augprop.backbones.image import ImageBackbone

_CPU_BATCH, _GPU_BATCH = 24, 384  # Inputs that stay in a CPU's cache, or keep a GPU busy.
_HASH_BATCH = 256  # Files for a thread to hash at a time, since one is too little work.
_MOST_THREADS = 16  # Each holds a batch of decoded images.


def embed_images(
    images: Sequence[Picture],
    backbone: ImageBackbone,
    views: ViewSettings,
    cache_dir: Path | None,
) -> Embedded:
    """Embeds the images that the cache lacks."""
    return embed_rows(
        (views.count + 1, len(images), backbone.width),
        _fingerprints(images),
        lambda key_of: _embed_batches(images, key_of, backbone, views),
        _open_cache(cache_dir, backbone, views),
        "image",
    )


def _fingerprints(images: Sequence[Picture]) -> Iterator[tuple[int, bytes | Exception]]:
    mine = own_rows(len(images))
    with progress.bar("Reading", total=len(mine), unit="image") as bar:
        for batch in _read_ahead(fingerprint, images, mine, _HASH_BATCH):
            yield from batch
            bar.update(len(batch))


def _open_cache(
    root: Path | None, backbone: ImageBackbone, views: ViewSettings
) -> EmbeddingCache | None:
    if root is None:
        return None
    is_mixed = backbone.mixed_precision and backbone.settings.name != PIXELS
    recipe = backbone.describe() | {"precision": "bfloat16" if is_mixed else "float32"}
    plain = EmbeddingCache(root, recipe | {"views": None})  # What predictions look in.
    return EmbeddingCache(root, recipe | {"views": asdict(views)}, plain) if views.count else plain


def _embed_batches(
    images: Sequence[Picture],
    key_of: dict[int, bytes],
    backbone: ImageBackbone,
    views: ViewSettings,
) -> Iterator[Done]:
    inputs = backbone.settings.batch_size or (
        _CPU_BATCH if backbone.device.type == "cpu" else _GPU_BATCH
    )
    size = max(1, inputs // (views.count + 1))
    for batch in _read_ahead(backbone.decode, images, list(key_of), size):
        errors = {key_of[row]: str(out) for row, out in batch if isinstance(out, Exception)}
        good = {key_of[row]: out for row, out in batch if not isinstance(out, Exception)}
        embeddings = torch.empty(0)
        if good:
            cut = backbone.view_batch(list(good.values()), list(good), views)
            # Kernels round differently at other batch sizes, so a short batch is filled up.
            if len(cut) < size:
                cut = torch.cat([cut, cut.new_zeros(size - len(cut), *cut.shape[1:])])
            embeddings = backbone.embed(cut.flatten(0, 1)).unflatten(0, (size, -1))[: len(good)]
        yield Done(list(good), embeddings, errors)


def _read_ahead[T](
    read: Callable[[Picture], T], images: Sequence[Picture], rows: Sequence[int], size: int
) -> Iterator[list[tuple[int, T | Exception]]]:
    """Yields batches of rows with what was read or raised, while threads read the next few."""

    def batch(part: Sequence[int]) -> list[tuple[int, T | Exception]]:
        return [attempt(row) for row in part]

    def attempt(row: int) -> tuple[int, T | Exception]:
        try:
            return row, read(images[row])
        except OSError as error:
            return row, error

    workers = min(_MOST_THREADS, torch.get_num_threads())
    with quiet_pillow(), ThreadPoolExecutor(workers) as threads:
        pending: deque = deque()
        for start in range(0, len(rows), size):
            pending.append(threads.submit(batch, rows[start : start + size]))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
