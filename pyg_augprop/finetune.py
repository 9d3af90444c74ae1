"""An encoder that learns from the supervised loss alone."""

import copy
import logging
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F

from pyg_augprop.data.labels import Batch, Labels
from pyg_augprop.fitting import embed
from pyg_augprop.functional.checks import check_positive
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods.linear import LOSSES
from pyg_augprop.result import Result

log = logging.getLogger(__name__)

_PASSES_A_STEP = 3  # The backward pass costs two forward ones.


@dataclass
class EncoderSettings:
    epochs: int = 1
    fresh_views: bool = False
    finetune: bool = False
    rebuild_every: int = 1
    steps: int = 50
    batch_size: int = 32
    lr: float = 1e-5

    def __post_init__(self) -> None:
        names = ("epochs", "rebuild_every", "steps", "batch_size", "lr")
        check_positive(**{f"encoder.{name}": getattr(self, name) for name in names})
        if self.epochs > 1 and not (self.fresh_views or self.finetune):
            raise ValueError(
                "encoder.epochs needs encoder.fresh_views=true or encoder.finetune=true"
            )
        if self.fresh_views and self.epochs == 1:
            raise ValueError("encoder.fresh_views needs encoder.epochs above 1")


def finetune(frozen: Result, schedule: EncoderSettings) -> Result:
    """Alternates supervised steps of the encoder with new embeddings, graph and head."""
    from pyg_augprop.backbones.image import ImageBackbone  # Importing timm takes seconds.

    backbone, examples, folds = copy.deepcopy(frozen.model.backbone), frozen.examples, frozen.folds
    assert isinstance(backbone, ImageBackbone) and examples.images is not None
    backbone.is_published, views = False, examples.view_settings

    # One fold stays unseen by the encoder: only those labels can still validate and calibrate.
    rows, y = folds.rows[folds.member != 1], folds.labels[folds.member != 1]
    spent = torch.zeros(len(frozen.pool), dtype=torch.bool).index_fill(0, rows, True)
    taught = torch.tensor(examples.readable_rows())[rows].tolist()
    seen = replace(frozen.labels, batches=(Batch("", {r: frozen.labels.names[r] for r in taught}),))

    def refit(labels: Labels, last: bool) -> Result:
        pool = replace(frozen.pool, raw=labels.examples.embeddings())
        held_back = spent if last else None
        return Result(
            labels, pool, backbone, method=frozen.method, seed=frozen.seed, spent=held_back
        )

    result, generator = refit(seen, last=False), seeded(frozen.seed)
    optimizer = torch.optim.AdamW(backbone.parameters(), lr=schedule.lr)
    passes = a_pool = len(frozen.pool) * len(frozen.pool.raw)
    for epoch in range(1, schedule.epochs + 1):
        head = copy.deepcopy(result.model.head).to(backbone.device)
        for _ in range(schedule.steps):
            batch = sample(len(rows), schedule.batch_size, generator, rows.device)
            fresh = replace(views, seed=int(torch.randint(2**62, (), generator=generator)))
            inputs = backbone.training_batch([examples.images[taught[i]] for i in batch], fresh)
            scores = head(backbone.requires_grad_(True).embed(inputs))
            target = F.one_hot(y[batch], scores.size(1)).to(scores.device)
            optimizer.zero_grad()
            LOSSES[frozen.method.loss](scores, target).mean().backward()
            optimizer.step()
            backbone.requires_grad_(False)
            passes += _PASSES_A_STEP * len(batch)
        last = epoch == schedule.epochs
        if last or epoch % schedule.rebuild_every == 0:
            log.info(f"Epoch {epoch}: embedding the pool again, and rebuilding the graph")
            fresh = replace(views, seed=views.seed + epoch * schedule.fresh_views)
            embedded = embed(examples, backbone, fresh, None)
            result = refit(replace(frozen.labels if last else seen, examples=embedded), last)
            passes += a_pool

    # The baseline stays the probe on the frozen encoder.
    cost = {"encoder_passes": passes, "encoder_flops": passes * backbone.flops}
    name = "tuned_probe" if result.name == "probe" else result.name
    result.metrics = {name: result.metrics[result.name] | cost, "probe": frozen.metrics["probe"]}
    return result
