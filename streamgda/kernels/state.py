"""How counts, means and scatter lie in memory for the kernels.

All running totals are two floats, high and low, whose sum is the value. With w the width rounded
up to whole registers, the arrays are
    counts   (classes, 4)     weight high, weight low, rows, sum of squared weights
    means    (classes, 2, w)
    scatter  (groups, 2, n)   w sums of squares, or the lower triangle as 8 × 8 blocks, row by row
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.simd import LANES
from streamgda.kernels.tiles import padded

CLASS, POOLED, DIAGONAL = range(3)  # modes: a matrix for each class, one for all, or diagonals
WEIGHT, WEIGHT_LOW, ROWS, SQUARED_WEIGHTS = range(4)  # the columns of the counts
BLOCK = LANES * LANES


class State(NamedTuple):
    mode: int
    counts: Floats
    means: Floats
    scatter: Floats


def _shapes(mode: int, width: int, classes: int) -> list[tuple[int, ...]]:
    whole = padded(width)
    groups = 1 if mode == POOLED else classes
    entries = whole if mode == DIAGONAL else whole * (whole + LANES) // 2
    return [(classes, 4), (classes, 2, whole), (groups, 2, entries)]


def empty_state(mode: int, width: int, classes: int) -> State:
    return State(mode, *map(np.zeros, _shapes(mode, width, classes)))


def state_bytes(mode: int, width: int, classes: int) -> int:
    """Of the means and the scatter."""
    return sum(8 * a * b * c for a, b, c in _shapes(mode, width, classes)[1:])


def unpack(mode: int, width: int, packed: Floats) -> Floats:
    """Scatter from the kernels' layout: (..., d) if diagonal, else (..., d, d)."""
    if mode == DIAGONAL:
        return packed[..., :width].copy()
    whole = padded(width)
    leading = packed.shape[:-1]
    square = np.empty((*leading, whole, whole))
    starts = [panel * (panel + 1) // 2 * BLOCK for panel in range(whole // LANES + 1)]
    for panel, (start, stop) in enumerate(pairwise(starts)):
        blocks = packed[..., start:stop].reshape(*leading, panel + 1, LANES, LANES)
        band = blocks.swapaxes(-3, -2).reshape(*leading, LANES, (panel + 1) * LANES)
        rows = slice(panel * LANES, (panel + 1) * LANES)
        square[..., rows, : rows.stop] = band
        square[..., : rows.stop, rows] = band.swapaxes(-1, -2)
    return square[..., :width, :width]


def pack(mode: int, width: int, scatter: Floats) -> Floats:
    """One scatter in the kernels' layout."""
    whole = np.pad(scatter, (0, padded(width) - width))
    if mode == DIAGONAL:
        return whole
    panels = len(whole) // LANES
    rows, columns = np.tril_indices(panels)
    return whole.reshape(panels, LANES, panels, LANES)[rows, :, columns].reshape(-1)


def diagonal_places(width: int) -> Indices:
    """Where each feature's sum of squares lies within a packed matrix."""
    panel, lane = np.divmod(np.arange(width), LANES)
    return panel * (panel + 3) // 2 * BLOCK + lane * (LANES + 1)
