"""A linear head trained with ``L_sup + lambda · R_graph``."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_augprop import progress
from pyg_augprop.checks import check_choice, check_positive
from pyg_augprop.functional.energy import LAPLACIANS
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods import ledger
from pyg_augprop.methods.head import affine_scores
from pyg_augprop.methods.linear import LOSSES
from pyg_augprop.methods.method import BatchedMethod
from pyg_augprop.methods.probe import Fit, FittedProbe
from pyg_augprop.settings import LaplacianFields
from pyg_augprop.transforms import LaplacianReg

#: Each form's coefficients to choose among. With more, "weight" collapses to one class.
LAMBDAS = {"class": (2.0, 6.0), "weight": (0.1, 0.3)}
#: A smaller coefficient, or the probe, must win by this much held-out loss, in nats. Less is noise.
LEAST_EVIDENCE = 3.0
#: Adam's rate, as a share of the probe's typical weight. Longer steps forget which class is which.
RATE = 0.4
#: The class form takes over from the probe's weight decay, which keeps a head from being sure.
KEPT_DECAY = 0.02
#: The share of a minibatch graph's nodes that are labelled.
LABELLED_SHARE = 1 / 8


@dataclass
class Laplacian(LaplacianFields, BatchedMethod):
    """Trains on from the probe with :class:`~pyg_augprop.LaplacianReg` over the views.

    Args:
        lam: The coefficient that the penalty rises to. By default it is cross-validated.
        normalization: ``"class"``, or ``"weight"``, which a constant prediction minimises.
        tau: The softmax's temperature.
        steps: The number of Adam steps.
        scope: A graph on each ``"batch"``, or one on the whole ``"pool"``.
        batch_size: The examples in a batch.
        view_weight: The weight of edges between an example's views.
        laplacian: ``"combinatorial"`` or ``"sym"``.
    """

    needs_graph = True

    def check(self) -> None:
        super().check()
        check_positive(tau=self.tau, steps=self.steps, batch_size=self.batch_size)
        check_choice("scope", self.scope, ("batch", "pool"))
        check_choice("method.normalization", self.normalization, tuple(LAMBDAS))
        check_choice("laplacian", self.laplacian, LAPLACIANS)
        for name, value in {"method.lam": self.lam or 0, "view_weight": self.view_weight}.items():
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be non-negative (got {value})")

    def cross_fit(self, probe: FittedProbe) -> Fit:
        """Trains with each ``lambda`` side by side, and keeps the best held out."""
        folds, x = probe.folds, probe.pool.x
        lambdas = LAMBDAS[self.normalization] if self.lam is None else (self.lam,)
        trained, curve = self._train(probe, lambdas)

        options = dict(zip(lambdas, trained, strict=True))
        if self.lam is None:
            options[0.0] = probe.linear.affine
        losses = {
            lam: folds.judge().calibrated_loss(folds.held_out_linear(x, affine))
            for lam, affine in options.items()
        }
        lam = max(lam for lam in options if losses[lam] <= min(losses.values()) + LEAST_EVIDENCE)
        if lam in lambdas:
            ledger.current().losses += [(flops, loss[lambdas.index(lam)]) for flops, loss in curve]
        return probe.fit_of(options[lam], weight_decay=probe.linear.decay, lam=lam)

    @progress.stage("training")
    def _train(
        self, probe: FittedProbe, lambdas: tuple[float, ...]
    ) -> tuple[Tensor, list[tuple[float, Tensor]]]:
        """Returns ``[lambdas, D + 1, members, C]`` weights, and their losses against FLOPs."""
        folds, start, views = probe.folds, probe.linear.affine, probe.pool.views
        nodes, generator = views[1:] if len(views) > 1 else views, seeded(folds.seed)

        def graph_of(nodes: Tensor) -> Data:
            example = torch.arange(nodes.size(1), device=nodes.device).repeat(len(nodes))
            return probe.pool.settings.build(nodes.flatten(0, 1), example, self.view_weight)

        def batch_of(rows: Tensor) -> Tensor:
            return sample(len(rows), self.batch_size, generator, rows.device)

        affine = torch.stack([start] * len(lambdas), dim=1).requires_grad_()
        optimizer = torch.optim.Adam([affine], lr=RATE * float(start[:-1].std()))
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, self.steps)
        regularizer = LaplacianReg(self.normalization, self.laplacian)
        coefficients, decay = start.new_tensor(lambdas), probe.linear.decay / len(folds.rows)
        if self.normalization == "class":
            coefficients *= folds.members  # It averages over members, where the other terms sum.
            decay *= KEPT_DECAY if self.weight_decay is None else 1
        pool_data = graph_of(nodes[:, probe.known]) if self.scope == "pool" else None
        unlabelled = probe.known[torch.isin(probe.known, folds.unlabelled)]
        weights, curve = folds.weights(), []
        for step in range(1, self.steps + 1):
            progress.reached(step / self.steps)
            labels = batch_of(folds.rows)
            rows, data = folds.rows[labels], pool_data
            if data is None:
                anchors = rows[: int(self.batch_size * LABELLED_SHARE) + 1]
                others = unlabelled[batch_of(unlabelled)]
                data = graph_of(nodes[:, torch.cat([anchors, others])])
            prob = (affine_scores(data.x, affine) / self.tau).softmax(dim=-1)
            heads = (data.update({"prob": head.flatten(1)}) for head in prob.unbind(dim=1))
            penalties = torch.stack([regularizer(one).laplacian_reg for one in heads])
            # A slow rise lets the labels decide which cluster is which class.
            penalty = coefficients @ penalties * (step / self.steps)

            labelled = views[:, rows].flatten(0, 1)
            scores = affine_scores(labelled, affine).permute(1, 3, 2, 0)
            target = folds.one_hot[labels].T.repeat(1, len(views)).unsqueeze(1)
            losses = LOSSES[self.loss](scores, target)
            supervised = (losses * weights[labels].T.repeat(1, len(views))).mean(dim=2)
            optimizer.zero_grad()
            (supervised.sum() + decay * affine[:-1].square().sum() / 2 + penalty).backward()
            optimizer.step()
            schedule.step()
            ledger.spend(4 * (len(data.x) + len(labelled)) * affine.numel())
            curve.append((ledger.current().flops, supervised[:, 0].detach()))
        return affine.detach().transpose(0, 1).contiguous(), curve
