"""The largest set of predictions whose precision the audit answers certify."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr
from torch import Tensor

from pyg_augprop.checks import check_precision
from pyg_augprop.evaluation.evidence import Evidence

RISK = 0.05  # A certificate is wrong in at most this share of draws.
_MOST_ANSWERS = 5000  # Beyond this, a count of answers is no advice.


class Certificate(NamedTuple):
    """The least certified confidence, or else the audit answers that are missing.

    If the model is too often wrong for any number to do, that is the least for a better one.
    """

    threshold: float = math.inf
    missing: int = 0
    hopeless: bool = False


def certify(audit: Evidence, confidence: Tensor, precision: float) -> Certificate:
    """Tests ever larger sets of the most confident audit rows, until one fails.

    Each test is an exact binomial one. Their order is fixed without the answers, so stopping at
    the first failure keeps the risk of the whole sequence at that of one test.

    Args:
        audit: A random sample of the rows.
        confidence: The confidences of all rows that might be accepted.
        precision: The share of accepted rows that must be right.
    """
    check_precision(precision)
    order = audit.confidence.argsort(descending=True, stable=True)
    sure, errors = audit.confidence[order].numpy(), (1 - audit.right[order]).cumsum(0).numpy()
    sizes = _test_sizes(1 - precision, len(audit))
    threshold = math.inf
    if len(sizes):
        # The first test is the one that the confidences expect to pass most surely.
        expected = np.cumsum(1 - sure)[sizes - 1] / sizes
        first = int(bdtr(np.arange(len(sizes)), sizes, expected).argmax())
        for size in (*sizes[first:], len(audit)):
            if bdtr(int(errors[size - 1]), size, 1 - precision) > RISK:
                break
            threshold = float(sure[size - 1])
    if threshold < math.inf:
        return Certificate(threshold)
    return _missing(audit, confidence, 1 - precision)


def _test_sizes(allowed: float, most: int) -> np.ndarray:
    """Returns the least number of checks that passes with no error, with one, and so on."""
    sizes, errors = [], 0
    for size in range(1, most + 1):
        if bdtr(errors, size, allowed) <= RISK:
            sizes.append(size)
            errors += 1
    return np.array(sizes, dtype=int)


def _missing(audit: Evidence, confidence: Tensor, allowed: float) -> Certificate:
    """Guesses the answers that would certify some set, at the error rates seen so far."""
    sizes, needs = _test_sizes(allowed, _MOST_ANSWERS), []
    least = math.ceil(math.log(RISK) / math.log(1 - allowed))
    ranked = confidence.sort(descending=True).values
    for coverage in np.linspace(0.1, 1, 10):
        top = ranked[: math.ceil(coverage * len(ranked))]
        seen = audit.right[audit.confidence >= top[-1]] if len(top) else audit.right[:0]
        # The confidences' own claim weighs as much as the checks of a test without errors.
        rate = ((1 - seen).sum() + least * (1 - top).mean()) / (len(seen) + least)
        enough = sizes[np.arange(len(sizes)) >= np.round(sizes * float(rate))]
        needs += [size / coverage for size in enough[enough > len(seen)][:1]]
    if not needs:
        return Certificate(missing=least, hopeless=True)
    return Certificate(missing=max(1, math.ceil(min(needs)) - len(audit)))
