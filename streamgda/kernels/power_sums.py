"""The sums of each column's first powers, over the rows that have it."""

import numpy as np

from streamgda.kernels.arrays import Floats
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import kernel
from streamgda.kernels.simd import LANES, aligned, if_less, load, load_first, pointer, store
from streamgda.kernels.tiles import BAND, Layout, band_scratch, padded, read_rows

POWERS = 5


def power_sums(block: Block, pivots: Floats, factors: Floats) -> Floats:
    """(POWERS, d) the sums of ((x − pivot)·factor)^p, from p = 0."""
    spare = (0, padded(block.width) - block.width)
    sums = np.zeros((POWERS, padded(block.width)))
    scaling = np.array([np.pad(pivots, spare), np.pad(factors, spare)], np.float64)
    if scaling.shape[1] != sums.shape[1]:
        raise ValueError("Each column needs one pivot and one factor.")
    scratch = band_scratch(block.width, block.rows)
    _power_sums(block.layout, block.rows, block.width, scaling, sums, scratch)
    return sums[:, : block.width]


@kernel
def _power_sums(
    layout: Layout, count: int, width: int, scaling: Floats, sums: Floats, scratch: Floats
) -> None:
    whole = sums.shape[1]
    for start in range(0, count, BAND):
        height = min(BAND, count - start)
        rows, step = read_rows(layout, width, start, height, aligned(pointer(scratch)))
        for j in range(0, width, LANES):
            pivots = load(pointer(scaling) + j, 1)
            factors = load(pointer(scaling) + whole + j, 1)
            own = pointer(sums) + j
            seen, first, second = load(own, 1), load(own + whole, 1), load(own + 2 * whole, 1)
            third, fourth = load(own + 3 * whole, 1), load(own + 4 * whole, 1)
            for i in range(height):
                values = (load_first(rows + (i * step + j), width - j) - pivots) * factors
                seen += if_less(-1.0, values * values, 1.0, 0.0)  # Only NaN fails that.
                values = if_less(-1.0, values * values, values, 0.0)
                squares = values * values
                first += values
                second += squares
                third += squares * values
                fourth += squares * squares
            store(own, seen)
            store(own + whole, first)
            store(own + 2 * whole, second)
            store(own + 3 * whole, third)
            store(own + 4 * whole, fourth)
