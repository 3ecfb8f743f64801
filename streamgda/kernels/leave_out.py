"""Posteriors as if each row had been left out of the fit.

Taking row x from class c, of n_c rows, takes a·uuᵀ from the scatter, where u = x − μ_c and
a = n_c/(n_c − 1). By the Sherman-Morrison formula, every new distance follows from the old ones.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.compiler import kernel
from streamgda.kernels.form import STRIP
from streamgda.kernels.moments import Floats
from streamgda.kernels.score import PROBA, normalise, write_strip
from streamgda.kernels.simd import aligned, pointer

_LEAST_REMAINDER = 1e-6  # of the scatter's determinant: below it the formula loses its digits


@kernel
def leave_out(
    forms: NDArray[np.void], scores: Floats, truth: NDArray[np.int32], counts: Floats,
    divisors: Floats, gaps: Floats, gap_lines: NDArray[np.intp], rank: int,
    best: NDArray[np.int64], scratch: Floats,
) -> None:  # fmt: skip
    """Turn `scores`, (K, n) squared distances, into probabilities.

    If the covariance is shared, gaps[gap_lines[i]] holds the squared distances from the mean of
    row i's class to every class's; otherwise `gaps` is empty. Rows whose `truth` is -1 weren't
    fitted, and are scored as they are. `best` is -1 for a row without which the covariance would
    be singular.
    """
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
            if len(gaps):
                gain = pull / (4 * divisor * remainder)
                for k in range(classes):
                    cross = lane[k * STRIP] + distance - gaps[gap_lines[start + i], k]
                    lane[k * STRIP] = shrink * (lane[k * STRIP] + gain * cross * cross)
            else:
                change = math.log(remainder) - rank * math.log(shrink)
            lane[own * STRIP] = shrink * pull * pull * distance / remainder + change
        normalise(forms[0], PROBA, q, winners)
        write_strip(q, classes, rows, pointer(scores) + start, 1, count)
        for i in range(rows):
            best[start + i] |= np.int64(winners[i])
