"""The default method: learn a metric, propagate, and teach a head that needs no graph."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pyg_augprop.checks import check_choice, check_positive
from pyg_augprop.data.class_names import name_of
from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.augprop.diffusion import Diffusion
from pyg_augprop.methods.augprop.distillation import teach_head
from pyg_augprop.methods.augprop.prior import ClassMass, estimate_prior, with_shares
from pyg_augprop.methods.augprop.rounds import Rounds
from pyg_augprop.methods.augprop.teacher import Teacher, with_spreading
from pyg_augprop.methods.calibration import factor_for
from pyg_augprop.methods.graph import cut_over_chance
from pyg_augprop.methods.head import Head, affine_scores
from pyg_augprop.methods.method import BatchedMethod
from pyg_augprop.methods.pool import Pool
from pyg_augprop.methods.probe import Fit, FittedProbe
from pyg_augprop.methods.student import Student
from pyg_augprop.settings import AugPropFields

PARTS = ("metric", "spreading", "prior", "self_training", "smoothing", "pseudo_labels")


@dataclass
class AugProp(AugPropFields, BatchedMethod):
    """Self-training over a kNN graph in a learned metric. ``docs/methods.md`` has the steps.

    Scores are ``[N, members, C]`` and weights ``[D + 1, members, C]``: the model that sees every
    label, and one beside it for each fold.

    Args:
        head: ``"linear"``, ``"mlp"``, or ``"auto"`` for a hidden layer where it adds accuracy.
        class_prior: The pool's proportions, by class name or in the classes' order. By default
            they are estimated.
        rounds: The rounds of self-training.
        without: Parts to leave out, for an ablation.

    Example:
        >>> from pyg_augprop.methods import AugProp
        >>> AugProp(class_prior={"b": 1, "a": 9}).for_classes(["a", "b"]).class_prior
        [9.0, 1.0]
    """

    needs_graph = True

    def check(self) -> None:
        super().check()
        check_choice("method.head", self.head, ("auto", "linear", "mlp"))
        check_positive(**{"method.rounds": self.rounds})
        for part in self.without or ():
            check_choice("method.without", part, PARTS)

    def for_classes(self, classes: list[str]) -> Self:
        if (prior := self.class_prior) is None:
            return self
        if hasattr(prior, "items"):
            named = {name_of(name): share for name, share in prior.items()}
            if missing := [name for name in classes if name not in named]:
                raise ValueError(f"class_prior lacks the classes {missing}. It has {list(named)}.")
            prior = [named[name] for name in classes]
        if (count := len(prior) if hasattr(prior, "__len__") else 1) != len(classes):
            raise ValueError(f"class_prior has {count} entries for {len(classes)} classes")
        shares = [float(share) for share in prior]
        check_positive(**{"Each of method.class_prior": min(shares)})
        return replace(self, class_prior=shares)

    def graph(self, pool: Pool, num_classes: int) -> UndirectedGraph:
        return pool.space(num_classes).graph if self._uses("metric") else pool.graph

    def cross_fit(self, probe: FittedProbe) -> Fit:
        pool, folds = probe.pool, probe.folds
        linear = probe.adapted_to(torch.ones_like(folds.counts))
        if not len(folds.held):
            linear *= factor_for(affine_scores(pool.x, linear), tuning.BLIND_CONFIDENCE)
        teacher = Teacher(affine_scores(pool.x, linear))
        learned = self._uses("metric") and _suits_metric(pool, teacher.logits[:, 0])
        diffusion = Diffusion(pool.joint_graph(len(folds.counts)) if learned else pool.graph, folds)
        count = max(tuning.PRIOR_SAMPLE, tuning.PRIOR_ROWS_A_CLASS * len(folds.counts))
        rows = probe.known[sample(len(probe.known), count, seeded(0), pool.device)]
        probe_mass = mass = ClassMass(teacher.logits[rows])
        if self._uses("spreading"):
            teacher = with_spreading(teacher.logits, diffusion)
            mass = ClassMass(teacher.logits[rows])
        prior = self._prior(teacher, mass, probe)
        teacher.logits += mass.offsets_to(prior)
        linear[-1] += probe_mass.offsets_to(prior)
        # The learned metric favours what neighbours share, which only helps classes that do.
        metric = pool.metric(learned and teacher.clustered > 1 / 2)
        student = Student(pool.views, probe.known, metric, folds.seed)
        rounds = Rounds(
            count=self.rounds if self._uses("self_training") else 1,
            smoothing=self._uses("smoothing"),
            threshold=self.gamma if self._uses("pseudo_labels") else None,
        )
        affine, logits = rounds.run(probe, teacher, student, diffusion, prior, rows)
        chosen = {"class_prior": prior[0].tolist(), "spreading_share": teacher.graph_share}
        del teacher  # Its scores are large.

        by_probe = affine_scores(pool.x, linear)
        ours, theirs = (folds.held_out_of_pool(scores) for scores in (logits, by_probe))
        mix = folds.judge(prior[0]).mix(ours, theirs, expected=0.0)
        prob = class_softmax(mix(logits, by_probe))
        held_out, pool_prob = folds.held_out_of_pool(prob), prob[:, 0].clone()
        if mix.share > 1 / 2:
            ledger.note(f"The graph adds little: the labels are {mix.share:.0%} the probe's.")
        chosen["probe_share"] = mix.share

        weights = teach_head(student, affine[:, :1], folds.clamp_(prob)[:, :1], rows, self.head)
        return Fit(Head.of(pool.normalizer, *weights), pool_prob, held_out, prior[0], chosen)

    def _uses(self, part: str) -> bool:
        return part not in (self.without or ())

    def _prior(self, teacher: Teacher, mass: ClassMass, probe: FittedProbe) -> Tensor:
        """Returns each member's class proportions."""
        folds = probe.folds
        if self.class_prior is None and self._uses("prior"):
            held_out, audited = folds.held_out_of_pool(teacher.logits), probe.audited[folds.rows]
            prior = estimate_prior(mass, held_out, folds, audited, teacher.clustered)
            return prior if probe.shares is None else with_shares(prior, probe.shares)
        given = self.class_prior
        prior = folds.counts if given is None else teacher.logits.new_tensor(given)
        return (prior / prior.sum()).expand(folds.members, -1)


def _suits_metric(pool: Pool, logits: Tensor) -> bool:
    """Tells whether the learned metric keeps the probe's classes about as close as they were."""
    cuts = [cut_over_chance(graph, logits.argmax(dim=1)) for graph in pool.graphs(logits.size(1))]
    return cuts[0] <= tuning.METRIC_CUT * cuts[-1]
