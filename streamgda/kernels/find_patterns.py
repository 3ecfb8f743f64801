"""Which features each row lacks, as the bits of a few numbers."""

from functools import lru_cache

import numpy as np

from streamgda.kernels.arrays import Floats
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import kernel
from streamgda.kernels.simd import (
    LANES,
    if_less,
    lane_sum,
    load,
    load_first,
    pointer,
    splat,
    store,
)
from streamgda.kernels.tiles import BAND, LARGEST, Layout, padded, read_column

_BITS = 48  # features to a word, which a float holds exactly


def find_patterns(block: Block) -> tuple[Floats, bool]:
    """(rows, words), and whether all the values that are there are in range."""
    words = np.zeros((max(-(-block.width // _BITS), 1), padded(block.rows)))
    is_in_range = _find_patterns(block.layout, block.rows, block.width, words, np.empty(BAND))
    return np.ascontiguousarray(words.T[: block.rows]), is_in_range


@lru_cache(maxsize=1024)
def features_in(*words: float) -> tuple[int, ...]:
    """Those that one row's words name, rising."""
    bits = sum(int(word) << (_BITS * place) for place, word in enumerate(words))
    return tuple(j for j, bit in enumerate(reversed(f"{bits:b}")) if bit == "1")


@kernel
def _find_patterns(layout: Layout, count: int, width: int, words: Floats, scratch: Floats) -> bool:
    huge = splat(0.0, 1)
    for start in range(0, count, BAND):
        height = min(BAND, count - start)
        for j in range(width):
            column = read_column(layout, j, start, height, pointer(scratch))
            out = pointer(words) + (j // _BITS * words.shape[1] + start)
            bit = float(1 << j % _BITS)
            for i in range(0, height, LANES):
                values = load_first(column + i, height - i)
                square = values * values
                store(out + i, load(out + i, 1) + if_less(-1.0, square, 0.0, bit))
                huge = if_less(LARGEST**2, square, 1.0, huge)
    return bool(lane_sum(huge) == 0)
