"""An encoder that learns from the supervised loss alone."""

import copy
import logging
from collections import Counter
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyg_augprop.backbones.base import Encoder
from pyg_augprop.data.labels import NONE, Batch, Labels
from pyg_augprop.fitting import embed
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods import AugProp, Method
from pyg_augprop.methods.linear import LOSSES
from pyg_augprop.result import Result
from pyg_augprop.settings import EncoderSettings

log = logging.getLogger(__name__)

_PASSES_A_STEP = 3  # The backward pass costs two forward ones.


@torch.inference_mode(False)
@torch.enable_grad()
def finetune(frozen: Result, schedule: EncoderSettings) -> Result:
    """Alternates supervised steps of the encoder with new embeddings, graph and head."""
    if not frozen.labels.names:
        raise ValueError("Fine-tuning needs labels. Answer the review list first.")
    encoder, examples, folds = frozen.backbone, frozen.examples, frozen.folds
    if not (isinstance(encoder, Encoder) and list(encoder.parameters())):
        raise ValueError("Fine-tuning needs images or texts, and a backbone with weights")
    if encoder.schedule is not None:  # It has seen labels that new folds would hold out.
        raise ValueError("This encoder is tuned already. Fit anew, and fine-tune that result.")
    backbone = copy.deepcopy(encoder).to(encoder.device)
    backbone.is_published, backbone.schedule, views = False, schedule, examples.view_settings

    # One fold stays unseen by the encoder and by the fits that teach it: only those labels can
    # still validate and calibrate.
    rows, readable = folds.rows[folds.member != 1], torch.tensor(examples.readable_rows())
    spent = torch.zeros(len(frozen.pool), dtype=torch.bool).index_fill(0, rows, True)
    taught = {row: frozen.labels.names[row] for row in readable[rows].tolist()}
    outside = {row: name for row, name in frozen.labels.answers.items() if name == NONE}
    seen = replace(frozen.labels, batches=(Batch("", taught | outside),))

    def refit(labels: Labels, method: Method, last: bool) -> Result:
        pool = replace(frozen.pool, raw=labels.examples.embeddings())
        held_back = spent if last else None
        return Result(labels, pool, backbone, method=method, seed=frozen.seed, spent=held_back)

    result, generator = refit(seen, frozen.method, last=False), seeded(frozen.seed)
    optimizer = torch.optim.AdamW(_thaw_(backbone), lr=schedule.lr or backbone.tuning_rate)
    passes = a_pool = len(frozen.pool) * len(frozen.pool.raw)
    for epoch in range(1, schedule.epochs + 1):
        log.info(f"Epoch {epoch}: tuning the encoder for {schedule.steps:,} steps")
        head = copy.deepcopy(result.model.head).to(backbone.device)
        y = result.labels.class_ids()  # The classes that go by name may change with each fit.
        for _ in range(schedule.steps):
            batch = rows[sample(len(rows), schedule.batch_size, generator, rows.device)]
            seed = int(torch.randint(2**62, (), generator=generator))
            inputs = backbone.training_batch(examples, readable[batch].tolist(), seed)
            scores = head(backbone.embed(inputs))
            target = F.one_hot(y[batch], scores.size(1)).to(scores.device)
            optimizer.zero_grad()
            LOSSES[frozen.method.loss](scores, target).mean().backward()
            optimizer.step()
            passes += _PASSES_A_STEP * len(batch)
        last = epoch == schedule.epochs
        if last or epoch % schedule.rebuild_every == 0:
            log.info(f"Epoch {epoch}: embedding the pool again, and rebuilding the graph")
            fresh = replace(views, seed=views.seed + epoch * schedule.fresh_views)
            embedded = embed(examples, backbone, fresh, None)
            labels = replace(frozen.labels if last else seen, examples=embedded)
            result = refit(labels, _with_proportions(frozen.method, result, labels), last)
            passes += a_pool
    backbone.requires_grad_(False).zero_grad()
    result.method = frozen.method  # An update has more labels, and may have more classes.

    # The baseline stays the probe on the frozen encoder.
    cost = {"encoder_passes": passes, "encoder_flops": passes * backbone.flops}
    name = "tuned_probe" if result.name == "probe" else result.name
    result.metrics = {name: result.metrics[result.name] | cost, "probe": frozen.metrics["probe"]}
    return result


def _with_proportions(method: Method, before: Result, labels: Labels) -> Method:
    """Sets the prior to what the head that the encoder was tuned through now finds in the pool.

    A new estimate would rest on the few labels that are not spent, and so stay near equal classes.
    A rare class would then take every row that is worded as its labels are.
    """
    if not isinstance(method, AugProp) or "prior" in (method.without or ()):
        return method
    if method.class_prior is not None:
        return method
    found = before.model.head.probabilities(labels.examples.embeddings()[0]).argmax(dim=1)
    counts = Counter(before.model.classes[number] for number in found.tolist())
    classes = labels.declared or labels.classes
    return replace(method, class_prior={name: 1 + counts[name] for name in classes})


def _thaw_(backbone: Encoder) -> list[Tensor]:
    """Thaws all but the tables of tokens, of which a few labels would move a few rows alone."""
    tables = {m.weight for m in backbone.modules() if isinstance(m, nn.Embedding)}
    return [weight.requires_grad_() for weight in backbone.parameters() if weight not in tables]
