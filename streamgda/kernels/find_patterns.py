"""Which features each row lacks, as the bits of a few numbers."""

from functools import lru_cache

import numpy as np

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
    store_first,
)
from streamgda.kernels.tiles import BAND, LARGEST, Layout, band_scratch, read_columns

_BITS = 48  # features to a word, which a float holds exactly


def find_patterns(block: Block) -> tuple[Floats, bool]:
    """(rows, words), and whether all the values that are there are in range."""
    words = np.zeros((max(-(-block.width // _BITS), 1), block.rows))
    scratch = np.empty(len(band_scratch(block.width, BAND)) + block.width * BAND)
    is_in_range = _find_patterns(block.layout, block.width, words, scratch)
    return np.ascontiguousarray(words.T), is_in_range


@lru_cache(maxsize=1024)
def features_in(*words: float) -> tuple[int, ...]:
    """Those that one row's words name, rising."""
    bits = sum(int(word) << (_BITS * place) for place, word in enumerate(words))
    return tuple(j for j, bit in enumerate(reversed(f"{bits:b}")) if bit == "1")


@kernel
def _find_patterns(layout: Layout, width: int, words: Floats, scratch: Floats) -> bool:
    count = words.shape[1]
    columns = aligned(pointer(scratch))
    spare = columns + width * BAND
    huge = splat(0.0, 1)
    for start in range(0, count, BAND):
        height = min(BAND, count - start)
        read_columns(layout, width, start, height, columns, BAND, spare)
        for first in range(0, width, _BITS):
            out = pointer(words) + (first // _BITS * count + start)
            for i in range(0, height, LANES):
                word = largest = splat(0.0, 1)
                bit = 1.0
                for j in range(first, min(first + _BITS, width)):
                    values = load_first(columns + (j * BAND + i), height - i)
                    square = values * values
                    word += if_less(-1.0, square, 0.0, bit)
                    largest = if_less(largest, square, square, largest)
                    bit *= 2
                store_first(out + i, word, height - i)
                huge += if_less(LARGEST**2, largest, 1.0, 0.0)
    return bool(lane_sum(huge) == 0)
