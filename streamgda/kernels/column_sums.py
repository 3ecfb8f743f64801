"""Each column's weight, mean and sum of squares in each class, over the rows that have it."""

import numpy as np

from streamgda.kernels.arrays import Codes, Floats
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import inline, kernel
from streamgda.kernels.simd import (
    LANES,
    Pack,
    Pointer,
    aligned,
    fma,
    if_less,
    lane_sum,
    load,
    load_first,
    pointer,
    splat,
    store,
)
from streamgda.kernels.tiles import BAND, LARGEST, Layout, band_scratch, padded, read_rows

_WEIGHT, _PIVOT, _SUM, _SQUARES = range(4)
_MOST_CANCELLED = 100  # times the squares about the mean that those about a pivot may be


def column_sums(block: Block, classes: Codes, weights: Floats, room: int) -> Floats:
    """(4, room, d): the weights, pivots near the means, the means less those, and the squares.

    Rows of the class -1 are passed over. It raises OverflowError if a value is out of range.
    """
    if not (block.rows == len(classes) == len(weights) and classes.max(initial=-1) < room):
        raise ValueError("Each row needs one class and one weight.")
    sums = np.zeros((room, 4, padded(block.width)))
    seen, pivots, totals, squares = sums.swapaxes(0, 1)
    scratch = band_scratch(block.width, block.rows)
    for is_last in (False, True):
        if not _sums_about_pivots(block.layout, block.width, classes, weights, sums, scratch):
            raise OverflowError("A value is too large to square.")
        offsets = np.divide(totals, seen, out=np.zeros_like(seen), where=seen > 0)
        about_means = np.maximum(squares - totals * offsets, 0)
        if is_last or (squares / _MOST_CANCELLED <= about_means).all():
            break
        pivots += offsets
        seen[:] = totals[:] = squares[:] = 0
    return np.stack([seen, pivots, offsets, about_means])[..., : block.width]


@inline
def _add(values: Pack, row_weight: float, own: Pointer, step: int) -> None:
    """A pivot of 0 gives way to the column's first value, which makes a constant column exact."""
    seen = load(own + _WEIGHT * step, 1)
    pivots = load(own + _PIVOT * step, 1)
    weight = if_less(values, np.inf, row_weight, 0.0)
    values = if_less(values, np.inf, values, pivots)
    pivots = if_less(0.0, fma(pivots, pivots, seen), pivots, values)
    deviations = values - pivots
    weighted = deviations * weight
    store(own + _WEIGHT * step, seen + weight)
    store(own + _PIVOT * step, pivots)
    store(own + _SUM * step, load(own + _SUM * step, 1) + weighted)
    store(own + _SQUARES * step, fma(weighted, deviations, load(own + _SQUARES * step, 1)))


@kernel
def _sums_about_pivots(
    layout: Layout, width: int, classes: Codes, weights: Floats, sums: Floats, scratch: Floats
) -> bool:
    whole = sums.shape[2]
    huge = splat(0.0, 1)
    for start in range(0, len(classes), BAND):
        height = min(BAND, len(classes) - start)
        rows, step = read_rows(layout, width, start, height, aligned(pointer(scratch)))
        for i in range(height):
            if classes[start + i] < 0:
                continue
            own = pointer(sums) + classes[start + i] * 4 * whole
            for j in range(0, width, LANES):
                values = load_first(rows + (i * step + j), width - j)
                huge += if_less(LARGEST**2, values * values, 1.0, 0.0)
                _add(values, weights[start + i], own + j, whole)
    return bool(lane_sum(huge) == 0)
