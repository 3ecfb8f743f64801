"""Each column's weight, mean and sum of squares in each class, over the rows that have it."""

import numpy as np

from streamgda.kernels.arrays import Codes, Floats
from streamgda.kernels.compiler import kernel
from streamgda.kernels.simd import LANES, fma, if_less, load, load_first, pointer, store
from streamgda.kernels.tiles import padded

_WEIGHT, _PIVOT, _SUM, _SQUARES = range(4)


def column_sums(rows: Floats, classes: Codes, weights: Floats, room: int) -> Floats:
    """(4, room, d): the weights, pivots near the means, the means less those, and the squares."""
    count, width = rows.shape
    is_in_room = not count or 0 <= classes.min() <= classes.max() < room
    if not (count == len(classes) == len(weights) and is_in_room):
        raise ValueError("Each row needs one class and one weight.")
    rows = np.ascontiguousarray(rows)
    sums = np.zeros((room, 4, padded(width)))
    seen, pivots, totals, squares = sums.swapaxes(0, 1)
    for is_last in (False, True):  # The second pass is about the first one's means.
        _sums_about_pivots(rows, classes, weights, sums)
        offsets = np.divide(totals, seen, out=np.zeros_like(seen), where=seen > 0)
        if not is_last:
            pivots += offsets
            seen[:] = totals[:] = squares[:] = 0
    about_means = np.maximum(squares - totals * offsets, 0)
    return np.stack([seen, pivots, offsets, about_means])[..., :width]


@kernel
def _sums_about_pivots(rows: Floats, classes: Codes, weights: Floats, sums: Floats) -> None:
    """A pivot of 0 gives way to the column's first value, which makes a constant column exact."""
    width = rows.shape[1]
    whole = sums.shape[2]
    for i in range(len(rows)):
        row = pointer(rows) + i * width
        for j in range(0, width, LANES):
            own = pointer(sums) + (classes[i] * 4 * whole + j)
            values = load_first(row + j, width - j)
            seen = load(own + _WEIGHT * whole, 1)
            pivots = load(own + _PIVOT * whole, 1)
            weight = if_less(values, np.inf, weights[i], 0.0)
            values = if_less(values, np.inf, values, pivots)
            pivots = if_less(0.0, fma(pivots, pivots, seen), pivots, values)
            deviations = values - pivots
            weighted = deviations * weight
            squares = own + _SQUARES * whole
            store(own + _WEIGHT * whole, seen + weight)
            store(own + _PIVOT * whole, pivots)
            store(own + _SUM * whole, load(own + _SUM * whole, 1) + weighted)
            store(squares, fma(weighted, deviations, load(squares, 1)))
