"""Posteriors as if each row had been left out of the fit.

Taking row x from class c, of n_c rows, takes a·uuᵀ from the scatter, where u = x − μ_c and
a = n_c/(n_c − 1). By the Sherman-Morrison formula, every new distance follows from the old ones.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.arrays import Codes, Floats, Indices
from streamgda.kernels.compiler import kernel
from streamgda.kernels.form import Form
from streamgda.kernels.record import STRIP
from streamgda.kernels.score import PROBA, normalise, write_strip
from streamgda.kernels.simd import LANES, aligned, pointer

_LEAST_REMAINDER = 1e-6  # of the scatter's determinant: below it the formula loses its digits


class Fitted(NamedTuple):
    """What the formula needs of the fit."""

    counts: Floats  # (K,) rows
    divisors: Floats  # (K,) of each class's covariance
    rank: int


class Gaps(NamedTuple):
    """table[lines[i]] has the squared distances from the mean of row i's class to every mean."""

    table: Floats  # empty unless the covariance is shared
    lines: Indices


def leave_out(form: Form, scores: Floats, truth: Codes, fitted: Fitted, gaps: Gaps) -> Indices:
    """Turn `scores`, (n, K) squared distances in column order, into probabilities.

    Rows whose `truth` is -1 weren't fitted, and are scored as they are. Returns each row's most
    probable class, or -1 for a row without which the covariance would be singular.
    """
    best = np.empty(len(truth), np.int64)
    scratch = np.empty(LANES + STRIP * (1 + form.classes))
    _leave_out(form.record, scores.T, truth, fitted, gaps, best, scratch)
    return best


@kernel
def _leave_out(
    records: NDArray[np.void],
    scores: Floats,
    truth: Codes,
    fitted: Fitted,
    gaps: Gaps,
    best: Indices,
    scratch: Floats,
) -> None:
    counts, divisors, rank = fitted
    classes, count = scores.shape
    winners = aligned(pointer(scratch))
    q = winners + STRIP
    for start in range(0, count, STRIP):
        rows = min(STRIP, count - start)
        for k in range(classes):
            for i in range(STRIP):
                q[k * STRIP + i] = scores[k, start + i] if i < rows else 0.0
        for i in range(rows):
            own = truth[start + i]
            lane = q + i
            best[start + i] = 0
            if own < 0:
                continue
            pull = counts[own] / (counts[own] - 1)
            divisor = divisors[own]
            distance = lane[own * STRIP]
            shrink = (divisor - 1) / divisor
            remainder = 1 - pull * distance / divisor
            if not remainder > _LEAST_REMAINDER:
                best[start + i] = -1
                continue
            change = 0.0
            if len(gaps.table):
                gain = pull / (4 * divisor * remainder)
                for k in range(classes):
                    cross = lane[k * STRIP] + distance - gaps.table[gaps.lines[start + i], k]
                    lane[k * STRIP] = shrink * (lane[k * STRIP] + gain * cross * cross)
            else:
                change = math.log(remainder) - rank * math.log(shrink)
            lane[own * STRIP] = shrink * pull * pull * distance / remainder + change
        normalise(records[0], PROBA, q, winners)
        write_strip(q, classes, rows, pointer(scores) + start, 1, count)
        for i in range(rows):
            best[start + i] |= np.int64(winners[i])
