"""A block as a plain matrix."""

import numpy as np

from streamgda.kernels.arrays import Floats, Mask
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import kernel
from streamgda.kernels.simd import (
    LANES,
    aligned,
    load_first,
    pointer,
    store_first,
)
from streamgda.kernels.tiles import BAND, Layout, band_scratch, read_rows


def copy_rows(block: Block, chosen: Mask | None = None) -> Floats:
    """All its rows, or some."""
    chosen = np.ones(block.rows, np.bool_) if chosen is None else chosen
    if len(chosen) != block.rows:
        raise ValueError("Each row must be chosen or not.")
    matrix = np.empty((np.count_nonzero(chosen), block.width))
    _copy_rows(block.layout, chosen, matrix, band_scratch(block.width, block.rows))
    return matrix


@kernel
def _copy_rows(layout: Layout, chosen: Mask, out: Floats, scratch: Floats) -> None:
    width = out.shape[1]
    target = pointer(out)
    for start in range(0, len(chosen), BAND):
        height = min(BAND, len(chosen) - start)
        if not chosen[start : start + height].any():
            continue
        rows, step = read_rows(layout, width, start, height, aligned(pointer(scratch)))
        for i in range(height):
            if chosen[start + i]:
                for j in range(0, width, LANES):
                    values = load_first(rows + (i * step + j), width - j)
                    store_first(target + j, values, width - j)
                target = target + width
