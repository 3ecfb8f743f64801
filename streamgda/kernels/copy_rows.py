"""A block as a plain matrix."""

import numpy as np

from streamgda.kernels.arrays import Floats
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


def copy_rows(block: Block) -> Floats:
    matrix = np.empty((block.rows, block.width))
    _copy_rows(block.layout, matrix, band_scratch(block.width, block.rows))
    return matrix


@kernel
def _copy_rows(layout: Layout, out: Floats, scratch: Floats) -> None:
    count, width = out.shape
    for start in range(0, count, BAND):
        height = min(BAND, count - start)
        rows, step = read_rows(layout, width, start, height, aligned(pointer(scratch)))
        for i in range(height):
            for j in range(0, width, LANES):
                values = load_first(rows + (i * step + j), width - j)
                store_first(pointer(out) + ((start + i) * width + j), values, width - j)
