"""The default method: learn a metric, propagate, and teach a head that needs no graph."""

from torch import Tensor

from pyg_augprop.functional import UndirectedGraph, normalize_class_mass
from pyg_augprop.functional.narrow import class_softmax
from pyg_augprop.functional.sampling import seeded
from pyg_augprop.methods.base import Fit
from pyg_augprop.methods.diffusion import Diffusion
from pyg_augprop.methods.folds import Folds
from pyg_augprop.methods.head import Head, affine_scores
from pyg_augprop.methods.metric import learn_metric
from pyg_augprop.methods.pool_graph import build_graph
from pyg_augprop.methods.prior import estimate_prior
from pyg_augprop.methods.probe import Probe
from pyg_augprop.methods.settings import GraphSettings, Settings
from pyg_augprop.methods.student import Student
from pyg_augprop.methods.teacher import Teacher, fit_teacher
from pyg_augprop.nn import PseudoLabel

_SHARPENING = 2.5
_STEPS_A_ROUND = 30


def fit_augprop(probe: Probe, settings: Settings, graph: GraphSettings, seed: int) -> Fit:
    """Fits the method that ``docs/methods.md`` describes, for all of the probe's members."""
    folds, ledger, x = probe.folds, probe.ledger.copy(), probe.mean_view
    generator = seeded(seed)
    metric = learn_metric(probe.views, graph, ledger, generator, settings.uses("metric"))
    space = metric.graph_space(x, len(folds.counts))
    edges = build_graph(space, graph, ledger)
    diffusion = Diffusion(UndirectedGraph(*edges, len(x)), folds, ledger)
    teacher = fit_teacher(probe, metric, diffusion, settings)
    prior = _class_prior(teacher.logits, folds, settings)
    student = Student(probe.views, metric, generator, ledger)
    affine, logits = _self_train(probe, teacher, student, diffusion, prior, settings)

    # The head and the pool's labels each lean on the probe as far as the held-out labels ask.
    judge, fallback = folds.judge(prior), probe.adapted_to(prior)
    held_out = [folds.held_out_linear(probe.views[0], weights) for weights in (affine, fallback)]
    head_mix = judge.mix(held_out[0], held_out[1], expected=0.0)
    by_probe = affine_scores(x, fallback)
    pool_mix = judge.mix(folds.held_out_of_pool(logits), folds.held_out_of_pool(by_probe), 0.0)
    prob = class_softmax(pool_mix(logits, by_probe))
    held_prob, pool_prob = folds.held_out_of_pool(prob), prob[:, 0].clone()
    weights = [head_mix(affine[:, 0], fallback[:, 0])]
    if settings.head == "mlp":
        weights = student.learn_mlp(weights[0], folds.clamp(prob)[:, 0])

    chosen = {
        "class_prior": prior.tolist(),
        "spreading_share": teacher.graph_share,
        "probe_share": head_mix.share,
    }
    head = Head.of(probe.normalizer, *weights)
    fit = Fit(head, pool_prob, folds, held_prob, ledger, edges, space, prior, chosen)
    if head_mix.share > 0.5:
        fit.notes.append(f"The graph adds little: the head is {head_mix.share:.0%} the probe.")
    return fit


def _self_train(
    probe: Probe,
    teacher: Teacher,
    student: Student,
    diffusion: Diffusion,
    prior: Tensor,
    settings: Settings,
) -> tuple[Tensor, Tensor]:
    """Returns ``[D + 1, members, C]`` weights, and the pool's ``[N, members, C]`` logits."""
    folds, to_features = probe.folds, student.metric.to_features
    logits = first = _balance(teacher.logits.add_(prior.log()), prior, 1).add_(1e-8).log_()
    affine = teacher.affine.clone()
    affine[-1] += prior.log()
    # The first labels keep a say, so that self-training cannot drift; more where the graph
    # knows what a linear head cannot express.
    anchor = 0.15 + 0.85 * teacher.graph_share**2

    def smooth(logits: Tensor) -> Tensor:
        if settings.uses("smoothing"):
            return diffusion.smooth(class_softmax(logits))
        return logits.log_softmax(dim=2)

    for left in reversed(range(settings.rounds if settings.uses("self_training") else 0)):
        target = _balance(smooth(logits).lerp_(first, anchor).mul_(_SHARPENING), prior, 2)
        if settings.uses("pseudo_labels"):
            _harden(target, settings.gamma)
        affine = student.learn_linear(
            affine, folds.clamp(target), _STEPS_A_ROUND * (1 if left else 3)
        )
        weights = to_features(affine)
        logits = affine_scores(probe.mean_view, weights)
        student.ledger.spend(2 * logits.numel() * probe.mean_view.size(1))
        student.ledger.record(probe.supervised_loss(weights))

    logits = smooth(logits)
    mix = folds.judge(prior).mix(
        folds.held_out_of_pool(logits), folds.held_out_of_pool(first), anchor
    )
    return to_features(affine), mix(logits, first)


def _class_prior(logits: Tensor, folds: Folds, settings: Settings) -> Tensor:
    if settings.class_prior is not None:
        prior = logits.new_tensor(settings.class_prior)
    else:
        prior = estimate_prior(logits, folds.counts) if settings.uses("prior") else folds.counts
    return prior / prior.sum()


def _balance(logits: Tensor, prior: Tensor, steps: int) -> Tensor:
    """Nudges the mean probabilities towards the prior, so that no class swallows the others.

    A few steps move the examples between overlapping classes, and leave well-separated ones
    alone. So a wrong prior costs little where the data is clear.
    """
    return normalize_class_mass(class_softmax(logits), prior, steps=steps)


def _harden(prob: Tensor, threshold: float) -> None:
    """Turns the confident rows into pseudo-labels, in place."""
    rows = prob.view(-1, prob.size(2))
    pseudo = PseudoLabel(threshold).from_probabilities(rows)
    sure = pseudo.assigned.nonzero().squeeze(1)
    rows.index_fill_(0, sure, 0)[sure, pseudo.label[sure]] = 1
