"""A result in a practitioner's words, for the console, the notebook and the report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from pyg_augprop.data.class_names import sorted_classes
from pyg_augprop.data.examples import listing
from pyg_augprop.data.labels import Labels
from pyg_augprop.evaluation.estimate import LEAST_ANSWERS
from pyg_augprop.evaluation.measures import hidden_labels, test_set
from pyg_augprop.evaluation.predictions import STATUSES
from pyg_augprop.evaluation.review import AUDIT_EVERY
from pyg_augprop.evaluation.tables import markdown

if TYPE_CHECKING:
    from pyg_augprop.result import Result

_PRINTED_CLASSES = 30
_BY_NAME = "Classes with no label, which go by their names and are never confident"
_NONE_CONFIDENT = "No row is called confident, since the held-out labels cannot yet bear that out."


class Checks(NamedTuple):
    """True and predicted class ids that the fit did not see, and what each counts."""

    source: str
    truth: Tensor
    predicted: Tensor
    weight: Tensor


class Findings(NamedTuple):
    """Sentences, a row for each class, and what that table's precision and recall are on."""

    lines: list[str]
    by_class: pd.DataFrame
    source: str


def findings(result: Result, precision: float | None) -> Findings:
    return Findings(_lines(result, precision), _class_table(result), result.checks.source)


def first_findings(labels: Labels) -> Findings:
    """Returns what there is to say before any example has a class."""
    answers, lost = len(labels.answers), len(labels.examples.causes())
    lines = [
        f"{len(labels.examples.readable_rows()):,} examples, and none has a class yet, "
        "so there is no model.",
        answers and f"Answers so far, all (none) or (skip): {answers:,}.",
        lost and f"Unreadable or empty examples: {lost:,}.",
        "The review list covers the examples. Answer it from the top, and name classes as you go.",
    ]
    return Findings([line for line in lines if isinstance(line, str)], pd.DataFrame(), "")


def checks(result: Result) -> Checks:
    fit, hidden = result.fitted, hidden_labels(result)
    if test := test_set(result):
        source, truth, prob = "the test set", test[1], fit.head.probabilities(test[0])
    elif (hidden >= 0).any():
        source, truth, prob = "the hidden labels", hidden, fit.prob
    else:
        sample = result.trust.sample()
        source = "audit answers" if sample is result.trust.audit else "held-out labels"
        weight, predicted = result.trust.weights(sample)[0], sample.predicted.clamp(min=0)
        return Checks(f"{len(sample):,} {source}", sample.truth, predicted, weight)
    return Checks(source, truth.clamp(min=0), prob.argmax(dim=1), (truth >= 0).float())


def _lines(result: Result, precision: float | None) -> list[str]:
    status, classes = result.judged(result.fitted)[1], result.model.classes
    given, confident, doubtful, unknown = status.bincount(minlength=len(STATUSES)).tolist()
    lost, clusters = len(result.examples.causes()), len(result.new_classes())
    by_name = result.labels.by_name
    lines = [
        f"{len(status):,} examples in {len(classes):,} classes: {given:,} labels given, "
        f"{confident:,} inferred with confidence, {doubtful:,} doubtful, {unknown:,} unknown.",
        lost and f"Unreadable or empty examples: {lost:,}.",
        clusters and f"Possible new classes among the unknown rows: {clusters:,}.",
        len(by_name) and f"{_BY_NAME} ({len(by_name):,}): {listing(by_name)}.",
        given and doubtful and result.model.threshold == 1 and _NONE_CONFIDENT,
        *_of_the_edges(result),
        *_measured(result),
        *_estimated(result),
        precision and acceptance(result, precision),
    ]
    return [line for line in lines if isinstance(line, str)] + result.notes


def _of_the_edges(result: Result) -> Iterator[str]:
    if (trust := result.fitted.chosen.get("trust")) is None or result.examples.edges is None:
        return
    if result.examples.is_featureless:
        yield "The graph has no features, so the labels rest on its edges."
        return
    shares = ", ".join(f"{name} {share:.0%}" for name, share in trust.items())
    yield f"The labels rest on: {shares}."


def _measured(result: Result) -> Iterator[str]:
    if (test := result.examples.test) and (rows := len(test.readable_rows())):
        yield _scores("The test accuracy", result, "test_accuracy")
        if copies := int(result.test_copies.sum()):
            title = f"{copies:,} test examples have a near-copy in the pool."
            others = _scores("Without them it", result, "test_accuracy_without_copies")
            yield title if copies == rows else f"{title} {others}"
        if unseen := sorted_classes(set(test.labels) - set(result.model.classes)):
            yield f"Test classes with no given label count as errors: {listing(unseen)}."
    if (hidden_labels(result) >= 0).any():
        yield _scores("The accuracy on the hidden labels", result, "transductive_accuracy")


def _estimated(result: Result) -> Iterator[str]:
    if not (estimate := result.estimate):
        rows = AUDIT_EVERY * (LEAST_ANSWERS - len(result.trust.audit))
        source = "These labels" if len(result.folds.rows) else "Names"
        yield f"{source} cannot show the accuracy. Answer {rows} rows of the review list."
        return
    source = "audit answers" if estimate.audited else "held-out labels"
    yield (
        f"Estimated accuracy of the inferred labels: {estimate.method}, "
        f"from {estimate.held_out:,} {source}."
    )
    if estimate.assumption:
        yield f"This assumes that {estimate.assumption}."
    if not result.fitted.held_out.equal(result.probe.held_out):
        yield estimate.verdict


def acceptance(result: Result, precision: float) -> str:
    title = f"A precision of {100 * precision:g}%"
    if accepted := int(result.trust.accepted(precision).sum()):
        share = accepted / int(result.trust.inferred.sum())
        return f"{title} is certified for {accepted:,} inferred labels ({share:.0%} of them)."
    missing, hopeless = result.trust.certificate(precision)[1:]
    return (
        f"{title} cannot be certified yet. It needs {'at least' if hopeless else 'about'} "
        f"{missing:,} more audit answers, or {AUDIT_EVERY * missing:,} rows of review lists"
        + (", and a better model." if hopeless else ".")
    )


def _scores(title: str, result: Result, measure: str) -> str:
    first, *probe = (measures[measure] or 0.0 for measures in result.metrics.values())
    return f"{title} is {first:.1%}" + (f"; a linear probe's is {probe[0]:.1%}." if probe else ".")


def _class_table(result: Result) -> pd.DataFrame:
    """Returns each class's rows by status, and its precision and recall, as text."""
    (prob, status), classes = result.judged(result.fitted), result.model.classes

    def count(label: Tensor, weight: Tensor | None = None) -> Tensor:
        return torch.bincount(label, weight, minlength=len(classes))[: len(classes)]

    table = pd.DataFrame({"class": classes})
    for number, name in enumerate(STATUSES):
        table[name] = [f"{n:,}" for n in count(prob.argmax(dim=1)[status == number]).tolist()]
    _, truth, predicted, weight = result.checks
    if len(truth):
        right = count(truth, weight * (truth == predicted))
        for name, label in (("precision", predicted), ("recall", truth)):
            pairs = zip(
                (right / count(label, weight)).tolist(),
                count(label[weight > 0]).tolist(),
                strict=True,
            )
            table[name] = [
                f"{share:.0%} of {checked:,}" if checked else "" for share, checked in pairs
            ]
    return table


def text(found: Findings) -> str:
    table, shown = found.by_class, found.by_class.head(_PRINTED_CLASSES)
    notes = [f"Precision and recall are on {found.source}."] * ("recall" in table)
    if len(shown) < len(table):
        notes.append(f"The report has all {len(table):,} classes.")
    by_class = markdown(shown.to_numpy().tolist(), list(table.columns))
    return "\n\n".join(filter(None, [by_class, " ".join(notes), "\n".join(found.lines)]))
