"""Finding the rows that have a missing value, or one out of range."""

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.arrays import Floats
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import kernel
from streamgda.kernels.simd import (
    LANES,
    aligned,
    if_less,
    lane_sum,
    load_first,
    pointer,
    splat,
)
from streamgda.kernels.tiles import BAND, LARGEST, Layout, band_scratch, read_rows

SOUND, MISSING, OUT_OF_RANGE = range(3)  # each worse than the last


def grade_rows(block: Block) -> tuple[NDArray[np.uint8], int]:
    """Each row's grade, and the worst of them."""
    grades = np.empty(block.rows, np.uint8)
    worst = _grade_rows(block.layout, block.width, grades, band_scratch(block.width, block.rows))
    return grades, worst


@kernel
def _grade_rows(layout: Layout, width: int, grades: NDArray[np.uint8], scratch: Floats) -> int:
    worst = SOUND
    for start in range(0, len(grades), BAND):
        height = min(BAND, len(grades) - start)
        rows, step = read_rows(layout, width, start, height, aligned(pointer(scratch)))
        for i in range(height):
            unsound = huge = splat(0.0, 1)
            for j in range(0, width, LANES):
                values = load_first(rows + (i * step + j), width - j)
                square = values * values
                unsound += if_less(square, np.inf, 0.0, 1.0)
                huge += if_less(LARGEST**2, square, 1.0, 0.0)
            grade = OUT_OF_RANGE if lane_sum(huge) else int(lane_sum(unsound) > 0)
            grades[start + i] = grade
            worst = max(worst, grade)
    return worst
