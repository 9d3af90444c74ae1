"""What every encoder shares: the cache, resuming, the progress bar and the ranks."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.backbones.cache import EmbeddingCache

log = logging.getLogger(__name__)

_SECONDS_A_PIECE = 10  # The most work that a kill can lose.


@dataclass
class Embedded:
    """``[V + 1, N, D]`` embeddings, the plain view first, and why some rows have none."""

    values: Tensor
    unreadable: dict[int, str]


class Done(NamedTuple):
    """A batch: the keys of its ``[n, V + 1, D]`` embeddings, and why other keys have none."""

    keys: list[bytes]
    embeddings: Tensor
    errors: dict[bytes, str]


def own_rows(count: int) -> range:
    """Returns the rows that this process embeds. Under ``torch.distributed``, ranks take turns."""
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    return range(rank, count, ranks)


@torch.no_grad()
def embed_rows(
    shape: tuple[int, int, int],
    keys: Iterable[tuple[int, bytes | Exception]],
    run: Callable[[dict[int, bytes]], Iterable[Done]],
    cache: EmbeddingCache | None,
    unit: str,
) -> Embedded:
    """Embeds each distinct input that the cache lacks, and gathers the ranks' rows.

    Args:
        shape: That of the result.
        keys: Each of :func:`own_rows` with the hash of its content, or why it has none.
        run: Embeds the rows that it is given with their keys, in batches and in any order.
        cache: Is read first, and added to every few seconds.
        unit: What a row is called.
    """
    result, rows_of = Embedded(torch.zeros(shape), {}), defaultdict(list)
    for row, key in keys:
        if isinstance(key, Exception):
            result.unreadable[row] = str(key)
        else:
            rows_of[key].append(row)

    def place(keys: list[bytes], embeddings: Tensor) -> None:
        pairs = [(row, slot) for slot, key in enumerate(keys) for row in rows_of.pop(key, ())]
        rows, slots = [row for row, _ in pairs], [slot for _, slot in pairs]
        result.values[:, rows] = embeddings[slots].transpose(0, 1)

    for piece in cache.load(set(rows_of)) if cache else ():
        place(*piece)
    mine = own_rows(shape[1])
    cached = len(mine) - sum(map(len, rows_of.values())) - len(result.unreadable)
    log.info(f"Embedding {len(rows_of):,} {unit}s; {cached:,} are in the cache")

    def counted(batches: Iterable[Done]) -> Iterator[Done]:
        for done in batches:
            result.unreadable |= {r: why for k, why in done.errors.items() for r in rows_of[k]}
            bar.update(len(done.keys) + len(done.errors))
            yield done

    with progress.bar("Embedding", total=len(rows_of), unit=unit) as bar:
        for piece in _pieces(counted(run({rows[0]: key for key, rows in rows_of.items()}))):
            if cache:
                cache.store(*piece)
            place(*piece)

    if mine.step > 1:
        dist.all_reduce(result.values)  # Every other rank has zeros in a row.
        shares: list[dict[int, str]] = [{} for _ in range(mine.step)]
        dist.all_gather_object(shares, result.unreadable)
        result.unreadable = {row: error for share in shares for row, error in share.items()}
    return result


def _pieces(batches: Iterable[Done]) -> Iterator[tuple[list[bytes], Tensor]]:
    """Joins the batches of a few seconds, on the CPU."""
    keys, parts, due = list[bytes](), list[Tensor](), time.monotonic() + _SECONDS_A_PIECE
    for done in batches:
        if done.keys:
            keys += done.keys
            parts.append(done.embeddings)
        if keys and time.monotonic() > due:
            yield keys, torch.cat(parts).cpu()
            keys, parts, due = [], [], time.monotonic() + _SECONDS_A_PIECE
    if keys:
        yield keys, torch.cat(parts).cpu()
